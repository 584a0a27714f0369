"""Line-level diffing of two texts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

lazy from rapidfuzz.distance import Indel, Levenshtein

from workbench.system.text_file import (
    escape_undecodable_bytes,
    split_lines,
    strip_line_ending,
    unescape_undecodable_bytes,
)

_MAX_EXACT_CELLS = 40_000_000  # the exact algorithm needs one bit for each pair of lines


class DiffSpan(NamedTuple):
    """The replacement of `old[old_start:old_stop]` with `new[new_start:new_stop]`."""

    old_start: int
    old_stop: int
    new_start: int
    new_stop: int

    def shift_by(self, offset: int) -> DiffSpan:
        return DiffSpan(*(index + offset for index in self))

    def extend_through(self, later_span: DiffSpan) -> DiffSpan:
        return DiffSpan(self.old_start, later_span.old_stop, self.new_start, later_span.new_stop)


def find_changed_spans(old: Sequence[str], new: Sequence[str]) -> list[DiffSpan]:
    """Return the spans in which `old` and `new` differ, in order."""
    spans = []
    old_position = new_position = 0
    for old_index, new_index in (*_iter_unchanged_lines(old, new), (len(old), len(new))):
        if old_index > old_position or new_index > new_position:
            spans.append(DiffSpan(old_position, old_index, new_position, new_index))
        old_position, new_position = old_index + 1, new_index + 1
    return _slide_spans(spans, old, new)


def restore_line_bytes(original: list[str], text: str, newline: str) -> list[str]:
    """Split `text` into lines, and restore the line endings and undecodable bytes of `original`, which it replaces.

    The author of `text` could see neither. An unchanged line keeps its bytes, a changed line keeps its ending, and a
    new line ends with `newline`.
    """
    original_text = "".join(original)
    new_lines = split_lines(text)
    if "\r" not in original_text + newline and escape_undecodable_bytes(original_text) == original_text:
        return new_lines
    old, new = (
        [escape_undecodable_bytes(strip_line_ending(line)) for line in original],
        [strip_line_ending(line) for line in new_lines],
    )
    bodies = split_lines(unescape_undecodable_bytes(original_text, text))
    endings = [newline] * len(new_lines)
    old_position = new_position = 0
    for span in (*find_changed_spans(old, new), DiffSpan(len(old), len(old), len(new), len(new))):
        bodies[new_position : span.new_start] = original[old_position : span.old_start]
        for index, line in zip(
            range(new_position, span.new_stop), original[old_position : span.old_stop], strict=False
        ):
            endings[index] = line[len(strip_line_ending(line)) :] or newline
        old_position, new_position = span.old_stop, span.new_stop
    return [
        strip_line_ending(body) + (ending if line[len(stripped_line) :] == "\n" else line[len(stripped_line) :])
        for body, ending, line, stripped_line in zip(bodies, endings, new_lines, new, strict=True)
    ]


def _iter_unchanged_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and new index of each unchanged line.

    Lines that occur on only one side are removed first, which makes most comparisons trivial.
    """
    line_ids = {line: line_id for line_id, line in enumerate(set(old).intersection(new))}
    old_indexes = [index for index, line in enumerate(old) if line in line_ids]
    new_indexes = [index for index, line in enumerate(new) if line in line_ids]
    for old_start, new_start, size in _iter_matching_runs(
        [line_ids[old[i]] for i in old_indexes], [line_ids[new[i]] for i in new_indexes]
    ):
        yield from zip(
            old_indexes[old_start : old_start + size], new_indexes[new_start : new_start + size], strict=True
        )


def _iter_matching_runs(old: list[int], new: list[int]) -> Iterator[tuple[int, int, int]]:
    if old == new:
        yield 0, 0, len(old)
        return
    if len(old) * len(new) <= _MAX_EXACT_CELLS:
        yield from ((run.a, run.b, run.size) for run in Indel.editops(old, new).as_matching_blocks())
        return
    # Levenshtein needs little memory but may replace lines that it could keep, so each gap is diffed again exactly.
    old_position = new_position = 0
    for run in Levenshtein.editops(old, new, score_hint=64).as_matching_blocks():
        if 0 < (run.a - old_position) * (run.b - new_position) <= _MAX_EXACT_CELLS:
            for old_offset, new_offset, size in _iter_matching_runs(
                old[old_position : run.a], new[new_position : run.b]
            ):
                yield old_position + old_offset, new_position + new_offset, size
        yield run.a, run.b, run.size
        old_position, new_position = run.a + run.size, run.b + run.size


def _slide_spans(spans: list[DiffSpan], old: Sequence[str], new: Sequence[str]) -> list[DiffSpan]:
    """Shift insertions and deletions along repeated lines, to merge with a neighbor or else to cover whole
    paragraphs.
    """
    result: list[DiffSpan] = []
    pending = spans[::-1]
    while pending:
        span = pending.pop()
        lines, start, stop = (new, *span[2:]) if span.old_start == span.old_stop else (old, *span[:2])
        gap_above = span.old_start - (result[-1].old_stop if result else 0)
        gap_below = (pending[-1].old_start if pending else len(old)) - span.old_stop
        shift_up = shift_down = 0
        if span.old_start == span.old_stop or span.new_start == span.new_stop:
            while shift_up < gap_above and lines[start - shift_up - 1] == lines[stop - shift_up - 1]:
                shift_up += 1
            while shift_down < gap_below and lines[start + shift_down] == lines[stop + shift_down]:
                shift_down += 1
        if result and shift_up == gap_above:
            pending.append(result.pop().extend_through(span.shift_by(-shift_up)))
        elif pending and shift_down == gap_below:
            pending.append(span.shift_by(shift_down).extend_through(pending.pop()))
        else:
            costs = {
                shift: _score_boundary(lines[start + shift], lines[stop + shift - 1])
                for shift in range(shift_down, -shift_up - 1, -1)
            }
            result.append(span.shift_by(min(costs, key=costs.__getitem__)))
    return result


def _score_boundary(first_line: str, last_line: str) -> tuple[bool, int]:
    return not last_line.isspace(), len(first_line) - len(first_line.lstrip(" \t"))
