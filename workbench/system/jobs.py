"""The commands that are running or have recently run, each with its output."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.system.command_output import OutputBuffer, OutputSanitizer, OutputThrottle
from workbench.system.threads import call_on_timeout

MAX_BACKGROUND_JOBS = 16
MAX_FINISHED_JOBS = 20

JobState = Literal["running", "exited", "stopped", "timed out"]


class JobProcess(Protocol):
    """A command's process and its descendants."""

    has_orphans: bool  # whether processes were still running after the command exited

    def request_stop(self) -> None:
        """Start ending the processes, without waiting."""

    def wait_for_exit(self, timeout_s: None) -> int | None:
        """Wait until every process is gone. Return the exit status, or None if the command was stopped."""


def wait_for_process(process: JobProcess, timeout_s: float, cancel: CancelToken) -> int | None:
    """Return the exit status of `process`, or None if it was stopped after `timeout_s` or by `cancel`."""
    try:
        with call_on_timeout(timeout_s, process.request_stop), cancel.register_callback(process.request_stop):
            return process.wait_for_exit(None)
    except BaseException:  # such as a cancellation while the process started
        process.request_stop()
        process.wait_for_exit(None)
        raise


class JobRunner(Protocol):
    """Starts one command's process, and handles its exit."""

    def start_process(self, on_output: Callable[[bytes], None]) -> JobProcess: ...

    def handle_exit(self, exit_status: int | None) -> None:
        """Called on the job's thread when the processes are gone, before the job's state changes."""


class JobInfo(Struct, frozen=True):
    id: int  # negative for a foreground command
    command: str
    state: JobState
    exit_status: int | None  # only once it has exited
    started_at: float  # seconds since the epoch
    call_id: str = ""  # the tool call that started it


class CommandJob[RunnerT: JobRunner = Any]:
    """One command. `on_finished` is called on the job's thread, after `finished` is set."""

    def __init__(self, info: JobInfo, runner: RunnerT, on_finished: Callable[[CommandJob[RunnerT]], None]) -> None:
        self.info = info
        self.runner = runner
        self.output = OutputBuffer()
        self.live_output = OutputThrottle()
        self.finished = threading.Event()
        self.read_offset = 0  # how much of the output the model has received
        self._sanitizer = OutputSanitizer()
        self._stop_state: JobState = "stopped"
        self._info_lock = threading.Lock()
        self.process = runner.start_process(self._handle_output)
        threading.Thread(target=self._supervise_process, args=[on_finished], name="command", daemon=True).start()

    @property
    def is_background(self) -> bool:
        return self.info.id > 0

    def stop(self, state: JobState = "stopped") -> None:
        """Start ending the command, which will have `state`. `finished` is set once the processes are gone."""
        self._stop_state = state
        self.process.request_stop()

    def assign_id(self, get_id: Callable[[], int]) -> bool:
        """Replace the id with `get_id()` if the command is still running, and return whether it is."""
        with self._info_lock:
            if is_running := self.info.state == "running":
                self.info = replace(self.info, id=get_id())
            return is_running

    def _handle_output(self, data: bytes, final: bool = False) -> None:
        text = self._sanitizer.sanitize_chunk(data, final)
        self.output.write(text, final)
        self.live_output.write(text)

    def _supervise_process(self, on_finished: Callable[[CommandJob[RunnerT]], None]) -> None:
        exit_status = None
        try:
            exit_status = self.process.wait_for_exit(None)
            self._handle_output(b"", final=True)
            self.runner.handle_exit(exit_status)
        finally:
            with self._info_lock:
                state = self._stop_state if exit_status is None else "exited"
                self.info = replace(self.info, state=state, exit_status=exit_status)
            self.finished.set()
        on_finished(self)


class JobManager[RunnerT: JobRunner = Any]:
    """The commands of one shell. Thread-safe."""

    def __init__(self) -> None:
        self.on_job_finished: Callable[[JobInfo], None] = lambda _: None  # for background jobs, on the job's thread
        self._lock = threading.RLock()
        self._jobs: dict[int, CommandJob[RunnerT]] = {}
        self._job_ids = itertools.count(1)
        self._command_ids = itertools.count(-1, -1)  # only the model sees these, to page through a long output
        self._is_closed = False

    def start_job(self, command: str, runner: RunnerT, background: bool, call_id: str = "") -> CommandJob[RunnerT]:
        with self._lock:
            if self._is_closed:
                raise ToolError("omd-tui is closing, so the command was not run.")
            if background and self._is_at_capacity():
                raise ToolError(
                    f"{MAX_BACKGROUND_JOBS} background jobs are running already." + mark_hint(" Stop one first.")
                )
            self._evict_finished_jobs()
            job_id = next(self._job_ids if background else self._command_ids)
            info = JobInfo(job_id, command, "running", None, time.time(), call_id)
            job = self._jobs[job_id] = CommandJob(info, runner, self._notify_listener)
            return job

    def move_to_background(self, job: CommandJob[RunnerT]) -> bool:
        """Give the foreground command `job` a job id. Return False if it has ended or too many jobs are running."""
        with self._lock:
            command_id = job.info.id
            if self._is_closed or self._is_at_capacity() or not job.assign_id(lambda: next(self._job_ids)):
                return False
            self._jobs[job.info.id] = self._jobs.pop(command_id)
            return True

    def list_jobs(self) -> list[JobInfo]:
        """Return the background jobs, oldest first."""
        return [job.info for job in self._jobs.copy().values() if job.is_background]

    def list_running_commands(self) -> list[CommandJob[RunnerT]]:
        """Return the foreground commands and background jobs that have not ended."""
        return [job for job in self._jobs.copy().values() if job.info.state == "running"]

    def list_finished_jobs(self) -> list[CommandJob[RunnerT]]:
        """Return the background jobs that have ended."""
        return [job for job in self._jobs.copy().values() if job.is_background and job.info.state != "running"]

    def get_latest_job(self) -> CommandJob[RunnerT] | None:
        """Return the most recently started command, foreground or background, or None if there is none."""
        return next(reversed(self._jobs.copy().values()), None)

    def get_job(self, job_id: int) -> CommandJob[RunnerT]:
        if job := self._jobs.get(job_id):
            return job
        raise ToolError(f"There is no job {job_id}. The last {MAX_FINISHED_JOBS} are kept, until omd-tui closes.")

    def read_output(self, job_id: int) -> str:
        """Return the head and tail of the job's output so far."""
        return self.get_job(job_id).output.read_excerpt()[0]

    def stop_job(self, job_id: int) -> None:
        """Start ending the job, without waiting. Its state changes once its processes are gone."""
        self.get_job(job_id).stop()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            jobs, self._jobs = self._jobs.values(), {}
        for job in jobs:
            job.stop()
        for job in jobs:
            job.finished.wait()
            job.output.close()

    def _is_at_capacity(self) -> bool:
        return sum(job.state == "running" for job in self.list_jobs()) >= MAX_BACKGROUND_JOBS

    def _notify_listener(self, job: CommandJob[RunnerT]) -> None:
        if job.is_background and not self._is_closed:
            self.on_job_finished(job.info)

    def _evict_finished_jobs(self) -> None:
        """Count commands and jobs separately, so that short commands do not evict a crashed server's output."""
        for background in (True, False):
            finished = [job for job in self._jobs.values() if job.is_background == background and job.finished.is_set()]
            for job in finished[:-MAX_FINISHED_JOBS]:
                self._jobs.pop(job.info.id).output.close()
