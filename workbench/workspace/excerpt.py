"""Reads a range of numbered lines from a file, in constant memory."""

import hashlib
import os
from collections.abc import Iterator, MutableMapping
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import IO

from workbench.core.actions import CallContext, ResolvedPath
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.file_view import FileView
from workbench.core.hints import join_text, mark_hint
from workbench.core.redaction import CONTEXT_LENGTH, redact_secrets
from workbench.core.text import format_count
from workbench.system.file_io import MAX_FILE_BYTES, open_regular_file, translate_os_errors
from workbench.system.text_file import (
    BINARY_CHECK_BYTES,
    detect_encoding,
    escape_undecodable_bytes,
    has_undecoded_bytes,
    strip_line_ending,
)
from workbench.workspace.edit.coverage import LineCoverage, record_observation

MAX_LINE_CHARS = 2000
_CHUNK_CHARS = 1 << 16
_NOT_UTF8_NOTICE = (
    r"[This file is not UTF-8. Bytes that cannot be decoded are shown as \xNN."
    + mark_hint(" An edit keeps those bytes, and can add only ASCII text.")
    + "]"
)


def read_excerpt(
    location: ResolvedPath,
    first_line: int,
    line_count: int | None,
    read_digests: MutableMapping[Path, FileView],
    context: CallContext,
) -> str:
    """Return numbered lines from `first_line` on, and record them as seen in `read_digests`.

    They end after `line_count` lines, if it is not None, or at the output limit of `context`.
    """
    with translate_os_errors("read", location.label), open_regular_file(location.path) as file:
        size = os.fstat(file.fileno()).st_size
        if not (encoding := detect_encoding(file.read(BINARY_CHECK_BYTES))):
            raise ToolError(f"{location.label} is a binary file of {format_count(size, 'byte')}.")
        file.seek(0)
        digest = _hash_content(file) if size <= MAX_FILE_BYTES else ""
        file.seek(len(encoding.bom))
        with TextIOWrapper(file, encoding.codec, encoding.error_handler, newline="\n") as stream:
            reader = _ChunkReader(stream, context.cancel)
            try:
                rows, mask, total_line_count = _collect_rows(
                    iter(reader), first_line, line_count, context.max_output_chars, count_all=bool(digest)
                )
            except UnicodeError:
                raise ToolError(f"{location.label} is marked as {encoding.codec.upper()} but is not.") from None
    if total_line_count and not rows:
        raise ToolError(f"{location.label} has only {format_count(total_line_count, 'line')}.")
    observation = LineCoverage(bytes(mask), frozenset([context.call_id])).to_observation(first_line - 1)
    record_observation(read_digests, location.path, digest, observation)
    last_line = first_line + len(rows) - 1
    if rows and last_line != total_line_count:
        extent = f"of {total_line_count}" if total_line_count else f"of a file of {size // 10**6:,} MB"
        rows.append(
            f"[Lines {first_line}-{last_line} {extent}." + mark_hint(f" Read on from line {last_line + 1}.") + "]"
        )
    if reader.has_undecoded_bytes:
        rows.append(
            _NOT_UTF8_NOTICE if encoding.codec == "utf-8" else f"[This file is not valid {encoding.codec.upper()}.]"
        )
    return join_text(rows, "\n") or f"{location.label} is empty."


def _hash_content(file: IO[bytes]) -> str:
    """Return the SHA-256 of `file`. `hashlib.file_digest` would allocate 256 KB for even the smallest file."""
    digest = hashlib.sha256()
    while block := file.read(_CHUNK_CHARS):
        digest.update(block)
    return digest.hexdigest()


class _ChunkReader:
    """An iterable over a text stream's chunks that checks for cancellation and undecodable bytes."""

    def __init__(self, stream: TextIOWrapper, cancel: CancelToken) -> None:
        self._stream, self._cancel = stream, cancel
        self.has_undecoded_bytes = False  # in the chunks read so far

    def __iter__(self) -> Iterator[str]:
        """Yield the text in chunks, followed by a newline if it does not end with one."""
        last_chunk = "\n"
        while chunk := self._stream.read(_CHUNK_CHARS):
            self._cancel.raise_if_cancelled()
            self.has_undecoded_bytes |= has_undecoded_bytes(chunk)
            yield (last_chunk := chunk)
        if not last_chunk.endswith("\n"):
            yield "\n"


def _collect_rows(
    chunks: Iterator[str], first_line: int, line_count: int | None, max_chars: int, count_all: bool
) -> tuple[list[str], list[bool], int | None]:
    """Return the formatted rows, whether each contains its whole line, and the file's line count if it is known."""
    rows: list[str] = []
    mask: list[bool] = []
    lines_read, remaining_chars, line_prefix, prefix_length = 0, max_chars, "", 0
    for chunk in chunks:
        if lines_read + (newline_count := chunk.count("\n")) < first_line - 1:
            lines_read += newline_count
            continue
        *complete_lines, rest = chunk.split("\n")
        for line_number, piece in enumerate(complete_lines, lines_read + 1):
            if line_number >= first_line:
                if len(rows) == line_count or remaining_chars <= 0:
                    return (
                        rows,
                        mask,
                        lines_read + sum(text.count("\n") for text in chain([chunk], chunks)) if count_all else None,
                    )
                rows.append(_format_row(line_number, line_prefix + piece, prefix_length + len(piece)))
                mask.append(prefix_length + len(piece) <= MAX_LINE_CHARS)
                remaining_chars -= len(rows[-1]) + 1
            line_prefix, prefix_length = "", 0
        lines_read += newline_count
        line_prefix, prefix_length = (line_prefix + rest)[: MAX_LINE_CHARS + CONTEXT_LENGTH], prefix_length + len(rest)
    return rows, mask, lines_read


def _format_row(line_number: int, line: str, length: int) -> str:
    if length > MAX_LINE_CHARS:
        prefix = escape_undecodable_bytes(redact_secrets(line, end=MAX_LINE_CHARS))
        return f"{line_number}|{prefix} [cut: {format_count(length - MAX_LINE_CHARS, 'more character')}]"
    return f"{line_number}|" + escape_undecodable_bytes(strip_line_ending(line + "\n"))
