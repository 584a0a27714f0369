"""The tools that search file names and file contents."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from workbench.core.actions import CallContext, ReadAction, ResolvedPath
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import join_text, mark_hint, transform_segments
from workbench.core.text import format_count, replace_lone_surrogates, truncate_line
from workbench.core.tool import Tool
from workbench.system.file_io import translate_os_errors
from workbench.tools.files import require_existing_path
from workbench.workspace.search.file_list import MAX_FILES, FileList, list_files
from workbench.workspace.workspace import Workspace
lazy from workbench.workspace.search.grep import (
    MAX_COUNTED_FILES,
    MAX_COUNTED_LINES,
    MAX_MATCHES,
    LineMatch,
    RegexSearch,
)
lazy from workbench.workspace.search.match_rows import iter_match_rows
lazy from workbench.workspace.search.path_matching import filter_by_glob, suggest_paths

MAX_PATHS = 200
MAX_CONTEXT_LINES = 100
SecretPredicate = Callable[[Path], bool]
# The extensions for each of ripgrep's file types whose name is not its only extension.
_EXTENSIONS_BY_TYPE = {
    **dict.fromkeys(("py", "python"), "py,pyi"),
    **dict.fromkeys(("js", "javascript"), "js,jsx,mjs,cjs,vue"),
    **dict.fromkeys(("ts", "typescript"), "ts,tsx,mts,cts"),
    **dict.fromkeys(("md", "markdown"), "md,markdown,mdx"),
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h",
    "csharp": "cs",
    "css": "css,scss",
    "elixir": "ex,exs",
    "haskell": "hs",
    "html": "html,htm",
    "kotlin": "kt,kts",
    "perl": "pl,pm",
    "ruby": "rb,gemspec",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "yaml": "yaml,yml",
}
# Other agents' search tools have these options.
_HIDDEN_SEARCH_PARAMETERS = (
    "before",
    "after",
    "ignore_case",
    "literal",
    "file_type",
    "count",
    "limit",
    "exclude",
    "multiline",
)


class _SearchQuery(NamedTuple):
    pattern: str
    globs: list[str]  # a file must match all of them
    before: int
    after: int
    files_only: bool
    counts_matches: bool
    limit: int
    is_multiline: bool


def create_search_tools(workspace: Workspace, is_secret: SecretPredicate) -> list[Tool]:
    def find_files(pattern: str, path: str = ".", limit: int = 0, ignore_case: bool = False) -> ReadAction:
        """Find files by glob (`src/**/*.{ts,tsx}`) or approximate name. Honours .gitignore."""
        location = workspace.resolve_location(path)

        def run_search(context: CallContext) -> str:
            return _find_matching_files(
                workspace, location, pattern, ignore_case, _clamp_limit(limit, MAX_PATHS), context.cancel
            )

        return ReadAction(_format_summary(pattern, location), run_search, location)

    def search_text(
        pattern: str,
        path: str = ".",
        glob: str | None = None,
        context: int = 0,
        files_only: bool = False,
        before: int | None = None,
        after: int | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        file_type: str = "",
        count: bool = False,
        limit: int = 0,
        exclude: str = "",
        multiline: bool = False,
    ) -> ReadAction:
        """Find lines by regex (`(?i)` ignores case), with `context` lines around each. Honours .gitignore."""
        location = workspace.resolve_location(path)
        before, after = (context if line_count is None else line_count for line_count in (before, after))
        if not (0 <= before <= MAX_CONTEXT_LINES and 0 <= after <= MAX_CONTEXT_LINES):
            raise ToolError(f"context must be between 0 and {MAX_CONTEXT_LINES} lines.")
        regex = "(?i)" * ignore_case + (re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", pattern) if literal else pattern)
        type_glob = file_type and f"*.{{{_EXTENSIONS_BY_TYPE.get(file_type, file_type)},{file_type}}}"
        globs = list(filter(None, [glob, type_glob, exclude and f"!{exclude}"]))
        query = _SearchQuery(regex, globs, before, after, files_only, count, limit, multiline)

        def run_search(call_context: CallContext) -> str:
            return _search_file_contents(workspace, location, query, is_secret, call_context)

        return ReadAction(_format_summary(f'"{pattern}" {glob or file_type}', location), run_search, location)

    return [
        Tool.from_callable(find_files).replace_traits(hidden_parameters=("limit", "ignore_case")),
        Tool.from_callable(search_text).replace_traits(hidden_parameters=_HIDDEN_SEARCH_PARAMETERS),
    ]


def _clamp_limit(limit: int, maximum: int) -> int:
    return limit if 0 < limit < maximum else maximum


def _format_summary(subject: str, location: ResolvedPath) -> str:
    return truncate_line(replace_lone_surrogates(subject), 80) + (
        "" if location.label == "." else f" in {location.label}"
    )


def _find_matching_files(
    workspace: Workspace, location: ResolvedPath, pattern: str, ignore_case: bool, limit: int, cancel: CancelToken
) -> str:
    require_existing_path(workspace, location, cancel)
    if not location.path.is_dir():
        raise ToolError(f"{location.label} is a file, and path must be a directory.")
    file_list = list_files(location.path, workspace.root, cancel)
    paths = file_list.files + file_list.links
    matching_paths = workspace.omit_denied(location, filter_by_glob(pattern or "*", location, paths, ignore_case))
    heading = []
    if not matching_paths:
        matching_paths = workspace.omit_denied(location, suggest_paths(pattern, paths))
        heading = ["Nothing matches exactly. Similar names:"]
    rows = (
        [*heading, *(_format_path(location, path) for path in matching_paths[:limit])]
        if matching_paths
        else ["No files match."]
    )
    return _join_rows([*rows, *_describe_path_limit(len(matching_paths), limit), *_describe_omissions(file_list)])


def _describe_path_limit(path_count: int, limit: int, total_text: str = "") -> Iterator[str]:
    if path_count > limit:
        summary = f"[The first {limit} of {total_text or format_count(path_count, 'file')}."
        yield summary + mark_hint(" Narrow the pattern or the path.") + "]"


def _format_matching_file_count(file_count: int) -> str:
    return f"over {MAX_COUNTED_FILES:,} files" if file_count > MAX_COUNTED_FILES else format_count(file_count, "file")


def _search_file_contents(
    workspace: Workspace, location: ResolvedPath, query: _SearchQuery, is_secret: SecretPredicate, context: CallContext
) -> str:
    cancel = context.cancel
    require_existing_path(workspace, location, cancel)
    is_directory = location.path.is_dir()
    directory = location.path if is_directory else location.path.parent
    grep = RegexSearch(replace_lone_surrogates(query.pattern), directory, workspace.root, cancel, query.is_multiline)
    names, notes = (
        _list_searchable_files(workspace, location, query.globs, cancel) if is_directory else ([location.path.name], [])
    )

    def is_hidden(name: str) -> bool:
        cancel.raise_if_cancelled()
        return is_directory and any(map(is_secret, _iter_path_aliases(location, name)))

    def format_name(name: str) -> str:
        return _format_path(location, name) if is_directory else location.label

    with translate_os_errors("search", location.label):
        if query.files_only or query.counts_matches:
            rows = _list_matching_files(grep, grep.find_files(names, is_hidden), query, format_name)
        else:
            matches, file_count = grep.search_files(names, is_hidden)
            limit = _clamp_limit(query.limit, MAX_MATCHES)
            rows, match_count = _format_matches(directory, matches[:limit], query, format_name, context)
            if match_count < len(matches):
                summary = f"[The first {match_count} matches; {_format_matching_file_count(file_count)} in all."
                rows.append(summary + mark_hint(" Narrow the search.") + "]")
    # Always mention secret files: reporting whether any matched would reveal their content.
    no_match_message = f"No matches in {format_count(len(names), 'file')}." + (
        " Secret files are left out." if is_directory else ""
    )
    return _join_rows([*(rows or [no_match_message]), *notes])


def _list_matching_files(
    grep: RegexSearch, names: list[str], query: _SearchQuery, format_name: Callable[[str], str]
) -> list[str]:
    limit = _clamp_limit(query.limit, MAX_PATHS)
    counts = grep.count_matches(names[:limit]) if query.counts_matches else {}
    suffixes = {name: f":{count}{'+' * (count == MAX_COUNTED_LINES)}" for name, count in counts.items()}
    rows = [format_name(name) + suffixes.get(name, "") for name in names[:limit]]
    return [*rows, *_describe_path_limit(len(names), limit, _format_matching_file_count(len(names)))]


def _format_matches(
    directory: Path,
    matches: list[LineMatch],
    query: _SearchQuery,
    format_name: Callable[[str], str],
    context: CallContext,
) -> tuple[list[str], int]:
    """Return the rows of `matches` that fit the output limit, and the number of matches among them.

    As in grep, a context line has `-` after its path, and `--` separates groups of lines.
    """
    rows: list[str] = []
    match_count, remaining_chars, next_position = 0, context.max_output_chars, None
    for name, file_matches in groupby(matches, key=lambda match: match.name):
        context.cancel.raise_if_cancelled()
        columns = {match.line: match.byte_offset for match in file_matches}
        for line, text, is_match in iter_match_rows(directory / name, columns, query.before, query.after):
            row = f"{format_name(name)}{':' if is_match else '-'}{line}|{text}"
            if (remaining_chars := remaining_chars - len(row) - 1) < 0:
                return rows, match_count
            if rows and (query.before or query.after) and (name, line) != next_position:
                rows.append("--")
            rows.append(row)
            match_count, next_position = match_count + is_match, (name, line + 1)
    return rows, match_count


def _list_searchable_files(
    workspace: Workspace, directory: ResolvedPath, globs: list[str], cancel: CancelToken
) -> tuple[list[str], list[str]]:
    """Return the names under `directory` that match all `globs`, and notes about the files that were skipped."""
    file_list = list_files(directory.path, workspace.root, cancel)
    names = file_list.files + file_list.links
    for glob in globs:
        names = filter_by_glob(glob, directory, names)
    targets = {name: Path(os.path.realpath(directory.path / name)) for name in set(file_list.links).intersection(names)}
    external_links = {name for name, target in targets.items() if not target.is_relative_to(directory.path)}
    skipped_links = {name for name, target in targets.items() if name in external_links or not target.is_file()}
    notes = [f"[Skipped {format_count(len(external_links), 'link')} out of this directory.]"] if external_links else []
    return [name for name in names if name not in skipped_links], [*notes, *_describe_omissions(file_list)]


def _iter_path_aliases(directory: ResolvedPath, name: str) -> Iterator[Path]:
    """Yield each path that refers to `name` in `directory`, before and after resolving symlinks."""
    yield (path := directory.path / name)
    if directory.unresolved_path != directory.path:
        yield directory.unresolved_path / name
    if path.is_symlink():
        yield Path(os.path.realpath(path))


def _describe_omissions(file_list: FileList) -> Iterator[str]:
    if file_list.unreadable_count:
        yield f"[Directories that could not be read: {file_list.unreadable_count:,}.]"
    if not file_list.is_complete:
        yield f"[Stopped after {MAX_FILES:,} files." + mark_hint(" Narrow the path.") + "]"


def _join_rows(rows: list[str]) -> str:
    return transform_segments(join_text(rows, "\n"), replace_lone_surrogates)


def _format_path(directory: ResolvedPath, name: str) -> str:
    return name if directory.label == "." else f"{directory.label.removesuffix('/')}/{name}"
