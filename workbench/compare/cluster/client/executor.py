"""Runs a suite's jobs on the workers of a pool."""

from collections.abc import Sequence

from workbench.compare.cluster.client.remote_worker import WorkerError
from workbench.compare.cluster.client.worker_pool import WorkerPool
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.job import FileChanges, JobResult, SuiteJob, SuiteListener
from workbench.compare.tasks import SuiteTask
from workbench.core.cancellation import CancelToken
from workbench.core.events import Event
from workbench.session.run_result import RunResult
from workbench.storage.comparisons import SuiteRunRecord
from workbench.system.threads import run_cancellable


class ClusterExecutor:
    """A `JobExecutor` whose runs share the budget of `context`. `close` stops the runs that were cancelled."""

    def __init__(self, pool: WorkerPool, context: ComparisonContext) -> None:
        self._pool, self._context = pool, context

    def validate_tasks(self, tasks: Sequence[SuiteTask]) -> None:
        """Do nothing: the worker that runs a task validates it against its own sandbox and rules."""

    def run_job(self, job: SuiteJob, solution: FileChanges, listener: SuiteListener, cancel: CancelToken) -> JobResult:
        """Run `job` on a free worker. A lost worker is an outage, so the runner repeats the job and adds its cost."""
        partial_result = RunResult()

        def handle_event(event: Event) -> None:
            partial_result.apply_event(event)
            listener.on_event(job, event)

        with self._pool.acquire_worker(cancel) as worker:
            try:
                return run_cancellable(
                    lambda: worker.run_job(job, solution, self._context, handle_event, cancel), cancel
                )
            except WorkerError as error:
                record = SuiteRunRecord(
                    task=job.task.name,
                    spec=job.spec,
                    repeat=job.repeat,
                    passed=False,
                    outcome="not scored",
                    error=f"Worker {worker.address} was lost. {error}",
                    tests_changed=[],
                    cost_usd=partial_result.cost_usd,
                    seconds=0.0,
                    is_scored=False,
                )
                return JobResult(record, failure="outage")

    def close(self) -> None:
        self._pool.close()
