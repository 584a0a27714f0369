"""Finds the transcripts that belong to a project, and reads their titles without reading them in full."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workbench.config.setup_items import SetupItem
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.messages import Json, TextPart
from workbench.core.text import encode_json, sanitize_text, truncate_line
from workbench.session.imports.claude_code import CLAUDE_CODE
from workbench.session.imports.codex import CODEX
from workbench.session.imports.entries import PromptEntry, ReplyEntry, TranscriptFormat
from workbench.session.imports.rows import RowReader, parse_timestamp
from workbench.storage.event_log import MAX_TITLE_CHARS
from workbench.storage.search_index import SearchSnippet
from workbench.system.file_io import compute_digest
from workbench.system.repository import find_checkout, list_linked_roots

_FORMATS = (CLAUDE_CODE, CODEX)
_MAX_HEADER_ROWS = 1000
_MAX_PREVIEW_CHARS = 2000
_ID_PATTERN = re.compile(r"(?=.*[\d-])[a-z\d][a-z\d_-]{0,63}", re.ASCII)  # never a reserved word such as "models"


class EmptyTranscriptError(ConfigError):
    """A transcript has nothing to import."""


class Transcript(NamedTuple):
    """A file in which another agent recorded a conversation."""

    file: Path
    format: TranscriptFormat
    id: str
    directory: str
    is_subagent: bool


class TranscriptOverview(NamedTuple):
    transcript: Transcript
    name: str  # the title that the other agent stored, if any
    opening: str  # the start of the first prompt
    updated_at: float
    version: str  # a digest of the last message, so it changes only when the conversation does


def open_transcript(file: Path) -> Transcript:
    """Identify the transcript in `file`. Raise a WorkbenchError if it is unreadable or in no known format."""
    for row in islice(reader := RowReader(file), _MAX_HEADER_ROWS):
        for transcript_format in _FORMATS:
            if header := transcript_format.parse_header(row):
                id = (header.id or file.stem).lower()
                id = id if _ID_PATTERN.fullmatch(id) else compute_digest(ascii(id).encode())[:12]
                return Transcript(file, transcript_format, id, header.directory, header.is_subagent)
    error_type = ConfigError if reader.malformed_count else EmptyTranscriptError
    raise error_type(f"{file} is not a Claude Code or Codex conversation.")


def find_transcripts(root: Path, on_unreadable: Callable[[Path], object] = lambda file: None) -> list[Transcript]:
    """Return the transcripts of the repository at `root`, including its worktrees and subdirectories.

    Pass to `on_unreadable` each file that may be one of them but cannot be identified.
    """
    checkout = find_checkout(root)
    directories = [checkout.main_root, *list_linked_roots(checkout)] if checkout else [root.resolve()]
    is_member = cache(partial(is_in_project, root=root))
    transcripts = []
    for file in sorted({file for each in _FORMATS for file in each.list_files(directories)}):
        try:
            transcript = open_transcript(file)
        except EmptyTranscriptError:  # Claude Code also creates files for sessions that have no message
            continue
        except WorkbenchError:
            on_unreadable(file)
            continue
        if not transcript.is_subagent and is_member(transcript.directory):
            transcripts.append(transcript)
    return list({transcript.id: transcript for transcript in transcripts}.values())


def is_in_project(directory: str, root: Path) -> bool:
    """Return whether `directory` is in the repository at `root` or, if there is none, below `root` and in no other."""
    with suppress(OSError, ValueError):
        if Path(directory).is_absolute():
            checkout, owner = find_checkout(root), find_checkout(Path(directory))
            if checkout:
                return bool(owner and owner.main_root == checkout.main_root)
            return not owner and Path(directory).resolve().is_relative_to(root.resolve())
    return False


def read_overview(transcript: Transcript) -> TranscriptOverview:
    """Read the start and the end of `transcript`. Raise a WorkbenchError if it is unreadable or has no message."""
    reader, parse_rows = RowReader(transcript.file), transcript.format.parse_rows
    last_rows = reader.read_tail()
    last_row = _find_last_message(transcript, last_rows) or _find_last_message(transcript, list(reader))
    if not last_row:
        raise EmptyTranscriptError(f"{transcript.file} contains no message.")
    opening = next((entry.text for entry in parse_rows(reader) if isinstance(entry, PromptEntry)), "")
    return TranscriptOverview(
        transcript,
        _format_title(transcript.format.find_title(transcript.id, last_rows)),
        _format_title(opening),
        parse_timestamp(last_row) or transcript.file.stat().st_mtime,
        compute_digest(encode_json(last_row).encode()),
    )


def list_conversation_items(root: Path) -> list[SetupItem]:
    """Return one set-up record for each transcript of the project at `root`. Those of one agent share a directory."""
    unreadable_files: list[Path] = []
    transcripts = find_transcripts(root, unreadable_files.append)
    items = [
        SetupItem("conversation", file, "user", problem="it is unreadable or corrupt") for file in unreadable_files
    ]
    for transcript_format in _FORMATS:
        if files := {each.id: each.file for each in transcripts if each.format is transcript_format}:
            directory = Path(os.path.commonpath([file.parent for file in files.values()]))
            kind = f"{transcript_format.agent} conversation"
            items += (SetupItem(kind, directory, "user", id, note="listed in /load") for id in files)
    return items


def read_last_messages(transcript: Transcript) -> list[SearchSnippet]:
    """Return the prompts and replies near the end of `transcript`."""
    snippets = []
    for entry in transcript.format.parse_rows(RowReader(transcript.file).read_tail()):
        match entry:
            case PromptEntry(text=text):
                snippets.append(SearchSnippet("user", [sanitize_text(text[:_MAX_PREVIEW_CHARS])]))
            case ReplyEntry(part=TextPart(text=text)) if text.strip():
                snippets.append(SearchSnippet("model", [sanitize_text(text[:_MAX_PREVIEW_CHARS])]))
    return snippets


def _find_last_message(transcript: Transcript, rows: Sequence[Json]) -> Json | None:
    return next((row for row in reversed(rows) if any(transcript.format.parse_rows([row]))), None)


def _format_title(text: str) -> str:
    return truncate_line(sanitize_text(text[:_MAX_PREVIEW_CHARS]), MAX_TITLE_CHARS)
