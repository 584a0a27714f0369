"""Reads the extra directories and environment variables in other agents' settings."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.config.claude_settings import list_sources, read_claude_settings
from workbench.config.codex_settings import read_codex_settings
from workbench.config.consent import Consent
from workbench.config.documents import SettingsDocument, load_document
from workbench.config.setup_items import SetupItem
from workbench.policy.secret_sources import remove_secret_variables
from workbench.system.paths import find_extra_directory_problem
from workbench.system.process_environment import is_reserved_variable
from workbench.system.repository import to_main_directory

# These hold Claude Code's login, or configure the program itself.
_CLAUDE_VARIABLE_PATTERN = re.compile(r"ANTHROPIC_.*|CLAUDE_CODE_.*|AWS_BEARER_TOKEN_BEDROCK", re.IGNORECASE)
_VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def load_imported_directories(root: Path) -> list[Path]:
    """Return the resolved extra directories for the workspace `root` that the user has consented to."""
    consent = Consent(root)
    return [Path(item.value) for item in list_directory_items(root) if item.effect and consent.allows(item)]


def load_imported_variables(root: Path) -> dict[str, str]:
    """Return the variables for the commands of the workspace `root` that the user has consented to."""
    consent = Consent(root)
    return {item.name: value for item, value in reversed(list(_read_variables(root))) if consent.allows(item)}


def list_variable_items(root: Path) -> list[SetupItem]:
    return [item for item, _ in _read_variables(root)]


def list_directory_items(root: Path) -> Iterator[SetupItem]:
    for file, scope, directory in list_sources(root):
        if document := load_document(file, scope):
            for name in document.get_strings("permissions", "additionalDirectories"):
                yield _build_directory_item(document, name, directory if scope in ("project", "local") else root, root)
    for document in read_codex_settings(root):
        for name in document.get_strings("sandbox_workspace_write", "writable_roots"):
            yield _build_directory_item(document, name, document.file.parent, root)


def _build_directory_item(document: SettingsDocument, name: str, base: Path, root: Path) -> SetupItem:
    item = SetupItem("extra directory", document.file, document.scope, name)
    if "\0" in name:
        return item._replace(problem="its name has a NUL character")
    directory = Path(os.path.realpath(to_main_directory(base) / os.path.expanduser(name)))
    if problem := find_extra_directory_problem(directory, root):
        return item._replace(problem=f"it {problem}")
    if directory.is_relative_to(to_main_directory(root)):
        return item._replace(note="inside the workspace")
    return item._replace(effect="adds this directory to the workspace", value=str(directory))


def _read_variables(root: Path) -> Iterator[tuple[SetupItem, str]]:
    """Yield each variable with its value, highest precedence first."""
    tables = [(document, document.get_value("env")) for document in read_claude_settings(root)]
    tables += (
        (document, document.get_value("shell_environment_policy", "set")) for document in read_codex_settings(root)
    )
    for document, table in tables:
        template = SetupItem("variable", document.file, document.scope)
        if not isinstance(table or {}, dict):
            yield template._replace(name="env", problem="it is not an object"), ""
            continue
        for name, raw_value in (table or {}).items():
            value = json.dumps(raw_value) if isinstance(raw_value, int | float) else raw_value
            if problem := _find_variable_problem(name, value):
                yield template._replace(name=name, problem=problem), ""
            else:
                yield (
                    template._replace(name=name, effect="sets this for commands", value=_mask_value(name, value)),
                    value,
                )


def _find_variable_problem(name: str, value: object) -> str:
    if _CLAUDE_VARIABLE_PATTERN.fullmatch(name):
        return "it configures Claude Code itself"
    if is_reserved_variable(name):
        return "omd-tui controls it for commands"
    is_valid = _VARIABLE_NAME_PATTERN.fullmatch(name) and isinstance(value, str) and "\0" not in value
    return "" if is_valid else "its name or value is invalid"


def _mask_value(name: str, value: str) -> str:
    """Return `value`, or its digest if it is a secret of one word, which cannot conceal a command's arguments."""
    if (
        remove_secret_variables({name: value}, ())
        or not re.fullmatch(r"[\w+/=.-]+", value)
        or value.startswith(("/", "."))
    ):
        return value
    return f"a secret with the digest {hashlib.sha256(value.encode()).hexdigest()[:16]}"
