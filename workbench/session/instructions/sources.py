"""Finds the instruction files of a directory or of the user, lowest precedence first."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from workbench.config import claude_settings
from workbench.config.project_boundary import ProjectBoundary
from workbench.config.setup_items import Scope
from workbench.system.paths import get_claude_directory, get_codex_directory, get_config_directory
from workbench.system.repository import to_main_directory
from workbench.workspace.instruction_files import walk_markdown_files

MAX_RULE_FILES = 500  # in one rules directory
_OVERRIDE_NAME, _LOCAL_NAME = "agents.override.md", "claude.local.md"

type SourceFormat = Literal["plain", "claude rule", "cursor rule"]


class InstructionSource(NamedTuple):
    file: Path
    scope: Scope
    boundary: Path | None  # imports and symlinks that leave it need trust; None for the user's own files
    format: SourceFormat = "plain"
    directory: Path | None = None  # what a rule's globs are relative to, if not the project root
    problem: str = ""  # why it is not read


def iter_home_sources() -> Iterator[InstructionSource]:
    claude_directory = get_claude_directory()
    for file in _find_files(claude_settings.MANAGED_DIRECTORY, ["claude.md"]):
        yield InstructionSource(file, "managed", None)
    template = InstructionSource(claude_directory, "user", None)
    yield from _select_first(template, _find_files(get_codex_directory(), [_OVERRIDE_NAME, "agents.md"]))
    yield from (template._replace(file=file) for file in _find_files(claude_directory, ["claude.md"]))
    yield from _iter_rules(template._replace(format="claude rule"), claude_directory / "rules")
    yield from (
        template._replace(file=file) for file in _find_files(get_config_directory(), ["agents.md", "claude.md"])
    )


def iter_outer_sources(project_root: Path) -> Iterator[InstructionSource]:
    """Yield the files that Claude Code reads outside `project_root`.

    They are in its ancestors and, for a worktree, the main checkout's CLAUDE.local.md, which git does not copy.
    """
    main_root = to_main_directory(project_root)
    for directory in reversed(main_root.parents):
        for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"):
            if os.path.isfile(file := directory / name) and file.parent != get_claude_directory():
                is_shared = os.name == "posix" and directory.stat().st_mode & stat.S_IWOTH
                problem = "other users can write to its directory" if is_shared else ""
                yield InstructionSource(file, "project", directory, problem=problem)
    if main_root != project_root and not _find_files(project_root, [_LOCAL_NAME]):
        yield from (InstructionSource(file, "local", main_root) for file in _find_files(main_root, [_LOCAL_NAME]))


def iter_directory_sources(
    directory: Path, project_root: Path, fallback_names: Sequence[str]
) -> Iterator[InstructionSource]:
    """Yield the sources in `directory`. Codex's `fallback_names` apply only where there is no AGENTS.md."""
    names = _list_names(directory)
    template = InstructionSource(directory, "project", project_root, directory=directory)

    def find_files(*lowercase_names: str) -> list[Path]:
        return [directory / name for lowercase_name in lowercase_names for name in names.get(lowercase_name, ())]

    yield from (template._replace(file=file) for file in find_files(".cursorrules"))
    for path in find_files(".cursor"):
        yield from _iter_rules(template._replace(format="cursor rule"), path / "rules")
    yield from (template._replace(file=file) for file in find_files("claude.md"))
    for path in find_files(".claude"):
        if path != get_claude_directory():
            yield from (template._replace(file=file) for file in _find_files(path, ["claude.md"]))
            yield from _iter_rules(template._replace(format="claude rule"), path / "rules")
    agents_files = find_files(_OVERRIDE_NAME, "agents.md") or find_files(*map(str.lower, fallback_names))
    yield from _select_first(template, agents_files)
    yield from (template._replace(file=file, scope="local") for file in find_files(_LOCAL_NAME))


def _select_first(template: InstructionSource, files: Sequence[Path]) -> Iterator[InstructionSource]:
    """Yield a source for each of `files`, with a problem for those after the first that is not empty."""
    problem = ""
    for file in files:
        yield template._replace(file=file, problem=problem)
        with suppress(OSError):
            if not problem and file.stat().st_size:
                problem = f"{file.name} replaces it"


def _iter_rules(template: InstructionSource, directory: Path) -> Iterator[InstructionSource]:
    """Yield the rules in `directory`. The boundary of a rule behind a trusted symlink is that symlink's target."""
    boundary = template.boundary and ProjectBoundary(template.directory or template.boundary)
    files = walk_markdown_files(directory, lambda path: not boundary or boundary.contains_path(path), (".md", ".mdc"))
    for index, file in enumerate(files):
        if index == MAX_RULE_FILES:
            yield template._replace(file=directory, problem=f"only its first {MAX_RULE_FILES} files are read")
            return
        problem = "it is too deeply nested, or links outside the project" if os.path.isdir(file) else ""
        container = boundary and boundary.find_container(Path(os.path.realpath(file)))
        yield template._replace(file=file, problem=problem, boundary=container or template.boundary)


def _find_files(directory: Path, lowercase_names: Sequence[str]) -> list[Path]:
    names = _list_names(directory)
    return [directory / name for lowercase_name in lowercase_names for name in names.get(lowercase_name, ())]


def _list_names(directory: Path) -> dict[str, list[str]]:
    """Return the names in `directory` by their lowercase form."""
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in sorted(os.listdir(directory)):  # noqa: PTH208 - runs after every read
            names.setdefault(name.lower(), []).append(name)
    return names
