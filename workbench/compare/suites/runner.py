"""Schedules a suite's jobs, retries them after an outage, and saves their results so that the suite can resume."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from workbench.compare.check import CheckSpec
from workbench.compare.driver import CandidateConfig
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.estimate import SuiteEstimate, estimate_suite_cost
from workbench.compare.suites.job import JobExecutor, JobResult, SuiteJob, SuiteListener
from workbench.compare.suites.local_executor import LocalExecutor
from workbench.compare.suites.references import REFERENCE_SPECS
from workbench.compare.suites.validation import open_task_repository, validate_candidates
from workbench.compare.tasks import SuiteTask
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, WorkbenchError
from workbench.core.text import generate_id
from workbench.session.run_result import sum_costs
from workbench.session.session import Session
from workbench.storage.comparisons import ComparisonRecord, SuiteRunRecord, load_mean_costs, record_runs
from workbench.storage.database import get_project_key
from workbench.storage.suites import SuitePlan, SuiteStore

DEFAULT_CONCURRENT_RUNS, MAX_CONCURRENT_RUNS = 4, 8
OUTAGE_DELAYS_S = (2.0, 10.0)  # before each further attempt at a run; the client has already retried its request
_MAX_CONSECUTIVE_OUTAGES = 3  # runs of one candidate, after which its others wait until the suite is resumed

type ExecutorFactory = Callable[[ComparisonContext, Sequence[CandidateConfig], Sequence[Path]], JobExecutor]


class SuiteRunner:
    """Runs `tasks`, which were read from `file` with `default_check`. Nothing runs before `run`.

    It continues the stored result `resume_id` or, by default, the latest of `file` if that is incomplete. The
    constructor raises ConfigError if the suite cannot run.
    """

    def __init__(
        self,
        session: Session,
        file: Path,
        tasks: Sequence[SuiteTask],
        configs: Sequence[CandidateConfig],
        repeats: int,
        default_check: CheckSpec | None = None,
        resume_id: int | None = None,
        create_executor: ExecutorFactory = LocalExecutor,
    ) -> None:
        validate_candidates(configs, tasks)
        self._repository = open_task_repository(session.root, tasks)
        self._session, self._configs, self._file_key = session, configs, get_project_key(file)
        self.jobs = _build_jobs(tasks, configs, repeats)
        self.plan = _build_plan(tasks, configs, repeats, default_check)
        self.stop_reason = ""  # the error that stopped the suite, or some of its runs
        self._is_stopped = False
        self._store = SuiteStore(session.database, session.root)
        resumable = self._store.get_result(resume_id) if resume_id else self._store.find_resumable(self._file_key)
        self.result_id = resumable.id if resumable else None  # final once `run` has started
        saved_runs = self._store.load_runs(resumable.id) if resumable else {}
        # It is replaced, never mutated.
        self.records = {
            key: replace(run, spec=self.jobs[key].spec) for key, run in saved_runs.items() if key in self.jobs
        }
        self._outage_counts: Counter[str] = Counter()
        self._cancel, self._lock = CancelToken(), threading.Lock()
        with ExitStack() as stack:
            self._context = ComparisonContext(session, configs)
            stack.callback(self._context.close)
            self.executor = create_executor(self._context, configs, [file])
            stack.callback(self.executor.close)
            self.executor.validate_tasks(tasks)
            self._exit_stack = stack.pop_all()

    @property
    def runs(self) -> list[SuiteRunRecord]:
        """The runs that have a result, scored or not, in the order of `jobs`."""
        records = self.records
        return [records[key] for key in self.jobs if key in records]

    @property
    def scored_count(self) -> int:
        return sum(record.is_scored for record in self.records.values())

    @property
    def is_cancelled(self) -> bool:
        return self._cancel.is_cancelled

    def estimate_cost(self) -> SuiteEstimate:
        """Estimate the cost of the runs that are not scored yet."""
        counts = Counter(job.spec for job in self._list_pending_jobs())
        return estimate_suite_cost(
            [(config, counts[config.spec]) for config in self._configs if counts[config.spec]],
            load_mean_costs(self._session.database, self._session.root),
            list(self._context.budget.iter_statuses()),
        )

    def discard_progress(self) -> None:
        if self.result_id:
            self._store.delete_result(self.result_id)
        self.result_id, self.records = None, {}

    def run(self, concurrency: int, listener: SuiteListener) -> None:
        """Run the pending jobs on `concurrency` threads, and return when all have ended."""
        specs = {key: job.spec for key, job in self.jobs.items()}
        result_id = self.result_id = self._store.start_result(self._file_key, self.plan, specs, self.result_id)
        pending_jobs = iter(self._list_pending_jobs())

        def run_pending_jobs() -> None:
            for job in pending_jobs:
                if self._can_start(job):
                    listener.on_run_finished(job, self._run_job(result_id, job, listener))

        with ThreadPoolExecutor(concurrency, "suite") as pool:
            for worker in [pool.submit(run_pending_jobs) for _ in range(concurrency)]:
                worker.result()
        if self.scored_count == len(self.jobs):
            self._store.finish_result(result_id)

    def cancel(self) -> None:
        self._cancel.cancel()

    def close(self) -> None:
        self._exit_stack.close()

    def _list_pending_jobs(self) -> list[SuiteJob]:
        """Return the jobs without a score. Those of one base are adjacent, so that few snapshots exist at a time."""
        jobs_by_base: dict[str, list[SuiteJob]] = {}
        for key, job in self.jobs.items():
            if not (key in self.records and self.records[key].is_scored):
                jobs_by_base.setdefault(job.task.base, []).append(job)
        return [job for jobs in jobs_by_base.values() for job in jobs]

    def _can_start(self, job: SuiteJob) -> bool:
        return not (self.is_cancelled or self._is_stopped) and self._outage_counts[job.spec] < _MAX_CONSECUTIVE_OUTAGES

    def _run_job(self, result_id: int, job: SuiteJob, listener: SuiteListener) -> SuiteRunRecord | None:
        """Run `job`, again after each outage, and return its record, or None if the suite stopped first."""
        task, repository = job.task, self._repository
        try:
            solution = repository.read_changes(task.base, task.solution) if repository and task.solution else {}
            for delay_s in (*OUTAGE_DELAYS_S, None):
                listener.on_run_started(job)
                result = self.executor.run_job(job, solution, listener, self._cancel)
                if result.failure == "fatal":
                    self._stop(result.record.error)
                    return None
                record = self._save_result(result_id, job, result)
                if result.failure != "outage" or delay_s is None or not self._can_start(job):
                    break
                listener.on_run_retrying(job, record.error, delay_s)
                self._cancel.sleep(delay_s)
        except Cancelled:
            return None
        except WorkbenchError as error:
            self._stop(str(error))
            return None
        with self._lock:
            self._outage_counts[job.spec] = self._outage_counts[job.spec] + 1 if result.failure else 0
            if not (record.is_scored or self._is_stopped):
                self.stop_reason = record.error
        return record

    def _save_result(self, result_id: int, job: SuiteJob, result: JobResult) -> SuiteRunRecord:
        """Store `result` with the cost of the earlier attempts at `job` added, and return the stored record."""
        record = result.record
        if record.is_scored and job.canonical_spec not in REFERENCE_SPECS:
            run = ComparisonRecord(job.canonical_spec, record.passed, False, record.cost_usd, record.seconds)
            record_runs(self._session.database, self._session.root, generate_id(), [run])
        if previous := self.records.get(job.key):
            record = replace(record, cost_usd=sum_costs([previous.cost_usd, record.cost_usd]))
        self._store.save_run(result_id, job.key, record, result.details)
        with self._lock:
            self.records = {**self.records, job.key: record}
        return record

    def _stop(self, reason: str) -> None:
        """Start no more runs. Those that are running finish."""
        with self._lock:
            if not self._is_stopped:
                self._is_stopped, self.stop_reason = True, reason


def _build_jobs(tasks: Sequence[SuiteTask], configs: Sequence[CandidateConfig], repeats: int) -> dict[str, SuiteJob]:
    jobs = (
        SuiteJob(task, config.spec, config.canonical_spec, repeat)
        for repeat in range(1, repeats + 1)
        for task in tasks
        for config in configs
    )
    return {job.key: job for job in jobs}


def _build_plan(
    tasks: Sequence[SuiteTask], configs: Sequence[CandidateConfig], repeats: int, default_check: CheckSpec | None
) -> SuitePlan:
    return SuitePlan(
        [task.name for task in tasks],
        [config.spec for config in configs],
        [config.canonical_spec for config in configs],
        repeats,
        default_check.command if default_check else "",
        default_check.timeout_s if default_check else None,
    )
