"""Builds the transcript's content blocks from events."""

from collections.abc import Sequence

from workbench.core import events
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import format_compact_number
from workbench.core.messages import AssistantMessage
from workbench.core.text import format_count, truncate_line
from workbench.tui.render.markdown_stream import MarkdownChunk, MarkdownStream, build_markdown_blocks
from workbench.tui.render.styled_text import ContentBlock
from workbench.tui.render.tool_call_block import ToolCallBlock
from workbench.tui.render.transcript_blocks import (
    CollapsibleBlock,
    PromptBlock,
    RetryBlock,
    build_notice_block,
    build_turn_summary,
    format_forwarded_port,
    format_job_end,
)
from workbench.tui.state.timeline import TimelineState
lazy from workbench.tui.render.findings import build_review_result_blocks

_END_MESSAGES = {
    "cancelled": "Cancelled.",
    "max_turns": "The turn limit was reached, so the model had to answer. Send a message to continue.",
    "max_tokens": "The reply reached the output limit and was cut off.",
    "refusal": "The model declined to answer.",
}


class TranscriptState:
    """The content blocks of a conversation, updated by `apply_event`."""

    def __init__(self, show_summaries: bool = True) -> None:
        self._show_summaries = show_summaries  # whether a turn ends with its time and cost
        self.timeline = TimelineState()
        self.blocks: list[ContentBlock] = []
        self.last_answer = ""
        self.turn_starts: dict[str, int] = {}
        self._reviews: dict[int, events.ReviewFinished] = {}  # by the index of their first block
        self._is_internal_turn = False
        self._welcome_block_count = 0  # how many blocks at the top are the welcome
        self._retry: RetryBlock | None = None
        self._open_reply()

    @property
    def latest_review(self) -> events.ReviewFinished | None:
        return next(reversed(self._reviews.values()), None)

    def set_welcome(self, welcome: Sequence[ContentBlock]) -> None:
        """Show the `welcome` blocks at the top of the transcript until the first turn starts."""
        if not self.timeline.turns:
            self.blocks[: self._welcome_block_count], self._welcome_block_count = welcome, len(welcome)

    def apply_event(self, event: events.Event) -> None:
        calls_before = len(self.timeline.reply_calls)
        self.timeline.apply_event(event)
        match event:
            case _ if event.parent and not isinstance(event, events.Notice):
                pass
            case events.TextDelta():
                self._markdown.append_text(event.text)
                self._show_reply(self._markdown.blocks)
            case events.ReasoningDelta():
                self._reasoning.text += event.text
                self._show_reply(self._markdown.blocks)
            case events.CallDelta() if event.index >= calls_before:
                self._show_reply(self._markdown.blocks)
            case events.RequestStarted(purpose=purpose) if purpose == AGENT_PURPOSE:
                self._stop_countdown()
                self._open_reply()
            case events.RequestFinished(purpose=purpose) if purpose == AGENT_PURPOSE:
                self._close_reply(event.message or AssistantMessage(()))
            case events.TurnStarted():
                del self.blocks[: self._welcome_block_count]
                self._welcome_block_count = 0
                self.turn_starts[event.id] = len(self.blocks)
                self.blocks.append(PromptBlock(event.prompt))
                self._is_internal_turn = event.chore
            case events.SteeringMessageSent():
                self.blocks.append(PromptBlock(event.text))
            case events.CallProposed() if self._is_internal_turn:
                self.blocks.append(ToolCallBlock(self.timeline.reply_calls[-1], gap=True, max_output_lines=20))
            case events.Compacted():
                label = (
                    f"Compacted from {format_compact_number(event.tokens_before)} "
                    f"to {format_compact_number(event.tokens_after)} tokens"
                )
                self.blocks.append(CollapsibleBlock(label, event.summary or "Old tool output was truncated."))
            case events.OutputMasked():
                saved_tokens = format_compact_number(event.tokens_before - event.tokens_after)
                label = f"Masked {format_count(len(event.call_ids), 'old tool result')}, {saved_tokens} tokens"
                self.blocks.append(CollapsibleBlock(label, "This lowers the cost. The model can recall any of them."))
            case events.ContextAdded(is_hint=False):
                self.blocks.append(CollapsibleBlock(" · ".join(filter(None, [event.label, event.reason])), event.text))
            case events.ReviewFinished():
                self._reviews[len(self.blocks)] = event
                self.blocks += build_review_result_blocks(event)
            case events.Retrying():
                if self.blocks[-1:] == [self._retry] and event.attempt > 2:
                    self.blocks.pop()  # the attempts of one request share a block
                self._retry = RetryBlock(event)
                self.blocks.append(self._retry)
            case events.Notice():
                self.blocks.append(build_notice_block(event.text, event.level))
            case events.JobFinished():
                text = f"Job {event.job_id} {format_job_end(event)}: {truncate_line(event.command, 200)}"
                self.blocks.append(build_notice_block(text, "warning" if event.exit_status else "info"))
            case events.PortForwarded():
                self.blocks.append(build_notice_block(format_forwarded_port(event.port, event.host_port)))
            case events.TurnFinished():
                self._close_turn(event)
            case events.ConversationRewound():
                del self.blocks[self.turn_starts[event.turn_id] :]
                self._reviews = {index: review for index, review in self._reviews.items() if index < len(self.blocks)}

    def _open_reply(self) -> None:
        self._reasoning = CollapsibleBlock("Reasoning")
        self._markdown = MarkdownStream()
        self._reply = range(len(self.blocks), len(self.blocks))  # notices may be appended while it streams

    def _close_reply(self, message: AssistantMessage) -> None:
        """Replace the streamed blocks with `message`, so that a retry duplicates no text and a replay is identical."""
        self._reasoning.text = message.reasoning
        self.last_answer = message.text or self.last_answer
        self._show_reply(build_markdown_blocks(message.text) if message.text.strip() else [])
        self._open_reply()

    def _show_reply(self, chunks: list[MarkdownChunk]) -> None:
        start = self._reply.start
        text_blocks: list[ContentBlock] = [self._reasoning] if self._reasoning.text.strip() else []
        text_blocks += chunks if chunks and (len(chunks) > 1 or chunks[0].text) else []
        calls = self.timeline.reply_calls
        follows_a_call = not text_blocks and start > 0 and isinstance(self.blocks[start - 1], ToolCallBlock)
        call_blocks = [ToolCallBlock(step, gap=index == 0 and not follows_a_call) for index, step in enumerate(calls)]
        self.blocks[start : self._reply.stop] = [*text_blocks, *call_blocks]
        self._reply = range(start, start + len(text_blocks) + len(call_blocks))

    def _close_turn(self, event: events.TurnFinished) -> None:
        self._stop_countdown()
        if event.error:
            self.blocks.append(build_notice_block(event.error, "error"))
        elif event.reason in _END_MESSAGES:
            self.blocks.append(
                build_notice_block(_END_MESSAGES[event.reason], "info" if event.reason == "cancelled" else "warning")
            )
        if self._show_summaries and not (event.withdrawn or self._is_internal_turn or event.reason == "cancelled"):
            self.blocks.append(build_turn_summary(self.timeline.turns[-1]))

    def _stop_countdown(self) -> None:
        if self._retry:
            self._retry.is_counting_down = False
