"""Runs a suite's jobs in this process."""

import dataclasses
import threading
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from workbench.compare.baseline import Baseline
from workbench.compare.candidate import CandidateRun
from workbench.compare.check import CheckSpec, ensure_check_allowed
from workbench.compare.commit_contexts import CommitContexts, SetupError
from workbench.compare.driver import CandidateConfig
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.hidden_tests import HiddenTestRun, is_hidden_file
from workbench.compare.suites.job import FileChanges, JobResult, SuiteJob, SuiteListener
from workbench.compare.suites.references import ORACLE, ReferenceConfig
from workbench.compare.tasks import SuiteTask
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.core.text import replace_lone_surrogates
from workbench.providers.errors import ErrorKind
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.run_details import RunDetails, encode_run_details

_OUTAGE_KINDS: set[ErrorKind] = {
    "rate_limit",
    "overloaded",
    "interrupted",
    "stalled",
    "unreachable",
    "proxy",
    "bad_reply",
}
_FATAL_KINDS: set[ErrorKind] = {"auth", "quota", "unknown_model", "insecure", "network_settings"}


class LocalExecutor:
    """Runs the candidates `configs` on copies that derive from `context`. No commit's copy sees `hidden_files`."""

    def __init__(
        self, context: ComparisonContext, configs: Sequence[CandidateConfig], hidden_files: Collection[Path] = ()
    ) -> None:
        self._context, self._hidden_files = context, hidden_files
        self._configs = {config.spec: config for config in configs}
        self._baselines: dict[CheckSpec, Baseline] = {}
        self._commits: CommitContexts | None = None
        self._lock = threading.Lock()

    def validate_tasks(self, tasks: Sequence[SuiteTask]) -> None:
        if any(task.base for task in tasks):
            self._open_commits()
        for check in {task.check for task in tasks}:
            ensure_check_allowed(self._context.session, check)

    def run_job(self, job: SuiteJob, solution: FileChanges, listener: SuiteListener, cancel: CancelToken) -> JobResult:
        task, config = job.task, self._configs[job.spec]
        if isinstance(config, ReferenceConfig) and config.canonical_spec == ORACLE:
            files = {path: file for path, file in solution.items() if not is_hidden_file(task, path)}
            config = dataclasses.replace(config, files=files)
        if not task.base:
            return self._run_on_working_tree(job, config, listener, cancel)
        try:
            with self._open_commits().open_context(task.base, task.check.command, task.setup, cancel) as context:
                candidate = HiddenTestRun(context, config.clone(), task, solution)
                _run_candidate(candidate, job, None, listener, cancel)
        except SetupError as error:
            record = SuiteRunRecord(task.name, job.spec, job.repeat, False, "setup failed", str(error), [], 0.0, 0.0)
            return JobResult(replace(record, is_scored=False))
        if candidate.check_error:
            raise candidate.check_error
        return _build_result(job, candidate, None if candidate.changes else candidate.has_passed)

    def close(self) -> None:
        for baseline in self._baselines.values():
            baseline.close()

    def _open_commits(self) -> CommitContexts:
        with self._lock:
            self._commits = self._commits or CommitContexts(self._context, self._hidden_files)
            return self._commits

    def _run_on_working_tree(
        self, job: SuiteJob, config: CandidateConfig, listener: SuiteListener, cancel: CancelToken
    ) -> JobResult:
        with self._lock:
            baseline = self._baselines.setdefault(job.task.check, Baseline(self._context, job.task.check))
        baseline.start()
        candidate = CandidateRun(self._context, config.clone(), job.canonical_spec)
        _run_candidate(candidate, job, baseline, listener, cancel)
        baseline.wait_for_result(cancel)  # so that --jobs also limits the running baselines
        return _build_result(job, candidate, baseline.passed)


def _run_candidate(
    candidate: CandidateRun, job: SuiteJob, baseline: Baseline | None, listener: SuiteListener, cancel: CancelToken
) -> None:
    copy = candidate.environment.workspace
    with ExitStack() as stack:
        stack.callback(copy.remove_directory)
        stack.callback(candidate.close)
        stack.enter_context(cancel.register_callback(candidate.cancel))
        copy.create_directory(cancel)  # a full disk must stop the suite, not fail a model
        candidate.listener = partial(listener.on_event, job)
        listener.on_candidate_opened(job, candidate)
        candidate.run(job.task.prompt, baseline)
    if candidate.phase == "cancelled":
        raise Cancelled


def _build_result(job: SuiteJob, candidate: CandidateRun, passed_before: bool | None) -> JobResult:
    record = SuiteRunRecord(
        task=job.task.name,
        spec=job.spec,
        repeat=job.repeat,
        passed=bool(candidate.succeeded),
        outcome=candidate.outcome,
        error=candidate.error_message,
        tests_changed=[replace_lone_surrogates(path) for path in candidate.changed_tests],
        cost_usd=candidate.cost_usd,
        seconds=round(candidate.elapsed_s, 3),
        check_passed=candidate.has_passed,
        check_passed_before=passed_before,
    )
    check_output = candidate.check_result.output if candidate.check_result else ""
    details = encode_run_details(RunDetails(candidate.events, candidate.diffs, check_output))
    error = None if record.passed else candidate.provider_error
    if candidate.finish_event.reason == "budget":
        return JobResult(replace(record, is_scored=False), details, "fatal")
    if error and error.kind in _OUTAGE_KINDS | _FATAL_KINDS:
        record = replace(record, outcome="not scored", error=str(error), check_passed=None, is_scored=False)
        return JobResult(record, details, "outage" if error.kind in _OUTAGE_KINDS else "fatal")
    return JobResult(record, details)
