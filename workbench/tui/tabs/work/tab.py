"""The Work tab: the conversation and the prompt, with the timeline and preview beside them."""

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from workbench.config.schema import LayoutSettings
from workbench.core.text import truncate_line
from workbench.tui.render.styled_text import ScreenRow, clip_spans
from workbench.tui.render.tool_call_block import ToolCallBlock
from workbench.tui.state.transcript import TranscriptState
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.work.inspector import StepInspector
from workbench.tui.tabs.work.split_view import SplitView
from workbench.tui.tabs.work.task_list import TaskList
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.canvas import RowCanvas
from workbench.tui.widgets.conversation_view import ConversationView
from workbench.tui.widgets.prompt_input import PromptInput

_MAX_QUEUED_ROWS = 3


class PromptQueue(RowCanvas):
    """The prompts that were sent during a turn and have not yet been delivered to the model."""

    def __init__(self) -> None:
        super().__init__()
        self.prompts: list[str] = []

    def add_prompt(self, prompt: str) -> None:
        self.prompts.append(prompt)
        self._update_height()

    def remove_prompt(self, prompt: str) -> None:
        self.prompts.remove(prompt)
        self._update_height()

    def pop_prompts(self, count: int | None = None) -> list[str]:
        """Remove and return the first `count` prompts, or all of them if `count` is None."""
        popped = self.prompts[:count]
        del self.prompts[:count]
        if popped:
            self._update_height()
        return popped

    def render_rows(self) -> list[ScreenRow]:
        numbered = list(enumerate(self.prompts, 1))[-_MAX_QUEUED_ROWS:]
        lines = (
            [(f"  queued {number}  ", "warning"), (truncate_line(text, 300), "muted")] for number, text in numbered
        )
        return [ScreenRow(tuple(clip_spans(line, self.size.width))) for line in lines]

    def _update_height(self) -> None:
        self.styles.height = min(len(self.prompts), _MAX_QUEUED_ROWS)
        self.refresh_rows()


class WorkTab(BaseTab):
    """The tab that contains the conversation, the inspector, the task list and the prompt."""

    BINDINGS = [
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(self, transcript: TranscriptState, prompt: PromptInput, layout: LayoutSettings) -> None:
        super().__init__(id="work")
        self.conversation = ConversationView(transcript.blocks, auto_scroll=True)
        self.inspector = StepInspector(transcript.timeline)
        self.split_view = SplitView(
            self.conversation.wrap_in_frame("Conversation", id="conversation"), self.inspector, layout
        )
        self.tasks = TaskList(transcript.timeline)
        self.prompt_queue = PromptQueue()
        self.prompt = prompt

    def compose(self) -> ComposeResult:
        yield self.split_view
        yield self.tasks
        yield self.prompt_queue
        yield Container(self.prompt, id="draft", classes="pane")

    def sync_view(self) -> None:
        self.conversation.refresh_rows()
        self.inspector.sync_view()
        self.tasks.sync_view()

    def take_focus(self) -> None:
        if self.split_view.is_zoomed and (self.has_class("narrow") or not self.conversation.region.area):
            self.split_view.toggle_zoom()  # otherwise the pane to focus would stay hidden
        (self.inspector.timeline if self.has_class("timeline") else self.prompt).focus()

    def action_page(self, direction: int) -> None:
        focused = self.screen.focused
        (focused if isinstance(focused, BlockView) else self.conversation).action_page(direction)

    def on_key(self, event: events.Key) -> None:
        """Forward a printable key to the prompt, unless the focused pane has a binding for it."""
        if event.is_printable and event.key not in self.screen.active_bindings:
            event.stop()
            self.screen.set_focus(self.prompt)
            self.prompt.process_key(event)

    def on_paste(self, event: events.Paste) -> None:
        self.screen.set_focus(self.prompt)
        self.prompt.paste_text(event.text)

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if isinstance(message.block, ToolCallBlock):
            self.inspector.select_step(message.block.step)
