"""Decides whether a project's settings and tools apply. Trust is bound to their digest, so a change revokes it."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from workbench.config.project_files import ProjectFiles, read_project_files
from workbench.config.project_state import edit_state, load_repository_states
from workbench.config.schema import SettingsSchema
from workbench.config.settings_file import read_entries
from workbench.config.values import SettingValue
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.system.paths import get_config_path, get_project_config_path
from workbench.system.repository import to_main_directory
lazy from workbench.config.consent import revoke_project_consent
lazy from workbench.policy.rules import anchor_rule
lazy from workbench.workspace.instruction_files import find_project_root

_RESTRICTING_RULE_KEYS = {("permissions", "ask"), ("permissions", "deny")}
_SAFE_KEYS = {("theme",), *_RESTRICTING_RULE_KEYS}


def read_project_entries(root: Path) -> list[SettingValue]:
    file = get_project_config_path(root)
    return [] if file.absolute() == get_config_path() else read_entries(file)


def read_ancestor_entries(root: Path) -> list[SettingValue]:
    """Return the project settings of `root`'s ancestors up to the git root, with ask and deny rules anchored."""
    ancestors = takewhile(lambda directory: directory != Path.home(), root.parents)
    if not (
        directories := [directory for directory in ancestors if os.path.exists(get_project_config_path(directory))]
    ):
        return []
    return [
        replace(entry, value=tuple(text for rule in entry.value for text in anchor_rule(rule, directory)))
        if entry.key in _RESTRICTING_RULE_KEYS
        else entry
        for directory in directories
        if directory.is_relative_to(find_project_root(root))
        for entry in read_project_entries(directory)
    ]


def extract_restriction(entry: SettingValue, current: SettingsSchema) -> SettingValue | None:
    """Return the part of an ancestor's `entry` that restricts `current`, or None. It requires no trust."""
    if entry.key == ("tools",) and current.tools is not None:
        return replace(entry, value=tuple(name for name in entry.value if name in current.tools))
    return entry if entry.key != ("theme",) and can_apply_untrusted(entry, current) else None


def select_entries_needing_trust(entries: Sequence[SettingValue]) -> list[SettingValue]:
    return [entry for entry in entries if entry.key not in _SAFE_KEYS]


def is_trusted(root: Path, entries: Sequence[SettingValue] | None = None, files: ProjectFiles | None = None) -> bool:
    """Return whether the user trusted `entries` and `files` for project `root`. Omitted arguments are read from
    disk.

    Trust that was given in any checkout of the repository counts, but only for the same content.
    """
    digest = _compute_digest(root, entries, files)
    return any(state.trusted == digest for state in load_repository_states(root).values())


def trust_project(
    root: Path, reviewed_entries: Sequence[SettingValue] | None = None, files: ProjectFiles | None = None
) -> None:
    """Trust project `root`. Pass the `reviewed_entries` and `files` that the user saw, to exclude later changes."""
    digest = _compute_digest(root, reviewed_entries, files)
    with edit_state(_find_trust_directory(root, digest)) as state:
        state.trusted = digest


def revoke_trust(root: Path) -> None:
    revoke_project_consent(root)
    for directory, saved_state in load_repository_states(root).items():
        if saved_state.trusted:
            with edit_state(directory) as state:
                state.trusted = ""


def can_apply_untrusted(entry: SettingValue, user_settings: SettingsSchema) -> bool:
    """Return whether `entry` is harmless or only restricts `user_settings`, and so requires no trust."""
    match entry.key:
        case ("mode",):
            return list(PermissionMode).index(entry.value) <= list(PermissionMode).index(user_settings.mode)
        case ("max_turns",):
            return bool(entry.value <= user_settings.max_turns)
        case ("budget", name):
            limit = getattr(user_settings.budget, name)
            return limit is None or bool(entry.value <= limit)
        case ("memory",):
            return not entry.value
        case ("tools",):
            return user_settings.tools is None or set(entry.value) <= set(user_settings.tools)
    return entry.key in _SAFE_KEYS


def _find_trust_directory(root: Path, digest: str) -> Path:
    """Return the directory whose state stores `digest`: the main checkout's, unless its settings differ."""
    main_directory = to_main_directory(root)
    with suppress(ConfigError):
        if main_directory != root and _compute_digest(main_directory, None, None) == digest:
            return main_directory
    return root


def _compute_digest(root: Path, entries: Sequence[SettingValue] | None, files: ProjectFiles | None) -> str:
    entries, files = read_project_entries(root) if entries is None else entries, files or read_project_files(root)
    values = [(entry.key, entry.value) for entry in select_entries_needing_trust([*files.servers, *entries])]
    tools = [(ascii(file.name), source) for file, source in files.tools.items()]
    return hashlib.sha256(msgspec.json.encode([values, tools])).hexdigest()
