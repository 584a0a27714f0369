"""Shows the progress of mining: the accepted tasks with their flags, and the number of rejections for each reason."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical

from workbench.compare.mining.rejections import REASONS
from workbench.compare.tasks import TaskEntry
from workbench.core.text import format_count, truncate_line
from workbench.tui.render.report import CallbackBlock
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    WrappedTextBlock,
    clip_spans,
    justify_spans,
    measure_width,
)
from workbench.tui.tabs.compare.benchmark.jobs import MiningJob
from workbench.tui.tabs.compare.benchmark.labels import render_progress_bar
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.callback_canvas import CallbackCanvas

_FLAG_DESCRIPTIONS = {
    "reveals-solution": "The prompt gives the fix away.",
    "omits-names": "The prompt omits a name that the hidden tests need.",
}
_MAX_ROW_WIDTH = 110


class MiningView(Vertical):
    DEFAULT_CSS = """
    MiningView { height: 1fr; }
    MiningView > CallbackCanvas { height: 3; }
    MiningView > Horizontal { height: 1fr; }
    """

    def __init__(self, job: MiningJob) -> None:
        super().__init__(classes="pane")
        self.border_title = "Mining tasks from the git history"
        self._job = job
        self._content = BlockView()
        self._header = CallbackCanvas(self._render_header)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._content.wrap_in_frame(classes=""))

    def sync_view(self) -> None:
        self._header.refresh_rows()
        self._content.set_blocks(list(self._iter_blocks()), keep_position=True)

    def take_focus(self) -> None:
        self._content.focus()

    def _render_header(self, width: int) -> list[ScreenRow]:
        job, width = self._job, min(width - 1, _MAX_ROW_WIDTH)
        status, note = self._describe_state()
        commits = format_count(len(job.tasks) + job.rejection_counts.total(), "commit")
        counts = (f" {len(job.tasks):,} of {format_count(job.options.limit, 'task')} · {commits} examined", "muted")
        bar = render_progress_bar(len(job.tasks) / job.options.limit, width - measure_width([status, counts]))
        return [ScreenRow(tuple(clip_spans(spans, width))) for spans in ([status, *bar, counts], [(note, "muted")])]

    def _describe_state(self) -> tuple[StyledSpan, str]:
        job = self._job
        if job.is_running:
            return ("● Mining ", "bold accent"), "A task's tests must fail before its commit, and pass after it."
        note = f"Saved in {job.file.name}. Read its prompts, and commit it." if job.tasks else "No task was saved."
        if job.error_message or job.cancel_token.is_cancelled or not job.tasks:
            return ("■ Stopped ", "bold warning"), note
        return ("✓ Finished ", "bold success"), note

    def _iter_blocks(self) -> Iterator[ContentBlock]:
        """Yield the summaries first, since the list of tasks may be longer than the screen."""
        job, rejection_counts = self._job, self._job.rejection_counts
        for message, style in ((job.error_message, "error"), *((note, "warning") for note in job.notes)):
            if message:
                yield WrappedTextBlock([(message, style)], [])
        flag_counts = Counter(flag for task in job.tasks for flag in task.flags)
        sections: list[tuple[str, Counter[Any], Mapping[Any, str]]] = [
            ("Rejected", rejection_counts, REASONS),
            ("Flagged", flag_counts, _FLAG_DESCRIPTIONS),
        ]
        name_width = max(map(len, [*rejection_counts, *flag_counts]), default=0)
        for title, counts, descriptions in sections:
            if counts:
                yield WrappedTextBlock([(title, "bold")])
                for name, count in counts.most_common():
                    bullet = (f"{count:>5,}  {name:<{name_width}}  ", "warning" if counts is flag_counts else "")
                    yield WrappedTextBlock([(descriptions[name], "muted")], bullet=bullet)
                yield WrappedTextBlock([])
        if job.tasks:
            yield WrappedTextBlock([("Accepted", "bold")])
        yield from map(_build_task_block, job.tasks)


def _build_task_block(task: TaskEntry) -> ContentBlock:
    subject = truncate_line(task.prompt.partition("\n")[0], 200)
    left = [("    ✓  ", "success"), (f"{task.solution[:7]}  ", "muted"), (subject, "")]
    flags = [(f" ⚑ {flag}", "warning") for flag in task.flags]
    return CallbackBlock(lambda width: [ScreenRow(tuple(justify_spans(left, flags, min(width, _MAX_ROW_WIDTH))))])
