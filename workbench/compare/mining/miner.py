"""Walks a history, validates its changes in parallel, and saves the accepted ones as tasks."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.compare.check import DEFAULT_CHECK_TIMEOUT_S, CheckSpec, ensure_check_allowed
from workbench.compare.commit_contexts import CommitContexts
from workbench.compare.mining.changes import ChangeFinder, CommitChange
from workbench.compare.mining.flags import find_required_names, flag_task
from workbench.compare.mining.history import CommitHistory
from workbench.compare.mining.messages import format_task_name
from workbench.compare.mining.output_file import OutputFile
from workbench.compare.mining.rejections import Rejection, RejectionError
from workbench.compare.mining.runners import create_runner
from workbench.compare.mining.validation import ChangeValidator, ValidationOptions
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.tasks import TaskEntry, TaskFile
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError, WorkbenchError
from workbench.core.text import format_name_list
from workbench.core.usage import RequestMetrics
from workbench.session.session import Session
lazy from workbench.compare.candidate_spec import resolve_candidates
lazy from workbench.compare.mining.rewriting import PromptRewriter

DEFAULT_LIMIT, DEFAULT_REPEATS, MAX_JOBS = 20, 3, 16
MAX_CONSECUTIVE_FAILURES = 60
_LOOKAHEAD_COMMITS = 100
_ENVIRONMENT_REASONS = ("fails-with-solution", "missing-dependency", "environment", "timeout")


class MiningOptions(NamedTuple):
    check: str = ""  # if empty, the proposed one
    limit: int = DEFAULT_LIMIT
    repeats: int = DEFAULT_REPEATS
    jobs: int = min(os.process_cpu_count() or 1, 8)
    check_timeout_s: float = DEFAULT_CHECK_TIMEOUT_S
    setup: str = ""  # installs the dependencies of each base; if empty, those of the checkout are used
    finds_regressions: bool = True
    rewrite_model: str = ""  # provider[/model]; if empty, no prompt is rewritten
    rewrites_all: bool = False  # if False, only the flagged prompts are rewritten


class MiningProgress(NamedTuple):
    examined_count: int
    accepted_count: int
    limit: int
    latest: TaskEntry | Rejection


@dataclass
class MiningResult:
    check: str
    tasks: list[TaskEntry] = field(default_factory=list)  # includes those that the file already had
    rejections: list[Rejection] = field(default_factory=list)
    is_cancelled: bool = False
    added_count: int = 0
    notes: list[str] = field(default_factory=list)  # for the user, such as why mining stopped early
    requests: list[RequestMetrics] = field(default_factory=list)  # of the model that rewrote prompts


class _AcceptedChange(NamedTuple):
    change: CommitChange
    task: TaskEntry


def mine_tasks(
    session: Session,
    file: Path,
    options: MiningOptions,
    on_progress: Callable[[MiningProgress], None],
    cancel: CancelToken,
) -> MiningResult:
    """Add tasks from the project's history to `file`, newest first, until `options.limit` commits are accepted.

    Each task is saved as soon as it is accepted, so `cancel` loses none. `on_progress` is called on this thread.
    """
    with ExitStack() as stack:
        miner = _Miner(session, file, options, stack)
        with suppress(Cancelled), cancel.register_callback(miner.cancel.cancel):
            try:
                miner.examine_history(on_progress)
            except WorkbenchError:
                cancel.raise_if_cancelled()  # Ctrl+C also ends git
                raise
    miner.result.is_cancelled = cancel.is_cancelled
    return miner.result


class _Miner:
    def __init__(self, session: Session, file: Path, options: MiningOptions, stack: ExitStack) -> None:
        self._options, self._history = options, CommitHistory(session.root)
        if not (runner := create_runner(session.root, options.check)):
            raise ConfigError("No pytest, unittest, npm, cargo or go tests were found. Give the command with --check.")
        runner = runner if options.finds_regressions else runner._replace(suite_command="")
        timeout_s = None if options.check_timeout_s == DEFAULT_CHECK_TIMEOUT_S else options.check_timeout_s
        self._output = OutputFile(
            file, TaskFile(setup=options.setup, check=runner.check, check_timeout_s=timeout_s, tasks=[])
        )
        self._saved_tasks = {task.solution.lower(): task for task in self._output.content.tasks}
        self._trusts_saved_tasks = options.check in ("", self._output.content.check)
        self.cancel, self.result = CancelToken(), MiningResult(runner.check)

        configs = resolve_candidates(session, [options.rewrite_model], min_count=1) if options.rewrite_model else []
        context = stack.enter_context(closing(ComparisonContext(session, configs)))
        contexts = CommitContexts(context, [file])
        ensure_check_allowed(session, CheckSpec(runner.check))
        self._rewriter = PromptRewriter(context, configs[0], self.result.requests, self.cancel) if configs else None
        self._finder = ChangeFinder(self._history, runner)
        validation_options = ValidationOptions(
            options.repeats, options.check_timeout_s, options.setup or self._output.content.setup
        )
        self._validator = ChangeValidator(contexts, runner, self._history.head, validation_options, self.cancel)
        self._pool = ThreadPoolExecutor(options.jobs, "mining")
        stack.callback(self._pool.shutdown, cancel_futures=True)
        stack.callback(self.cancel.cancel)  # ends the tests of the commits beyond the limit

    def examine_history(self, on_progress: Callable[[MiningProgress], None]) -> None:
        result, failure_count = self.result, 0
        for outcome in self._iter_outcomes():
            if isinstance(outcome, Rejection):
                result.rejections.append(outcome)
                failure_count += outcome.reason in _ENVIRONMENT_REASONS
            else:
                result.tasks.append(outcome)
                failure_count = 0
            examined_count = len(result.tasks) + len(result.rejections)
            on_progress(MiningProgress(examined_count, len(result.tasks), self._options.limit, outcome))
            if len(result.tasks) >= self._options.limit:
                break
            if failure_count >= MAX_CONSECUTIVE_FAILURES:
                result.notes.append(
                    f"Stopped, because the tests of {failure_count} commits in a row did not pass even with their own "
                    "changes. The check may be wrong, or those commits may need other dependencies."
                )
                break
        else:
            if self._history.is_shallow:
                result.notes.append("This is a shallow clone. `git fetch --unshallow` downloads the older commits.")
        if packages := sorted({item.detail for item in result.rejections if item.reason == "missing-dependency"}):
            names = format_name_list(packages, 10)
            result.notes.append(f"Older commits need {names}. For more tasks, install what they need and mine again.")
        if self._validator.has_suite_timed_out:
            result.notes.append("The whole test suite timed out, so not every task was checked for regressions.")

    def _iter_outcomes(self) -> Iterator[TaskEntry | Rejection]:
        """Yield the outcomes in the order of the history, so that they do not depend on the number of jobs."""
        changes = self._finder.iter_changes(self._history.head)
        for outcome in self._pool.map(self._examine_change, changes, buffersize=_LOOKAHEAD_COMMITS):
            self.cancel.raise_if_cancelled()
            yield self._save_task(*outcome) if isinstance(outcome, _AcceptedChange) else outcome

    def _examine_change(self, change: CommitChange | Rejection) -> _AcceptedChange | Rejection:
        if isinstance(change, Rejection):
            return change
        saved_task = self._saved_tasks.get(change.commit.id)
        if saved_task and self._trusts_saved_tasks:
            return _AcceptedChange(change, saved_task)
        try:
            check = self._validator.validate_change(change)
        except RejectionError as error:
            return Rejection(change.commit.id, change.commit.subject, error.reason, error.detail)
        return _AcceptedChange(change, saved_task or self._build_task(change, check))

    def _build_task(self, change: CommitChange, check: str) -> TaskEntry:
        """Return the entry for `change`, without the values that equal the file's defaults."""
        defaults, setup, timeout_s = self._output.content, self._options.setup, self._options.check_timeout_s
        task = TaskEntry(
            name=format_task_name(change.prompt.text, change.commit.id),
            prompt=change.prompt.text,
            prompt_source=change.prompt.source,
            base=change.base,
            solution=change.commit.id,
            tests=change.tests,
            test_support=[file.path for file in change.hidden_files if file.path not in change.tests],
            setup="" if setup == defaults.setup else setup,
            check="" if check == defaults.check else check,
            check_timeout_s=None if timeout_s == (defaults.check_timeout_s or DEFAULT_CHECK_TIMEOUT_S) else timeout_s,
        )
        return flag_task(task, change, find_required_names(change, self._history))

    def _save_task(self, change: CommitChange, task: TaskEntry) -> TaskEntry:
        """Add `task` to the file unless it is there, and have its prompt rewritten unless the user has edited it."""
        if change.commit.id not in self._saved_tasks:
            self._output.add_task(task)
            self.result.added_count += 1
        is_selected = (task.flags or self._options.rewrites_all) and task.prompt.strip() == change.prompt.text
        if not (self._rewriter and is_selected and self._output.can_replace_task(task)):
            return task
        try:
            new_task = self._rewriter.rewrite_task(task, change, find_required_names(change, self._history))
        except WorkbenchError as error:
            self._rewriter = None
            self.result.notes.append(f"The prompts from {task.name} on were not rewritten. {error}")
            return task
        self._output.replace_task(task, new_task)
        return new_task
