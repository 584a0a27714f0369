"""One run of a suite as plain data, and the interfaces that execute and observe it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from workbench.compare.candidate import CandidateRun
from workbench.compare.tasks import SuiteTask
from workbench.core.cancellation import CancelToken
from workbench.core.events import Event
from workbench.storage.comparisons import SuiteRunRecord
from workbench.workspace.changes.file_change import FileContent

type FileChanges = Mapping[str, FileContent | None]  # the new content of each path, or None to delete it


class SuiteJob(Struct, frozen=True):
    task: SuiteTask
    spec: str  # as the user typed it
    canonical_spec: str
    repeat: int

    @property
    def key(self) -> str:
        """The key of the saved run, in a stored format. It covers the task's content, so an edited task runs again."""
        task, check = self.task, self.task.check
        check_text = f"Check(command={check.command!r}, timeout_s={check.timeout_s!r}, always=True)"
        text = f"(Task(name={task.name!r}, prompt={task.prompt!r}, check={check_text}), "
        text += f"{self.canonical_spec!r}, {self.repeat})"
        if task.base or task.setup:
            text += repr((task.base, task.solution, task.hidden_files, task.setup))
        return hashlib.sha256(text.encode()).hexdigest()


class JobResult(Struct, frozen=True):
    """One attempt at a job. After an `outage` it is retried, and a `fatal` failure stops the suite."""

    record: SuiteRunRecord
    details: bytes | None = None  # from `encode_run_details`
    failure: Literal["outage", "fatal"] | None = None


class SuiteListener:
    """Observes a suite. Its methods are called on the threads of the runs, and do nothing by default."""

    def on_run_started(self, job: SuiteJob) -> None:
        """Called before each attempt at `job`."""

    def on_candidate_opened(self, job: SuiteJob, candidate: CandidateRun) -> None:
        """Called before `candidate` starts, if it runs in this process."""

    def on_event(self, job: SuiteJob, event: Event) -> None:
        """Called for each event of the run."""

    def on_run_retrying(self, job: SuiteJob, error: str, delay_s: float) -> None:
        """Called after an outage, when `job` will start again in `delay_s`."""

    def on_run_finished(self, job: SuiteJob, record: SuiteRunRecord | None) -> None:
        """Called once for each started `job`. `record` is None if the suite stopped before it had a result."""


class JobExecutor(Protocol):
    """Runs jobs, in this process or elsewhere. It neither stores nor retries them."""

    def validate_tasks(self, tasks: Sequence[SuiteTask]) -> None:
        """Raise ConfigError if one of `tasks` cannot run here."""

    def run_job(self, job: SuiteJob, solution: FileChanges, listener: SuiteListener, cancel: CancelToken) -> JobResult:
        """Run `job` and wait for it. `solution` is the whole change from its task's base to its solution.

        It is called on several threads. It raises `Cancelled`, or another `WorkbenchError` to stop the suite.
        """

    def close(self) -> None: ...
