"""Runs subagents beside the main agent. They belong to the turn that started them, which waits for their reports."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core.actions import ActionResult
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError, report_error
from workbench.core.events import ContextAdded, Notice
from workbench.core.output_limit import MAX_OUTPUT_CHARS
from workbench.core.text import format_count, sanitize_text, truncate_output
from workbench.system.threads import run_in_daemon_thread

MAX_RUNNING_SUBAGENTS = 16

_POLL_INTERVAL_S = 0.1


class _BackgroundRun(NamedTuple):
    label: str
    cancel: CancelToken
    future: Future[ActionResult]


class BackgroundSubagents(TurnObserver):
    """The background subagents of the current turn whose reports the model has not received."""

    def __init__(self) -> None:
        self._runs: list[_BackgroundRun] = []
        self._lock = threading.Lock()  # the calls of one reply start in parallel

    def start_run(self, turn: AgentTurn, label: str, run: Callable[[CancelToken], ActionResult]) -> None:
        """Call `run` on a new thread, with a token that is cancelled when `turn` is cancelled or ends."""
        cancel = CancelToken()

        def run_and_notify() -> ActionResult:
            with turn.cancel.register_callback(cancel.cancel):
                try:
                    result = run(cancel)
                except Exception as error:
                    result = ActionResult("" if cancel.is_cancelled else report_error(error), is_error=True)
            if not cancel.is_cancelled:
                outcome = "failed" if result.is_error else "finished"
                turn.emit(Notice(f"Background subagent {outcome}: {label}", "warning" if result.is_error else "info"))
            return result

        with self._lock:
            if sum(not other.future.done() for other in self._runs) >= MAX_RUNNING_SUBAGENTS:
                raise ToolError(f"At most {MAX_RUNNING_SUBAGENTS} subagents run in the background. Wait for one.")
            self._runs.append(_BackgroundRun(label, cancel, run_in_daemon_thread(run_and_notify)))

    def before_request(self, turn: AgentTurn) -> None:
        for run in [run for run in self._runs if run.future.done()]:
            turn.cancel.raise_if_cancelled()
            self._runs.remove(run)
            result = run.future.result()
            heading = f"The background subagent ({run.label}) {'failed' if result.is_error else 'reports'}:"
            text = truncate_output(sanitize_text(f"{heading}\n{result.text}"), MAX_OUTPUT_CHARS)
            turn.emit(ContextAdded("Subagent report", text))

    def continue_after_answer(self, turn: AgentTurn) -> bool:
        """Wait until a subagent ends or the user sends a message. Return False if no report is outstanding."""
        if not self._runs:
            return False
        if not self._has_input(turn):
            count = format_count(len(self._runs), "background subagent")
            turn.emit(Notice(f"Waiting for {count}."))
        while not self._has_input(turn):
            turn.cancel.sleep(_POLL_INTERVAL_S)
        return True

    def on_turn_end(self, turn: AgentTurn) -> None:
        """Stop the remaining subagents, because their events and undo records must precede the end of `turn`."""
        runs, self._runs = self._runs, []
        for run in runs:
            run.cancel.cancel()
        wait([run.future for run in runs])
        for run in runs:
            turn.emit(Notice(f"The turn ended without the report of a background subagent: {run.label}", "warning"))
            turn.emit(ContextAdded("Subagent stopped", f"No report will come from ({run.label}).", is_hint=True))

    def _has_input(self, turn: AgentTurn) -> bool:
        return bool(turn.steering_queue) or any(run.future.done() for run in self._runs)
