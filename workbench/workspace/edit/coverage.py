"""Tracks which lines of a file a model has seen, so that an edit cannot overwrite unseen lines."""

import re
import threading
from collections.abc import MutableMapping, Sequence, Set
from pathlib import Path

from msgspec import Struct

from workbench.core.file_view import FileView, ObservedLines
from workbench.workspace.line_diff import find_changed_spans

_VIEWS_LOCK = threading.Lock()  # the reads of one reply run in parallel


class LineCoverage(Struct, frozen=True):
    """The lines of one file that the model has seen, and the ids of the tool calls that showed them."""

    mask: bytes  # one byte for each line: 1 if the model has seen it, else 0
    source_ids: frozenset[str] = frozenset()

    @classmethod
    def from_view(cls, view: FileView | None, line_count: int, context_ids: Set[str]) -> LineCoverage:
        """Return the union of the observations in `view` whose sources are all in `context_ids`."""
        mask, source_ids = bytearray(line_count), set[str]()
        for observation in view.observations if view else ():
            if observation.source_ids <= context_ids:
                source_ids |= observation.source_ids
                for lines in observation.line_ranges:
                    mask[lines.start : lines.stop] = b"\1" * len(lines)
        return cls(bytes(mask), frozenset(source_ids))

    def find_unseen_lines(self, start: int, stop: int) -> range:
        """Return the first run of unseen line indexes in `start:stop`, or an empty range."""
        match = re.compile(b"\0+").search(self.mask, start, stop)
        return range(*match.span()) if match else range(0)

    def apply_edit(self, old_lines: Sequence[str], new_lines: Sequence[str], call_id: str) -> LineCoverage:
        """Return the coverage after `old_lines` became `new_lines` in the call `call_id`.

        An unchanged line keeps its state. A new line counts as seen unless it replaces an unseen line.
        """
        if 0 not in self.mask:
            return LineCoverage(b"\1" * len(new_lines), self.source_ids | {call_id})
        mask, old_index = bytearray(), 0
        for span in find_changed_spans(old_lines, new_lines):
            is_seen = 0 not in self.mask[span.old_start : span.old_stop]
            mask += self.mask[old_index : span.old_start] + bytes([is_seen]) * (span.new_stop - span.new_start)
            old_index = span.old_stop
        return LineCoverage(bytes(mask + self.mask[old_index:]), self.source_ids | {call_id})

    def to_observation(self, first_index: int = 0) -> ObservedLines:
        """Return the seen lines as `ObservedLines`. `mask` starts at line index `first_index` of the file."""
        runs = re.finditer(b"\1+", self.mask)
        return ObservedLines(
            tuple(range(first_index + run.start(), first_index + run.end()) for run in runs), self.source_ids
        )


def record_observation(
    views: MutableMapping[Path, FileView], path: Path, digest: str, observation: ObservedLines
) -> None:
    """Add `observation` to the view of `path` in `views`, and drop observations of versions other than `digest`."""
    with _VIEWS_LOCK:
        view = views.get(path)
        earlier_observations = view.observations if view and view.digest == digest else ()
        views[path] = FileView(digest, (*earlier_observations, observation))
