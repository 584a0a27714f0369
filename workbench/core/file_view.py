"""Records which lines of a file version were sent to the model."""

from msgspec import Struct


class ObservedLines(Struct, frozen=True):
    """Line ranges sent to the model. They are valid only while all `source_ids` are in its context."""

    line_ranges: tuple[range, ...]  # zero-based indexes of the lines that the model has in full
    source_ids: frozenset[str]  # the tool calls that read or edited them, or the turn that attached them


class FileView(Struct, frozen=True):
    digest: str
    observations: tuple[ObservedLines, ...] = ()
