"""Selects a subagent's model. A definition that was written for another provider still runs on the current one."""

import re

from workbench.config.loader import Settings
from workbench.providers.endpoint import locate
from workbench.providers.model import Model
from workbench.providers.vendors import load_builtin_vendors
from workbench.session.model_resolution import resolve_model, split_model_spec

CLAUDE_ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}
_DEFINITION_VENDORS = ("claude", "openai")  # whose model ids Claude Code's and Codex's definitions contain


def resolve_subagent_model(settings: Settings, current: Model, text: str, may_switch_provider: bool) -> Model:
    """Return the model for `text`: an alias, a model id, or provider/model. The fallback is `current`.

    An entry of `subagent_models` is the user's choice, so it may name any provider.
    """
    alias = text.casefold().removesuffix("[1m]")
    if spec := settings.subagent_models.get(alias):
        provider, name = _split_spec(settings, current, spec)
    elif alias in CLAUDE_ALIASES:
        provider, name = current.provider, _resolve_claude_alias(current, alias)
    elif alias in ("", "inherit") or _is_foreign_id(current, alias):
        return current
    elif may_switch_provider:
        provider, name = _split_spec(settings, current, text)
    else:
        provider, name = current.provider, text.removeprefix(f"{current.provider}/")
    if provider == current.provider and name in ("", current.name):
        return current
    return resolve_model(settings, f"{provider}/{name}")


def _resolve_claude_alias(current: Model, alias: str) -> str:
    """Return the id for `alias` if the server of `current` has Claude's ids, and `current` is of another family."""
    has_claude_ids = current.vendor.name == "claude" and (
        current.name.startswith("claude") or locate(current).is_official
    )
    return CLAUDE_ALIASES[alias] if has_claude_ids and alias not in current.name else current.name


def names_other_provider(settings: Settings, current: Model, text: str) -> bool:
    return _split_spec(settings, current, text)[0] != current.provider


def _split_spec(settings: Settings, current: Model, spec: str) -> tuple[str, str]:
    """Return the provider and the model name in `spec`. Without a provider's name in front, it is that of `current`."""
    provider, name = split_model_spec(settings, spec) if "/" in spec else ("", spec)
    return (current.provider if name == spec else provider), name


def _is_foreign_id(current: Model, name: str) -> bool:
    """Return whether `name` is one vendor's model id, while `current` is neither that vendor's nor such a model."""
    vendors = (load_builtin_vendors()[vendor_name] for vendor_name in _DEFINITION_VENDORS)
    return any(
        re.match(vendor.priced_models, name) and not re.match(vendor.priced_models, current.name)
        for vendor in vendors
        if vendor.name != current.vendor.name
    )
