"""Parses other agents' JSON and TOML files. A file is parsed again only after it changes."""

import json
import os
import stat
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib

from workbench.config.settings_file import MAX_FILE_BYTES
from workbench.config.setup_items import Scope
from workbench.core.errors import ConfigError
from workbench.core.text import blank_json_extensions, replace_json_surrogates
from workbench.system.paths import is_agent_login
lazy from workbench.system.file_io import get_file_version, read_file_start

_UNIQUE_KEYS = ("permissions", "deny", "ask")  # a second one would silently drop the rules of the first


class SettingsDocument(NamedTuple):
    """An existing settings file of another agent. `values` is cached, so do not modify it."""

    file: Path
    scope: Scope
    values: dict[str, Any]
    problem: str = ""  # why the file cannot be read, in which case `values` is empty

    def get_value(self, *key: str) -> Any:
        """Return the value at the nested `key`, whose type is not validated, or None."""
        value: Any = self.values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def get_strings(self, *key: str) -> list[str]:
        """Return the strings at `key`, which holds a list or a single string. Other values are skipped."""
        value = self.get_value(*key)
        return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def load_document(file: Path, scope: Scope, max_bytes: int = MAX_FILE_BYTES) -> SettingsDocument | None:
    """Parse `file` as TOML or JSON, by its suffix. Return None if it does not exist."""
    try:
        status = os.stat(file)  # noqa: PTH116 - runs for a dozen missing files at launch
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        return SettingsDocument(file, scope, {}, f"it cannot be read ({error.strerror})")
    if stat.S_ISDIR(status.st_mode):  # the sandbox's placeholder
        return None
    return _parse_file(file, scope, max_bytes, get_file_version(status))


def read_document_text(file: Path, max_bytes: int = MAX_FILE_BYTES, errors: str = "strict") -> str:
    """Return the text of `file`. Raise `ConfigError`, with a clause that says why, if it cannot be read."""
    if is_agent_login(file):
        raise ConfigError("it links to another agent's login")
    try:
        data = read_file_start(file, max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"it cannot be read ({error.strerror or error})") from None
    if len(data) > max_bytes:
        raise ConfigError(f"it is over {max_bytes:,} bytes")
    return data.decode(json.detect_encoding(data), errors)


@lru_cache(maxsize=256)
def _parse_file(file: Path, scope: Scope, max_bytes: int, _version: tuple[int, ...]) -> SettingsDocument:
    parse: Callable[[str], Any] = tomllib.loads if file.suffix == ".toml" else _parse_json
    try:
        values = parse(read_document_text(file, max_bytes))
    except json.JSONDecodeError as error:
        problem = f"invalid JSON at line {error.lineno}, column {error.colno} ({error.msg})"
    except ConfigError as error:
        problem = str(error)
    except UnicodeError:
        problem = "it is not UTF-8 text"
    except tomllib.TOMLDecodeError as error:
        problem = f"invalid TOML at line {error.lineno}, column {error.colno} ({error.msg})"
    except ValueError, RecursionError:
        problem = "a value is too long or too deeply nested"
    else:
        if isinstance(values, dict):
            return SettingsDocument(file, scope, values)
        problem = "the top-level value must be an object"
    return SettingsDocument(file, scope, {}, problem)


def _parse_json(text: str) -> Any:
    try:
        values = json.loads(text, object_pairs_hook=_build_object)
    except json.JSONDecodeError:  # only now, because ~/.claude.json can have many megabytes
        values = json.loads(blank_json_extensions(text).rstrip() or "{}", object_pairs_hook=_build_object)
    return replace_json_surrogates(values)


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if duplicate := next((key for key in _UNIQUE_KEYS if keys.count(key) > 1), None):
        raise ConfigError(f'the key "{duplicate}" occurs twice in one object')
    return dict(pairs)
