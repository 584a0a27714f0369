"""Saves transcripts as conversations, and decides what a repeated import does."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from workbench.core.errors import ConfigError, ToolError, WorkbenchError
from workbench.core.events import ContextAdded, Event, Notice, TurnStarted
from workbench.core.text import format_count
from workbench.policy.secret_sources import SecretFileScanner, register_environment_secrets
from workbench.session.imports.event_builder import EventBuilder
from workbench.session.imports.rows import RowReader
from workbench.session.imports.transcripts import (
    EmptyTranscriptError,
    Transcript,
    TranscriptOverview,
    find_transcripts,
    is_in_project,
    open_transcript,
    read_overview,
)
from workbench.storage.conversations import ConversationRecord, ConversationStore, require_single_match
from workbench.storage.database import get_project_key
from workbench.storage.imports import ImportSource
from workbench.storage.placeholder_key import load_placeholder_key
from workbench.system.locks import LockTimeoutError
from workbench.system.repository import find_checkout

type ImportAction = Literal["imported", "updated", "unchanged"]

_MODEL_HINT = (
    "The conversation above took place in {agent}, with the working directory {directory}. "
    "Call only the tools that you are offered now. "
    "Files may have changed since, and its background jobs and subagents are not available."
)


class ImportPlan(NamedTuple):
    overview: TranscriptOverview
    action: ImportAction
    record: ConversationRecord  # describes the conversation that the import writes; it is not stored


class ConversationImporter:
    """Imports transcripts into `store`, for the project at `root`."""

    def __init__(self, store: ConversationStore, root: Path) -> None:
        self._store, self._root = store, root
        self._secret_scanner = SecretFileScanner(root)
        load_placeholder_key()

    def list_unsaved_plans(self) -> list[ImportPlan]:
        """Return a plan for each of the project's transcripts whose import would add a conversation."""
        plans = []
        for transcript in find_transcripts(self._root):
            with suppress(WorkbenchError, OSError):
                plans.append(self.plan_import(transcript))
        return [plan for plan in plans if plan.action == "imported"]

    def plan_import(self, transcript: Transcript) -> ImportPlan:
        """Plan to replace the latest import of `transcript`, or to add a conversation if that one was continued.

        A transcript never replaces a newer version of itself.
        """
        overview, copies = read_overview(transcript), self._store.imports.list_copies(transcript.id)
        action: ImportAction
        if current := next((copy for copy in copies if copy.version == overview.version), None):
            action, id = "unchanged", current.id
        elif copies and not copies[-1].is_continued:
            id = copies[-1].id
            action = "unchanged" if overview.updated_at < self._store.get_record(id).updated_at else "updated"
        else:
            action, id = "imported", f"{transcript.id}-{overview.version[:6]}" if copies else transcript.id
        is_in_repository = find_checkout(self._root) and is_in_project(transcript.directory, self._root)
        project = get_project_key(Path(transcript.directory) if is_in_repository else self._root)
        at, agent = overview.updated_at, transcript.format.agent
        record = ConversationRecord(0, id, project, overview.name, overview.opening, None, at, at, 0.0, agent)
        return ImportPlan(overview, action, record)

    def execute_plan(self, plan: ImportPlan) -> ConversationRecord:
        """Import the transcript of `plan`, and return its conversation. Raise LockTimeoutError if that is open."""
        if plan.action != "unchanged":
            self._register_secrets()
            transcript = plan.overview.transcript
            source = ImportSource(transcript.format.agent, transcript.id, transcript.file, plan.overview.version)
            record = plan.record
            self._store.imports.save_copy(record.id, record.project, record.name, source, _build_events(plan.overview))
        return self._store.get_record(plan.record.id)

    def import_by_id(self, id_prefix: str) -> ConversationRecord | None:
        """Import the project's transcript whose id starts with `id_prefix`, if there is one."""
        matches = [each for each in find_transcripts(self._root) if each.id.startswith(id_prefix.strip().lower())]
        require_single_match(id_prefix, [transcript.id for transcript in matches])
        return self.execute_plan(self.plan_import(matches[0])) if matches else None

    def refresh_conversation(self, id: str) -> None:
        """Import conversation `id` again if its transcript has changed, unless it is open or was continued."""
        with suppress(ConfigError, ToolError, LockTimeoutError):  # the stored copy is valid without its transcript
            source = self._store.imports.get_source(id)
            if source.file.exists():
                transcripts = [open_transcript(source.file)]
            else:  # Codex moves a transcript when it archives or compresses it
                transcripts = [each for each in find_transcripts(self._root) if each.id == source.id]
            for plan in map(self.plan_import, transcripts):
                if plan.record.id == id:
                    self.execute_plan(plan)

    def _register_secrets(self) -> None:
        """Register the secrets that are known only by value. An import can precede the session that would do so."""
        register_environment_secrets()
        self._secret_scanner.scan_top_level()
        self._secret_scanner.scan_workspace()


def _build_events(overview: TranscriptOverview) -> list[Event]:
    transcript, at = overview.transcript, overview.updated_at
    agent, reader = transcript.format.agent, RowReader(transcript.file)
    entries = list(transcript.format.parse_rows(transcript.format.select_rows(transcript.file, reader)))
    events = EventBuilder(agent, transcript.directory, at).build_events(entries)
    if not any(isinstance(event, TurnStarted) for event in events):
        raise EmptyTranscriptError(f"{transcript.file} contains no message of a main conversation.")
    if reader.malformed_count:
        events.append(Notice(f"Skipped {format_count(reader.malformed_count, 'malformed row')}.", "warning", at=at))
    return [
        *events,
        ContextAdded("Import", _MODEL_HINT.format(agent=agent, directory=transcript.directory), is_hint=True, at=at),
        Notice(f"Imported from {agent}. The file changes above cannot be undone here.", at=at),
    ]
