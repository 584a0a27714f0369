"""Lists the files under a directory that .gitignore does not exclude."""

from pathlib import Path

from msgspec import Struct
lazy from rapidfuzz import fuzz, process

from workbench.core.cancellation import CancelToken
from workbench.system.file_io import read_directory_version
from workbench.workspace.search.gitignore import VCS_DIRECTORY_NAMES, IgnoreRules
from workbench.workspace.search.walk import DirectoryWalk, VisitedDirectory

MAX_FILES = 500_000
_MAX_CACHED_DIRECTORIES = 50_000


class FileList(Struct):
    """The result of a directory walk. Paths are relative to the directory, and symlinks are not followed."""

    files: list[str] = []
    links: list[str] = []
    unreadable_count: int = 0
    is_complete: bool = True


class _DirectoryEntries(Struct):
    """The names in one directory that `rules` do not ignore."""

    version: tuple[int, ...] | None
    is_repository: bool
    has_ignore_file: bool
    rules: IgnoreRules
    files: list[str] = []
    links: list[str] = []
    directories: list[str] = []


_entry_cache: dict[tuple[str, bool], _DirectoryEntries] = {}


def list_files(directory: Path, root: Path, cancel: CancelToken) -> FileList:
    """List up to `MAX_FILES` files under `directory`.

    As in ripgrep, ignore rules apply only inside a git repository. If `directory` itself is ignored, none apply in it.
    """
    listing, walk = FileList(), DirectoryWalk(directory, root)
    for visited in walk:
        cancel.raise_if_cancelled()
        if len(listing.files) >= MAX_FILES:
            listing.is_complete = False
            break
        try:
            entries, rules = _list_directory(visited, walk.is_top_ignored)
        except OSError:
            listing.unreadable_count += 1
            continue
        listing.files += [visited.prefix + name for name in entries.files]
        listing.links += [visited.prefix + name for name in entries.links]
        for name in entries.directories:
            walk.enqueue_directory(f"{visited.prefix}{name}/", rules)
    return listing


def _list_directory(visited: VisitedDirectory, ignores_rules: bool) -> tuple[_DirectoryEntries, IgnoreRules]:
    """Return the entries and ignore rules of `visited`. It is scanned again only if it or its rules have changed."""
    version = read_directory_version(visited.path)
    if version and (cached := _entry_cache.get((visited.path, ignores_rules))) and cached.version == version:
        rules = visited.parent_rules.enter_directory(visited.path, cached.is_repository, cached.has_ignore_file)
        if (rules.files, rules.is_in_repository) == (cached.rules.files, cached.rules.is_in_repository):
            return cached, rules
    scanned, rules = visited.scan_entries()
    entries = _DirectoryEntries(version, ".git" in scanned, ".gitignore" in scanned, rules)
    has_rules = rules.is_in_repository and not ignores_rules
    for name, entry in scanned.items():
        is_directory = entry.is_dir(follow_symlinks=False)
        if rules.is_ignored(name, is_directory) if has_rules else name in VCS_DIRECTORY_NAMES:
            continue
        if is_directory:
            entries.directories.append(name)
        elif entry.is_symlink():
            entries.links.append(name)
        elif entry.is_file():
            entries.files.append(name)
    if len(_entry_cache) >= _MAX_CACHED_DIRECTORIES:
        _entry_cache.clear()
    _entry_cache[visited.path, ignores_rules] = entries
    return entries, rules


def find_similar_paths(query: str, paths: list[str], limit: int) -> list[str]:
    """Return up to `limit` of `paths` that are most similar to the misspelled `query`, best first."""
    query = query.lower()[-200:]
    name = query.rpartition("/")[2]
    names = [path.rpartition("/")[2].lower() for path in paths]
    if "." not in name:
        names = [other.rpartition(".")[0] or other for other in names]
    matches = process.extract(name, names, scorer=fuzz.ratio, score_cutoff=70, limit=1000)
    matches.sort(key=lambda match: (-match[1], -fuzz.ratio(query, paths[match[2]].lower()), paths[match[2]]))
    return [paths[index] for _, _, index in matches[:limit]]
