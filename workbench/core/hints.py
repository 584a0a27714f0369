"""Hints: the parts of a tool result that are addressed to the model and are not displayed to the user."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct


class HintRange(Struct, frozen=True, array_like=True):
    """The characters from `start` to `end` of a result, for which the user is shown `replacement`."""

    start: int
    end: int
    replacement: str = ""


class HintedText(str):
    """The full text for the model, with the ranges of its hints.

    `+` and `join_text` preserve the ranges. Every other string operation returns a plain `str`, which is displayed in
    full. Command output and file content are plain strings, so they cannot hide themselves from the user.
    """

    __slots__ = ("hints",)
    hints: tuple[HintRange, ...]

    def __add__(self, other: str) -> str:
        return join_text([self, other])

    def __radd__(self, other: str) -> str:
        return join_text([other, self])

    def __str__(self) -> str:
        return self  # so that `str(ToolError(text))` preserves the ranges


def mark_hint(text: str, replacement: str = "") -> str:
    """Return `text` marked as a hint. The user is shown `replacement` instead."""
    return attach_hints(text, [HintRange(0, len(text), replacement)] if text else [])


def get_hints(text: str) -> tuple[HintRange, ...]:
    return text.hints if isinstance(text, HintedText) else ()


def to_plain_text(text: str) -> str:
    """Return the full `text` as an exact `str`, which msgspec requires for encoding."""
    return str.__str__(text)


def join_text(parts: Iterable[str], separator: str = "") -> str:
    """Join the non-empty `parts` with `separator`, preserving their hints."""
    texts = list(filter(None, parts))
    hints: list[HintRange] = []
    offset = 0
    for text in texts:
        if isinstance(text, HintedText):
            hints += (HintRange(hint.start + offset, hint.end + offset, hint.replacement) for hint in text.hints)
        offset += len(text) + len(separator)
    return attach_hints(separator.join(texts), hints)


def strip_trailing_newlines(text: str) -> str:
    """Return `text` without trailing newlines, preserving its hints."""
    return attach_hints(text.rstrip("\n"), get_hints(text))


def transform_segments(text: str, transform: Callable[[str], str]) -> str:
    """Apply `transform` separately to each hint of `text`, to its replacement and to the text between the hints."""
    return join_text(
        mark_hint(transform(segment), transform(hint.replacement)) if hint else transform(segment)
        for segment, hint in _iter_segments(text, get_hints(text))
    )


def remove_hints(text: str, hints: Sequence[HintRange]) -> str:
    """Return `text` with each of `hints` replaced. A line that contains only a removed hint is removed too."""
    visible_text = ""
    is_line_removed = False
    for segment, hint in _iter_segments(text, hints):
        if hint:
            is_line_removed = not hint.replacement and visible_text[-1:] in ("", "\n")
            visible_text += hint.replacement
        else:
            visible_text += segment.removeprefix("\n") if is_line_removed else segment
    return visible_text.rstrip("\n") if hints else visible_text


def _iter_segments(text: str, hints: Sequence[HintRange]) -> Iterator[tuple[str, HintRange | None]]:
    offset = 0
    for hint in hints:
        yield text[offset : hint.start], None
        yield text[hint.start : hint.end], hint
        offset = hint.end
    yield text[offset:], None


def attach_hints(text: str, hints: Sequence[HintRange]) -> str:
    """Return `text` with `hints` as its ranges."""
    if not hints:
        return text
    hinted_text = HintedText(text)
    hinted_text.hints = tuple(hints)
    return hinted_text
