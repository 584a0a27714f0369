"""Adds context that arrives during a turn to the history, at a point where a user message is valid."""

from collections import deque

from workbench.agent.turn import AgentTurn
from workbench.core.events import ContextAdded, EventEmitter
from workbench.session.extensions.extension import SessionExtension


class PendingContextExtension(SessionExtension):
    """Holds context until the main agent's next request, when every tool call has its result."""

    def __init__(self) -> None:
        self._pending: deque[ContextAdded] = deque()

    def add_context(self, context: ContextAdded) -> None:
        self._pending.append(context)

    def flush_context(self, emit: EventEmitter) -> None:
        while self._pending:
            emit(self._pending.popleft())

    def before_request(self, turn: AgentTurn) -> None:
        if not turn.is_subagent:
            self.flush_context(turn.emit)
