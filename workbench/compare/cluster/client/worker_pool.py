"""Follows a scheduler's workers, prepares each for the suite, and assigns their threads to runs."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from workbench.compare.cluster.client.addresses import is_address_protected
from workbench.compare.cluster.client.connection import ClusterError, SchedulerConnection
from workbench.compare.cluster.client.exported_repository import ExportedRepository
from workbench.compare.cluster.client.remote_worker import RemoteWorker, WorkerError
from workbench.compare.cluster.messages import CandidateDescription, SuiteSetup
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, report_error
from workbench.system.threads import run_in_daemon_thread

NO_WORKER_TIMEOUT_S = 20
_REFRESH_INTERVAL_S = 0.5


@dataclass
class _Member:
    worker: RemoteWorker
    thread_count: int
    run_count: int = 0
    is_ready: bool = False
    refusal: str = ""  # why it cannot run the suite
    is_reported: bool = False


class WorkerPool:
    """A thread-safe pool, which workers may join and leave at any time. `report` receives messages for the user."""

    def __init__(
        self,
        connection: SchedulerConnection,
        repository: ExportedRepository,
        setup: SuiteSetup,
        report: Callable[[str], object],
    ) -> None:
        self.candidates: list[CandidateDescription] = []  # as the first ready worker resolved them
        self._connection, self._repository, self._setup, self._report = connection, repository, setup, report
        self._members: dict[str, _Member] = {}
        self._condition = threading.Condition()
        self._closed = CancelToken()
        self._error: ClusterError | None = None
        self._usable_at = time.monotonic()  # when the pool last had a member that is not refused
        run_in_daemon_thread(self._follow_scheduler)

    @property
    def thread_count(self) -> int:
        with self._condition:
            return sum(member.thread_count for member in self._members.values() if not member.refusal)

    @contextmanager
    def acquire_worker(self, cancel: CancelToken) -> Iterator[RemoteWorker]:
        """Block until a worker has a free thread, and yield it. Raise ClusterError if there will be none."""
        with self._condition:
            while not (member := self._find_free_member()):
                cancel.raise_if_cancelled()
                self._condition.wait(_REFRESH_INTERVAL_S)
            member.run_count += 1
        try:
            yield member.worker
        finally:
            with self._condition:
                member.run_count -= 1
                self._condition.notify()

    def close(self) -> None:
        with self._condition:
            self._closed.cancel()
            workers = [member.worker for member in self._members.values()]
        wait([run_in_daemon_thread(worker.close) for worker in workers])

    def _find_free_member(self) -> _Member | None:
        if self._error:
            raise ClusterError(str(self._error))
        ready = (member for member in self._members.values() if member.is_ready and member.worker.is_connected)
        free = (member for member in ready if member.run_count < member.thread_count)
        return min(free, key=lambda member: member.run_count / member.thread_count, default=None)

    def _follow_scheduler(self) -> None:
        try:
            with suppress(Cancelled):
                while True:
                    thread_counts = self._connection.list_workers()
                    with self._condition:
                        self._closed.raise_if_cancelled()
                        self._update_members(thread_counts)
                        self._require_usable_member()
                        self._report_refusals()
                    self._closed.sleep(_REFRESH_INTERVAL_S)
        except Exception as error:
            with self._condition:
                self._error = ClusterError(report_error(error))
                for member in self._members.values():
                    member.worker.disconnect(str(self._error))
                self._condition.notify_all()

    def _update_members(self, thread_counts: dict[str, int]) -> None:
        """Remove the members that were lost, and add the new workers. One that lost only its connection rejoins."""
        for address, member in list(self._members.items()):
            if address not in thread_counts or (member.is_ready and not member.worker.is_connected):
                self._members.pop(address).worker.disconnect("It left the cluster.")
        for address in thread_counts.keys() - self._members.keys():
            worker = RemoteWorker(self._connection, address, self._repository)
            self._members[address] = _Member(worker, thread_counts[address])
            run_in_daemon_thread(self._prepare_member, self._members[address])

    def _require_usable_member(self) -> None:
        """Raise ClusterError if every worker has refused, or if there has been none for `NO_WORKER_TIMEOUT_S`."""
        scheduler, members = self._connection.address, self._members.values()
        if not all(member.refusal for member in members):
            self._usable_at = time.monotonic()
        elif members and not self.candidates:
            refusals = dict.fromkeys(member.refusal for member in members)
            heading = f"No worker of {scheduler} can run the suite with its own settings, keys and sandbox:"
            raise ClusterError("\n".join([heading, *refusals]))
        elif time.monotonic() - self._usable_at > NO_WORKER_TIMEOUT_S:
            raise ClusterError(
                f"{scheduler} has had no usable worker for {NO_WORKER_TIMEOUT_S} s. "
                f"Start one with `dask worker {scheduler}`."
            )

    def _report_refusals(self) -> None:
        """Report each new refusal once the suite has a ready worker. Until then, refusals may become its error."""
        for address, member in self._members.items():
            if member.refusal and self.candidates and not member.is_reported:
                member.is_reported = True
                self._report(f"Worker {address} is not used. {member.refusal}")

    def _prepare_member(self, member: _Member) -> None:
        worker = member.worker
        try:
            if not is_address_protected(worker.address):
                raise WorkerError("It is not on loopback, so its connection needs TLS.")
            self._accept_member(member, worker.open_suite(self._setup))
        except Exception as error:
            worker.close()
            member.refusal = " ".join(report_error(error).splitlines())

    def _accept_member(self, member: _Member, candidates: list[CandidateDescription]) -> None:
        with self._condition:
            self.candidates = self.candidates or candidates
            for own, expected in zip(candidates, self.candidates, strict=True):
                if own.canonical_spec != expected.canonical_spec:
                    raise WorkerError(f"It selects {own.canonical_spec}, and another {expected.canonical_spec}.")
            member.is_ready = True
            self._condition.notify_all()
