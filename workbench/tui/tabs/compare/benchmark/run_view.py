"""Shows one run's transcript, diff or check output, in a pane or a dialog."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from workbench.core.events import CallFinished
from workbench.storage.run_details import RunDetails
from workbench.storage.suites import SuiteStore
from workbench.tui.refresh import BackgroundLoader, RefreshTimer
from workbench.tui.render.command_output import split_terminal_lines
from workbench.tui.render.diff import build_diff_blocks
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock, build_text_blocks
from workbench.tui.render.transcript_blocks import build_notice_block
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.state.transcript import TranscriptState
from workbench.tui.tabs.compare.benchmark.labels import format_run_summary
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState, RunEntry
from workbench.tui.widgets.chip_bar import BarChip, ChipBar, build_key_chip
from workbench.tui.widgets.conversation_view import ConversationView

PAGES = {"t": "Transcript", "d": "Diff", "o": "Check output"}  # by key


class RunView(Vertical):
    """The pages of the run that `get_entry` returns. A finished run is loaded from `store` when it is shown."""

    DEFAULT_CSS = """
    RunView > ChipBar, ModalDialog RunView > ChipBar { offset-x: -1; margin: 0 0 1 0; }
    RunView > Horizontal { height: 1fr; }
    """

    def __init__(self, state: BenchmarkState, store: SuiteStore, get_entry: Callable[[], RunEntry | None]) -> None:
        super().__init__()
        self.page = "t"
        self.content = ConversationView()
        self._state, self._store, self._get_entry = state, store, get_entry
        self._entry: RunEntry | None = None
        self._details: RunDetails | None = None
        self._transcript, self._applied_event_count = TranscriptState(show_summaries=False), 0
        self._page_bar = ChipBar()
        self._loader = BackgroundLoader(self, lambda: (get_entry(),), self._load_entry)

    def compose(self) -> ComposeResult:
        yield from (self._page_bar, self.content.wrap_in_frame(classes=""))

    def sync_view(self) -> None:
        self._loader.reload_if_stale()
        if self._entry and (events := self._entry.events[self._applied_event_count :]):
            self._applied_event_count += len(events)
            for event in events:
                self._transcript.apply_event(event)
            if self.page == "d" and any(isinstance(event, CallFinished) and event.diffs for event in events):
                self.content.set_blocks(self._build_page_blocks(), keep_position=True)
        self.content.refresh_rows()
        page_chips = [
            BarChip(
                [(f"{key} ", "bold accent"), (title, "bold underline accent" if key == self.page else "muted")],
                f"show_page({key!r})",
            )
            for key, title in PAGES.items()
        ]
        self._page_bar.set_chips(page_chips, [BarChip(format_run_summary(self._entry), "", 1)] if self._entry else [])

    def action_show_page(self, page: str) -> None:
        self.page = page
        is_live = bool(self._entry and not self._entry.record)
        self.content.set_blocks(self._build_page_blocks(), auto_scroll=is_live or page == "o")
        self.sync_view()

    async def _load_entry(self) -> None:
        entry, details = self._get_entry(), None
        if entry and entry.record:
            details = await asyncio.to_thread(self._store.load_run_details, self._state.result.id, entry.key)
        self._entry, self._details = entry, details
        self._transcript, self._applied_event_count = TranscriptState(show_summaries=False), 0
        for event in details.events if details else ():
            self._transcript.apply_event(event)
        self.action_show_page(self.page)

    def _build_page_blocks(self) -> Sequence[ContentBlock]:
        if not self._entry:
            return _build_placeholder("This run has not started.")
        if not (record := self._entry.record):
            return self._build_live_blocks(self._entry)
        error_blocks = [build_notice_block(record.error, "error")] if record.error else []
        if not self._details:
            return error_blocks or _build_placeholder("Only the result of this run was stored.")
        if self.page == "t":
            return self._transcript.blocks or error_blocks or _build_placeholder("This run has no transcript.")
        if self.page == "d":
            return list(build_diff_blocks(self._details.diffs)) or _build_placeholder("It changed no files.")
        lines = [[(line, "")] for line in split_terminal_lines(self._details.check_output)]
        return build_text_blocks(lines) or _build_placeholder("There is no check output.")

    def _build_live_blocks(self, entry: RunEntry) -> Sequence[ContentBlock]:
        if self.page == "t":
            return self._transcript.blocks
        if self.page == "o":
            return _build_placeholder("The check's output appears when the run ends.")
        diffs = [diff for event in entry.events if isinstance(event, CallFinished) for diff in event.diffs]
        return [
            *_build_placeholder("Its edits so far. The whole diff appears when the run ends."),
            *build_diff_blocks(diffs),
        ]


def _build_placeholder(text: str) -> list[ContentBlock]:
    return [WrappedTextBlock([(text, "muted")])]


class RunDialog(ModalDialog[None]):
    """Shows the run `entry` on `page`, and steps through the other repeats of its cell."""

    BINDINGS = [
        *(Binding(key, f"show_page({key!r})", show=False) for key in PAGES),
        Binding("left", "step_repeat(-1)", show=False),
        Binding("right", "step_repeat(1)", show=False),
    ]

    def __init__(self, state: BenchmarkState, store: SuiteStore, entry: RunEntry, page: str) -> None:
        super().__init__(f"{entry.spec} · {entry.task}")
        self._get_cell = partial(state.get_cell, entry.task, entry.spec)
        self._repeat, self._repeat_count = entry.repeat, state.plan.repeats
        self.run_view = RunView(state, store, lambda: self._get_cell().get(self._repeat))
        self.run_view.page = page
        self._state = state
        self._refresh_timer = RefreshTimer(self, self._sync_view)

    def compose_content(self) -> ComposeResult:
        yield self.run_view

    def build_buttons(self) -> Sequence[BarChip]:
        repeat_chip = build_key_chip("←/→", f"Repeat {self._repeat} of {self._repeat_count}", "screen.step_repeat(1)")
        return [*([repeat_chip] if self._repeat_count > 1 else []), *super().build_buttons()]

    def on_mount(self) -> None:
        self.query_one("#frame").styles.height = "100%"
        self._sync_view()

    def action_show_page(self, page: str) -> None:
        self.run_view.action_show_page(page)

    def action_step_repeat(self, direction: int) -> None:
        self._repeat = (self._repeat - 1 + direction) % self._repeat_count + 1
        self.button_bar.set_chips(self.build_buttons())
        self._sync_view()

    def _sync_view(self) -> None:
        self._refresh_timer.set_running(self._state.is_running)
        self.run_view.sync_view()
