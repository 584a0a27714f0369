"""Detects a model that repeats tool calls without making progress."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.core.actions import Action, CommandAction, ReadAction
from workbench.core.events import CallFinished, ContextAdded, Notice
from workbench.core.messages import ToolCall

MAX_FAILURES = 4
MAX_SUCCESSES = 6
MAX_EXTERNAL_POLLS = 100  # whether the polled process is still running cannot be observed

_EXTERNAL_POLL_TOOLS = {"osmo_status", "osmo_tasks", "osmo_events", "osmo_logs", "osmo_workflows", "fetch_media"}
_SLEEP_COMMAND = re.compile(r"(?:^|[;&|(\n])\s*sleep\s+[\d.]")
_JOB_ID = re.compile(r"\[Job \d+|\(job=-?\d+")  # each run of a command has a new one


class _CallFingerprint(NamedTuple):
    tool_name: str
    failed: bool
    digest: int


class RepetitionDetector(TurnObserver):
    """Counts each call's repeats since the last new result in one turn, which detects cycles of any length."""

    def __init__(self) -> None:
        self._seen: set[_CallFingerprint] = set()
        self._repeat_counts: Counter[_CallFingerprint] = Counter()
        self._actions: dict[str, Action] = {}  # of the current reply, by call id

    def before_call(self, turn: AgentTurn, call: ToolCall, action: Action) -> str:
        self._actions[call.id] = action
        return ""

    def check_results(self, turn: AgentTurn, calls: Sequence[ToolCall], results: Sequence[CallFinished]) -> None:
        """Warn the model at half of a call's limit, and raise `TurnAbortedError` at the limit."""
        actions, self._actions = self._actions, {}
        is_polling = any(isinstance(action, ReadAction) and action.polls_running_job for action in actions.values())
        if is_polling or turn.steering_queue:  # a message from the user is new input
            self._repeat_counts.clear()
            return
        limits = {
            _compute_fingerprint(call, result): _get_limit(call, result, actions.get(call.id))
            for call, result in zip(calls, results, strict=True)
        }
        self._count_repeats(set(limits))
        for fingerprint, limit in limits.items():
            if self._repeat_counts[fingerprint] >= limit:
                raise TurnAbortedError("stuck", f"Stopped: the model {_describe_repeats(fingerprint, limit)}.")
        for fingerprint, limit in limits.items():
            if self._repeat_counts[fingerprint] == limit // 2:
                advice = "Take a different approach, or give your answer. If you keep repeating it, the turn will end."
                repeats = _describe_repeats(fingerprint, limit // 2)
                turn.emit(ContextAdded("Repeated call", f"You {repeats}. {advice}", is_hint=True))
                turn.emit(Notice(f"The model {repeats}."))
                return

    def _count_repeats(self, fingerprints: set[_CallFingerprint]) -> None:
        """Increment the counts of `fingerprints`. A new success first resets all counts; a new failure, those of
        successes.
        """
        if unseen := fingerprints - self._seen:
            has_new_success = not all(fingerprint.failed for fingerprint in unseen)
            for fingerprint in list(self._repeat_counts):
                if has_new_success or not fingerprint.failed:
                    del self._repeat_counts[fingerprint]
            self._seen |= unseen
        self._repeat_counts.update(fingerprints)


def _compute_fingerprint(call: ToolCall, result: CallFinished) -> _CallFingerprint:
    """Hash `call` and `result`, ignoring a failure's text, which often contains timings or temporary paths."""
    output = "" if result.is_error else _JOB_ID.sub("", result.result)
    digest = hash((_normalize_arguments(call.arguments), output, repr(result.diffs), result.images))
    return _CallFingerprint(call.name, result.is_error, digest)


def _normalize_arguments(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments.strip() or "{}", strict=False), sort_keys=True)
    except ValueError, RecursionError:
        return arguments


def _get_limit(call: ToolCall, result: CallFinished, action: Action | None) -> int:
    if isinstance(action, CommandAction) and _SLEEP_COMMAND.search(action.command) and result.state != "denied":
        return MAX_EXTERNAL_POLLS
    if result.is_error:
        return MAX_FAILURES
    return MAX_EXTERNAL_POLLS if call.name in _EXTERNAL_POLL_TOOLS else MAX_SUCCESSES


def _describe_repeats(fingerprint: _CallFingerprint, count: int) -> str:
    if fingerprint.failed:
        return f"made the same failing {fingerprint.tool_name} call {count} times"
    return f"made the same {fingerprint.tool_name} call {count} times, with the same result"
