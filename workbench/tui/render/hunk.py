"""Renders a hunk with syntax colours, line numbers and word highlights, side by side if its lines fit."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice, zip_longest

lazy from rapidfuzz.distance import Indel

from workbench.core.diffs import FileDiff, Hunk
from workbench.core.multiline_tokens import MultilineTokenIndex
from workbench.system.text_file import strip_line_ending
from workbench.tui.render.line_numbers import DiffLine, HunkLineIndex
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    StyledSpan,
    add_style,
    clip_spans,
    escape_unprintable,
    measure_width,
    style_ranges,
    wrap_spans,
)
from workbench.tui.render.syntax_highlighting import detect_language, highlight_excerpt, highlight_line

SIDE_BY_SIDE_MIN_WIDTH = 130
_WORD_PATTERN = re.compile(r"\w+|\s+|.")
_SEGMENT_LINES = 50
_MAX_WORD_DIFF_CHARS = 2000
_MAX_MEASURED_LINES = 500
_MAX_SCANNED_LINES = 10_000
_SIGN_STYLES = {" ": ("  ", "", ""), "-": ("− ", "error", "on_removed"), "+": ("+ ", "success", "on_added")}


def measure_longest_line(diff: FileDiff) -> int:
    """Return the width in cells of the longest of the first `_MAX_MEASURED_LINES` lines of `diff`."""
    lines = islice((line for hunk in diff.hunks for line in hunk.lines), _MAX_MEASURED_LINES)
    texts = (escape_unprintable(strip_line_ending(line)[1:_MAX_WORD_DIFF_CHARS]) for line in lines)
    return max((measure_width([(text, "")]) for text in texts), default=0)


class HunkLayout:
    """The state that all segments of one hunk share: line numbering, gutter width and dimming.

    The two sides are drawn next to each other only if a line of `longest_line_width` cells then needs no wrapping.
    """

    def __init__(self, path: str, hunk: Hunk, longest_line_width: int = 0, has_line_numbers: bool = True) -> None:
        self.longest_line_width = longest_line_width
        self.path = path
        self.hunk = hunk
        self.has_line_numbers = has_line_numbers
        self.is_dimmed = False

    def build_segments(self) -> list[HunkSegment]:
        count = -(-len(self.hunk.lines) // _SEGMENT_LINES)
        return [HunkSegment(self, index, count) for index in range(count)]

    @cached_property
    def line_number_width(self) -> int:
        return max(3, len(str(max(self.hunk.old_start, self.hunk.new_start) + len(self.hunk.lines))))

    @cached_property
    def numbering(self) -> HunkLineIndex:
        return HunkLineIndex(self.hunk)

    def fits_side_by_side(self, width: int) -> bool:
        required_width = 2 * (self.line_number_width + 3 + self.longest_line_width) + 1
        return width >= max(SIDE_BY_SIDE_MIN_WIDTH, required_width) and not self.numbering.is_one_sided

    def iter_line_indexes(self, is_context_trimmed: bool) -> Iterator[int]:
        """Yield the indexes of the lines. With `is_context_trimmed`, one context line remains at each end."""
        lines = self.hunk.lines
        start, stop = 0, len(lines)
        while is_context_trimmed and start + 1 < stop and lines[start][0] == lines[start + 1][0] == " ":
            start += 1
        while is_context_trimmed and start + 1 < stop and lines[stop - 1][0] == lines[stop - 2][0] == " ":
            stop -= 1
        yield from range(start, stop)

    def render_excerpt(self, indexes: Sequence[int], width: int, is_clipped: bool) -> Iterator[ScreenRow]:
        """Yield the rows of the consecutive lines at `indexes`, with one column of line numbers."""
        lines = [self.numbering.get_line(index) for index in indexes]
        colors = self.highlight_lines(lines)
        for line in lines:
            yield from self.render_line(
                line, colors[line], width, line.new_number or line.old_number, is_clipped=is_clipped
            )

    def highlight_lines(self, lines: Sequence[DiffLine]) -> dict[DiffLine, list[StyledSpan]]:
        """Return the spans of the consecutive `lines`. Each side is lexed separately: their mix is not valid code."""
        colors: dict[DiffLine, list[StyledSpan]] = {}
        for excluded_sign in "+-":
            if side := [line for line in lines if line.sign != excluded_sign]:
                delimiter = self._get_open_delimiter(side[0], is_old_side=excluded_sign == "+")
                texts = [strip_line_ending(line.text) for line in side]
                colors.update(zip(side, highlight_excerpt(texts, self.path, delimiter), strict=True))
        return colors

    def render_line(
        self, line: DiffLine, spans: list[StyledSpan], width: int, *numbers: int | None, is_clipped: bool = False
    ) -> list[ScreenRow]:
        sign, style, fill = _SIGN_STYLES[line.sign]
        if line.counterpart is not None:
            changed_words = _find_changed_words(strip_line_ending(line.text), strip_line_ending(line.counterpart))
            spans = style_ranges(spans, changed_words, f"{fill}_word")
        number_text = "".join(
            f"{number or '':>{self.line_number_width}} " for number in numbers if self.has_line_numbers
        )
        gutter = [(number_text, "muted"), (sign, style)]
        spans = [*spans, (_format_line_ending_note(line), "italic warning")]
        if is_clipped:
            return [ScreenRow(tuple(clip_spans([*gutter, *spans], width)), measure_width(gutter), fill)]
        return wrap_spans(spans, width, gutter, fill=fill, is_code=True)

    @cached_property
    def _token_indexes(self) -> tuple[MultilineTokenIndex, MultilineTokenIndex]:
        hunk = self.hunk
        old_lines, new_lines = (
            [line[1:] for line in hunk.lines[:_MAX_SCANNED_LINES] if line[0] != sign] for sign in "+-"
        )
        return (
            MultilineTokenIndex(self.path, old_lines, hunk.old_delimiter),
            MultilineTokenIndex(self.path, new_lines, hunk.new_delimiter),
        )

    def _get_open_delimiter(self, line: DiffLine, is_old_side: bool) -> str:
        old_tokens, new_tokens = self._token_indexes
        if is_old_side:
            return old_tokens.get_open_delimiter((line.old_number or 0) - self.hunk.old_start)
        return new_tokens.get_open_delimiter((line.new_number or 0) - self.hunk.new_start)


class StreamingHunkLayout(HunkLayout):
    """The layout of a hunk that grows with each frame. Each line is lexed once, without its context."""

    def highlight_lines(self, lines: Sequence[DiffLine]) -> dict[DiffLine, list[StyledSpan]]:
        language = detect_language(self.path)
        return {line: highlight_line(strip_line_ending(line.text), language) for line in lines}


class HunkSegment(ContentBlock):
    """Segment `index` of `count` of a hunk. Hunks are split so that only their visible part is laid out."""

    def __init__(self, layout: HunkLayout, index: int, count: int) -> None:
        self.layout = layout
        self._index, self._count = index, count

    @property
    def cache_key(self) -> Hashable:
        return self.layout.is_dimmed

    @property
    def line_indexes(self) -> range:
        return self._get_index_range(len(self.layout.hunk.lines))

    @property
    def lines(self) -> list[DiffLine]:
        return [self.layout.numbering.get_line(index) for index in self.line_indexes]

    def render_rows(self, width: int) -> list[ScreenRow]:
        is_side_by_side = self.layout.fits_side_by_side(width)
        rows = list(self._render_side_by_side(width) if is_side_by_side else self._render_unified(width))
        if self.layout.is_dimmed:
            return [
                row._replace(spans=tuple(add_style(row.spans, "muted on_background")), fill_style="") for row in rows
            ]
        return rows

    def _get_index_range(self, total: int) -> range:
        return range(total * self._index // self._count, total * (self._index + 1) // self._count)

    def _render_unified(self, width: int) -> Iterator[ScreenRow]:
        lines = self.lines
        colors = self.layout.highlight_lines(lines)
        for line in lines:
            yield from self.layout.render_line(line, colors[line], width, line.old_number, line.new_number)

    def _render_side_by_side(self, width: int) -> Iterator[ScreenRow]:
        numbering = self.layout.numbering
        pairs = [numbering.get_pair(index) for index in self._get_index_range(numbering.pair_count)]
        colors = self.layout.highlight_lines(list(dict.fromkeys(line for pair in pairs for line in pair if line)))
        half_width = (width - 1) // 2
        for old, new in pairs:
            left = self.layout.render_line(old, colors[old], half_width, old.old_number) if old else []
            right = self.layout.render_line(new, colors[new], half_width, new.new_number) if new else []
            for left_row, right_row in zip_longest(left, right, fillvalue=BLANK_ROW):
                yield ScreenRow(
                    (*_pad_row(left_row, half_width), ("│", "faint"), *_pad_row(right_row, width - half_width - 1))
                )


def _pad_row(row: ScreenRow, width: int) -> list[StyledSpan]:
    padded = [*row.spans, (" " * (width - measure_width(row.spans)), "")]
    return [(text, f"{row.fill_style} {style}") for text, style in clip_spans(padded, width)]


def _describe_line_ending(text: str) -> str:
    return {0: "no final newline", 1: "LF", 2: "CRLF"}[len(text) - len(strip_line_ending(text))]


def _format_line_ending_note(line: DiffLine) -> str:
    differs = line.counterpart is not None and _describe_line_ending(line.counterpart) != _describe_line_ending(
        line.text
    )
    return f"  ‹{_describe_line_ending(line.text)}›" if differs else ""


def _find_changed_words(text: str, other: str) -> list[tuple[int, int]]:
    if (
        max(len(text), len(other)) > _MAX_WORD_DIFF_CHARS
        or Indel.normalized_similarity(text.strip(), other.strip()) < 0.5
    ):
        return []  # too long to compare, or too different for word highlights to help
    words = _WORD_PATTERN.findall(text)
    offsets = [0, *accumulate(map(len, words))]
    opcodes = Indel.opcodes(words, _WORD_PATTERN.findall(other))
    return [(offsets[opcode.src_start], offsets[opcode.src_end]) for opcode in opcodes if opcode.tag == "delete"]
