"""The stored form of a suite run's transcript, diff and check output: redacted, bounded and compressed."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.core.diffs import FileDiff
from workbench.core.events import CallFinished, ContextAdded, Event, Notice, TurnFinished
from workbench.core.text import format_count, sanitize_text, transform_strings, truncate_middle
from workbench.storage.database import StorageError

MAX_TEXT_CHARS = 20_000  # for each string, such as a tool result or the check's output
MAX_TRANSCRIPT_BYTES = 2_000_000
MAX_DIFF_BYTES = 1_000_000


class RunDetails(Struct, frozen=True):
    """What a run did. It is loaded only when the user opens the run."""

    events: Sequence[Event] = ()
    diffs: Sequence[FileDiff] = ()
    check_output: str = ""


def encode_run_details(details: RunDetails) -> bytes:
    """Return `details` as compressed JSON, with no secret, image or transient event, and within the size limits."""
    document = {
        "events": list(_iter_encoded_events(details.events)),
        "diffs": list(_iter_encoded_diffs(details.diffs)),
        "check_output": _encode_value(details.check_output),
    }
    return zlib.compress(msgspec.json.encode(document))


def decode_run_details(data: bytes) -> RunDetails:
    try:
        return msgspec.json.decode(zlib.decompress(data), type=RunDetails)
    except (zlib.error, msgspec.DecodeError) as error:
        raise StorageError(f"The stored transcript cannot be read: {error}.") from None


def _iter_encoded_events(events: Sequence[Event]) -> Iterator[msgspec.Raw]:
    """Yield the first of `events` that fit `MAX_TRANSCRIPT_BYTES`, and always the end of the turn."""
    persistent_events = [event for event in events if event.is_persistent]
    byte_count = 0
    for index, event in enumerate(persistent_events):
        encoded = _encode_value(_drop_attachments(event))
        if (byte_count := byte_count + len(encoded)) > MAX_TRANSCRIPT_BYTES:
            omitted = persistent_events[index:]
            text = (
                f"The transcript exceeds {MAX_TRANSCRIPT_BYTES:,} bytes: {format_count(len(omitted), 'event')} omitted."
            )
            yield _encode_value(Notice(text, "warning"))
            yield from (_encode_value(event) for event in omitted if isinstance(event, TurnFinished))
            return
        yield encoded


def _drop_attachments(event: Event) -> Event:
    """Return `event` without images, and without hints, whose offsets would be wrong in truncated text."""
    if isinstance(event, CallFinished):
        return replace(event, result=event.display_text, hints=(), images=())
    return replace(event, images=()) if isinstance(event, ContextAdded) else event


def _iter_encoded_diffs(diffs: Sequence[FileDiff]) -> Iterator[msgspec.Raw]:
    """Yield each of `diffs`, without its hunks if they do not fit `MAX_DIFF_BYTES`."""
    available_bytes = MAX_DIFF_BYTES
    for diff in diffs:
        if len(encoded := _encode_value(diff)) > available_bytes:
            encoded = _encode_value(replace(diff, hunks=(), note="too large to store"))
        available_bytes -= len(encoded)
        yield encoded


def _encode_value(value: object) -> msgspec.Raw:
    """Encode `value` as JSON. Each string is redacted before it is truncated, since a cut could split a secret."""
    bounded = transform_strings(value, lambda text: truncate_middle(sanitize_text(text), MAX_TEXT_CHARS))
    return msgspec.Raw(msgspec.json.encode(bounded))
