"""The work that the Benchmark page runs in the background. The UI polls a job's attributes while it runs."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from concurrent.futures import Future, wait
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from workbench.agent.thread_pools import RUN_POOL
from workbench.compare.candidate import CandidateRun
from workbench.compare.mining.miner import MiningOptions, MiningProgress, mine_tasks
from workbench.compare.mining.rejections import Rejection
from workbench.compare.suites.job import SuiteJob, SuiteListener
from workbench.compare.suites.runner import SuiteRunner
from workbench.compare.tasks import TaskEntry
from workbench.core.cancellation import CancelToken
from workbench.core.errors import report_error
from workbench.core.events import Event, Notice
from workbench.session.session import SHUTDOWN_TIMEOUT_S, Session
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.suites import SuiteResult
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState, RunEntry


class BenchmarkJob(ABC):
    activity: ClassVar[str]  # a gerund, for messages
    quit_warning: ClassVar[str]

    def __init__(self) -> None:
        self.is_running = True
        self.error_message = ""
        self.candidates: dict[str, CandidateRun] = {}  # those in progress, by job key
        self._futures: list[Future[None]] = []

    def start(self) -> Future[None]:
        """Start the job, and return a future that never raises. An error is stored in `error_message`."""
        self._futures.append(RUN_POOL.submit(self._run_to_end))
        return self._futures[0]

    @abstractmethod
    def cancel(self) -> None: ...

    def close(self) -> None:
        self.cancel()
        wait(self._futures, SHUTDOWN_TIMEOUT_S)

    @abstractmethod
    def _run(self) -> None: ...

    def _run_to_end(self) -> None:
        try:
            self._run()
        except Exception as error:
            self.error_message = report_error(error)
        self.is_running = False


class MiningJob(BenchmarkJob):
    activity = "mining"
    quit_warning = "Mining is running, and will be stopped. The tasks that it has accepted are saved."

    def __init__(self, session: Session, file: Path, options: MiningOptions) -> None:
        super().__init__()
        self.file, self.options = file, options
        self.tasks: list[TaskEntry] = []
        self.rejection_counts: Counter[str] = Counter()
        self.notes: list[str] = []
        self.cancel_token = CancelToken()
        self._session = session

    def cancel(self) -> None:
        self.cancel_token.cancel()

    def _run(self) -> None:
        self.notes = mine_tasks(self._session, self.file, self.options, self._add_progress, self.cancel_token).notes

    def _add_progress(self, progress: MiningProgress) -> None:
        if isinstance(progress.latest, Rejection):
            self.rejection_counts = self.rejection_counts + Counter([progress.latest.reason])
        else:
            self.tasks = [*self.tasks, progress.latest]


class RunningSuite(BenchmarkJob, SuiteListener):
    """Runs `runner`, keeps `state` up to date, and closes `runner` afterwards."""

    activity = "benchmarking"
    quit_warning = "A benchmark is running, and will be stopped. Its finished runs are saved, and it can be resumed."

    def __init__(self, runner: SuiteRunner, file: Path, concurrency: int) -> None:
        super().__init__()
        self._runner, self._concurrency = runner, concurrency
        self.state = BenchmarkState(
            SuiteResult(runner.result_id or 0, str(file), runner.plan, 0, False, 0), runner.records
        )
        self.state.is_running = True

    def cancel(self) -> None:
        self._runner.cancel()

    def on_run_started(self, job: SuiteJob) -> None:
        self._update_result(is_complete=False)
        self.state.set_entry(RunEntry(job.key, job.task.name, job.spec, job.repeat))

    def on_candidate_opened(self, job: SuiteJob, candidate: CandidateRun) -> None:
        self.candidates[job.key] = candidate

    def on_event(self, job: SuiteJob, event: Event) -> None:
        self.state.get_cell(job.task.name, job.spec)[job.repeat].events.append(event)

    def on_run_retrying(self, job: SuiteJob, error: str, delay_s: float) -> None:
        self.on_event(job, Notice(f"The run starts again in {delay_s:g} s, and this attempt is not scored.", "warning"))

    def on_run_finished(self, job: SuiteJob, record: SuiteRunRecord | None) -> None:
        self.candidates.pop(job.key, None)
        if record := record or self._runner.records.get(job.key):
            self.state.add_record(job.key, record)
        else:
            self.state.remove_entry(job.task.name, job.spec, job.repeat)

    def _run(self) -> None:
        try:
            with closing(self._runner) as runner:
                runner.run(self._concurrency, self)
        finally:
            self._update_result(is_complete=self._runner.scored_count == len(self._runner.jobs))
            self.state.stop_reason, self.state.is_running = self._runner.stop_reason, False

    def _update_result(self, is_complete: bool) -> None:
        result, runner = self.state.result, self._runner
        self.state.result = SuiteResult(
            runner.result_id or 0, result.task_file, result.plan, time.time(), is_complete, len(runner.records)
        )
