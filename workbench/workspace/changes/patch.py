"""Git's patch format, file modes and blob ids."""

import base64
import hashlib
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from string import ascii_lowercase, ascii_uppercase

from workbench.system.text_file import split_lines
lazy from workbench.workspace.diff import build_hunks

REGULAR_FILE_MODE, EXECUTABLE_MODE, SYMLINK_MODE = 0o100644, 0o100755, stat.S_IFLNK


def format_patch(
    path: str, before: bytes | None, after: bytes | None, modes: Sequence[int] = (REGULAR_FILE_MODE,) * 2
) -> bytes:
    """Return one file's section of a patch for `git apply`. `modes` contains the git modes before and after."""
    if before is not None and after is not None and modes.count(SYMLINK_MODE) == 1:
        return format_patch(path, before, None, modes) + format_patch(path, None, after, modes)
    old_name, new_name = _quote_path(f"a/{path}"), _quote_path(f"b/{path}")
    if before is None:
        lines = [f"new file mode {modes[1]:o}\n"]
    elif after is None:
        lines = [f"deleted file mode {modes[0]:o}\n"]
    else:
        lines = [f"old mode {modes[0]:o}\nnew mode {modes[1]:o}\n"] if modes[0] != modes[1] else []
    old, new = before or b"", after or b""
    if old != new and (b"\0" in old or b"\0" in new):
        lines += [
            f"index {compute_blob_id(before)}..{compute_blob_id(after)}\nGIT binary patch\n",
            *_format_binary_literal(new),
            *_format_binary_literal(old),
        ]
    elif old != new:
        lines.append(f"--- {'/dev/null' if before is None else old_name}\n")
        lines.append(f"+++ {'/dev/null' if after is None else new_name}\n")
        lines += _format_unified_diff(split_lines(old.decode("latin-1")), split_lines(new.decode("latin-1")))
    return "".join([f"diff --git {old_name} {new_name}\n", *lines]).encode("latin-1") if lines else b""


def to_git_mode(mode: int) -> int:
    """Return the git mode for the file system mode `mode`."""
    if stat.S_ISLNK(mode):
        return SYMLINK_MODE
    return EXECUTABLE_MODE if mode & stat.S_IXUSR else REGULAR_FILE_MODE


def compute_blob_id(data: bytes | None) -> str:
    """Return git's object id for `data`, or the null id for None."""
    return "0" * 40 if data is None else hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _format_unified_diff(old: list[str], new: list[str]) -> Iterator[str]:
    for hunk in build_hunks(old, new):
        old_count, new_count = len(hunk.lines) - hunk.added, len(hunk.lines) - hunk.removed
        yield f"@@ -{hunk.old_start - (not old_count)},{old_count} +{hunk.new_start - (not new_count)},{new_count} @@\n"
        yield from (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in hunk.lines)


def _format_binary_literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    compressed = zlib.compress(data)
    for start in range(0, len(compressed), 52):
        chunk = compressed[start : start + 52]
        yield (ascii_uppercase + ascii_lowercase)[len(chunk) - 1] + base64.b85encode(chunk, pad=True).decode() + "\n"
    yield "\n"


def _quote_path(name: str) -> str:
    escaped = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(name))
    return name if escaped == name and " " not in name else f'"{escaped}"'
