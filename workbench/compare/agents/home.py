"""The files of an agent's scratch home: its login, which is only mounted, and an excerpt of its settings."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

lazy import tomli_w

from workbench.compare.agents.builtin import DIRECTORY_VARIABLES
from workbench.config.documents import load_document
from workbench.config.schema import AgentSettings
from workbench.core.errors import ConfigError
from workbench.core.messages import Json
from workbench.core.text import encode_json


def find_login_files(definition: AgentSettings) -> dict[str, Path]:
    """Return the real path of each existing login file, by its path relative to the scratch home."""
    files = {path.removeprefix("~/"): _locate_home_file(path) for path in definition.login_files}
    return {name: file.resolve() for name, file in files.items() if os.path.exists(file)}


def read_settings_files(definition: AgentSettings) -> dict[str, Json]:
    """Return the selected keys of each existing settings file, by its path relative to the scratch home.

    The other keys are omitted, because hooks and MCP servers hold unrelated secrets and cannot run in the sandbox.
    """
    documents = {}
    for path, patterns in definition.settings_files.items():
        if document := load_document(_locate_home_file(path), "user"):
            if document.problem:
                raise ConfigError(f"The agent's settings file {document.file} cannot be used: {document.problem}.")
            key_patterns = [pattern.split(".") for pattern in patterns]
            documents[path.removeprefix("~/")] = _select_keys(document.values, key_patterns)
    return documents


def encode_settings_file(name: str, values: Json) -> str:
    return tomli_w.dumps(values) if name.endswith(".toml") else encode_json(values)


def _locate_home_file(path: str) -> Path:
    relative_path = Path(path.removeprefix("~/"))
    for variable, default_directory in DIRECTORY_VARIABLES.items():
        if (directory := os.environ.get(variable)) and relative_path.is_relative_to(default_directory):
            return Path(os.path.expanduser(directory)) / relative_path.relative_to(default_directory)
    return Path.home() / relative_path


def _select_keys(values: Json, patterns: Sequence[Sequence[str]]) -> Json:
    """Return the entries of `values` that one of `patterns` matches. A pattern has a glob for each level."""
    selected = {}
    for key, value in values.items():
        remainders = [pattern[1:] for pattern in patterns if fnmatchcase(key, pattern[0])]
        if not all(remainders):
            selected[key] = value
        elif remainders and isinstance(value, dict):
            selected[key] = _select_keys(value, remainders)
    return selected
