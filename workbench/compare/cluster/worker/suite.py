"""One client's suite on one worker."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.cluster.messages import (
    CLIENT_TIMEOUT_S,
    CallFailure,
    CandidateDescription,
    EventEmitted,
    RunEnded,
    SuiteSetup,
    WorkerMessage,
)
from workbench.compare.cluster.settings import load_worker_settings
from workbench.compare.cluster.worker.budget import RemoteBudget, WorkerContext
from workbench.compare.cluster.worker.checkout import WorkerCheckout
from workbench.compare.cluster.worker.mailbox import Mailbox
from workbench.compare.driver import CandidateConfig
from workbench.compare.suites.job import FileChanges, JobResult, SuiteJob, SuiteListener
from workbench.compare.suites.local_executor import LocalExecutor
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError, report_error
from workbench.core.events import Event
from workbench.providers.model import Model
from workbench.session.session import Session
from workbench.session.session_options import SessionOptions
from workbench.system.threads import run_in_daemon_thread

_SHUTDOWN_TIMEOUT_S = 10


class _ForwardingListener(SuiteListener):
    def __init__(self, mailbox: Mailbox, run_id: str) -> None:
        self._mailbox, self._run_id = mailbox, run_id

    def on_event(self, job: SuiteJob, event: Event) -> None:
        if event.is_persistent:
            self._mailbox.post_message(EventEmitted(self._run_id, event))


class WorkerSuite:
    """The client calls the public methods, on any thread. `on_close` is called when the suite ends.

    It ends on `close`, or when the client has stopped polling.
    """

    _executor: LocalExecutor

    def __init__(self, setup: SuiteSetup, on_close: Callable[[], object]) -> None:
        self._setup, self._mailbox, self._cancel = setup, Mailbox(), CancelToken()
        self._cancel_tokens: dict[str, CancelToken] = {}  # of the unfinished runs
        self._queued_jobs: dict[str, tuple[SuiteJob, FileChanges]] = {}
        self._condition = threading.Condition()
        self._exit_stack = ExitStack()
        self._checkout = self._exit_stack.enter_context(closing(WorkerCheckout(setup.object_format)))
        self._exit_stack.callback(on_close)
        run_in_daemon_thread(self._close_when_abandoned)

    def poll_messages(self) -> list[WorkerMessage]:
        return self._mailbox.take_messages()

    def deliver_answer(self, query_id: str, value: object) -> None:
        self._mailbox.deliver_answer(query_id, value)

    def receive_pack_chunk(self, chunk: bytes) -> None:
        self._checkout.append_pack_chunk(chunk)

    def import_pack(self) -> None:
        self._checkout.import_pack()

    def open_project(self) -> list[CandidateDescription]:
        """Prepare for runs, and return the candidates. Raise ConfigError if a sandbox, key or program is missing."""
        setup, root, stack = self._setup, self._checkout.root, self._exit_stack
        with self._condition:
            self._cancel.raise_if_cancelled()
            self._checkout.check_out_commit(setup.working_tree_commit)
            options = SessionOptions(root, load_worker_settings(root, setup), is_interactive=False, skills=setup.skills)
            session = stack.enter_context(closing(Session(options, lambda _: None)))
            if not (status := session.tool_environment.shell.get_sandbox_status()).supports_trials:
                raise ConfigError(f"It has no Linux sandbox. {status.detail}")
            configs = resolve_candidates(session, setup.specs, min_count=1)
            context = WorkerContext(session, configs, RemoteBudget(session, self._mailbox, self._cancel))
            stack.callback(context.close)
            self._executor = stack.enter_context(closing(LocalExecutor(context, configs)))
        return list(map(_describe_candidate, configs))

    def queue_run(self, run_id: str, job: SuiteJob, solution: FileChanges) -> None:
        with self._condition:
            self._cancel.raise_if_cancelled()
            self._queued_jobs[run_id], self._cancel_tokens[run_id] = (job, solution), CancelToken()

    def execute_run(self, run_id: str) -> None:
        """Run the queued job `run_id` on the calling thread, and post its result."""
        if not (queued := self._queued_jobs.pop(run_id, None)):
            return
        job, solution = queued
        listener = _ForwardingListener(self._mailbox, run_id)
        result: JobResult | CallFailure | None = None
        try:
            with suppress(Cancelled):
                self._executor.validate_tasks([job.task])
                result = self._executor.run_job(job, solution, listener, self._cancel_tokens[run_id])
        except Exception as error:
            result = CallFailure(report_error(error))
        finally:
            self._end_run(run_id, result)

    def cancel_runs(self) -> None:
        """Cancel every run, and accept no more."""
        with self._condition:
            self._cancel.cancel()
            for run_id, cancel in list(self._cancel_tokens.items()):
                cancel.cancel()
                if self._queued_jobs.pop(run_id, None):
                    self._end_run(run_id, None)

    def close(self) -> None:
        self.cancel_runs()
        with self._condition:
            self._condition.wait_for(lambda: not self._cancel_tokens, _SHUTDOWN_TIMEOUT_S)
            self._exit_stack.close()

    def _end_run(self, run_id: str, result: JobResult | CallFailure | None) -> None:
        self._mailbox.post_message(RunEnded(run_id, result))
        with self._condition:
            del self._cancel_tokens[run_id]
            self._condition.notify_all()

    def _close_when_abandoned(self) -> None:
        while (remaining_s := self._mailbox.polled_at + CLIENT_TIMEOUT_S - time.monotonic()) > 0:
            time.sleep(remaining_s)
        self.close()


def _describe_candidate(config: CandidateConfig) -> CandidateDescription:
    priced_fields = ("name", "provider", "kind", "price", "context_window", "max_output_tokens")
    model = config.model and Model(**{name: getattr(config.model, name) for name in priced_fields})
    return CandidateDescription(config.canonical_spec, model)
