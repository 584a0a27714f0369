"""Splits streamed Markdown into small chunks, so that new text re-renders only the last chunk."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from workbench.tui.render.markdown import render_code_rows, render_markdown_rows
from workbench.tui.render.styled_text import BLANK_ROW, ContentBlock, ScreenRow
from workbench.tui.render.syntax_highlighting import highlight_line, highlight_lines

_MAX_CHUNK_CHARS = 4000
_OPENING_FENCE_PATTERN = re.compile(r"(?P<fence>`{3,}|~{3,})(?P<info>[^`\n]*)\n")
# It starts with a literal, so that the search skips from one newline to the next.
_PROSE_END_PATTERN = re.compile(rf"\n(?:(?={_OPENING_FENCE_PATTERN.pattern})|\n(?=\S))")
_TABLE_HEADER_PATTERN = re.compile(r"^.*\|.*\n[ :|]*-[-:| ]*\n", re.MULTILINE)
_UNINDENTED_LINE_PATTERN = re.compile(r".*\n(?=\S)", re.DOTALL)


class _ChunkBoundary(NamedTuple):
    end: int
    next_start: int
    next_chunk: MarkdownChunk


class MarkdownChunk(ContentBlock):
    """A piece of a Markdown text. `is_open` is True while more text may be appended."""

    def __init__(self, is_continuation: bool = False) -> None:
        self.text = ""
        self.is_open = True
        self.is_continuation = is_continuation  # split from the previous chunk only because of its size

    @property
    def cache_key(self) -> Hashable:
        return len(self.text), self.is_open

    def contains_text(self, needle: str) -> bool:
        return needle in self.text.lower()

    def find_boundary(self, source: str, start: int) -> _ChunkBoundary | None:
        """Return where the chunk that begins at `source[start]` ends, or None if more text is needed."""
        raise NotImplementedError


class ProseChunk(MarkdownChunk):
    def __init__(self, is_continuation: bool = False, table_head: str = "") -> None:
        super().__init__(is_continuation)
        self._table_head = table_head

    def find_boundary(self, source: str, start: int) -> _ChunkBoundary | None:
        limit = start + _MAX_CHUNK_CHARS
        prose_end = _PROSE_END_PATTERN.search(source, start, limit)
        for position in (start, prose_end.end()) if prose_end else (start,):
            if fence := _OPENING_FENCE_PATTERN.match(source, position, limit):
                language = fence["info"].strip().partition(" ")[0]
                return _ChunkBoundary(position, fence.end(), CodeChunk(fence["fence"], language))
        if prose_end:
            return _ChunkBoundary(prose_end.end(), prose_end.end(), ProseChunk())
        if len(source) <= limit:
            return None
        line = _UNINDENTED_LINE_PATTERN.match(source, start, limit)
        end = line.end() if line else max(source.rfind("\n", start, limit), source.rfind(" ", start, limit)) + 1
        head = _TABLE_HEADER_PATTERN.search(source, start, end) if line else None
        table_head = head[0] if head else self._table_head
        return _ChunkBoundary(end or limit, end or limit, ProseChunk(not table_head, table_head))

    def render_rows(self, width: int) -> list[ScreenRow]:
        rows = render_markdown_rows(self._table_head + self.text, width)
        return [BLANK_ROW, *rows] if rows and not self.is_continuation else rows


class CodeChunk(MarkdownChunk):
    def __init__(self, fence: str, language: str, is_continuation: bool = False) -> None:
        super().__init__(is_continuation)
        self._fence = fence
        self._language = language

    def find_boundary(self, source: str, start: int) -> _ChunkBoundary | None:
        limit = start + _MAX_CHUNK_CHARS
        closing = re.compile(rf"^ {{0,3}}{self._fence}+ *\n", re.MULTILINE)
        if match := closing.search(source, start, limit):
            return _ChunkBoundary(match.start(), match.end(), ProseChunk())
        if len(source) <= limit:
            return None
        # Split at an unindented line: it is probably outside any string or comment, so the lexer can restart there.
        line = _UNINDENTED_LINE_PATTERN.match(source, start, limit)
        end = line.end() if line else source.rfind("\n", start, limit) + 1 or source.find("\n", limit) + 1
        return _ChunkBoundary(end, end, CodeChunk(self._fence, self._language, is_continuation=True)) if end else None

    def render_rows(self, width: int) -> list[ScreenRow]:
        lines = self.text.removesuffix("\n").split("\n") if self.text else []
        if self.is_open:
            rows = [row for line in lines for row in _render_streaming_line(line, self._language, width)]
        else:
            rows = render_code_rows(highlight_lines(lines, self._language), width)
        return rows if self.is_continuation else [BLANK_ROW, *rows]


@lru_cache(256)
def _render_streaming_line(line: str, language: str, width: int) -> list[ScreenRow]:
    return render_code_rows([highlight_line(line, language)], width)


class MarkdownStream:
    """Accumulates streamed Markdown as a list of chunks."""

    def __init__(self) -> None:
        self.blocks: list[MarkdownChunk] = [ProseChunk()]

    def append_text(self, text: str) -> None:
        chunk = self.blocks[-1]
        source, start = (chunk.text + text).replace("\r\n", "\n"), 0
        while boundary := chunk.find_boundary(source, start):
            chunk.text, chunk.is_open = source[start : boundary.end], False
            chunk, start = boundary.next_chunk, boundary.next_start
            self.blocks.append(chunk)
        chunk.text = source[start:]


def build_markdown_blocks(text: str) -> list[MarkdownChunk]:
    stream = MarkdownStream()
    stream.append_text(text + "\n")
    stream.blocks[-1].is_open = False
    return [block for block in stream.blocks if block.text]
