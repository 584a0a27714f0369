"""Divides a history into changes, and rejects those that cannot be tasks without running any test."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from workbench.compare.mining.history import ChangedFile, Commit, CommitHistory, split_diff_lines
from workbench.compare.mining.messages import TaskPrompt, build_prompt
from workbench.compare.mining.rejections import Rejection, RejectionError
from workbench.compare.mining.runners import RunnerCommands
from workbench.compare.test_file_changes import is_test_config, is_test_file
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.policy.secrets import has_secret_values
from workbench.workspace.git_diff.repository import GitDiffError

MAX_CODE_FILES, MAX_CODE_LINES, MAX_HIDDEN_FILES, MAX_BRANCH_COMMITS = 15, 1_000, 100, 30
_DOCUMENTATION_PATTERN = re.compile(
    r"(?i)(docs?|\.github)/.*|.*\.(md|rst|adoc)|(.*/)?(changes|changelog|history|news|readme|authors|license)(\.txt)?"
)
_PULL_REQUEST_PATTERN = re.compile(r".*\(#\d+\)")
_INLINE_TEST_PATTERN = re.compile(r"\s*(#\[(\w+::)?test\b|assert(_eq|_ne)?!)")


class CommitChange(NamedTuple):
    """A commit or a merge that changes both code and tests."""

    commit: Commit
    prompt: TaskPrompt
    code_files: list[ChangedFile]
    hidden_files: list[ChangedFile]
    tests: list[str]  # the paths of the hidden files that the runner can run
    code_patch: str  # neither patch includes a secret file
    test_patch: str

    @property
    def base(self) -> str:
        return self.commit.parents[0]


class ChangeFinder:
    """Yields each commit of `history` once, newest first, as a `CommitChange` or as a `Rejection`."""

    def __init__(self, history: CommitHistory, runner: RunnerCommands) -> None:
        self._history, self._runner = history, runner
        self._commit_by_digest: dict[int, str] = {}

    def iter_changes(self, tip: str, excluded: Sequence[str] = ()) -> Iterator[CommitChange | Rejection]:
        """Examine `tip` and its ancestors, except those of `excluded`."""
        for commit, files in self._history.iter_first_parents(tip, excluded):
            if len(commit.parents) > 1:
                yield from self._iter_merge_changes(commit, files, excluded)
            else:
                yield self._examine_commit(commit, files, [])

    def _iter_merge_changes(
        self, merge: Commit, files: list[ChangedFile], excluded: Sequence[str]
    ) -> Iterator[CommitChange | Rejection]:
        """Examine `merge` as one change or, if it holds several or is too large, examine its commits separately."""
        branch = self._history.list_branch_commits(merge, excluded, MAX_BRANCH_COMMITS + 1)
        result: CommitChange | Rejection = Rejection(merge.id, merge.subject, "branch-merge")
        if _is_single_change(branch):
            result = self._examine_commit(merge, files, branch)
        yield result
        if isinstance(result, Rejection) and result.reason in ("branch-merge", "too-large"):
            for index in range(1, len(merge.parents)):
                yield from self.iter_changes(merge.parents[index], [*excluded, *merge.parents[:index]])
        else:
            yield from (Rejection(commit.id, commit.subject, "part-of-merge", merge.id) for commit in branch)

    def _examine_commit(
        self, commit: Commit, files: list[ChangedFile], branch: list[Commit]
    ) -> CommitChange | Rejection:
        try:
            return self._build_change(commit, files, branch)
        except RejectionError as error:
            return Rejection(commit.id, commit.subject, error.reason, error.detail)
        except GitDiffError as error:  # a partial clone lacks the content of old files
            return Rejection(commit.id, commit.subject, "environment", str(error))

    def _build_change(self, commit: Commit, files: list[ChangedFile], branch: list[Commit]) -> CommitChange:
        if not commit.parents:
            raise RejectionError("no-parent")
        hidden_files = [file for file in files if _is_hidden(file.path)]
        code_files = [file for file in files if not (_is_hidden(file.path) or _is_documentation(file.path))]
        if not code_files:
            raise RejectionError("no-code-change")
        if not hidden_files:
            raise RejectionError("inline-tests" if self._has_inline_tests(commit, code_files) else "no-test-change")
        if len(code_files) > MAX_CODE_FILES or len(hidden_files) > MAX_HIDDEN_FILES:
            raise RejectionError("too-large", format_count(len(files), "file"))
        if any(file.path != replace_lone_surrogates(file.path) for file in hidden_files):
            raise RejectionError("unsupported-path", "The path is not UTF-8.")
        tests = self._runner.select_tests([file.path for file in hidden_files if file.status != "D"])
        if not tests and self._runner.needs_tests:
            raise RejectionError("no-runnable-tests")
        prompt = build_prompt(commit, branch)
        if not prompt.text:
            raise RejectionError("no-description")
        if prompt.text.startswith('Revert "'):
            raise RejectionError("revert")
        code_patch, test_patch = (
            self._history.read_patch(commit, [file.path for file in group if not has_secret_values(file.path)])
            for group in (code_files, hidden_files)
        )
        change = CommitChange(commit, prompt, code_files, hidden_files, tests, code_patch, test_patch)
        self._screen_content(change)
        return change

    def _screen_content(self, change: CommitChange) -> None:
        code, tests = split_diff_lines(change.code_patch), split_diff_lines(change.test_patch)
        if (line_count := len(code.added) + len(code.removed)) > MAX_CODE_LINES:
            raise RejectionError("too-large", format_count(line_count, "line"))
        paths = [file.path for file in change.code_files + change.hidden_files]
        digest = hash(tuple(map(tuple, (paths, code.added, code.removed, tests.added))))
        if (commit_id := self._commit_by_digest.setdefault(digest, change.commit.id)) != change.commit.id:
            raise RejectionError("duplicate", commit_id)
        if code.added and all(file.status == "M" for file in change.code_files):
            base_blob_ids = self._history.list_blob_ids(change.base)
            if all(file.blob_id in base_blob_ids for file in change.code_files):
                raise RejectionError("solution-in-base")

    def _has_inline_tests(self, commit: Commit, code_files: list[ChangedFile]) -> bool:
        paths = [file.path for file in code_files if file.path.endswith(".rs")][:MAX_CODE_FILES]
        return any(map(_INLINE_TEST_PATTERN.match, split_diff_lines(self._history.read_patch(commit, paths)).added))


def _is_single_change(branch: list[Commit]) -> bool:
    """Return whether `branch` is short, and holds neither merges of other new branches nor several pull requests."""
    commit_ids = {commit.id for commit in branch}
    merges_new_branch = any(commit_ids.intersection(commit.parents[1:]) for commit in branch)
    pull_request_count = sum(bool(_PULL_REQUEST_PATTERN.fullmatch(commit.subject)) for commit in branch)
    return 0 < len(branch) <= MAX_BRANCH_COMMITS and not merges_new_branch and pull_request_count < 2


def _is_hidden(path: str) -> bool:
    """Return whether `path` is a test, or a file that only tests use. A workflow such as tests.yaml is neither."""
    if path.startswith(".github/"):
        return False
    if path.endswith(("_spec.py", "_spec.go", "_spec.rs")):  # the suffix marks a test only in other languages
        return is_test_file(f"{PurePosixPath(path).parent}/") or PurePosixPath(path).name.startswith("test_")
    return is_test_file(path) or is_test_config(path) or path.endswith(".snap")


def _is_documentation(path: str) -> bool:
    return _DOCUMENTATION_PATTERN.fullmatch(path) is not None
