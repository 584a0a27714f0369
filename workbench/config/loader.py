"""Merges settings layers. In descending precedence: flags, the environment, the project's file, the user's file."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, get_args, get_origin

from msgspec.structs import replace

from workbench.config.environment import (
    CUSTOM_PROVIDER,
    HEADER_VARIABLE_PATTERN,
    detect_provider,
    list_key_variables,
    read_environment_entries,
)
from workbench.config.imported_mode import load_imported_mode
from workbench.config.project_files import ProjectFiles, read_project_files
from workbench.config.schema import ModelSettings, ProviderSettings, SettingsSchema
from workbench.config.settings_file import read_entries
from workbench.config.trust import (
    can_apply_untrusted,
    extract_restriction,
    is_trusted,
    read_ancestor_entries,
    read_project_entries,
)
from workbench.config.values import SettingKey, SettingValue, flatten_settings, get_field_types, nest_values, parse_key
from workbench.core.text import replace_lone_surrogates
from workbench.providers.vendors import load_builtin_vendors
from workbench.system.paths import get_config_path

COMMAND_LINE_ORIGIN = "command line"
WINDOW_ORIGIN = "this window"
SettingsLayer = Sequence[SettingValue]


class Settings(SettingsSchema, frozen=True):
    """The effective settings. `model`, `base_url` and the other ModelSettings fields are those of `provider`.

    `provider` is None only if no layer names or implies one.
    """

    origins: dict[str, str] = {}  # by dotted key, for every value that is not a default
    untrusted_entries: tuple[SettingValue, ...] = ()  # project settings that are inactive until the project is trusted
    problems: tuple[str, ...] = ()  # errors in the project's `.mcp.json` and Python tools
    overrides: tuple[SettingValue, ...] = ()  # command-line flags, and later changes made in this window
    unsaved_keys: dict[str, str] = {}  # by provider: keys that were typed into this window

    def find_origin(self, *key: str) -> str:
        """Return the origin of the value at `key`, or of the first value in that section."""
        name = ".".join(key)
        section_origins = (origin for dotted_key, origin in self.origins.items() if dotted_key.startswith(f"{name}."))
        return self.origins.get(name) or next(section_origins, "default")

    @property
    def key_variables(self) -> set[str]:
        """Return every variable that may hold an API key, so that it can be removed from commands' environments."""
        names = {variable for vendor in load_builtin_vendors().values() for variable in vendor.key_variables}
        for name, provider in self.providers.items():
            names.update(
                list_key_variables(name, provider), *map(HEADER_VARIABLE_PATTERN.findall, provider.headers.values())
            )
        if kind := self.search_engine.kind:
            names.update(list_key_variables(kind, self.search_engine.key_settings))
        return names

    def get_provider_settings(self, name: str) -> ProviderSettings:
        saved = self.providers.get(name, ProviderSettings())
        if name != self.provider:
            return saved
        return replace(
            saved, **{key: value for key in get_field_types(ModelSettings) if (value := getattr(self, key)) is not None}
        )


def load_settings(root: Path, flags: Mapping[str, Any] = {}) -> Settings:
    """Load the settings of project `root`. `flags` has dotted or nested keys, and its None values are ignored."""
    return _load_layers(root, _parse_flag_entries(flags, COMMAND_LINE_ORIGIN))


def reload_settings(settings: Settings, root: Path, changes: Mapping[str, Any] = {}) -> Settings:
    """Reload the files, keeping the overrides of `settings` updated with `changes`. None removes an override."""
    provider = changes.get("provider") or settings.provider
    changed_keys = [_scope_key_to_provider(parse_key(name)[0], provider) for name in changes]
    overrides = [
        replace(entry, key=_scope_key_to_provider(entry.key, settings.provider)) for entry in settings.overrides
    ]
    if settings.provider and not _find_provider_entry(overrides):  # another window may have saved another since
        overrides.append(SettingValue(("provider",), settings.provider, settings.find_origin("provider")))
    unchanged_overrides = [
        entry for entry in overrides if not any(entry.key[: len(key)] == key for key in changed_keys)
    ]
    return replace(
        _load_layers(root, unchanged_overrides + _parse_flag_entries(changes, WINDOW_ORIGIN)),
        unsaved_keys=settings.unsaved_keys,
    )


def _load_layers(root: Path, overrides: SettingsLayer) -> Settings:
    user = read_entries(get_config_path())
    files, imported = read_project_files(root), load_imported_mode(root)
    project, untrusted_entries = _partition_by_trust(root, [*user, *imported], files)
    inherited = _collect_inherited_restrictions(root, [*user, *imported, *project])
    environment = read_environment_entries(_collect_provider_origins([user, project]))
    merged = _merge_layers(
        [_drop_overridden_servers(project, user), imported, project, inherited, environment, overrides]
    )
    origins = {".".join(key): entry.origin for key, entry in merged.items()}
    return replace(
        _build_struct(Settings, merged.values()),
        origins=origins,
        untrusted_entries=tuple(untrusted_entries),
        problems=tuple(files.problems),
        overrides=tuple(overrides),
    )


