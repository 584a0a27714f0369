"""Computes the file diffs of a git target. Git lists the changed files and supplies their content."""

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from workbench.core.diffs import FileDiff
from workbench.core.text import replace_lone_surrogates
from workbench.system.file_io import open_regular_file
from workbench.system.text_file import has_too_many_lines
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.checkpoints.diffs import MAX_COMPARED_BYTES, MAX_COMPARED_FILES
from workbench.workspace.checkpoints.git_objects import GitObjectReader
from workbench.workspace.diff import get_change_status
from workbench.workspace.git_diff.repository import GitRepository
from workbench.workspace.git_diff.targets import STAGED, UNCOMMITTED, GitTarget

MAX_LISTED_FILES = 5000
MAX_DIFFED_FILE_BYTES = 2_000_000
_GITLINK_MODE = 0o160000


class _FileSide(NamedTuple):
    path: str
    mode: int
    blob_id: str = ""  # empty if the content is in the working tree


class _ChangedFile(NamedTuple):
    before: _FileSide | None
    after: _FileSide | None

    @property
    def sides(self) -> list[_FileSide]:
        return [side for side in self if side]

    @property
    def old_path(self) -> str:
        """The path before a rename, or an empty string."""
        old_path, new_path = self.sides[0].path, self.sides[-1].path
        return replace_lone_surrogates(old_path) if old_path != new_path else ""


class GitDiffLoader:
    """Loads diffs from `repository`. A file for which `is_hidden` is true is listed without its lines."""

    def __init__(self, repository: GitRepository, is_hidden: Callable[[Path], bool]) -> None:
        self._repository, self._root, self._is_hidden = repository, repository.root, is_hidden
        self._remaining_bytes = MAX_COMPARED_BYTES
        self._blob_sizes: dict[str, int] = {}

    def load_diffs(self, target: GitTarget) -> tuple[list[FileDiff], int]:
        """Return the diffs of `target` by path, and the number of files beyond `MAX_LISTED_FILES`."""
        files = [file for _, file in sorted(self._list_changed_files(target).items())]
        compared_files = files[:MAX_COMPARED_FILES]
        self._blob_sizes = self._query_blob_sizes(compared_files)
        with GitObjectReader(self._root) as reader:
            diffs = [diff for file in compared_files if (diff := self._build_diff(file, reader))]
        diffs += (
            _build_summary(file, "too many files to compare", is_counted=False)
            for file in files[MAX_COMPARED_FILES:MAX_LISTED_FILES]
        )
        if len(files) > MAX_LISTED_FILES:  # counting the lines of such a diff can take git minutes
            return diffs, len(files) - MAX_LISTED_FILES
        return self._add_missing_counts(target, diffs), 0

    def _add_missing_counts(self, target: GitTarget, diffs: list[FileDiff]) -> list[FileDiff]:
        """Return `diffs` with git's line counts for each tracked file that was not compared."""
        if all(diff.is_counted for diff in diffs):
            return diffs
        counts = dict(_parse_numstat(self._run_diff(target, "--numstat")))
        return [
            replace(diff, added=count[0], removed=count[1], is_counted=True)
            if not diff.is_counted and (count := counts.get(diff.path))
            else diff
            for diff in diffs
        ]

    def _run_diff(self, target: GitTarget, format_option: str) -> str:
        options = [format_option, "-z", "--no-abbrev", "--relative", "--find-renames", "--ignore-submodules=dirty"]
        if target.tip_id:
            arguments = ["diff-tree", "-r", *options, target.base_id, target.tip_id]
        else:
            arguments = ["diff-index", *options, *(["--cached"] if target.spec == STAGED else []), target.base_id]
        return self._repository.run_command(*arguments, "--")

    def _list_changed_files(self, target: GitTarget) -> dict[str, _ChangedFile]:
        files = {file.sides[-1].path: file for file in _parse_raw_diff(self._run_diff(target, "--raw"))}
        if target.spec == UNCOMMITTED:
            for name in self._repository.run_command("ls-files", "-z", "--others", "--exclude-standard").split("\0")[
                :-1
            ]:
                before = files[name].before if name in files else None  # as after `git rm --cached`
                mode = _GITLINK_MODE if name.endswith("/") else 0
                files[name] = _ChangedFile(before, _FileSide(name, mode))
        return files

    def _query_blob_sizes(self, files: list[_ChangedFile]) -> dict[str, int]:
        request = "".join(f"{side.blob_id}\n" for file in files for side in file.sides if side.blob_id)
        rows = map(
            str.split, self._repository.run_command("cat-file", "--batch-check", stdin_text=request).splitlines()
        )
        return {row[0]: int(row[2]) for row in rows if len(row) == 3}

    def _build_diff(self, file: _ChangedFile, reader: GitObjectReader) -> FileDiff | None:
        """Return the diff of `file`, or None if only its timestamp has changed."""
        if any(side.mode == _GITLINK_MODE for side in file.sides):
            return _build_summary(file, "submodule or nested repository")
        try:
            before, after = (self._read_content(side, reader) if side else None for side in file)
        except OSError as error:
            return _build_summary(file, f"not compared: {error.strerror or error}", is_counted=False)
        if after and file.after and self._is_converted_to_lf(file.after, before, after):
            after = replace(after, data=after.data.replace(b"\r\n", b"\n"))
        if before == after and not file.old_path:
            return None
        is_hidden = any(self._is_hidden(self._root / side.path) for side in file.sides)
        change = FileChange(file.sides[-1].path, before, after)
        diff = change.to_summary_diff("secret or denied, so its lines are hidden") if is_hidden else change.to_diff()
        return replace(diff, old_path=file.old_path)

    def _read_content(self, side: _FileSide, reader: GitObjectReader) -> FileContent:
        """Return the content of `side`. Raise `OSError` if it is unavailable or exceeds a limit."""
        path = self._root / side.path
        if side.blob_id:
            self._reserve_bytes(self._blob_sizes.get(side.blob_id, 0))
            if (data := reader.read_blob(side.blob_id)) is None:
                raise OSError("its content is not in the local repository")
            content = FileContent(data, side.mode)
        elif stat.S_ISLNK((status := path.lstat()).st_mode):
            content = FileContent(os.fsencode(path.readlink()), stat.S_IFLNK)
        else:
            self._reserve_bytes(status.st_size)
            untracked_mode = stat.S_IFREG | (0o755 if status.st_mode & stat.S_IXUSR else 0o644)
            with open_regular_file(path) as stream:
                content = FileContent(stream.read(MAX_DIFFED_FILE_BYTES), side.mode or untracked_mode)
        if has_too_many_lines(content.data):
            raise OSError("it has too many lines")
        return content

    def _reserve_bytes(self, size: int) -> None:
        if size > MAX_DIFFED_FILE_BYTES:
            raise OSError(f"it is over {MAX_DIFFED_FILE_BYTES // 10**6} MB")
        if size > self._remaining_bytes:
            raise OSError(f"the diff is over {MAX_COMPARED_BYTES // 10**6} MB")
        self._remaining_bytes -= size

    def _is_converted_to_lf(self, side: _FileSide, before: FileContent | None, after: FileContent) -> bool:
        """Return whether git would store the CRLF file `side` with LF, because of `core.autocrlf` or an attribute."""
        if side.blob_id or not after.is_file or b"\r\n" not in after.data or not before or b"\r\n" in before.data:
            return False
        converted_id, raw_id = (
            self._repository.run_command("hash-object", *options, "--", side.path) for options in ([], ["--no-filters"])
        )
        return converted_id != raw_id


