"""The agent-independent entries that a transcript's rows are parsed into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from workbench.core.diffs import FileDiff
from workbench.core.messages import ImageAttachment, Json, MessagePart


class _BaseEntry(Struct, frozen=True, kw_only=True):
    at: float = 0.0  # a Unix timestamp; 0 if the row has none


class PromptEntry(_BaseEntry, frozen=True):
    text: str
    images: tuple[ImageAttachment, ...] = ()
    is_steering: bool = False  # sent while a turn ran


class ContextEntry(_BaseEntry, frozen=True):
    """Text that the user did not type and that later replies depend on, such as an attached file."""

    label: str
    text: str


class ReplyEntry(_BaseEntry, frozen=True):
    """One part of a reply. Consecutive entries with the same `reply_id` form one message."""

    reply_id: str
    model: str
    part: MessagePart


class ResultEntry(_BaseEntry, frozen=True):
    call_id: str
    text: str
    images: tuple[ImageAttachment, ...] = ()
    is_error: bool = False
    diffs: tuple[FileDiff, ...] = ()


class SummaryEntry(_BaseEntry, frozen=True):
    """A compaction. `text` replaces the earlier messages, except the reply `first_kept_reply_id` and later ones."""

    text: str
    first_kept_reply_id: str = ""


class InterruptEntry(_BaseEntry, frozen=True):
    """The user cancelled the turn."""


type Entry = PromptEntry | ContextEntry | ReplyEntry | ResultEntry | SummaryEntry | InterruptEntry


class TranscriptHeader(NamedTuple):
    id: str
    directory: str  # the agent's working directory
    is_subagent: bool = False


class TranscriptFormat(NamedTuple):
    """The functions that find and parse one agent's transcripts."""

    agent: str
    list_files: Callable[[Sequence[Path]], Iterable[Path]]  # the candidates for some directories and all below them
    parse_header: Callable[[Json], TranscriptHeader | None]  # None if the row does not identify a conversation
    select_rows: Callable[[Path, Iterable[Json]], list[Json]]  # those that were not rewound
    parse_rows: Callable[[Iterable[Json]], Iterator[Entry]]
    find_title: Callable[[str, Sequence[Json]], str]  # from the conversation's id and last rows
