"""Verifies in the sandbox that a change's tests fail on its base and pass with its solution."""

import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from typing import NamedTuple

from workbench.compare.check import CheckResult, CheckRunner, CheckSpec
from workbench.compare.commit_contexts import CommitContexts
from workbench.compare.mining.changes import CommitChange
from workbench.compare.mining.rejections import RejectionError
from workbench.compare.mining.runners import RunnerCommands
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.job import FileChanges
from workbench.compare.tasks import expand_tests
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.text import format_name_list, truncate_line
from workbench.session.approvals import deny_noninteractive

_MAX_OUTPUT_CHARS = 200_000
_MAX_EXCLUDED_TESTS = 50
_REGRESSION_ROUNDS = 5
_BASE_TIMEOUT_MARGIN_S, _BASE_TIMEOUT_FACTOR = 30, 10
_UNNAMED_FAILURE = "the suite"  # stands for the failed tests if the output does not name them
_NOT_EXECUTABLE_STATUSES = (126, 127)
_MISSING_RUNNER_PATTERN = re.compile(r"python[\d.]*: No module named [\w.]+$|^npm error Missing script", re.MULTILINE)
_MISSING_MODULE_PATTERN = re.compile(r"(?:No module named|Cannot find (?:module|package)) '(@[\w./-]+|\w[\w-]*)'")
_ERROR_LINE_PATTERN = re.compile(r"^.*(error\b|not found|no such file|no module named).*", re.IGNORECASE | re.MULTILINE)


class ValidationOptions(NamedTuple):
    repeats: int
    timeout_s: float
    setup: str


class _Variants(NamedTuple):
    """The files to write over the base."""

    hidden: FileChanges
    solution: FileChanges  # includes the hidden files