def _parse_raw_diff(output: str) -> Iterator[_ChangedFile]:
    """Parse the output of `git diff-tree --raw -z`. An id of zeros stands for a file in the working tree."""
    fields = iter(output.split("\0")[:-1])
    for header in fields:
        old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
        old_path = next(fields)
        new_path = next(fields) if status.startswith("R") else old_path
        before, after = (
            _FileSide(path, int(mode, 8), blob_id if blob_id.strip("0") else "") if int(mode, 8) else None
            for path, mode, blob_id in ((old_path, old_mode, old_id), (new_path, new_mode, new_id))
        )
        yield _ChangedFile(before, _FileSide(new_path, 0) if status == "U" else after)  # U: an unresolved conflict


def _parse_numstat(output: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield each path in the output of `git diff-tree --numstat -z`, with its added and removed line counts."""
    fields = iter(output.split("\0")[:-1])
    for field in fields:
        added, removed, path = field.split("\t", 2)
        if not path:  # a rename
            _, path = next(fields), next(fields)
        yield replace_lone_surrogates(path), (0, 0) if added == "-" else (int(added), int(removed))


def _build_summary(file: _ChangedFile, note: str, is_counted: bool = True) -> FileDiff:
    status = get_change_status(file.before is not None, file.after is not None)
    path = replace_lone_surrogates(file.sides[-1].path)
    return FileDiff(path, status, note=note, old_path=file.old_path, is_counted=is_counted)
