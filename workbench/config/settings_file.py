"""Reads and parses one YAML settings file."""

import re
from pathlib import Path
from typing import Any

lazy from yaml.reader import Reader, ReaderError

from workbench.config.values import SettingValue, flatten_settings
from workbench.core.errors import ConfigError
lazy from workbench.config.yaml_reader import YamlReader

MAX_FILE_BYTES = 1_000_000
# Tabs after a key or at the end of a line.
_INVALID_TAB_PATTERN = re.compile(r"^( *(?:- )?[\w.-]+:)\t+|(?<!\t)\t+(?=\r?$)", re.MULTILINE)


def read_entries(file: Path) -> list[SettingValue]:
    return parse_entries(read_normalized_text(file), file)


def read_normalized_text(file: Path) -> str:
    """Read `file`, replacing no-break spaces, and the tabs that PyYAML rejects, with spaces.

    No-break spaces come from web pages, and a permission rule that contains one would never match.
    """
    return _INVALID_TAB_PATTERN.sub(r"\1 ", read_text(file).replace("\xa0", " "))


def read_text(file: Path) -> str:
    """Return the text of `file`, decoded by its BOM or as UTF-8, or "" if it does not exist."""
    try:
        if not file.exists():
            return ""
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{file} must be a regular file of at most {MAX_FILE_BYTES:,} bytes.")
        return str(Reader(file.read_bytes()).buffer).strip("\ufeff\0")
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except ReaderError:
        raise ConfigError(f"{file} is not UTF-8 text, or contains a control character. Save it as UTF-8.") from None


def read_yaml(file: Path) -> Any:
    """Parse `file` into dicts and lists, leaving every scalar as a string."""
    return YamlReader(file).parse_content(read_normalized_text(file))


def normalize_keys(value: Any) -> Any:
    """Convert the keys in `value` to lowercase with underscores, recursively, and drop those whose value is None."""
    if isinstance(value, dict):
        return {key.lower().replace("-", "_"): normalize_keys(item) for key, item in value.items() if item is not None}
    return [normalize_keys(item) for item in value] if isinstance(value, list) else value


def parse_entries(content: str, file: Path) -> list[SettingValue]:
    if not content:
        return []  # without importing PyYAML
    document = YamlReader(file)
    return flatten_settings(document.parse_content(content), document.format_origin)


def parse_value(text: str) -> Any:
    """Parse command-line `text` as YAML if it is a list or mapping, such as `[a, b]`. Otherwise return it."""
    return YamlReader(Path("the value")).parse_content(text) if text.lstrip().startswith(("[", "{")) else text