class ChangeValidator:
    """Runs the tests of changes, each time in a new copy. Thread-safe."""

    def __init__(
        self,
        contexts: CommitContexts,
        runner: RunnerCommands,
        head: str,
        options: ValidationOptions,
        cancel: CancelToken,
    ) -> None:
        self._contexts, self._runner, self._head = contexts, runner, head
        self._options, self._cancel = options, cancel
        self.has_suite_timed_out = False  # from then on, regressions are not looked for

    def validate_change(self, change: CommitChange) -> str:
        """Return the check of `change`, which may contain `{tests}`, or raise RejectionError.

        Raise ConfigError if the test runner is not installed.
        """
        try:
            with self._open_context(change.base):  # keeps the snapshot between runs
                solution = self._contexts.repository.read_changes(change.base, change.commit.id)
                variants = _Variants({file.path: solution[file.path] for file in change.hidden_files}, solution)
                check = self._find_check(change, variants)
                self._require_no_regression(change, variants)
                return check
        except ToolError as error:
            raise RejectionError("environment", str(error)) from None

    def _find_check(self, change: CommitChange, variants: _Variants) -> str:
        """Return a check that repeatedly passes with the solution, and fails on the base because of the new tests."""
        run_original_tests = cache(partial(self._run_original_tests, change))
        check, solution_result, solution_seconds = self._find_passing_check(change, variants, run_original_tests)
        # Without the solution, a test often hangs instead of failing.
        timeout_s = min(self._options.timeout_s, _BASE_TIMEOUT_MARGIN_S + _BASE_TIMEOUT_FACTOR * solution_seconds)
        run_on_base = partial(self._run_tests, change.base, check, change.tests, variants.hidden, timeout_s)
        if (result := run_on_base()).passed:
            self._require_same_outcome(result, run_on_base)
            raise RejectionError("passes-on-base")
        if _is_runner_missing(result) or result.exit_status in self._runner.framework.startup_statuses:
            raise RejectionError("environment", self._describe_failure(result))
        if (original := run_original_tests()) and not original.passed and self._is_same_failure(result, original):
            raise RejectionError("base-broken", self._describe_failure(original))
        self._require_same_outcome(solution_result, partial(self._run_solution, change, check, variants))
        self._require_same_outcome(result, run_on_base)
        return check

    def _require_same_outcome(self, first: CheckResult, run_tests: Callable[[], CheckResult]) -> None:
        """Reject the change as flaky unless each repeat of `run_tests` passes or fails as `first` did."""
        for _ in range(self._options.repeats - 1):
            if (result := run_tests()).passed != first.passed:
                raise RejectionError("flaky", self._describe_failure(result if first.passed else first))

    def _find_passing_check(
        self, change: CommitChange, variants: _Variants, run_original_tests: Callable[[], CheckResult | None]
    ) -> tuple[str, CheckResult, float]:
        """Return a check that passes with the solution, its result, and how many seconds it took.

        It skips the tests that fail both with the solution and on the unmodified base, which are unrelated to it.
        """
        check, started_at = self._format_check(change.tests), time.monotonic()
        result = self._run_solution(change, check, variants)
        seconds, failures = time.monotonic() - started_at, self._find_failures(result)
        if not result.passed and 0 < len(failures) <= _MAX_EXCLUDED_TESTS:
            narrower_check = self._format_check(change.tests, failures)
            if (
                narrower_check != check
                and (original := run_original_tests())
                and failures <= self._find_failures(original)
            ):
                check = narrower_check
                result = self._run_solution(change, check, variants)
        if result.passed:
            return check, result, seconds
        if _is_runner_missing(result):
            self._require_runner()
            raise RejectionError("environment", self._describe_failure(result))
        if module := _MISSING_MODULE_PATTERN.search(result.output):
            raise RejectionError("missing-dependency", module[1])
        self._require_same_outcome(result, partial(self._run_solution, change, check, variants))
        raise RejectionError("fails-with-solution", self._describe_failure(result))

    def _run_solution(self, change: CommitChange, check: str, variants: _Variants) -> CheckResult:
        return self._run_tests(change.base, check, change.tests, variants.solution)

    def _is_same_failure(self, result: CheckResult, original: CheckResult) -> bool:
        """Return whether `result` reports nothing that the base's own tests did not report in `original`."""
        if failures := self._find_failures(result):
            return failures <= self._find_failures(original)
        return result.output == original.output and bool(_ERROR_LINE_PATTERN.search(result.output))

    def _run_original_tests(self, change: CommitChange) -> CheckResult | None:
        """Run the base's own version of the tests of `change`. Return None if it has none."""
        new_paths = {file.path for file in change.hidden_files if file.status == "A"}
        tests = [path for path in change.tests if path not in new_paths or self._runner.framework.runs_packages]
        if not tests:
            return None
        result = self._run_tests(change.base, self._format_check(tests), tests, {})
        return None if result.exit_status in self._runner.framework.startup_statuses else result

    def _require_no_regression(self, change: CommitChange, variants: _Variants) -> None:
        """Reject `change` if, in every round, the same test of the suite fails with it and passes on the base.

        Several rounds are needed only after a failure, to tell a regression from an unrelated flaky test.
        """
        if not self._runner.suite_command or self.has_suite_timed_out:
            return
        suspects: frozenset[str] | None = None
        for _ in range(_REGRESSION_ROUNDS):
            failures = self._run_suite(change.base, variants.solution)
            suspects = failures if suspects is None else suspects & failures
            if suspects:
                base_failures = self._run_suite(change.base, {})
                suspects = frozenset() if _UNNAMED_FAILURE in base_failures else suspects - base_failures
            if not suspects or self.has_suite_timed_out:
                return
        raise RejectionError("regression", format_name_list(sorted(suspects or ()), 3))

    def _run_suite(self, commit: str, files: FileChanges) -> frozenset[str]:
        """Run every test, and return the names of those that failed."""
        result = self._run_command(commit, self._runner.suite_command, files)
        if result.status_text == "timed out":
            self.has_suite_timed_out = True
        return frozenset() if result.passed else self._find_failures(result) or frozenset([_UNNAMED_FAILURE])

    def _require_runner(self) -> None:
        if _is_runner_missing(self._head_result):
            raise ConfigError(
                f"The check `{self._runner.check}` cannot start: {self._describe_failure(self._head_result)}\n"
                "Install the project's test dependencies, or give another command with --check."
            )

    @cached_property
    def _head_result(self) -> CheckResult:
        return self._run_command(self._head, self._runner.suite_command or self._runner.check, {})

    def _format_check(self, tests: list[str], excluded_tests: frozenset[str] = frozenset()) -> str:
        try:
            expand_tests(check := self._runner.format_check(tests, excluded_tests), tests)
        except ValueError:
            raise RejectionError("unsupported-path", "It needs quoting, and {tests} is inside quotes.") from None
        return check

    def _run_tests(
        self, commit: str, check: str, tests: list[str], files: FileChanges, timeout_s: float = 0
    ) -> CheckResult:
        result = self._run_command(commit, expand_tests(check, tests), files, timeout_s)
        if result.status_text == "timed out":
            raise RejectionError("timeout")
        if result.exit_status is None:
            raise RejectionError("environment", truncate_line(result.output, 200))
        return result

    def _run_command(self, commit: str, command: str, files: FileChanges, timeout_s: float = 0) -> CheckResult:
        """Run `command` on `commit` with `files` written over it. A `timeout_s` of 0 selects that of the options."""
        with self._open_context(commit) as context:
            check = CheckSpec(command, timeout_s or self._options.timeout_s)
            runner = CheckRunner(context, check, deny_noninteractive, self._cancel, max_output_chars=_MAX_OUTPUT_CHARS)
            return runner.run_check(files)

    def _open_context(self, commit: str) -> AbstractContextManager[ComparisonContext]:
        return self._contexts.open_context(commit, self._runner.check, self._options.setup, self._cancel)

    def _find_failures(self, result: CheckResult) -> frozenset[str]:
        return self._runner.framework.find_failures(result.output)

    def _describe_failure(self, result: CheckResult) -> str:
        """Return the names of the tests that failed in `result`, or else its first error or its last line."""
        error = _ERROR_LINE_PATTERN.search(result.output)
        line = error[0] if error else result.output.strip().rpartition("\n")[2]
        return truncate_line(format_name_list(sorted(self._find_failures(result)), 3) or line, 200)


def _is_runner_missing(result: CheckResult) -> bool:
    return result.exit_status in _NOT_EXECUTABLE_STATUSES or bool(_MISSING_RUNNER_PATTERN.search(result.output))
