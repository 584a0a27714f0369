"""A scrollable viewport on a list of blocks. Its position is block-relative, so only visible blocks are laid out."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from workbench.tui.render.styled_text import ContentBlock, ScreenRow

_MAX_CACHED_BLOCKS = 200


class ScrollPosition(NamedTuple):
    block_index: int
    row_index: int


START_POSITION = ScrollPosition(0, 0)


class BlockViewport:
    def __init__(self, blocks: Sequence[ContentBlock], auto_scroll: bool) -> None:
        self.blocks = blocks
        self.auto_scroll = auto_scroll  # whether to follow new content once scrolled to the bottom
        self.top: ScrollPosition | None = None if auto_scroll else START_POSITION  # None while following
        self.width = self.height = 0
        self._cache: OrderedDict[ContentBlock, tuple[Hashable, Sequence[ScreenRow]]] = OrderedDict()

    def resize(self, width: int, height: int) -> None:
        self.height = height
        if width == self.width:
            return
        top = self.top if self.top and self.top.row_index and self.top.block_index < len(self.blocks) else None
        old_row_count = len(self.get_block_rows(top.block_index)) if top else 0
        self.width = width
        self._cache.clear()
        if top and old_row_count:
            self.top = ScrollPosition(
                top.block_index, top.row_index * len(self.get_block_rows(top.block_index)) // old_row_count
            )

    def get_block_rows(self, index: int) -> Sequence[ScreenRow]:
        block = self.blocks[index]
        cache_key = block.cache_key
        cached = self._cache.get(block)
        if cached is None or cached[0] != cache_key:
            cached = self._cache[block] = cache_key, block.render_rows(self.width)
        self._cache.move_to_end(block)
        if len(self._cache) > _MAX_CACHED_BLOCKS + self.height:
            self._cache.popitem(last=False)
        return cached[1]

    def get_visible_rows(self) -> list[tuple[ScrollPosition, ScreenRow]]:
        visible_rows = list(islice(self.iter_rows_from(self.top), self.height)) if self.top else []
        if len(visible_rows) < self.height:
            return list(islice(self._iter_rows_before(ScrollPosition(len(self.blocks), 0)), self.height))[::-1]
        return visible_rows

    def iter_rows_from(self, start: ScrollPosition) -> Iterator[tuple[ScrollPosition, ScreenRow]]:
        for index in range(start.block_index, len(self.blocks)):
            rows = self.get_block_rows(index)
            for number in range(start.row_index if index == start.block_index else 0, len(rows)):
                yield ScrollPosition(index, number), rows[number]

    def scroll_by(self, distance: int) -> None:
        if visible_rows := self.get_visible_rows():
            top = visible_rows[0][0]
            passed_rows = (
                islice(self._iter_rows_before(top), -distance)
                if distance < 0
                else islice(self.iter_rows_from(top), distance + 1)
            )
            self.scroll_to([top, *(position for position, _ in passed_rows)][-1])

    def scroll_to(self, top: ScrollPosition) -> None:
        at_bottom = len(list(islice(self.iter_rows_from(top), self.height + 1))) <= self.height
        self.top = None if at_bottom and self.auto_scroll else top

    def reveal_block(self, index: int, rows_after: int = 0) -> None:
        """Scroll the minimum distance that shows the first row of block `index` and `rows_after` more rows."""
        start, visible_rows = ScrollPosition(index, 0), self.get_visible_rows()
        target_rows = list(islice(self.iter_rows_from(start), min(rows_after + 1, self.height)))
        if not visible_rows or not target_rows or start < visible_rows[0][0]:
            self.scroll_to(start)
        elif target_rows[-1][0] > visible_rows[-1][0]:
            above = islice(self._iter_rows_before(start), self.height - len(target_rows))
            self.scroll_to([start, *(position for position, _ in above)][-1])

    def get_scroll_fraction(self, position: ScrollPosition) -> float:
        """Estimate `position` as a fraction of the content's height, treating all blocks as equally tall."""
        return (
            position.block_index + position.row_index / max(len(self.get_block_rows(position.block_index)), 1)
        ) / len(self.blocks)

    def _iter_rows_before(self, end: ScrollPosition) -> Iterator[tuple[ScrollPosition, ScreenRow]]:
        for index in range(min(end.block_index, len(self.blocks) - 1), -1, -1):
            rows = self.get_block_rows(index)
            for number in reversed(range(min(end.row_index, len(rows)) if index == end.block_index else len(rows))):
                yield ScrollPosition(index, number), rows[number]
