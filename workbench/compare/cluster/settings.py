"""Selects the client's settings that are sent to workers, and applies them there.

A provider's address, key and headers are never sent. A worker's key thus goes only where its own settings send it.
"""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from workbench.compare.cluster.messages import SuiteSetup
from workbench.config.loader import Settings, load_settings
from workbench.config.schema import ProviderSettings

_SHARED_SETTINGS = ("provider", "max_turns", "max_attempts", "tools", "mode", "diagnostics", "prices")
_SHARED_PROVIDER_SETTINGS = ("model", "effort", "max_output_tokens", "web_search")


def select_shared_settings(settings: Settings) -> dict[str, Any]:
    """Return the values of `settings` that a worker needs to run the same suite, as flags for `load_settings`."""
    providers = {name: settings.get_provider_settings(name) for name in list_named_providers(settings)}
    flags = {name: getattr(settings, name) for name in _SHARED_SETTINGS}
    network_rules = tuple(rule for rule in settings.permissions.allow if rule.startswith("network("))
    flags["permissions"] = replace(settings.permissions, allow=network_rules)  # no rule may leave a worker's sandbox
    flags["providers"] = {
        name: {key: getattr(provider, key) for key in _SHARED_PROVIDER_SETTINGS} for name, provider in providers.items()
    }
    return dict(msgspec.json.decode(msgspec.json.encode(flags)))


def list_named_providers(settings: Settings) -> list[str]:
    return list(dict.fromkeys(filter(None, [*settings.providers, settings.provider])))


def load_worker_settings(root: Path, setup: SuiteSetup) -> Settings:
    """Return this machine's settings, overridden by the client's in `setup`.

    A provider that only the client defines is left empty, so that using it is an error. Otherwise, its name would be
    taken for part of a model id of the default provider.
    """
    settings = load_settings(root, setup.flags)
    providers = dict.fromkeys(setup.provider_names, ProviderSettings()) | settings.providers
    return replace(settings, providers=providers, budget=setup.budget)
