"""Matches paths against a glob as models write it, and suggests paths if none matches."""

import unicodedata

from workbench.core.actions import ResolvedPath
from workbench.system.globs import filter_paths
from workbench.workspace.search.file_list import find_similar_paths


def filter_by_glob(glob: str, directory: ResolvedPath, paths: list[str], ignore_case: bool = False) -> list[str]:
    """Return the `paths` that match `glob`, shallowest first, so that a truncated list shows the project layout."""
    # Models also write the glob from the workspace's root, or as an absolute path.
    relative_glob = (
        glob.removeprefix(directory.path.as_posix())
        if glob.startswith("/")
        else glob.removeprefix(directory.label + "/")
    )
    matching_paths = _filter_in_any_form(glob, paths, ignore_case)
    if not matching_paths and relative_glob != glob:
        matching_paths = _filter_in_any_form(relative_glob, paths, ignore_case)
    if not matching_paths and "," in glob:  # a list, such as `*.ts, *.tsx`
        matching_paths = _filter_in_any_form("{" + glob.replace(", ", ",") + "}", paths, ignore_case)
    return sorted(matching_paths, key=lambda path: (path.count("/"), path))


def _filter_in_any_form(glob: str, paths: list[str], ignore_case: bool) -> list[str]:
    """Return the `paths` that match `glob`, regardless of the Unicode normalization form of either."""
    if glob.isascii() and not ignore_case:
        return filter_paths(glob, paths)
    composed_glob, *composed_paths = (
        unicodedata.normalize("NFC", text.lower() if ignore_case else text) for text in (glob, *paths)
    )
    matches = set(filter_paths(composed_glob, composed_paths))
    return [path for path, composed_path in zip(paths, composed_paths, strict=True) if composed_path in matches]


def suggest_paths(pattern: str, paths: list[str]) -> list[str]:
    literal_text = pattern.replace("**/", "").replace("*", "").lower()
    if not literal_text or pattern.rpartition("/")[2].startswith("*."):  # `*.rs` is not a misspelling of `a.js`.
        return []
    substring_matches = sorted(path for path in paths if literal_text in path.lower())
    return list(dict.fromkeys([*find_similar_paths(literal_text, paths, limit=10), *substring_matches]))
