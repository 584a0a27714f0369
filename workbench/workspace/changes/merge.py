"""Three-way merging of file versions."""

from collections.abc import Iterator

from msgspec.structs import replace

from workbench.system.text_file import decode_text_file, detect_line_ending, strip_line_ending
from workbench.workspace.changes.content_store import ContentStore
from workbench.workspace.changes.file_change import FileContent, FileVersion, is_same_version
from workbench.workspace.edit.encoding_guard import find_encoding_conflict
from workbench.workspace.line_diff import DiffSpan, find_changed_spans

_START_MARKER, _SEPARATOR, _END_MARKER = "<<<<<<< yours", "=======", ">>>>>>>"


def merge_file[V: FileVersion](
    base: V | None, current: V | None, incoming: V | None, store: ContentStore[V]
) -> tuple[V | None, str]:
    """Apply the change from `base` to `incoming` to `current`.

    Returns the merged version and the conflict reason, which is empty for a clean merge. `incoming` wins a conflict.
    """
    if is_same_version(current, incoming):
        return current, ""
    if base and base.skip_reason:
        return incoming, f"there is no copy of it as it is now, because {base.skip_reason}"
    if is_same_version(current, base):
        return incoming, ""
    if current is None:
        return incoming, "it was deleted since"
    if current.is_directory and all(version.is_directory for version in (base, incoming) if version):
        return current if incoming else None, ""
    if base is None:
        return incoming, "something else was created at its path since"
    if incoming is None or not all(
        version.is_file and not (version.skip_reason or version.is_large) for version in (base, current, incoming)
    ):
        return incoming, "it was changed since"
    return _merge_regular_file(base, current, incoming, store)


def mark_conflicts(
    base: FileContent | None, current: FileContent | None, incoming: FileContent | None, label: str
) -> FileContent | None:
    """Merge like `merge_file`, but put both sides of each conflict between git's markers. `label` names `incoming`.

    Returns None unless both sides are text files with compatible encodings.
    """
    if not (current and incoming):
        return None
    base = base or FileContent(b"", current.mode)
    if not all(version.is_file and decode_text_file(version.data) for version in (base, current, incoming)):
        return None
    try:
        data, _ = _merge_text(base.data, current.data, incoming.data, label)
    except UnicodeError:
        return None
    if find_encoding_conflict(data, current.data, incoming.data):
        return None
    return FileContent(data, _merge_value(base.mode, current.mode, incoming.mode))


def has_conflict_markers(version: FileContent | None, label: str) -> bool:
    """Return whether `version` has a marker that `mark_conflicts` wrote for `label`."""
    file = version and decode_text_file(version.data)
    return bool(file and f"{_END_MARKER} {label}" in map(strip_line_ending, file.lines))


def _merge_regular_file[V: FileVersion](base: V, current: V, incoming: V, store: ContentStore[V]) -> tuple[V, str]:
    mode = _merge_value(base.mode, current.mode, incoming.mode)
    if current.content_key == base.content_key:
        return replace(incoming, mode=mode), ""
    if incoming.content_key in (base.content_key, current.content_key):
        return replace(current, mode=mode), ""
    current_data, incoming_data = store.read_data(current), store.read_data(incoming)
    data, is_clean = _merge_text(store.read_data(base), current_data, incoming_data)
    if conflict := find_encoding_conflict(data, current_data, incoming_data):
        return replace(incoming, mode=mode), f"it was changed since, and {conflict}"
    return store.create_version(data, mode), "" if is_clean else "the same lines were changed since"


def _merge_text(base: bytes, current: bytes, incoming: bytes, label: str = "") -> tuple[bytes, bool]:
    """Merge by line, and return the result and whether the merge was clean. Binary content always conflicts.

    With `label`, conflicts get markers. Without it, `incoming` wins them.
    """
    base_file, current_file, incoming_file = map(decode_text_file, (base, current, incoming))
    if not (base_file and current_file and incoming_file):
        return incoming, False
    base_lines, incoming_lines = base_file.lines, incoming_file.lines
    newline = detect_line_ending(current_file.lines) or "\n"
    if detect_line_ending(base_lines) not in ("", newline):  # an editor has converted the line endings
        base_lines, incoming_lines = (
            [strip_line_ending(line) + newline * line.endswith("\n") for line in lines]
            for lines in (base_lines, incoming_lines)
        )
    lines, position, is_clean = [], 0, True
    for start, stop, (current_spans, incoming_spans) in _iter_merge_regions(
        find_changed_spans(base_lines, current_file.lines), find_changed_spans(base_lines, incoming_lines)
    ):
        ours = _get_region_lines(current_file.lines, current_spans, start, stop)
        theirs = _get_region_lines(incoming_lines, incoming_spans, start, stop)
        if ours is not None and theirs is not None and ours != theirs:
            is_clean = False
            if label:
                theirs = [_START_MARKER, *ours, _SEPARATOR, *theirs, f"{_END_MARKER} {label}{newline}"]
        lines += base_lines[position:start] + ((ours or []) if theirs is None else theirs)
        position = stop
    lines += base_lines[position:]
    terminated_lines = [line if line.endswith("\n") else line + newline for line in lines[:-1]] + lines[-1:]
    encoding = _merge_value(base_file.encoding, current_file.encoding, incoming_file.encoding)
    return encoding.encode("".join(terminated_lines)), is_clean


def _iter_merge_regions(*sides: list[DiffSpan]) -> Iterator[tuple[int, int, list[list[DiffSpan]]]]:
    """Yield each changed range of base lines with each side's spans in it.

    Adjacent spans form separate regions, unless both are insertions at the same line.
    """
    pending = sorted(((span, side) for side, spans in enumerate(sides) for span in spans), reverse=True)
    while pending:
        start, stop = pending[-1][0][:2]
        region_spans: list[list[DiffSpan]] = [[] for _ in sides]
        while pending and (pending[-1][0].old_start < stop or pending[-1][0][:2] == (start, stop)):
            span, side = pending.pop()
            region_spans[side].append(span)
            stop = max(stop, span.old_stop)
        yield start, stop, region_spans


def _get_region_lines(lines: list[str], spans: list[DiffSpan], start: int, stop: int) -> list[str] | None:
    """Return one side's replacement for the base lines from `start` to `stop`, or None if it did not change them."""
    if not spans:
        return None
    extent = spans[0].extend_through(spans[-1])
    return lines[extent.new_start - (extent.old_start - start) : extent.new_stop + (stop - extent.old_stop)]


def _merge_value[T](base: T, current: T, incoming: T) -> T:
    return incoming if current == base else current
