"""Opens and closes the sessions that run side by side in one process."""

import threading
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.events import EventEmitter
from workbench.session.session_options import SessionOptions
lazy from workbench.providers.client import Client
lazy from workbench.session.extensions.pending_context import PendingContextExtension
lazy from workbench.session.extensions.worktree_offer import WorktreeOfferExtension
lazy from workbench.session.project import Project
lazy from workbench.session.session import Session
lazy from workbench.storage.conversations import ConversationRecord
lazy from workbench.storage.usage import UsageTotals, summarize_usage


class ClosedConversation(NamedTuple):
    # Quoted: defining the class evaluates its annotations, which would trigger the lazy imports.
    record: "ConversationRecord"  # noqa: UP037
    totals: "UsageTotals"  # noqa: UP037


class SessionManager:
    """The open sessions of one `Project`, which the first of them opens. All methods block, and are thread-safe."""

    def __init__(self) -> None:
        self._project: Project | None = None
        self._sessions: list[Session] = []
        self._lock = threading.Lock()

    @property
    def sessions(self) -> list[Session]:
        return list(self._sessions)

    def open_session(self, options: SessionOptions, listener: EventEmitter, client: Client | None = None) -> Session:
        """Return a new session that reports to `listener`. Raise `WorkbenchError` if it cannot be opened."""
        with self._lock:
            self._project = self._project or Project(options.root, options.settings)
            session = Session(options, listener, client, project=self._project)
            session.extensions += [self._create_worktree_offer(session), PendingContextExtension()]
            self._sessions.append(session)
        return session

    def close_session(self, session: Session) -> None:
        """Cancel the turn of `session`, stop its jobs and release its conversation, unless it is already closed."""
        with self._lock:
            if session in self._sessions:
                self._sessions.remove(session)
                session.close()

    def close(self) -> list[ClosedConversation]:
        """Close every session and the project. Return those of their conversations that are saved."""
        with self._lock:
            project, sessions = self._project, self._sessions
            self._project, self._sessions = None, []
        if not project:
            return []
        with closing(project):
            with ExitStack() as stack:
                for session in sessions:
                    session.cancel_turn()  # all are cancelled first, so that they end concurrently
                    stack.enter_context(closing(session))
            return _read_conversations(project, [session.conversation.id for session in sessions])

    def _create_worktree_offer(self, session: Session) -> WorktreeOfferExtension:
        return WorktreeOfferExtension(
            session.tool_environment,
            lambda: bool(session.journal.get_latest_turn_time(session.conversation.id)),
            lambda: [other.get_extension(WorktreeOfferExtension) for other in self.sessions],
        )


def _read_conversations(project: Project, conversation_ids: list[str]) -> list[ClosedConversation]:
    conversations = []
    for id in conversation_ids:
        with suppress(WorkbenchError):  # a conversation without a turn is not saved
            record = project.conversations.get_record(id)
            totals = summarize_usage(project.database, "conversation", id).total
            conversations.append(ClosedConversation(record, totals))
    return conversations
