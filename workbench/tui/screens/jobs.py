"""The dialog that lists background jobs and shows the selected job's output."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.errors import ToolError
from workbench.core.text import truncate_line
from workbench.system.jobs import JobInfo, JobManager
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, WrappedTextBlock, build_text_blocks, justify_spans
from workbench.tui.render.transcript_blocks import format_forwarded_port
from workbench.tui.screens.dialog import AutoHeightView
from workbench.tui.screens.monitor import POLL_INTERVAL_S, MonitorDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

_NO_JOBS_MESSAGE = (
    "There are no background jobs. The agent starts one for a server or a watcher, and it ends when you quit."
)


class JobRow(ContentBlock):
    is_selectable = True

    def __init__(self, job: JobInfo) -> None:
        self.job = job

    def render_rows(self, width: int) -> list[ScreenRow]:
        job = self.job
        state = f"exited {job.exit_status}" if job.state == "exited" else job.state
        finished_style = "error" if job.exit_status else "muted"
        style = "success" if job.state == "running" else finished_style
        left = [(f"{job.id:>2}  ", "accent"), (f"{state:<11}", style), (truncate_line(job.command, 300), "")]
        started = time.strftime(" started %H:%M", time.localtime(job.started_at))
        return [ScreenRow(((" ", ""), *justify_spans(left, [(started, "muted")], width - 1)))]


class JobsScreen(MonitorDialog):
    BINDINGS = [Binding("s", "stop", show=False)]

    def __init__(self, jobs: JobManager, forwarded_ports: Mapping[int, int]) -> None:
        self._listed_jobs = jobs.list_jobs()[::-1]
        super().__init__("Background jobs", [JobRow(job) for job in self._listed_jobs], [_NO_JOBS_MESSAGE])
        self._jobs, self._forwarded_ports = jobs, forwarded_ports
        self._last_output: tuple[int, str] = 0, ""

    @property
    def selected_job(self) -> JobInfo | None:
        return self.list.current_block.job if isinstance(self.list.current_block, JobRow) else None

    def compose_content(self) -> ComposeResult:
        if lines := [[(format_forwarded_port(*ports), "")] for ports in self._forwarded_ports.items()]:
            yield AutoHeightView([WrappedTextBlock(*lines, bullet=(" ", ""))])
        yield from super().compose_content()

    def build_buttons(self) -> Sequence[BarChip]:
        stop = (
            [build_key_chip("s", "Stop", "screen.stop")]
            if self.selected_job and self.selected_job.state == "running"
            else []
        )
        return [*stop, *super().build_buttons()]

    def action_stop(self) -> None:
        if self.selected_job:
            with suppress(ToolError):  # the job has finished and its record was discarded
                self._jobs.stop_job(self.selected_job.id)

    async def poll_selected_entry(self) -> None:
        """Refresh the job list and the selected job's output until no job is running."""
        while self.selected_job:
            self._show_jobs(self._jobs.list_jobs()[::-1])
            await self._show_output(self.selected_job.id)
            if all(job.state != "running" for job in self._listed_jobs):
                return
            await asyncio.sleep(POLL_INTERVAL_S)

    def _show_jobs(self, jobs: list[JobInfo]) -> None:
        if jobs != self._listed_jobs:
            selected, self._listed_jobs = self.selected_job, jobs
            self.list.cursor = next((index for index, job in enumerate(jobs) if selected and job.id == selected.id), 0)
            self.list.set_blocks([JobRow(job) for job in jobs], keep_position=True)
        self.button_bar.set_chips(self.build_buttons())

    async def _show_output(self, job_id: int) -> None:
        with suppress(ToolError):
            text = await asyncio.to_thread(self._jobs.read_output, job_id)
            if (job_id, text) != self._last_output:
                lines = (
                    [[(line, "")] for line in text.rstrip("\n").split("\n")] if text else [[("No output.", "muted")]]
                )
                self.detail.set_blocks(
                    build_text_blocks(lines), auto_scroll=True, keep_position=job_id == self._last_output[0]
                )
                self._last_output = job_id, text
