"""Stores the user's per-project choices in the data directory, where the project cannot modify them.

Each directory has a state file. Choices are saved in the main checkout's, and those of all checkouts apply.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from workbench.core.errors import ConfigError
from workbench.system.paths import get_project_state_path
from workbench.system.repository import find_checkout, list_corresponding_directories, to_main_directory
lazy from workbench.policy.rules import parse_rule
lazy from workbench.system.file_io import replace_file
lazy from workbench.system.locks import acquire_lock

SkillChoice = Literal["pinned", "auto", "off"]
ToggleKind = Literal["plugins", "subagents"]


class ProjectState(msgspec.Struct, omit_defaults=True):
    rules: list[str] = []  # allowed "always"
    skills: dict[str, SkillChoice] = {}
    plugins: dict[str, bool] = {}  # whether each is enabled, where the user has toggled it
    subagents: dict[str, bool] = {}
    skill_uses: dict[str, int] = {}
    worktree_roots: list[str] = []  # of other programs' worktrees that have conversations; git forgets removed ones
    trusted: str = ""  # the digest of the project's settings when the user trusted them
    trusted_items: list[str] = []  # the digest of each trusted `SetupItem`
    summarized_in: list[str] = []  # the interfaces that have shown the first launch's summary
    is_memory_off: bool = False


def load_state(root: Path) -> ProjectState:
    file = get_project_state_path(root)
    try:
        return msgspec.json.decode(file.read_bytes(), type=ProjectState)
    except FileNotFoundError, NotADirectoryError:
        return ProjectState()
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise ConfigError(f"Cannot read {file}: {error}. Delete it to forget this project's choices.") from None


@contextmanager
def edit_state(root: Path) -> Iterator[ProjectState]:
    """Yield the state of project `root` under a lock, and save it on exit."""
    file = get_project_state_path(root)
    with acquire_lock(str(file)):
        state = load_state(root)
        yield state
        replace_file(file, msgspec.json.encode(state))


def load_repository_states(root: Path) -> dict[Path, ProjectState]:
    """Return the state of project `root` in each checkout of its repository, the main checkout first."""
    return {directory: load_state(directory) for directory in list_corresponding_directories(root)}


def list_rules(root: Path) -> list[str]:
    """Return the "always" rules of directory `root`, and those that apply to its whole repository."""
    return list(dict.fromkeys(rule for _, rule in _iter_saved_rules(root)))


def add_rule(root: Path, rule: str) -> None:
    directory = _find_checkout_root(root) if _is_repository_rule(rule) else root
    with edit_state(to_main_directory(directory)) as state:
        if rule not in state.rules:
            state.rules.append(rule)


def remove_rule(root: Path, rule: str) -> None:
    for directory, saved_rule in list(_iter_saved_rules(root)):
        if saved_rule == rule:
            with edit_state(directory) as state:
                state.rules = [other for other in state.rules if other != rule]


def add_worktree_root(main_root: Path, root_key: str) -> None:
    if root_key not in load_state(main_root).worktree_roots:
        with edit_state(main_root) as state:
            state.worktree_roots.append(root_key)


def load_skill_choices(root: Path) -> dict[str, SkillChoice]:
    return load_state(root).skills | load_state(to_main_directory(root)).skills


def save_skill_choice(root: Path, name: str, choice: SkillChoice) -> None:
    with edit_state(to_main_directory(root)) as state:
        state.skills[name] = choice


def load_toggles(root: Path, kind: ToggleKind) -> dict[str, bool]:
    toggles: dict[str, bool] = getattr(load_state(to_main_directory(root)), kind)
    return toggles


def save_toggle(root: Path, kind: ToggleKind, name: str, is_enabled: bool) -> None:
    with edit_state(to_main_directory(root)) as state:
        getattr(state, kind)[name] = is_enabled


def load_skill_use_counts(root: Path) -> dict[str, int]:
    return load_state(to_main_directory(root)).skill_uses


def record_skill_uses(root: Path, names: Iterable[str]) -> None:
    with edit_state(to_main_directory(root)) as state:
        for name in names:
            state.skill_uses[name] = state.skill_uses.get(name, 0) + 1


def _iter_saved_rules(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each rule that applies in `root`, with the directory whose state stores it."""
    states = load_repository_states(root)
    yield from ((directory, rule) for directory, state in states.items() for rule in state.rules)
    if (checkout_root := _find_checkout_root(root)) != root:
        for directory, state in load_repository_states(checkout_root).items():
            yield from ((directory, rule) for rule in state.rules if _is_repository_rule(rule))


def _is_repository_rule(rule: str) -> bool:
    """Return whether `rule` allows a command or a host. A path or a tool's name can differ in each directory."""
    return parse_rule(rule).family in ("command", "host")


def _find_checkout_root(root: Path) -> Path:
    return checkout.root if (checkout := find_checkout(root)) else root
