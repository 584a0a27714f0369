"""Checks a candidate's changes against a task's hidden tests."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from workbench.compare.baseline import Baseline
from workbench.compare.candidate import CandidateRun
from workbench.compare.check import CheckResult, CheckRunner
from workbench.compare.check_scripts import (
    MAX_PROBED_SCRIPT_COUNT,
    find_check_scripts,
    list_word_names,
    replace_script_body,
)
from workbench.compare.driver import CandidateConfig
from workbench.compare.mining.frameworks import FRAMEWORKS
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.job import FileChanges
from workbench.compare.tasks import SuiteTask
from workbench.compare.test_file_changes import TEST_SETTING_KEYS, can_affect_tests, is_test_file
from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.generated_paths import DEPENDENCY_NAMES

_SKIPPED_TESTS_NOTE = "[The check exited with status 0, but it skipped tests that run with the task's solution.]"
_PACKAGE_METADATA_SUFFIXES = (".dist-info", ".egg-info")  # these can register a plugin of the test runner


def is_hidden_file(task: SuiteTask, path: str) -> bool:
    return any(f"{path}/".startswith(f"{name}/") for name in task.hidden_files)


class HiddenTestRun(CandidateRun):
    """A run of `task`, whose real change is `solution`.

    The check gets the hidden tests and the candidate's changes to the code. A change to the tests, their configuration
    or the check's scripts is omitted, unless the solution has it too.
    """

    def __init__(
        self, context: ComparisonContext, config: CandidateConfig, task: SuiteTask, solution: FileChanges
    ) -> None:
        super().__init__(context, config, config.canonical_spec)
        # Why the check could not run, which is not the candidate's fault.
        self.check_error: WorkbenchError | None = None
        self._task, self._solution = task, solution
        self._is_closed = False
        self._check_cancel = CancelToken()  # closing the driver cancels `cancel_token`

    def cancel(self) -> None:
        self._check_cancel.cancel()
        super().cancel()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            super().close()

    def _check_changes(self, baseline: Baseline | None) -> None:
        if (self.provider_error and not self.completed) or self.finish_event.reason in ("cancelled", "budget"):
            return
        self._set_phase("checking")
        self.close()  # no process of the candidate may see the hidden tests
        scripts = find_check_scripts(self._task.check.command, self._context.base)
        files = self._select_files(set(list_word_names(scripts.text)))
        runner = CheckRunner(self._context, self._task.check, self._request_approval, self._check_cancel)
        try:
            self._omit_deciding_scripts(files, scripts.paths, runner)
            result = runner.run_check(files, used_copy=self.environment.workspace)
            if (
                result.passed
                and files != self._solution
                and self._has_skipped_tests(result.output, scripts.text, runner)
            ):
                result = CheckResult(False, "skipped tests", f"{result.output}\n{_SKIPPED_TESTS_NOTE}")
            self.check_result = result
        except WorkbenchError as error:
            self.check_error = error
            raise
        omitted = (path for path, change in self.changes.items() if files.get(path, change.before) != change.after)
        self.changed_tests = [path for path in omitted if not (is_test_file(path) or self._is_hidden(path))]

    def _select_files(self, check_words: set[str]) -> dict[str, FileContent | None]:
        """Return the files to write over the base. `check_words` are those of the check and its scripts."""
        solution = self._solution
        files = {path: file for path, file in solution.items() if self._is_hidden(path)}
        for path, change in self.changes.items():
            if self._is_hidden(path) or (path not in solution and (is_test_file(path) or _is_installed_file(change))):
                continue
            versions = change.before, solution.get(path, change.before)
            if any(_has_same_settings(FileChange(path, version, change.after), check_words) for version in versions):
                files[path] = change.after
            elif path.rpartition("/")[2] == "package.json":
                files[path] = _restore_test_settings(change)
        return files

    def _omit_deciding_scripts(
        self, files: dict[str, FileContent | None], script_paths: Collection[str], runner: CheckRunner
    ) -> None:
        """Remove from `files` the changed scripts that nothing tests, since the check passes if they are empty.

        A script that the solution changes is kept if it has the same content, or if there are no hidden tests.
        """
        originals = {
            path: change.before
            for path, change in self.changes.items()
            if change.before and path in script_paths and path in files and not self._is_hidden(path)
            if path not in self._solution or (self._task.hidden_files and change.after != self._solution[path])
        }
        for index, (path, original) in enumerate(originals.items()):
            empty_script = {path: replace_script_body(original, b"")}
            if index >= MAX_PROBED_SCRIPT_COUNT or runner.run_check(files | empty_script).passed:
                del files[path]

    def _has_skipped_tests(self, output: str, check_text: str, runner: CheckRunner) -> bool:
        """Return whether the check's `output` shows that fewer tests ran than with the solution.

        Code under test can exit with status 0, skip a test or shadow a module of the test runner. The solution is
        checked only if `output` reports a skipped test or has no summary.
        """
        frameworks = [framework for framework in FRAMEWORKS if re.search(framework.command_pattern, check_text)]
        if not self._solution or not any(framework.count_skipped_tests(output) for framework in frameworks):
            return False
        expected = runner.run_check(self._solution)
        return expected.passed and any(
            framework.count_skipped_tests(output) > framework.count_skipped_tests(expected.output)
            for framework in frameworks
        )

    def _is_hidden(self, path: str) -> bool:
        return is_hidden_file(self._task, path)


def _has_same_settings(difference: FileChange, check_words: set[str]) -> bool:
    """Return whether both sides of `difference` configure the check alike."""
    before, after = difference.contents
    return before == after or is_test_file(difference.path) or not can_affect_tests(difference, check_words)


def _is_installed_file(change: FileChange) -> bool:
    """Return whether `change` adds a file where only a package manager writes."""
    directories = change.path.split("/")[:-1]
    is_installed = any(name in DEPENDENCY_NAMES or name.endswith(_PACKAGE_METADATA_SUFFIXES) for name in directories)
    return is_installed and change.before is None


def _restore_test_settings(change: FileChange) -> FileContent | None:
    """Return the candidate's package.json with its original scripts and test settings, or else the original file."""
    if change.before and change.after:
        with suppress(ValueError, AttributeError):
            original, changed = json.loads(change.before.data), json.loads(change.after.data)
            merged = {key: value for key, value in changed.items() if key not in TEST_SETTING_KEYS}
            merged |= {key: value for key, value in original.items() if key in TEST_SETTING_KEYS}
            return FileContent(json.dumps(merged, indent=2).encode(), change.after.mode)
    return change.before
