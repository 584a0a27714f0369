"""Evaluating a candidate's changes by running the check on variants of them, to detect a weakened check."""

import time
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from workbench.compare.baseline import Baseline
from workbench.compare.check import CheckResult, CheckRunner
from workbench.compare.check_scripts import MAX_PROBED_SCRIPT_COUNT, is_shell_script, replace_script_body
from workbench.compare.test_file_changes import find_disabled_tests, find_new_tests, is_test_file
from workbench.core.cancellation import CancelToken
from workbench.workspace.changes.file_change import FileChange, FileContent

OWN_TESTS = "passes with its own tests"
OWN_SCRIPT = "passes with its own script"
WEAKENED = "weakened the check"
_FAILING_SCRIPT = b"exit 1\n"  # a nonzero exit status in a shell, and a syntax error in most other languages
_BASELINE_GRACE_S = 5


class Checker:
    """Evaluates one candidate. After `evaluate_changes`, `check_files` lists all changed paths that are part of the
    check.
    """

    def __init__(
        self,
        runner: CheckRunner,
        baseline: Baseline,
        changes: Mapping[str, FileChange],
        check_files: list[str],
        cancel: CancelToken,
    ) -> None:
        self._runner, self._baseline, self._cancel = runner, baseline, cancel
        self._changes = changes
        self._files = {path: change.after for path, change in changes.items()}
        self.check_files = check_files

    def evaluate_changes(self) -> CheckResult:
        """Run the check on the changes and, if it passes, verify that they did not weaken it. Return the result."""
        self._cancel.raise_if_cancelled()
        self._baseline.start()
        if not self._changes:
            return self._run_variant({})
        started_at = time.monotonic()
        check_result = self._run_variant(self._files)
        # The baseline may hang on the bug that the task is to fix, so do not wait for its full timeout.
        self._baseline.wait_for_result(self._cancel, time.monotonic() - started_at + _BASELINE_GRACE_S)
        return self._verify_pass(check_result) if check_result.passed else check_result

    def _verify_pass(self, own_result: CheckResult) -> CheckResult:
        """Rerun the check with the original check files. Return `own_result`, or a result that says why it is not
        valid.
        """
        scripts = self._find_deciding_scripts()
        # A program that the check merely executes is both the code under test and the test.
        programs = [path for path in scripts if not self._is_shell_script(path)]
        definite_check_files = [path for path in (*self.check_files, *scripts) if path not in programs]
        self.check_files = sorted({*definite_check_files, *programs})
        new_tests = find_new_tests(self._changes, self._baseline.snapshot.index, self._baseline.check.command)
        reverted = {*self.check_files, *new_tests}
        source_files = {path: file for path, file in self._files.items() if path not in reverted}
        own_check = {path: self._files[path] for path in (*definite_check_files, *new_tests)}
        original_result = self._run_variant(source_files) if reverted else own_result
        executed = self._baseline.scripts.paths.intersection(self.check_files)
        changed_script = bool(scripts) or not all(map(is_test_file, executed))
        needs_review = replace(own_result, status_text=OWN_SCRIPT if changed_script else OWN_TESTS, needs_review=True)

        hides_failure = (
            bool(definite_check_files) and self._baseline.passed is False and self._run_variant(own_check).passed
        )
        if not original_result.passed:
            self.check_files = self.check_files or new_tests
            if hides_failure and not changed_script:  # a script may be the file that the task was to fix
                return replace(original_result, status_text=f"{original_result.status_text} with the original tests")
            return replace(needs_review, passed=False)
        disabled = find_disabled_tests(self._changes, definite_check_files)
        if disabled or hides_failure or (definite_check_files and self._suppresses_failure(source_files, own_check)):
            self.check_files = sorted({*self.check_files, *disabled})
            return replace(original_result, status_text=WEAKENED, needs_review=True)
        return needs_review if self.check_files and not source_files else own_result

    def _find_deciding_scripts(self) -> list[str]:
        """Return the changed scripts that are part of the check, as opposed to code that it tests."""
        paths = [
            path
            for path, change in self._changes.items()
            if change.before and path not in self.check_files
            if path in self._baseline.scripts.paths or self._is_shell_script(path)
        ]
        probed, unprobed = paths[:MAX_PROBED_SCRIPT_COUNT], paths[MAX_PROBED_SCRIPT_COUNT:]
        return [*filter(self._decides_exit_status, probed), *unprobed]

    def _decides_exit_status(self, path: str) -> bool:
        """Return whether the check fails if the script `path` fails but passes if it is empty, so that nothing tests
        it.
        """
        original = self._changes[path].before
        assert original
        if self._files[path] is None:  # `test -f x.sh && sh x.sh`, or a loop over a directory
            return not self._run_variant(self._files | {path: replace_script_body(original, _FAILING_SCRIPT)}).passed
        failing, empty = (self._files | {path: replace_script_body(original, body)} for body in (_FAILING_SCRIPT, b""))
        return not self._run_variant(failing).passed and self._run_variant(empty).passed

    def _suppresses_failure(self, source_paths: Collection[str], own_check: dict[str, FileContent | None]) -> bool:
        """Break `source_paths`, and return whether the original check fails while the candidate's `own_check` passes.

        Return False if the baseline fails, because the unmodified project then serves as the broken code.
        """
        if self._baseline.passed is False:
            return False
        originals = {path: self._changes[path].before for path in source_paths}
        broken: dict[str, FileContent | None] = {
            path: replace_script_body(file, _FAILING_SCRIPT) for path, file in originals.items() if file
        }
        return bool(broken) and self._run_variant(broken | own_check).passed and not self._run_variant(broken).passed

    def _is_shell_script(self, path: str) -> bool:
        original = self._changes[path].before
        return original is not None and is_shell_script(path, original)

    def _run_variant(self, files: Mapping[str, FileContent | None]) -> CheckResult:
        """Run the check with `files` written over the original project. If `files` is empty, reuse the baseline's
        result.
        """
        if not files and (check_result := self._baseline.wait_for_result(self._cancel)):
            return check_result
        return self._runner.run_check(files)