def _scope_key_to_provider(key: SettingKey, provider: str | None) -> SettingKey:
    return ("providers", provider, *key) if provider and key[0] in get_field_types(ModelSettings) else key


def _parse_flag_entries(flags: Mapping[str, Any], origin: str) -> list[SettingValue]:
    flag_values = ((parse_key(name)[0], value) for name, value in flags.items() if value is not None)
    tree = nest_values(
        (key, replace_lone_surrogates(value) if isinstance(value, str) else value) for key, value in flag_values
    )
    return flatten_settings(tree, lambda _: origin)


def _partition_by_trust(root: Path, user: SettingsLayer, files: ProjectFiles) -> tuple[SettingsLayer, SettingsLayer]:
    project_entries = read_project_entries(root)
    entries = [*_drop_overridden_servers(project_entries, files.servers), *project_entries]
    if not entries or is_trusted(root, project_entries, files):
        return entries, []
    user_settings = _build_struct(SettingsSchema, user)
    untrusted_entries = [entry for entry in entries if not can_apply_untrusted(entry, user_settings)]
    return [entry for entry in entries if can_apply_untrusted(entry, user_settings)], untrusted_entries


def _collect_inherited_restrictions(root: Path, base: SettingsLayer) -> SettingsLayer:
    """Return the ancestor directories' entries that restrict `base`, so that they hold in a subdirectory."""
    restrictions: list[SettingValue] = []
    for entry in read_ancestor_entries(root):
        if restriction := extract_restriction(entry, _build_struct(SettingsSchema, [*base, *restrictions])):
            restrictions.append(restriction)
    return restrictions


def _drop_overridden_servers(higher: SettingsLayer, lower: SettingsLayer) -> SettingsLayer:
    """Return `lower` without the MCP servers that `higher` defines.

    Merging two servers with the same name could send the token of one to the URL of the other.
    """
    defined = {
        entry.key[:2] for entry in higher if entry.key[0] == "mcp_servers" and entry.key[2] in ("command", "url")
    }
    return [entry for entry in lower if entry.key[:2] not in defined]


def _merge_layers(layers: Sequence[SettingsLayer]) -> dict[SettingKey, SettingValue]:
    """Merge `layers`, lowest precedence first.

    A top-level model or URL is scoped to its own layer's provider, so that it never applies to another.
    """
    merged: dict[SettingKey, SettingValue] = {}
    provider_entry = _infer_default_provider(layers)
    for layer in layers:
        provider_entry = _find_provider_entry(layer) or provider_entry
        for entry in sorted(layer, key=lambda entry: entry.key[0] in get_field_types(ModelSettings)):
            key = _scope_key_to_provider(entry.key, provider_entry.value if provider_entry else None)
            merged[key] = _merge_entries(merged.get(key), replace(entry, key=key))
    if provider_entry:
        merged[provider_entry.key] = provider_entry
        for name in get_field_types(ModelSettings):
            if effective_entry := merged.get(("providers", provider_entry.value, name)):
                merged[name,] = replace(effective_entry, key=(name,))
    return merged


def _merge_entries(lower: SettingValue | None, higher: SettingValue) -> SettingValue:
    if lower is None or higher.key[0] != "permissions":
        return higher
    return SettingValue(
        higher.key, tuple(dict.fromkeys(lower.value + higher.value)), f"{lower.origin}, {higher.origin}"
    )


def _infer_default_provider(layers: Sequence[SettingsLayer]) -> SettingValue | None:
    """Infer the provider for the layers below the first that names one."""
    detected = detect_provider()
    unnamed = chain.from_iterable(takewhile(lambda layer: not _find_provider_entry(layer), layers))
    url_entry = next((entry for entry in unnamed if entry.key == ("base_url",)), None)
    if url_entry and not (detected and detected.value == CUSTOM_PROVIDER):
        return SettingValue(("provider",), "openai", url_entry.origin)
    named = filter(None, map(_find_provider_entry, layers))
    configured = (
        SettingValue(("provider",), name, origin) for name, origin in _collect_provider_origins(layers).items()
    )
    return detected or next(chain(named, configured), None)


def _find_provider_entry(layer: Iterable[SettingValue]) -> SettingValue | None:
    return next((entry for entry in layer if entry.key == ("provider",)), None)


def _collect_provider_origins(layers: Iterable[SettingsLayer]) -> dict[str, str]:
    return {entry.key[1]: entry.origin for layer in layers for entry in layer if entry.key[0] == "providers"}


def _build_struct[StructT](value_type: type[StructT], entries: Iterable[SettingValue]) -> StructT:
    def build_value(value_type: Any, value: Any) -> Any:
        if get_origin(value_type) is dict:
            return {name: build_value(get_args(value_type)[1], item) for name, item in value.items()}
        if get_field_types(value_type):
            return value_type(
                **{name: build_value(get_field_types(value_type)[name], item) for name, item in value.items()}
            )
        return value

    result: StructT = build_value(value_type, nest_values((entry.key, entry.value) for entry in entries))
    return result
