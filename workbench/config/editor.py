"""Edits a settings file in place, preserving its comments and key order."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from workbench.config.environment import detect_provider
from workbench.config.redaction import contains_secret
from workbench.config.schema import ModelSettings, SettingsSchema
from workbench.config.settings_file import parse_entries, parse_value, read_normalized_text
from workbench.config.values import (
    SettingKey,
    SettingValue,
    flatten_settings,
    get_field_types,
    is_text_type,
    nest_values,
    parse_key,
    resolve_child_key,
)
from workbench.core.errors import ConfigError
from workbench.core.text import replace_lone_surrogates
from workbench.system.file_io import replace_file
from workbench.system.locks import acquire_lock

_SECRET_HINT = (
    "Use `omd-tui config set-provider` for a key, or write ${VARIABLE} in a header or an MCP server's settings."
)


class SettingsEditor:
    """The in-memory document of a settings file during `edit_settings`."""

    def __init__(self, document: CommentedMap, entries: list[SettingValue]) -> None:
        self._document = document
        self.values = {entry.key: entry.value for entry in entries}

    def set(self, dotted_key: str, value: Any) -> None:
        """Validate and set `dotted_key`. `value` may be command-line text, such as "true" or "[a, b]"."""
        key, value_type = parse_key(dotted_key)
        if isinstance(value, str):
            value = (
                replace_lone_surrogates(value)
                if is_text_type(value_type)
                else parse_value(replace_lone_surrogates(value))
            )
        for entry in flatten_settings(nest_values([(key, value)]), lambda _: "Nothing was saved"):
            if contains_secret(entry.key, entry.value):
                raise ConfigError(f"{entry.dotted_key} would put a secret in plain text. {_SECRET_HINT}")
            self._set_key(entry.key, entry.value)

    def remove(self, dotted_key: str) -> bool:
        return self.remove_key(self._resolve_effective_key(parse_key(dotted_key)[0]))

    def _set_key(self, key: SettingKey, value: Any) -> None:
        if key == ("provider",):
            self._move_settings_to_provider(value)
        key = self._resolve_effective_key(key)
        section, name = self._resolve_key_path(key, create=True)[-1]
        if isinstance(value, str):
            section[name] = str(value)  # a StrEnum member has no YAML representation
        else:
            section[name] = list(value) if isinstance(value, tuple) else value
        self.values[key] = value

    def remove_key(self, key: SettingKey) -> bool:
        """Remove `key` and any section that becomes empty. Return whether it was present."""
        key_path = self._resolve_key_path(key, create=False)
        if len(key_path) < len(key):
            return False
        for section, name in reversed(key_path):
            del section[name]
            if section:
                break
        self.values = {other_key: value for other_key, value in self.values.items() if other_key[: len(key)] != key}
        return True

    def _resolve_effective_key(self, key: SettingKey) -> SettingKey:
        """Return the top-level key that overrides the provider-scoped `key`, if there is one, or else `key`."""
        is_current_provider = key[:2] == ("providers", self.values.get(("provider",)))
        return (
            key[2:]
            if is_current_provider and key[2:] in self.values and key[2] in get_field_types(ModelSettings)
            else key
        )

    def _move_settings_to_provider(self, new_provider: str) -> None:
        """Move the top-level model settings under the current provider before `new_provider` replaces it."""
        if ("base_url",) in self.values:
            implied_provider = "openai"
        else:
            implied_provider = detected.value if (detected := detect_provider()) else new_provider
        old_provider = self.values.get(("provider",), implied_provider)
        for name in get_field_types(ModelSettings):
            if old_provider != new_provider and (value := self.values.get((name,))) is not None:
                self.remove_key((name,))
                self._set_key(("providers", old_provider, name), value)

    def _resolve_key_path(self, key: SettingKey, create: bool) -> list[tuple[CommentedMap, Any]]:
        """Return a (section, raw key) pair for each component of `key`. `create` adds missing sections."""
        key_path: list[tuple[CommentedMap, Any]] = []
        section, section_type = self._document, SettingsSchema
        for name in key:
            raw_key = next(
                (word for word in section or () if resolve_child_key(section_type, str(word), ())[0] == name), None
            )
            if raw_key is None and not create:
                break
            raw_key = name if raw_key is None else raw_key
            if create and section.get(raw_key) is None:
                section[raw_key] = CommentedMap()
            key_path.append((section, raw_key))
            section, section_type = section[raw_key], resolve_child_key(section_type, name, ())[1]
        return key_path


def set_value(file: Path, dotted_key: str, value: Any) -> None:
    with edit_settings(file) as editor:
        editor.set(dotted_key, value)


def remove_value(file: Path, dotted_key: str) -> bool:
    """Remove `dotted_key` from `file`, and return whether it was present."""
    with edit_settings(file) as editor:
        return editor.remove(dotted_key)


@contextmanager
def edit_settings(file: Path) -> Iterator[SettingsEditor]:
    """Yield an editor for `file`, and save all its changes atomically. An invalid file is never overwritten."""
    with acquire_lock(str(file.resolve())):
        old_text = read_normalized_text(file)
        entries = parse_entries(old_text, file)
        yaml = _create_round_trip_yaml()
        try:
            document = yaml.load(old_text)
        except Exception:  # for a value such as `0x_`, ruamel raises built-in exceptions
            raise _build_manual_edit_error(file) from None
        # A file with only comments loads as None, which would lose them.
        stream = io.StringIO("" if document is not None else _extract_comments(old_text))
        stream.seek(0, io.SEEK_END)
        editor = SettingsEditor(document := document or CommentedMap(), entries)
        values_before = dict(editor.values)
        yield editor
        if editor.values == values_before:
            return
        if document:
            yaml.dump(document, stream)
        new_text = re.sub(r"\r?\n", "\r\n" if "\r\n" in old_text else "\n", stream.getvalue())
        if {entry.key: entry.value for entry in parse_entries(new_text, file)} != editor.values:
            raise _build_manual_edit_error(file)
        replace_file(file, new_text.encode())


def _create_round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _extract_comments(content: str) -> str:
    return "".join(f"{line}\n" for line in content.splitlines() if line.lstrip().startswith("#"))


def _build_manual_edit_error(file: Path) -> ConfigError:
    return ConfigError(f"{file} uses YAML, such as an alias, that this change would corrupt. Edit it by hand.")
