"""Finds skills on disk, and prevents symlinks from exposing private files to a conversation."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from workbench.policy.secrets import is_secret
from workbench.skills.parser import parse_skill_file
from workbench.skills.skill import SKILL_FILE, Skill, SkillDiagnostic, SkillParseError, SkillSource

MAX_DEPTH = 5
MAX_DIRECTORIES = 20_000
MAX_FILES = 5_000

_IGNORED_NAMES = frozenset({".git", ".hg", ".venv", "node_modules", "__pycache__", ".DS_Store"})

type SkillLoader = Callable[[Path, os.stat_result], Skill]


def read_skill(path: Path, _status: os.stat_result) -> Skill:
    """Parse `path`. This is the `SkillLoader` that has no cache."""
    return parse_skill_file(path)


def find_skills(
    root: Path,
    source: SkillSource = "given",
    project: Path | None = None,
    is_trusted: Callable[[Path], bool] = lambda real_path: True,
    load_file: SkillLoader = read_skill,
) -> Iterator[Skill | SkillDiagnostic]:
    """Yield the skills in or under `root`, and a diagnostic for each one that fails to load.

    If `root` is inside `project`, a symlink that leaves it is followed only if its target passes `is_trusted`.
    """
    boundary = project.resolve() if project and root.is_relative_to(project) else None

    def load_skill(path: Path, directory: Path) -> Skill:
        status, link_target = _stat_skill_file(path, boundary)
        is_external = boundary is not None and not directory.is_relative_to(boundary)
        if boundary and (link_target or is_external) and not is_trusted(link_target or directory / path.name):
            raise SkillParseError(path, 1, "It links out of the project, so it waits for `omd-tui trust`.")
        skill = load_file(path, status)
        if not is_external:
            return replace(skill, path=path, source=source, directory=directory)
        reason = "It links out of the project, so reading its other files needs approval."
        return replace(skill, source=source, warnings=(*skill.warnings, SkillDiagnostic(path, 1, reason, "warning")))

    for entry in reversed(list(_walk_skill_files(root))):  # the last wins, so `pdf` beats `pdf-copy` and `old/pdf`
        try:
            yield entry if isinstance(entry, SkillDiagnostic) else load_skill(*entry)
        except SkillParseError as error:
            yield error.problem


def get_skill_directory(path: Path) -> Path:
    """Return the directory of the skill at `path`, which is either that directory or its SKILL.md."""
    return path.parent if path.name.lower() == SKILL_FILE.lower() else path


def list_bundled_files(skill: Skill) -> list[str]:
    """Return the relative paths of the files of `skill` other than SKILL.md, shallowest first.

    A symlink to a directory is listed as one entry.
    """
    if skill.directory is None:
        return []
    files: list[str] = []
    for parent, directories, names in os.walk(skill.directory):
        directories[:] = sorted(set(directories) - _IGNORED_NAMES)
        relative_directory = Path(parent).relative_to(skill.directory)
        links = [name for name in directories if Path(parent, name).is_symlink()]
        files += [(relative_directory / name).as_posix() for name in (*names, *links) if name not in _IGNORED_NAMES]
        if len(files) > MAX_FILES:
            break
    return sorted(set(files) - {skill.path.name}, key=lambda file: (file.count("/"), file))


def _walk_skill_files(root: Path) -> Iterator[tuple[Path, Path] | SkillDiagnostic]:
    """Yield each SKILL.md under `root` with its resolved directory, or a diagnostic for a failed scan.

    The search is breadth-first, so a directory with several paths is reported under the shortest.
    """
    queue, visited = deque([(root, root.resolve(), 0)]), set[Path]()
    while queue and len(visited) < MAX_DIRECTORIES:
        directory, real_path, depth = queue.popleft()
        if real_path in visited:
            continue
        visited.add(real_path)
        if depth and os.path.lexists(file := directory / SKILL_FILE):  # saves listing each skill's directory
            yield file, real_path
            continue
        try:
            with os.scandir(directory) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
        except OSError as error:
            if os.path.lexists(directory) and not isinstance(error, NotADirectoryError):
                reason = "It is a broken link." if not os.path.exists(directory) else f"{error.strerror}."
                yield SkillDiagnostic(directory, 1, reason)
            continue
        name = next((entry.name for entry in entries if entry.name.lower() == SKILL_FILE.lower()), None)
        if name:
            yield directory / name, real_path
        if depth == 0 or (depth < MAX_DEPTH and not name):
            queue += [
                (*child, depth + 1) for child in _list_subdirectories(entries, real_path) if child[0].name != name
            ]
    if queue:
        yield SkillDiagnostic(root, 1, f"The search stopped after {MAX_DIRECTORIES:,} directories.")


def _list_subdirectories(entries: list[os.DirEntry[str]], real_path: Path) -> Iterator[tuple[Path, Path]]:
    for entry in entries:
        if entry.name not in _IGNORED_NAMES and (entry.is_symlink() or entry.is_dir()):
            yield Path(entry.path), Path(entry.path).resolve() if entry.is_symlink() else real_path / entry.name


def _stat_skill_file(path: Path, boundary: Path | None) -> tuple[os.stat_result, Path | None]:
    """Return the status of the file at `path` and, if that is a symlink, its resolved target."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            return status, None
        if stat.S_ISREG((status := path.stat()).st_mode):
            if not _can_follow_link(target := path.resolve(), boundary):
                raise SkillParseError(path, 1, "It is a link to a file that is not a skill.")
            return status, target
    raise SkillParseError(path, 1, "It is a broken link, or not a regular file.")


def _can_follow_link(target: Path, boundary: Path | None) -> bool:
    """Return whether a symlink to `target` may be loaded as a skill.

    Outside `boundary`, only a SKILL.md qualifies, because private notes can have front matter too.
    """
    if is_secret(target):
        return False
    if boundary and not target.is_relative_to(boundary):
        return target.name.lower() == SKILL_FILE.lower()
    return target.suffix.lower() == ".md"
