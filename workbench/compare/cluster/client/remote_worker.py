"""The client's handle on the suite in one worker."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

from msgspec.structs import replace

from workbench.compare.cluster.client.budget import BudgetServer
from workbench.compare.cluster.client.connection import ClusterError, SchedulerConnection, describe_error
from workbench.compare.cluster.client.exported_repository import ExportedRepository
from workbench.compare.cluster.messages import (
    CallFailure,
    CandidateDescription,
    EventEmitted,
    RunEnded,
    SuiteSetup,
    WorkerMessage,
)
from workbench.compare.cluster.worker.entry_points import call_omd_suite, execute_omd_run, open_omd_suite
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.job import FileChanges, JobResult, SuiteJob
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, WorkbenchError
from workbench.core.events import EventEmitter
from workbench.core.text import generate_id
from workbench.system.threads import run_in_daemon_thread, wait_for_future

CLIENT_VERSION = version("omd-tui")
_POLL_TIMEOUT_S = 60
_CALL_TIMEOUT_S = 600  # a call may transfer or check out many files
_STOP_TIMEOUT_S = 5


class WorkerError(WorkbenchError):
    """A worker has died, is unreachable, or cannot run the suite."""


class _PendingRun(NamedTuple):
    emit: EventEmitter
    result: Future[JobResult | CallFailure | None]


class RemoteWorker:
    """A thread-safe proxy of a `WorkerSuite`. A call that fails raises WorkerError."""

    def __init__(self, connection: SchedulerConnection, address: str, repository: ExportedRepository) -> None:
        self.address = address
        self._connection, self._repository, self._suite_id = connection, repository, generate_id()
        self._disconnected, self._disconnect_reason = CancelToken(), ""
        self._sent_commits: set[str] = set()
        self._sent_objects: set[bytes] = set()
        self._transfer_lock = threading.Lock()
        self._runs: dict[str, _PendingRun] = {}
        self._budget_server: BudgetServer | None = None
        self._poll_loop: Future[None] | None = None

    @property
    def is_connected(self) -> bool:
        return not self._disconnected.is_cancelled

    def open_suite(self, setup: SuiteSetup) -> list[CandidateDescription]:
        """Send the project, and return the candidates as the worker resolves them."""
        if (worker_version := self._call_function(version, "omd-tui")) != CLIENT_VERSION:
            raise WorkerError(f"It has omd-tui {worker_version}, and this client has {CLIENT_VERSION}.")
        self._call_function(open_omd_suite, self._suite_id, setup)
        self._poll_loop = run_in_daemon_thread(self._poll_until_disconnected)
        self._send_commit(setup.working_tree_commit)
        return list(self._call_method("open_project"))

    def run_job(
        self, job: SuiteJob, solution: FileChanges, context: ComparisonContext, emit: EventEmitter, cancel: CancelToken
    ) -> JobResult:
        """Run `job` under the budget of `context`. Raise WorkerError if the worker is lost before the result."""
        if job.task.base:
            base = self._repository.export_commit(job.task.base)
            self._send_commit(base)
            job = replace(job, task=replace(job.task, base=base))
        with self._transfer_lock:
            self._budget_server = self._budget_server or BudgetServer(context, self._send_answer)
        cancel.raise_if_cancelled()
        run_id, run = generate_id(), _PendingRun(emit, Future())
        self._runs[run_id] = run
        self._call_method("queue_run", run_id, job, self._repository.filter_changes(solution))
        task = self._connection.submit_task(self.address, execute_omd_run, self._suite_id, run_id)
        task.add_done_callback(self._disconnect_if_failed)
        try:
            result = self._wait_for_result(run.result, None)
        finally:
            task.release()
        if isinstance(result, CallFailure):
            raise ClusterError(f"Worker {self.address}: {result.message}")
        if result is None:
            raise Cancelled
        return result

    def disconnect(self, reason: str) -> None:
        """Fail all current and later calls with `reason`. The worker ends its runs when the polls stop."""
        self._disconnect_reason = self._disconnect_reason or reason
        self._disconnected.cancel()

    def close(self) -> None:
        """End the worker's runs and delete its files. Return after the last usage is recorded."""
        if self._poll_loop and self.is_connected:
            self._start_method("cancel_runs")
            wait([run.result for run in list(self._runs.values())], _STOP_TIMEOUT_S)
            wait([self._start_method("close")], _STOP_TIMEOUT_S)
        self.disconnect("The suite has ended.")
        wait(filter(None, [self._poll_loop]), _STOP_TIMEOUT_S)

    def _send_commit(self, commit: str) -> None:
        """Send the objects of `commit` that the worker lacks, so that no version of a file is sent twice."""
        with self._transfer_lock:
            if commit in self._sent_commits:
                return
            object_ids = self._repository.list_objects(commit) - self._sent_objects
            for chunk in self._repository.iter_pack_chunks(object_ids):
                self._call_method("receive_pack_chunk", chunk)
            self._call_method("import_pack")
            self._sent_commits.add(commit)
            self._sent_objects |= object_ids

    def _poll_until_disconnected(self) -> None:
        try:
            while True:
                for message in self._call_method("poll_messages", timeout_s=_POLL_TIMEOUT_S):
                    self._handle_message(message)
        except Exception as error:
            self.disconnect(describe_error(error))
        if self._budget_server:
            self._budget_server.close()

    def _handle_message(self, message: WorkerMessage) -> None:
        if isinstance(message, RunEnded):
            self._runs.pop(message.run_id).result.set_result(message.result)
        elif isinstance(message, EventEmitted):
            self._runs[message.run_id].emit(message.event)
        elif self._budget_server:
            self._budget_server.handle_message(message)

    def _send_answer(self, query_id: str, value: object) -> None:
        def deliver_answer() -> None:
            with suppress(WorkerError):
                self._call_method("deliver_answer", query_id, value)

        run_in_daemon_thread(deliver_answer)

    def _disconnect_if_failed(self, task: Any) -> None:
        if task.status == "error":
            self.disconnect(describe_error(task.exception()))

    def _start_method(self, name: str, *arguments: object) -> Future[Any]:
        return self._connection.start_call(self.address, call_omd_suite, self._suite_id, name, *arguments)

    def _call_method(self, name: str, *arguments: object, timeout_s: float = _CALL_TIMEOUT_S) -> Any:
        return self._call_function(call_omd_suite, self._suite_id, name, *arguments, timeout_s=timeout_s)

    def _call_function(
        self, function: Callable[..., Any], *arguments: object, timeout_s: float = _POLL_TIMEOUT_S
    ) -> Any:
        result = self._wait_for_result(self._connection.start_call(self.address, function, *arguments), timeout_s)
        if isinstance(result, CallFailure):
            raise WorkerError(result.message)
        return result

    def _wait_for_result[Result](self, future: Future[Result], timeout_s: float | None) -> Result:
        with suppress(Cancelled):
            wait_for_future(future, self._disconnected, timeout_s)
        if not future.done():
            self.disconnect(f"It did not respond for {timeout_s} s.")
        elif error := future.exception():
            self.disconnect(describe_error(error))
        else:
            return future.result()
        raise WorkerError(self._disconnect_reason)
