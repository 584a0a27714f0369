"""Styled spans, screen rows and content blocks.

Text must pass through `wrap_spans` or `clip_spans`, which escape control characters, before it enters a row.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

# A (text, style) pair. A style is a list of names that the theme resolves, such as "bold error on_surface".
StyledSpan = tuple[str, str]

TAB_CELL = "\ufdd0"  # a Unicode noncharacter drawn as a space, so that copying can restore the tab
TAB = TAB_CELL * 4
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
# The longest prefix that contains more than indentation and does not end inside an identifier.
_CODE_BREAK_PATTERN = re.compile(rf"[ {TAB_CELL}]*+.*(?:[ (\[{{,./=](?=.)|\w(?=[ -/:-@\[-^`{{-~]))")


class ScreenRow(NamedTuple):
    spans: tuple[StyledSpan, ...] = ()
    gutter_width: int = 0  # leading cells that are excluded from copied text
    fill_style: str = ""  # background style of the whole row
    is_continuation: bool = False  # True if the row continues a wrapped line

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK_ROW = ScreenRow()


class ContentBlock:
    """A piece of content that is laid out only when it comes into view. Keep each to a few screens at most."""

    is_selectable = False  # whether a `CursorView` can select it

    @property
    def cache_key(self) -> Hashable:
        """A value that changes whenever the rendered rows would change."""
        return None

    def contains_text(self, needle: str) -> bool:
        """Return whether the block's lower-cased text contains `needle`."""
        return any(needle in row.text.lower() for row in self.render_rows(10_000))

    def render_rows(self, width: int) -> Sequence[ScreenRow]:
        raise NotImplementedError


class WrappedTextBlock(ContentBlock):
    """Static lines of text, wrapped at word boundaries. `gap` adds a blank row above them."""

    def __init__(self, *lines: Sequence[StyledSpan], bullet: StyledSpan = ("", ""), gap: bool = False) -> None:
        self._lines = lines
        self._bullet = bullet
        self._gap = gap

    def render_rows(self, width: int) -> list[ScreenRow]:
        rows = [BLANK_ROW] * self._gap
        for index, line in enumerate(self._lines):
            rows += wrap_spans(line, width, [(" " * measure_width([self._bullet]), "") if index else self._bullet])
        return rows


def build_text_blocks(lines: Sequence[Sequence[StyledSpan]]) -> list[ContentBlock]:
    return [WrappedTextBlock(*lines[start : start + 50]) for start in range(0, len(lines), 50)]


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code == 9:
        return TAB
    return chr(0x2400 + code) if code < 0x20 else f"‹U+{code:04X}›"


def escape_unprintable(text: str) -> str:
    return _UNPRINTABLE_PATTERN.sub(_escape_character, text)


def measure_width(spans: Iterable[StyledSpan]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def add_style(spans: Iterable[StyledSpan], style: str) -> list[StyledSpan]:
    return [(text, f"{base_style} {style}") for text, base_style in spans]


def style_ranges(spans: Sequence[StyledSpan], ranges: Iterable[tuple[int, int]], style: str) -> list[StyledSpan]:
    """Add `style` to the characters of `spans` in each of `ranges`, which must be sorted."""
    pieces = _split_spans(spans, [offset for bounds in ranges for offset in bounds])
    return [span for index, piece in enumerate(pieces) for span in (add_style(piece, style) if index % 2 else piece)]


def split_span_lines(spans: Iterable[StyledSpan]) -> list[list[StyledSpan]]:
    lines: list[list[StyledSpan]] = [[]]
    for text, style in spans:
        first, *others = text.split("\n")
        lines[-1].append((first, style))
        lines += ([(other, style)] for other in others)
    return lines


def wrap_spans(
    spans: Iterable[StyledSpan],
    width: int,
    gutter: Sequence[StyledSpan] = (),
    *,
    hanging_gutter: Sequence[StyledSpan] | None = None,
    fill: str = "",
    is_code: bool = False,
) -> list[ScreenRow]:
    """Wrap one line to `width`. `gutter` prefixes the first row; `hanging_gutter`, blank by default, the others.

    Prose breaks at spaces. With `is_code`, a line also breaks after punctuation.
    """
    escaped = [(escape_unprintable(text), style) for text, style in spans]
    indent = measure_width(gutter)
    if hanging_gutter is None:
        hanging_gutter = [(" " * indent, "")]
    breaks = _find_line_breaks("".join(text for text, _ in escaped), max(width - indent, 2), is_code)
    return [
        ScreenRow((*(hanging_gutter if index else gutter), *piece), indent, fill, index > 0)
        for index, piece in enumerate(_split_spans(escaped, breaks))
    ]


def clip_spans(spans: Iterable[StyledSpan], width: int) -> list[StyledSpan]:
    """Pad `spans`, or truncate them with an ellipsis, to exactly `width` cells."""
    if width <= 0:
        return []
    escaped = [(escape_unprintable(text[: width * 8]), style) for text, style in spans]
    if measure_width(escaped) > width:
        char_count = _count_fitting_chars("".join(text for text, _ in escaped), 0, width - 1) if width > 2 else 0
        escaped = [*_split_spans(escaped, [char_count])[0], ("…", "muted")]
    return [*escaped, (" " * (width - measure_width(escaped)), "")]


def justify_spans(left: Iterable[StyledSpan], right: Sequence[StyledSpan], width: int) -> list[StyledSpan]:
    """Right-align `right` within `width` cells, and clip `left` to the remaining space."""
    right_width = min(measure_width(right), width)
    return [*clip_spans(left, width - right_width), *clip_spans(right, right_width)]


def render_gauge(fraction: float, width: int = 5) -> StyledSpan:
    """Return a bar of `width` cells filled to `fraction`, styled as a warning above 70% and an error above 90%."""
    filled = min(round(fraction * width), width)
    bar = "▰" * filled + "▱" * (width - filled)
    if fraction > 0.9:
        return bar, "error"
    return bar, "warning" if fraction > 0.7 else "accent"


def _count_fitting_chars(text: str, start: int, available_width: int) -> int:
    """Return how many characters from `start` fit in `available_width` cells, without splitting a grapheme."""
    if text[start : start + available_width + 1].isascii():
        return min(available_width, len(text) - start)
    return max(len(chop_cells(text[start : start + available_width * 4], available_width)[0]), 1)


def _find_line_breaks(text: str, available_width: int, is_code: bool) -> Iterator[int]:
    start = 0
    while (end := start + _count_fitting_chars(text, start, available_width)) < len(text):
        if is_code:
            match = _CODE_BREAK_PATTERN.match(text, start, end + 1)
            start = match.end() if match else end
        else:
            # The space at a break stays on its row, even past the edge, so that copied text keeps it.
            space = text.rfind(" ", start + 1, end + 1)
            start = space + 1 if space > 0 else end
        if start < len(text):
            yield start


def _split_spans(spans: Sequence[StyledSpan], offsets: Iterable[int]) -> list[list[StyledSpan]]:
    """Split `spans` at each of the ascending character `offsets`."""
    pieces: list[list[StyledSpan]] = [[]]
    remaining_offsets = iter(offsets)
    offset, position = next(remaining_offsets, None), 0
    for text, style in spans:
        start = 0
        while offset is not None and offset < position + len(text):
            end = max(offset - position, start)
            pieces[-1].append((text[start:end], style))
            pieces.append([])
            start, offset = end, next(remaining_offsets, None)
        pieces[-1].append((text[start:], style))
        position += len(text)
    return pieces
