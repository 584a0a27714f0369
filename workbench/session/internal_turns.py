"""Handlers for turns that the application runs instead of the agent: `!command` and `/compact`."""

import json
import time
from collections.abc import Callable
from concurrent.futures import Future

from workbench.agent.compaction import HistoryCompactor
from workbench.agent.executor import ToolExecutor
from workbench.agent.history import MessageHistory
from workbench.agent.loop import run_turn
from workbench.agent.thread_pools import RUN_POOL
from workbench.agent.turn import AgentTurn
from workbench.core.approval import PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.events import ContextAdded, EventEmitter, Notice, TurnEndReason, TurnFinished
from workbench.core.messages import ToolCall
from workbench.core.text import generate_id, sanitize_text
from workbench.session.extensions.hooks import HooksExtension
from workbench.session.session import Session
from workbench.tools.shell import MAX_TIMEOUT_S

type InternalTurnHandler = Callable[[Session, AgentTurn, str], None]
_COMPACTION_TARGET_TOKENS = 8000  # excluding the system prompt and the tools


def run_user_command(session: Session, turn: AgentTurn, command: str) -> None:
    """Run `command` without approval, because the user typed it, and add its output to the model's context.

    Its file changes can be undone like those of any other turn.
    """
    call = ToolCall(generate_id(), "run_command", json.dumps({"command": command, "timeout_s": MAX_TIMEOUT_S}))
    [finished] = ToolExecutor(
        session.tool_environment.shell.create_tools(), lambda *_: PolicyDecision("allow"), turn
    ).execute_calls([call], is_truncated=False)
    turn.emit(ContextAdded("Shared with the model", sanitize_text(f"The user ran `{command}`:\n{finished.result}")))


def start_concurrent_command(
    session: Session, command: str, listener: EventEmitter, cancel: CancelToken
) -> Future[TurnFinished]:
    """Start `run_user_command` beside the running turn of `session`. Only `listener` receives its events."""
    turn = AgentTurn(f"!{command}", MessageHistory(), listener, session.approver, cancel)
    session.tool_environment.attach_recorder(turn, session.conversation.id)

    def run_command(turn: AgentTurn) -> TurnEndReason:
        run_user_command(session, turn, command)
        cancel.raise_if_cancelled()
        return "end_turn"

    return RUN_POOL.submit(run_turn, turn, run_command, is_internal=True)


def compact_conversation(session: Session, turn: AgentTurn, focus: str) -> None:
    """Replace the older messages with a summary that emphasizes `focus`."""
    client = session.get_client()
    session.create_budget(client, since=time.time()).before_turn(turn)
    session.get_extension(HooksExtension).attach_compaction_hooks(turn, "manual", focus)
    if not HistoryCompactor(client, turn, session.build_base_request()).summarize_history(
        _COMPACTION_TARGET_TOKENS, focus
    ):
        turn.emit(Notice("The conversation is too short to gain from compacting."))
