"""One candidate's column in a comparison: its transcript above its timeline."""

from collections.abc import Callable

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message_pump import MessagePump

from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.compare.results_table import format_token_usage
from workbench.core import events
from workbench.core.formatting import format_duration, format_total_cost
from workbench.core.text import truncate_line
from workbench.tui.event_queue import EventQueue
from workbench.tui.render.command_output import split_terminal_lines
from workbench.tui.render.diff import build_diff_blocks
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock, escape_unprintable
from workbench.tui.state.transcript import TranscriptState
from workbench.tui.tabs.compare.results_rows import format_candidate_status, mask_blind_error
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, ChipBar
from workbench.tui.widgets.conversation_view import ConversationView

_MAX_CHECK_OUTPUT_LINES = 4


class CandidateColumn(Vertical):
    DEFAULT_CSS = """
    CandidateColumn { width: 1fr; padding-left: 1; border: round $border-blurred; border-title-color: $text-muted; }
    CandidateColumn { border-subtitle-color: $primary; }
    CandidateColumn.chosen { border: round $primary; border-title-color: $primary; border-title-style: bold; }
    CandidateColumn > ChipBar { offset-x: -1; }
    CandidateColumn > .words { height: 1fr; }
    CandidateColumn > .steps { height: 25%; max-height: 8; border-top: solid $border-blurred; }
    """

    def __init__(
        self, pump: MessagePump, comparison: Comparison, candidate: CandidateRun, on_update: Callable[[], None]
    ) -> None:
        super().__init__()
        self.candidate = candidate
        self.transcript = TranscriptState(show_summaries=False)
        self.conversation = ConversationView(self.transcript.blocks, auto_scroll=True)
        self.event_queue = EventQueue(pump, self._apply_events)
        self._comparison, self._handle_update = comparison, on_update
        self._timeline = BlockView(self.transcript.timeline.rows, auto_scroll=True)
        self._metrics_bar = ChipBar()
        self._shown_check_result: object = None
        self.conversation.can_focus = self._timeline.can_focus = False
        candidate.listener = self.event_queue.put

    def compose(self) -> ComposeResult:
        yield self._metrics_bar
        yield self.conversation.wrap_in_frame(classes="words")
        yield self._timeline.wrap_in_frame(classes="steps")

    def sync_view(self) -> None:
        candidate, number = self.candidate, self._comparison.candidates.index(self.candidate) + 1
        if (
            title := Content(escape_unprintable(f"{number} {self._comparison.get_display_name(candidate)}"))
        ).plain != self.border_title:
            self.border_title = title
        if candidate.check_result and candidate.check_result is not self._shown_check_result:
            self._shown_check_result = candidate.check_result
            self.event_queue.flush()
            self.transcript.blocks += self._build_check_blocks()
        metrics = [
            (format_duration(candidate.elapsed_s), 1),
            (format_token_usage(candidate), 3),
            (format_total_cost(candidate.result.meters), 2),
        ]
        self._metrics_bar.set_chips(
            [BarChip([format_candidate_status(candidate)])],
            [BarChip([(text, "muted")], drop_priority=rank) for text, rank in metrics],
        )
        self.conversation.refresh_rows()
        self._timeline.refresh_rows()

    def _apply_events(self, batch: list[events.Event]) -> None:
        for event in batch:
            if visible_event := self._anonymize_event(event) if self._comparison.is_blind else event:
                self.transcript.apply_event(visible_event)
        self.conversation.refresh_rows()
        if any(event.is_persistent for event in batch):
            self._handle_update()

    def _build_check_blocks(self) -> list[ContentBlock]:
        check_result = self.candidate.check_result
        assert check_result
        if check_result.needs_review:
            heading = WrappedTextBlock(
                [(check_result.status_text.capitalize(), "bold warning")], bullet=("◆ ", "warning"), gap=True
            )
            return [heading, *build_diff_blocks(self.candidate.check_diffs)]
        marker, style = ("✓ ", "success") if check_result.passed else ("✗ ", "error")
        tail = [
            line
            for line in split_terminal_lines(check_result.output[-2000:].removeprefix("(no output)"))
            if line.strip(" -=")
        ][-_MAX_CHECK_OUTPUT_LINES:]
        lines = (WrappedTextBlock([(truncate_line(line, 120), "muted")], bullet=("  │ ", "faint")) for line in tail)
        return [
            WrappedTextBlock(
                [(f"Check {check_result.status_text}", f"bold {style}")], bullet=(marker, style), gap=True
            ),
            *lines,
        ]

    def _anonymize_event(self, event: events.Event) -> events.Event | None:
        match event:
            case events.RequestStarted():
                return replace(event, provider="", model="")
            case events.RequestFinished() | events.TurnFinished():
                return replace(event, error=mask_blind_error(self._comparison, event.error))
            case events.Retrying():
                return replace(event, reason="The request failed.")
            case events.Notice() | events.ContextAdded():
                return None  # these would reveal the provider or the skill
        return event
