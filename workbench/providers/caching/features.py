"""The prompt cache features of each model."""

import re
from typing import NamedTuple

from workbench.providers.compat import claude
from workbench.providers.endpoint import ModelEndpoint

# Entries of `VendorQuirks.rejects`, which a workaround adds when a server rejects the feature.
CONFIGURATION_UPDATES = "configuration_update"
CACHE_OPTIONS = "prompt_cache_options"


class CacheFeatures(NamedTuple):
    lifetime_s: int | None = None  # since the last use; None if the vendor does not state it
    long_lifetime_s: int | None = None  # None if no longer lifetime can be requested
    updates_tools: bool = False  # tools can change partway through the history
    updates_effort: bool = False
    reserves_deferred_tool: bool = False  # a gateway may add `cache_control` to it, which the API rejects
    binds_reasoning: bool = False  # editing a message invalidates the signed reasoning after it


def get_cache_features(endpoint: ModelEndpoint) -> CacheFeatures:
    """Return the features of the model at `endpoint`, without those that its server has rejected."""
    features = _get_claude_features(endpoint) if "claude" in endpoint.model.name else _get_gpt_features(endpoint)
    if CONFIGURATION_UPDATES in endpoint.quirks.rejects:
        features = features._replace(updates_tools=False, updates_effort=False)
    return features._replace(long_lifetime_s=None) if CACHE_OPTIONS in endpoint.quirks.rejects else features


def _get_claude_features(endpoint: ModelEndpoint) -> CacheFeatures:
    name = endpoint.model.name
    generation = claude.parse_generation(name)
    is_current = generation >= claude.THINKING_BINDING_SINCE
    uses_messages = endpoint.wire == "messages"
    has_beta_features = uses_messages and endpoint.model.vendor.name == "claude"
    return CacheFeatures(
        lifetime_s=300,
        long_lifetime_s=3600 if uses_messages and generation >= (4, 5) else None,
        updates_tools=has_beta_features and (is_current or ("sonnet" not in name and generation >= (4, 8))),
        updates_effort=has_beta_features and (is_current or ("opus" in name and generation >= (5, 0))),
        reserves_deferred_tool=endpoint.is_official,
        binds_reasoning=is_current,
    )


def _get_gpt_features(endpoint: ModelEndpoint) -> CacheFeatures:
    match = re.match(r"gpt-(\d+)(?:\.(\d+))?", endpoint.model.name)
    generation = (int(match[1]), int(match[2] or 0)) if match else (0, 0)
    if generation < (5, 6) or endpoint.wire != "responses":
        return CacheFeatures()
    return CacheFeatures(1800, 12 * 3600, updates_tools=True, updates_effort=generation >= (6, 0))
