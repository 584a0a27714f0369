"""The entries of the timeline: turns, model requests and tool calls."""

from dataclasses import dataclass, field
from typing import Literal

lazy from jiter import from_json

from workbench.core.diffs import FileDiff
from workbench.core.events import CallEndState, JobFinished
from workbench.core.messages import ImageAttachment, Json
from workbench.core.text import truncate_line
from workbench.core.usage import RequestMetrics

StepState = Literal["proposed", "waiting", "running", CallEndState]
CommandIsolation = Literal["trial", "live", "outside"]
_MAX_LIVE_OUTPUT_CHARS = 100_000  # limit while a command runs; its result replaces the live output
_TOOL_VERBS = {
    "read_fragment": "read",
    "read_lines": "read",
    "insert_lines": "edit",
    "delete_lines": "edit",
    "edit_file": "edit",
    "edit_notebook": "edit",
    "apply_patch": "edit",
    "write_file": "write",
    "find_files": "find",
    "search_text": "search",
    "run_command": "run",
    "read_output": "output",
    "list_jobs": "list",
    "stop_job": "stop",
    "http_request": "http",
    "web_search": "web",
    "list_skills": "skills",
    "load_skill": "skill",
    "set_tasks": "tasks",
    "ask_user": "ask",
    "delegate": "agent",
}


@dataclass(eq=False, kw_only=True)
class TimelineStep:
    summary: str = ""
    state: StepState = "proposed"
    state_entered_at: float = 0.0
    worked_s: float = 0.0
    waited_s: float = 0.0  # time spent waiting for the user
    revision: int = 0
    is_nested: bool = False  # True for a subagent's step

    @property
    def is_finished(self) -> bool:
        return self.state not in ("proposed", "waiting", "running")

    def set_state(self, state: StepState, timestamp: float) -> None:
        self.worked_s, self.waited_s = self.get_durations(timestamp)
        self.state, self.state_entered_at = state, timestamp
        self.revision += 1

    def get_durations(self, now: float) -> tuple[float, float]:
        """Return the seconds spent running and the seconds spent waiting, up to `now`."""
        elapsed = max(now - self.state_entered_at, 0.0)
        return self.worked_s + elapsed * (self.state == "running"), self.waited_s + elapsed * (self.state == "waiting")


@dataclass(eq=False, kw_only=True)
class TurnStep(TimelineStep):
    id: str
    number: int
    prompt: str
    is_internal: bool = False  # such as /review, whose prompt is not sent to the model
    request_metrics: list[RequestMetrics] = field(default_factory=list)
    diffs: list[FileDiff] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class RequestStep(TimelineStep):
    purpose: str
    provider: str
    model: str
    meter: RequestMetrics | None = None
    note: str = ""  # the error message, or the reply to an auxiliary request


@dataclass(eq=False, kw_only=True)
class CallStep(TimelineStep):
    name: str
    arguments: str = ""
    output: str = ""
    diffs: tuple[FileDiff, ...] = ()
    images: tuple[ImageAttachment, ...] = ()
    has_started: bool = False
    isolation: CommandIsolation | None = None  # None unless the call has started a command
    job_end: JobFinished | None = None  # set when the background job that the call started has ended
    request_metrics: list[RequestMetrics] = field(default_factory=list)  # its subagent's requests

    @property
    def verb(self) -> str:
        return _TOOL_VERBS.get(self.name) or self.name.removeprefix("mcp__").replace("__", ":", 1)

    @property
    def partial_arguments(self) -> Json:
        """The arguments received so far, parsed from possibly incomplete JSON."""
        try:
            arguments = from_json(self.arguments.encode(), partial_mode="trailing-strings")
        except ValueError:
            return {}
        return arguments if isinstance(arguments, dict) else {}

    @property
    def title(self) -> str:
        """The tool's summary of the call or, until that is available, its main argument."""
        if self.summary:
            return truncate_line(self.summary, 300)
        arguments = self.partial_arguments
        return truncate_line(str(arguments.get("path") or next(iter(arguments.values()), "")), 300)

    def add_arguments(self, fragment: str) -> None:
        self.arguments += fragment
        self.revision += 1

    def add_request_metrics(self, metrics: RequestMetrics) -> None:
        self.request_metrics.append(metrics)
        self.revision += 1

    def set_job_end(self, event: JobFinished) -> None:
        self.job_end = event
        self.revision += 1

    def add_output(self, text: str) -> None:
        self.output = (self.output + text)[-_MAX_LIVE_OUTPUT_CHARS:]
        self.revision += 1
