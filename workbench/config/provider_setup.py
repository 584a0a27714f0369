"""Adds and removes a provider and its API key in the user's settings."""

from collections.abc import Container, Mapping

from workbench.config.editor import edit_settings
from workbench.config.keys import delete_key, save_key
from workbench.config.schema import ModelSettings, ProviderName
from workbench.config.values import convert_value, get_field_types, normalize_provider_name
from workbench.core.errors import ConfigError
from workbench.providers.vendors import find_vendor, load_builtin_vendors
from workbench.system.paths import get_config_path


def resolve_provider_name(raw_name: str, configured: Container[str], values: Mapping[str, object] = {}) -> str:
    """Return the canonical form of `raw_name`.

    Raises ConfigError if it is neither built in nor `configured`, and `values` has no `base_url` or `kind`.
    """
    name: str = convert_value(ProviderName, raw_name, ("A provider's name",))
    if name in configured or values.keys() & {"base_url", "kind"}:
        return name
    try:
        return find_vendor(name).name
    except ConfigError as error:
        raise ConfigError(f"{error} Add your own with `omd-tui config set-provider {name} --base-url URL`.") from None


def save_provider(name: str, values: Mapping[str, object], key: str = "", default: bool = False) -> None:
    """Save `values` and `key` for provider `name`. If the keyring rejects `key`, nothing is saved."""
    name = normalize_provider_name(name)
    if not values and name in load_builtin_vendors():
        values = {"kind": name}  # so that the file records the provider as configured
    with edit_settings(get_config_path()) as editor:
        if default:  # first, so that a model at the top of the file is known to be this provider's
            editor.set("provider", name)
        editor.set(f"providers.{name}", values)
        if key:
            save_key(name, key)


def remove_provider(name: str) -> None:
    name = normalize_provider_name(name)
    with edit_settings(get_config_path()) as editor:
        removed = editor.remove(f"providers.{name}")
        if editor.values.get(("provider",)) == name:
            for key in ("provider", *get_field_types(ModelSettings)):
                removed |= editor.remove(key)
        fallbacks = editor.values.get(("fallbacks",), ())
        remaining_fallbacks = tuple(
            spec for spec in fallbacks if normalize_provider_name(spec.partition("/")[0]) != name
        )
        if remaining_fallbacks != fallbacks:
            editor.set("fallbacks", remaining_fallbacks)
        if not (delete_key(name) or removed):
            raise ConfigError(f"No provider named {name!r} is saved in {get_config_path()}.")
