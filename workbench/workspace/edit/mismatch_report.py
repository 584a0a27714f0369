"""Finds the lines that a failed edit was meant for, and shows them to the model."""

from collections import Counter, defaultdict
from collections.abc import Sequence

lazy from rapidfuzz import fuzz, process

from workbench.core.hints import mark_hint
from workbench.core.redaction import redact_secrets
from workbench.system.text_file import escape_undecodable_bytes, strip_line_ending

_MAX_LINE_CHARS = 300
_MAX_CANDIDATES = 50
_MAX_COMPARED_LINES = 200
_MAX_SHOWN_LINES = 20
_MAX_SHIFT = 3  # lines that a quotation may have omitted or added
_MIN_SIMILARITY = 50  # percent


def describe_nearest_lines(lines: Sequence[str], quoted_text: str, subject: str) -> str:
    """Describe the range of `lines` that is most similar to `quoted_text`, which the result calls `subject`."""
    file_lines, quoted_lines = list(map(strip_line_ending, lines)), quoted_text.removesuffix("\n").split("\n")
    start = _find_nearest_start(_strip_lines(file_lines), _strip_lines(quoted_lines[:_MAX_COMPARED_LINES]))
    if start is None:
        return "Nothing in the file is similar" + mark_hint("; read it again") + "."
    nearest_lines = file_lines[start : start + len(quoted_lines)]
    for index, (line, quoted_line) in enumerate(zip(nearest_lines, quoted_lines, strict=False)):
        is_partial_match = (index == 0 and line.endswith(quoted_line)) or (
            index == len(quoted_lines) - 1 and line.startswith(quoted_line)
        )
        if line != quoted_line and (len(quoted_lines) == 1 or not is_partial_match):
            actual, expected = repr(_format_line(line)), repr(_format_line(quoted_line))
            summary = f"Nearest is line {start + index + 1}: {actual}, where {subject} has {expected}."
            if len(quoted_lines) == 1:
                return summary
            first_index = start + max(index - _MAX_SHOWN_LINES // 2, 0)
            stop_index = min(first_index + _MAX_SHOWN_LINES, start + len(quoted_lines) + _MAX_SHIFT)
            return summary + mark_hint(f" The file has:\n{_format_rows(file_lines, first_index, stop_index)}")
    if len(nearest_lines) < len(quoted_lines):
        return f"Nearest is line {start + 1}, but the file ends before {subject} does."
    return f"Nearest is line {start + 1}: {_format_line(nearest_lines[0])!r}."


def _find_nearest_start(file_lines: list[str], quoted_lines: list[str]) -> int | None:
    """Return the index at which `quoted_lines` are most similar to `file_lines`, or None if they are nowhere."""
    indexes_by_line = defaultdict[str, list[int]](list)
    for index, line in enumerate(file_lines):
        indexes_by_line[line].append(index)
    # Each quoted line votes for the starts that it implies. A line that is frequent in the file counts for less.
    votes = Counter[int]()
    for offset, line in enumerate(quoted_lines):
        indexes = indexes_by_line.get(line, [])[:1000]
        for index in indexes:
            votes[max(index - offset, 0)] += 1000 * len(line) // len(indexes)
    starts = {start for start, _ in votes.most_common(_MAX_CANDIDATES)}
    longest_line = max(quoted_lines, key=len)
    for _, _, index in process.extract(longest_line, file_lines, scorer=_score_line, limit=_MAX_CANDIDATES):
        starts.add(max(index - quoted_lines.index(longest_line), 0))
    quoted_text, scorer = "\n".join(quoted_lines), _score_line if len(quoted_lines) == 1 else fuzz.ratio
    scores = {
        start: scorer(quoted_text, "\n".join(file_lines[start : start + len(quoted_lines)])) for start in sorted(starts)
    }
    if not scores or scores[best_start := max(scores, key=scores.__getitem__)] < _MIN_SIMILARITY:
        return None
    # If the quotation omits or adds a line, its first line is near the best start and not at it.
    nearby_starts = range(max(best_start - _MAX_SHIFT, 0), min(best_start + _MAX_SHIFT + 1, len(file_lines)))
    return max(nearby_starts, key=lambda start: (_score_line(quoted_lines[0], file_lines[start]), start == best_start))


def _score_line(quoted_line: str, line: str, **_: object) -> float:
    """Return the similarity in percent. `quoted_line` may be only a part of `line`."""
    return fuzz.partial_ratio(quoted_line, line) if len(line) > len(quoted_line) else fuzz.ratio(quoted_line, line)


def _strip_lines(lines: list[str]) -> list[str]:
    return [line.strip()[:_MAX_LINE_CHARS] for line in lines]


def _format_rows(lines: list[str], start: int, stop: int) -> str:
    # The lines before and after are scanned too, since a secret can span several lines.
    before, shown = ("".join(f"{line}\n" for line in part) for part in (lines[:start], lines[start:stop]))
    text = redact_secrets(before + shown + "\n".join(lines[stop:]), len(before), len(before) + len(shown))
    rows = text.removesuffix("\n").split("\n")
    return "\n".join(f"{number}|{_format_line(row)}" for number, row in enumerate(rows, start + 1))


def _format_line(line: str) -> str:
    return escape_undecodable_bytes(redact_secrets(line, end=_MAX_LINE_CHARS))
