"""Reads settings from environment variables. They are never cached or saved."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from workbench.config.schema import ProviderSettings
from workbench.config.values import SettingKey, SettingValue, normalize_provider_name
from workbench.providers.vendors import (
    format_override_variable,
    get_vendors_by_alias,
    load_builtin_vendors,
    read_first_variable,
)

CUSTOM_PROVIDER = "custom"  # the provider that MODEL_URL, MODEL_NAME and MODEL_API_TOKEN describe
HEADER_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")


def read_environment_entries(configured: Iterable[str]) -> list[SettingValue]:
    entries = list(_read_custom_entries())
    if default := read_first_variable(["OMD_DEFAULT_PROVIDER"]):
        entries.append(SettingValue(("provider",), normalize_provider_name(default), "$OMD_DEFAULT_PROVIDER"))
    for name in dict.fromkeys([*load_builtin_vendors(), *configured, CUSTOM_PROVIDER]):
        conventional = vendor.url_variables if (vendor := load_builtin_vendors().get(name)) else ()
        entries += _read_variable_entry(
            ("providers", name, "base_url"), [*_list_override_variables(name, "BASE_URL"), *conventional]
        )
        entries += _read_variable_entry(("providers", name, "model"), _list_override_variables(name, "MODEL"))
    return entries


def detect_provider() -> SettingValue | None:
    """Return the custom provider if MODEL_URL is set, or else the first provider whose key variable is set."""
    if variable := _find_custom_variable():
        return SettingValue(("provider",), CUSTOM_PROVIDER, f"${variable}")
    for name in load_builtin_vendors():
        if variable := find_set_variable(list_key_variables(name, ProviderSettings())):
            return SettingValue(("provider",), name, f"${variable}")
    return None


def list_key_variables(name: str, provider: ProviderSettings) -> list[str]:
    """Return the variables that may hold the key of provider `name`, highest precedence first.

    A provider with another name and its own `base_url` never gets the key variables of its vendor.
    """
    if provider.api_key_env:
        return [*_list_override_variables(name, "API_KEY"), provider.api_key_env]
    kind = provider.kind or name
    vendor = load_builtin_vendors().get(kind)
    conventional = vendor.key_variables if vendor and (kind == name or not provider.base_url) else ()
    return [*_list_override_variables(name, "API_KEY"), *conventional]


def find_set_variable(variables: Iterable[str]) -> str | None:
    return next((name for name in variables if read_first_variable([name])), None)


def _list_override_variables(name: str, setting: Literal["API_KEY", "BASE_URL", "MODEL"]) -> list[str]:
    aliases = vendor.aliases if (vendor := get_vendors_by_alias().get(name)) else ()
    return [format_override_variable(alias, setting) for alias in (name, *aliases)]


def _find_custom_variable() -> str | None:
    return find_set_variable(["MODEL_URL", "MODEL_API_TOKEN"] if read_first_variable(["MODEL_NAME"]) else ["MODEL_URL"])


def _read_custom_entries() -> Iterator[SettingValue]:
    if variable := _find_custom_variable():
        yield SettingValue(("providers", CUSTOM_PROVIDER, "kind"), "openai", f"${variable}")
        yield SettingValue(("providers", CUSTOM_PROVIDER, "api_key_env"), "MODEL_API_TOKEN", f"${variable}")
        yield from _read_variable_entry(("providers", CUSTOM_PROVIDER, "base_url"), ["MODEL_URL"])
        yield from _read_variable_entry(("providers", CUSTOM_PROVIDER, "model"), ["MODEL_NAME"])


def _read_variable_entry(key: SettingKey, variables: Iterable[str]) -> list[SettingValue]:
    """Return an entry for `key` from the first of `variables` that is set.

    The value is validated only when its provider is used, so that another program's variable cannot prevent start-up.
    """
    variable = find_set_variable(variables)
    return [SettingValue(key, read_first_variable([variable]), f"${variable}")] if variable else []
