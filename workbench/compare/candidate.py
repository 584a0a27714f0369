"""One candidate in a comparison: its driver, its copy of the project, and the result of its run."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal

from workbench.compare.baseline import Baseline
from workbench.compare.check import CheckResult, CheckRunner
from workbench.compare.checker import Checker
from workbench.compare.driver import CandidateConfig, DriverContext
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.test_file_changes import find_changed_tests, is_test_config
from workbench.core.approval import Approval, Decision
from workbench.core.cancellation import CancelToken
from workbench.core.diffs import FileDiff
from workbench.core.errors import Cancelled, report_error
from workbench.core.events import CallFinished, Event, EventEmitter, Notice, RequestFinished, TurnFinished
from workbench.core.messages import Json, Message
from workbench.core.text import replace_lone_surrogates, sanitize_text
from workbench.providers.errors import ProviderError
from workbench.session.run_result import RunResult
from workbench.workspace.changes.file_change import FileChange, FileContent

CandidatePhase = Literal["running", "checking", "done", "failed", "cancelled"]
_INCOMPLETE_OUTCOMES = {
    "max_turns": "turn limit",
    "max_tokens": "cut off",
    "refusal": "refused",
    "budget": "over budget",
    "stuck": "stuck",
}


class CandidateRun:
    """One candidate's events, changes and check result.

    The worker thread replaces public attributes and never mutates them, so other threads may read them at any time.
    """

    def __init__(
        self, context: ComparisonContext, config: CandidateConfig, name: str, messages: Sequence[Message] = ()
    ) -> None:
        self.config, self.name = config, name
        self.listener: EventEmitter = lambda _: None
        self.on_change: Callable[[], object] = lambda: None  # called when `phase` or `pending_approval` changes
        self.phase: CandidatePhase = "running"
        self.pending_approval: Approval | None = None
        self.result = RunResult()
        self.finish_event = TurnFinished("cancelled")
        self.changes: dict[str, FileChange] = {}
        self.diffs: list[FileDiff] = []
        self.changed_tests: list[str] = []
        self.check_result: CheckResult | None = None
        self.baseline: Baseline | None = None
        self.call_count = self.call_error_count = 0
        self._context = context
        self.cancel_token = CancelToken()
        self.environment = context.create_environment(self.cancel_token)
        self.events: list[Event] = []  # the persistent events of all its turns; only appended to
        self._driver = config.open_driver(
            DriverContext(
                context.session,
                self.environment,
                context.budget,
                context.conversation_id,
                messages,
                self._handle_event,
                self._request_approval,
                self._pause_timer,
            )
        )
        self._approval_lock = threading.Lock()  # serialises the approvals of parallel subagents
        self._elapsed_s = 0.0
        self._timer_started_at: float | None = None

    @property
    def is_active(self) -> bool:
        return self.phase in ("running", "checking")

    @property
    def has_passed(self) -> bool | None:
        return self.check_result.passed if self.check_result else None

    @property
    def completed(self) -> bool:
        """Whether the model ended its turn itself, as opposed to an error, a limit, a refusal or a cancellation."""
        return self.finish_event.reason == "end_turn" and not self.error_message

    @property
    def succeeded(self) -> bool | None:
        """Whether it completed, changed files, and passed a check that it did not weaken. None if there is no check."""
        if not (check_result := self.check_result):
            return None
        return self.completed and bool(self.changes) and check_result.passed and not check_result.needs_review

    @property
    def outcome(self) -> str:
        """The text for the Result column of the results table."""
        if self.pending_approval:
            return "needs approval"
        if self.is_active or self.phase == "cancelled":
            return self.phase
        if not self.completed:
            return _INCOMPLETE_OUTCOMES.get(self.finish_event.reason, "error")
        if not (check_result := self.check_result):
            return self.phase
        return "no changes" if check_result.passed and not self.changes else check_result.status_text

    @property
    def check_diffs(self) -> list[FileDiff]:
        """The diffs of the check files that the candidate changed."""
        paths = set(map(replace_lone_surrogates, self.changed_tests))
        return [diff for diff in self.diffs if diff.path in paths]

    @property
    def elapsed_s(self) -> float:
        """The working time in seconds, excluding the check and any wait for approval."""
        return self._elapsed_s + (time.monotonic() - started_at if (started_at := self._timer_started_at) else 0)

    @property
    def first_token_s(self) -> float | None:
        return next(
            (metrics.first_token_s for metrics in self.result.meters if metrics.first_token_s is not None), None
        )

    @property
    def cost_usd(self) -> float | None:
        return self.result.cost_usd

    @property
    def error_message(self) -> str:
        return self.result.get_error_message(self.finish_event)

    @property
    def provider_error(self) -> ProviderError | None:
        return self._driver.provider_error

    def reset_for_run(self) -> None:
        """Reset the state for a new run. Call it before submitting `run` to a pool, so that an early cancellation is
        not lost.
        """
        self.cancel_token, self.phase, self.check_result = CancelToken(), "running", None

    def run(self, prompt: str, baseline: Baseline | None) -> None:
        """Run one turn with `prompt`, then collect and check the changes. Errors are stored in `finish_event`, not
        raised.
        """
        self.baseline = baseline
        try:
            self._run_turn(prompt)
            self._evaluate_changes(baseline)
        except Cancelled:
            self.finish_event = TurnFinished("cancelled")
        except Exception as error:
            problem = report_error(error)
            self.finish_event = TurnFinished("error", sanitize_text(problem))
            self.listener(Notice(self.finish_event.error, "error"))
        if baseline and not self.check_result and self.error_message and self.finish_event.reason != "cancelled":
            self.check_result = CheckResult(False, "not run")
        if self.finish_event.reason == "cancelled":
            self._set_phase("cancelled")
        else:
            self._set_phase("failed" if self.error_message else "done")

    def cancel(self) -> None:
        self.cancel_token.cancel()

    def close(self) -> None:
        with closing(self.environment):
            self._driver.close()

    def get_file(self, path: str) -> FileContent | None:
        """Return the candidate's version of `path`, or None if the file does not exist in its copy."""
        return self.changes[path].after if path in self.changes else self._context.base.read_original_file(path)

    def format_patch(self, paths: Iterable[str]) -> str:
        """Return a patch of the changes to `paths`, omitting secret files."""
        should_hide_path, root = self.environment.policy.should_hide_path, self._context.base.root
        return b"".join(self.changes[path].to_patch() for path in paths if not should_hide_path(root / path)).decode(
            errors="replace"
        )

    def to_json(self) -> Json:
        model = self.config.model
        return self.result.to_json(self.finish_event, model=model.name if model else None) | {
            "spec": self.config.spec,
            "files_changed": [diff.path for diff in self.diffs],
            "diff": self.format_patch(self.changes),
            "outcome": self.outcome,
            "succeeded": self.succeeded,
            "check_passed": self.has_passed,
            "check_passed_before": self.baseline.passed if self.baseline else None,
            "check_output": self.check_result.output if self.check_result else None,
            "tests_changed": list(map(replace_lone_surrogates, self.changed_tests)),
            "tests_diff": self.format_patch(self.changed_tests),
            "seconds": round(self.elapsed_s, 3),
            "first_token_s": self.first_token_s,
        }

    def _run_turn(self, prompt: str) -> None:
        self._timer_started_at = time.monotonic()
        self.finish_event = self._driver.run_turn(prompt, self.cancel_token)
        self._stop_timer()

    def _evaluate_changes(self, baseline: Baseline | None) -> None:
        self.environment.shell.stop_jobs()
        is_secret, snapshot = self.environment.policy.should_hide_path, self._context.base
        self.changes, self.diffs, self.changed_tests = {}, [], []  # discard stale values in case the next call raises
        self.changes = self.environment.workspace.collect_changes(is_test_config)
        self.diffs = [change.to_diff(is_secret(snapshot.root / path)) for path, change in self.changes.items()]
        self._check_changes(baseline)

    def _check_changes(self, baseline: Baseline | None) -> None:
        check_text = baseline.scripts.text if baseline and self.changes else ""
        self.changed_tests = find_changed_tests(self.changes, self._context.base.index, check_text)
        if not baseline or self.finish_event.reason == "cancelled":
            return
        if self.changes or (baseline.check.run_if_unchanged and not self.error_message):
            self._set_phase("checking")
            runner = CheckRunner(self._context, baseline.check, self._request_approval, self.cancel_token)
            checker = Checker(runner, baseline, self.changes, self.changed_tests, self.cancel_token)
            check_result = checker.evaluate_changes()
            self.changed_tests, self.check_result = checker.check_files, check_result

    def _handle_event(self, event: Event) -> None:
        self.result.apply_event(event)
        if event.is_persistent:
            self.events.append(event)
        self.listener(event)
        if isinstance(event, CallFinished):
            self.call_count, self.call_error_count = self.call_count + 1, self.call_error_count + event.is_error
            if self.baseline and self.environment.workspace.is_created and not self.cancel_token.is_cancelled:
                self.baseline.start()
        elif isinstance(event, RequestFinished):
            self._context.record_usage(event)

    def _request_approval(self, approval: Approval, cancel: CancelToken) -> Decision:
        with self._approval_lock:
            cancel.raise_if_cancelled()
            try:
                with self._pause_timer():
                    self.pending_approval = approval
                    self.on_change()
                    return self._context.session.request_approval(approval, cancel)
            finally:
                self.pending_approval = None
                self.on_change()

    @contextmanager
    def _pause_timer(self) -> Iterator[None]:
        was_running = self._timer_started_at is not None
        self._stop_timer()
        try:
            yield
        finally:
            self._timer_started_at = time.monotonic() if was_running else None

    def _stop_timer(self) -> None:
        self._elapsed_s, self._timer_started_at = self.elapsed_s, None

    def _set_phase(self, phase: CandidatePhase) -> None:
        self.phase = phase
        self.on_change()
