"""Reports on the effective settings and on errors in settings files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from workbench.config.environment import find_set_variable, list_key_variables
from workbench.config.loader import Settings, load_settings
from workbench.config.redaction import REDACTED_PLACEHOLDER, redact_setting
from workbench.config.schema import ModelSettings, SettingsSchema
from workbench.config.settings_file import read_entries
from workbench.config.values import SettingKey, get_field_types, is_section, parse_key
from workbench.core.errors import ConfigError
from workbench.core.text import format_count
from workbench.session.reports.report import TableReport
from workbench.system.paths import get_config_path, get_project_config_path
lazy from workbench.config.imported_rules import describe_problems, read_imported_rules
lazy from workbench.session.extensions.packs import PacksExtension
lazy from workbench.session.hooks.own_format import iter_hook_errors
lazy from workbench.session.model_resolution import iter_settings_errors


def build_config_report(settings: Settings, root: Path) -> TableReport:
    duplicate_keys = {("providers", settings.provider, name) for name in get_field_types(ModelSettings)}
    values = [(key, value) for key, value in _flatten_settings(settings) if key not in duplicate_keys]
    rows = [[".".join(key), _format_redacted_value(key, value), settings.find_origin(*key)] for key, value in values]
    if (name := settings.provider) and (
        variable := find_set_variable(list_key_variables(name, settings.get_provider_settings(name)))
    ):
        rows.append([f"(key for {name})", REDACTED_PLACEHOLDER, f"${variable}"])
    notes = [f"Your settings: {get_config_path()}", f"This project's: {get_project_config_path(root)}"]
    return TableReport(
        "Settings", ["Key", "Value", "From"], rows, [*notes, *settings.problems, *format_untrusted_notes(settings)]
    )


def format_setting_lines(settings: Settings, dotted_key: str) -> list[str]:
    """Return the value of `dotted_key`, or `key: value` lines for a section. Return [] if it is not set."""
    key_prefix, kind = parse_key(dotted_key)
    matches = [
        (key, _format_redacted_value(key, value))
        for key, value in _flatten_settings(settings)
        if key[: len(key_prefix)] == key_prefix
    ]
    return [f"{'.'.join(key)}: {text}" if is_section(kind) else text for key, text in matches]


def format_untrusted_notes(settings: Settings) -> list[str]:
    if not settings.untrusted_entries:
        return []
    names = ", ".join(entry.dotted_key for entry in settings.untrusted_entries)
    return [f"Ignored until you run `omd-tui trust`: {names}."]


def build_validation_report(root: Path) -> TableReport:
    checks = [_check_file(file) for file in (get_config_path(), get_project_config_path(root))]
    notes: list[str] = []
    if all(passed for passed, _ in checks):
        settings = load_settings(root)
        checks += [(False, error) for error in _iter_config_errors(settings)]
        notes = format_untrusted_notes(settings)
    checks += [(False, problem) for problem in describe_problems(read_imported_rules(root))]
    rows = [["ok" if passed else "error", detail] for passed, detail in checks]
    return TableReport("Settings files", ["State", "Detail"], rows, notes, is_ok=all(passed for passed, _ in checks))


def _iter_config_errors(settings: Settings) -> Iterator[str]:
    yield from (*iter_settings_errors(settings), *iter_hook_errors(settings), *settings.problems)
    if not {name.lower() for name in settings.packs} <= PacksExtension.DESCRIPTIONS.keys():
        yield f"{settings.find_origin('packs')}: packs may contain only {' and '.join(PacksExtension.DESCRIPTIONS)}."


def _check_file(file: Path) -> tuple[bool, str]:
    try:
        entries = read_entries(file)
    except ConfigError as error:
        return False, str(error)
    return True, f"{file}: {format_count(len(entries), 'setting') if file.exists() else 'no file'}"


def _flatten_settings(settings: Settings) -> Iterator[tuple[SettingKey, Any]]:
    def iter_leaves(key: SettingKey, value: Any) -> Iterator[tuple[SettingKey, Any]]:
        if isinstance(value, dict):
            for name, item in value.items():
                yield from iter_leaves((*key, name), item)
        elif value is not None and (value != () or key == ("tools",)):
            yield key, value

    for name in dict.fromkeys(["provider", *get_field_types(SettingsSchema)]):
        yield from iter_leaves((name,), msgspec.to_builtins(getattr(settings, name)))


def _format_redacted_value(key: SettingKey, value: Any) -> str:
    return redact_setting(key, format_setting_value(value))


def format_setting_value(value: Any) -> str:
    return str(value) if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
