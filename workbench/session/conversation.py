"""Saves, replays and forwards the events of a conversation."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from workbench.agent.history import MessageHistory
from workbench.core.events import ConversationRewound, Event, EventEmitter, Notice, TurnFinished, TurnStarted
from workbench.core.messages import Message
from workbench.session.session_options import RESUME_LATEST
from workbench.storage.conversations import ConversationStore, validate_name
from workbench.storage.database import StorageError, get_project_key
from workbench.storage.event_log import EventLog
from workbench.workspace.checkpoints.database import JournalError
from workbench.workspace.checkpoints.journal import ChangeJournal
lazy from workbench.session.conversation_catalog import resolve_conversation


class Conversation:
    """A stored conversation and its message history. `resume` is an id, RESUME_LATEST, or None for a new one."""

    def __init__(
        self,
        store: ConversationStore,
        root: Path,
        listener: EventEmitter,
        resume: str | None = None,
        journal: ChangeJournal | None = None,
    ) -> None:
        self.history = MessageHistory()
        self.listener = listener
        self._store, self._journal = store, journal
        self._is_saving = True
        if resume == RESUME_LATEST:
            saved_id = store.find_latest_id(root)
        else:
            saved_id = resume and resolve_conversation(store, resume, root).id
        self._log: EventLog = store.open_log(saved_id) if saved_id else store.create_log(root)
        if saved_id:
            self._replay_events(root)
        elif resume:
            listener(Notice("This directory has no earlier conversation, so this is a new one."))

    @property
    def id(self) -> str:
        return self._log.id

    def record_event(self, event: Event) -> None:
        """Save `event`, then pass it to the listener, so that anything the user has seen survives a crash."""
        if event.is_persistent:
            self._save_event(event)
        self.listener(event)

    def add_event(self, event: Event) -> None:
        """Apply `event`, which occurred outside a turn, to the history and record it."""
        self.history.apply_event(event)
        self.record_event(event)

    def load_events(self) -> list[Event]:
        return self._log.load_events()

    def rename(self, name: str) -> None:
        validate_name(name)
        self._log.save()
        self._store.rename_conversation(self.id, name)

    def fork(self, before_turn: str | None = None) -> str:
        """Save a copy of the conversation, up to the turn `before_turn` if that is given. Return the copy's id.

        A turn that is running is copied as far as it has got, and counts as cancelled in the copy.
        """
        rewind_events = [ConversationRewound(before_turn)] if before_turn else []
        kept_events = drop_rewound_events([*self.load_events(), *rewind_events])
        turn_events = [event for event in kept_events if isinstance(event, TurnStarted | TurnFinished)]
        if turn_events and isinstance(turn_events[-1], TurnStarted):
            kept_events.append(TurnFinished("cancelled", at=kept_events[-1].at))
        fork_id = self._store.fork_conversation(self._log, kept_events)
        self._fork_journal(self.id, fork_id, kept_events[-1].at if kept_events else 0)
        return fork_id

    def close(self) -> None:
        self._log.close()

    def _fork_journal(self, source_id: str, fork_id: str, until: float) -> None:
        try:
            if self._journal:
                self._journal.fork_conversation(source_id, fork_id, until)
        except JournalError as error:
            self.listener(Notice(str(error), "warning"))

    def _save_event(self, event: Event) -> None:
        was_saving, self._is_saving = self._is_saving, True
        try:
            self._log.append(event)
        except StorageError as error:
            self._is_saving = False
            if was_saving:
                self.listener(
                    Notice(f"{error} Events are kept in memory, and saving is retried at the next one.", "error")
                )

    def _replay_events(self, root: Path) -> None:
        """Pass the stored events to the history and the listener, and end a turn that was interrupted."""
        try:
            events = self.load_events()
        except StorageError:
            self.close()
            raise
        last_unfinished_event: Event | None = None
        for event in events:
            self.history.apply_event(event)
            self.listener(event)
            if isinstance(event, TurnStarted | TurnFinished) or last_unfinished_event:
                last_unfinished_event = None if isinstance(event, TurnFinished) else event
        if last_unfinished_event:
            self.add_event(
                TurnFinished("cancelled", "omd-tui stopped in the middle of this turn.", at=last_unfinished_event.at)
            )
        if self._log.forked_from:
            self._fork_journal(self._log.forked_from, self.id, time.time())
            self.listener(Notice("That conversation is open in another window, so this is a copy of it.", "warning"))
        if self._log.project != get_project_key(root):
            origin = self._log.project + ("" if os.path.isdir(self._log.project) else ", which no longer exists")
            message = f"This conversation began in {origin}. Its tools now act on {get_project_key(root)}."
            self.listener(Notice(message, "warning"))


class UnsavedConversation(Conversation):
    """A conversation that starts from `messages` and exists only in memory, so it is never listed.

    It reports `parent_id` as its id, so that budgets and hooks attribute it to that conversation.
    """

    def __init__(
        self, store: ConversationStore, root: Path, listener: EventEmitter, parent_id: str, messages: Iterable[Message]
    ) -> None:
        super().__init__(store, root, listener)
        self.history = MessageHistory(messages)
        self._parent_id = parent_id
        self._events: list[Event] = []

    @property
    def id(self) -> str:
        return self._parent_id

    def load_events(self) -> list[Event]:
        return list(self._events)

    def _save_event(self, event: Event) -> None:
        self._events.append(event)


def drop_rewound_events(events: Iterable[Event]) -> list[Event]:
    """Return `events` without the turns that were rewound."""
    kept_events: list[Event] = []
    turn_start_indexes: dict[str, int] = {}
    for event in events:
        if isinstance(event, ConversationRewound):
            del kept_events[turn_start_indexes[event.turn_id] :]
            continue
        if isinstance(event, TurnStarted):
            turn_start_indexes[event.id] = len(kept_events)
        kept_events.append(event)
    return kept_events
