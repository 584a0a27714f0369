"""Parses replies of Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from workbench.core.events import StopReason
from workbench.core.messages import Json
from workbench.core.usage import TokenUsage
from workbench.providers.errors import AttemptError
from workbench.providers.openai_format import serialize_arguments
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder
from workbench.providers.wires.usage import read_count

_STOP_REASONS: dict[str, StopReason] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
    "refusal": "refusal",
}


class ConverseReader:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._call: PartBuilder | None = None  # None during a tool that the server runs itself

    def read_events(self, events: Iterator[Json]) -> None:
        """Read `events`: those of a stream, or one complete response, which has the same fields."""
        for event in events:
            fields = event if "output" in event else next(iter(event.values()), {})
            blocks = fields["output"]["message"]["content"] if "output" in fields else []
            for block in blocks or [fields.get("start") or fields.get("delta") or {}]:
                self._read_block(block)
            if usage := fields.get("usage"):
                self._builder.usage = _parse_usage(usage)
            if reason := fields.get("stopReason"):
                if reason.startswith("malformed"):
                    raise AttemptError("invalid_call", reason)
                self._builder.stop = _STOP_REASONS.get(reason, "end_turn")

    def _read_block(self, block: Json) -> None:
        builder = self._builder
        for section in (block, *(block.get("citationsContent") or {}).get("content", ())):
            builder.text(section.get("text") or "")
        if call := block.get("toolUse"):
            self._read_call(call)
        reasoning = block.get("reasoningContent") or {}
        if "redactedContent" in reasoning:
            builder.open_part("opaque", reasoning)
        elif reasoning := reasoning.get("reasoningText", reasoning):
            part = builder.get_or_open_part("reasoning")
            part = builder.open_part("reasoning") if part.extra else part
            builder.append_chunk(part, reasoning.get("text") or "")
            part.extra |= {"signature": reasoning["signature"]} if reasoning.get("signature") else {}

    def _read_call(self, call: Json) -> None:
        if "name" in call:
            is_server_tool = call.get("type") == "server_tool_use"
            self._call = None if is_server_tool else self._builder.open_call(call["toolUseId"], call["name"])
        if self._call:
            self._builder.append_chunk(self._call, serialize_arguments(call.get("input")))


def _parse_usage(usage: Json) -> TokenUsage:
    cache_read, cache_write = read_count(usage, "cacheReadInputTokens"), read_count(usage, "cacheWriteInputTokens")
    input_tokens = read_count(usage, "inputTokens") + cache_read + cache_write
    return TokenUsage(input_tokens, cache_read, cache_write, read_count(usage, "outputTokens"))
