"""Anthropic Messages replies."""

from collections.abc import Iterator

from workbench.core.events import StopReason
from workbench.core.messages import Json
from workbench.core.usage import TokenUsage
from workbench.providers.errors import AttemptError
from workbench.providers.http.framing import parse_json_or_text
from workbench.providers.openai_format import serialize_arguments
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder
from workbench.providers.wires.usage import read_count

_STOP_REASONS: dict[str, StopReason] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}


class MessagesReader:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_parts: dict[int, PartBuilder] = {}
        self._usage_counts: Json = {}
        self._initial_usage, self._initial_search_count = builder.usage, builder.search_count
        self._stop_reason = ""

    @property
    def is_paused(self) -> bool:
        return self._stop_reason == "pause_turn"

    def read_events(self, events: Iterator[Json]) -> None:
        for event in events:
            match event.get("type"):
                case "content_block_delta":
                    self._read_delta(event.get("index", 0), event["delta"])
                case "content_block_start":
                    self._start_block(event.get("index", 0), event["content_block"])
                case "content_block_stop":
                    self._end_block(event.get("index", 0))
                case "message_start":
                    if self._open_parts:
                        raise AttemptError("interrupted", "a second reply began inside the first")
                    self._read_message(event["message"])
                case "message_delta":
                    self._update_usage(event.get("usage"))
                    self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                case "message":
                    self._read_message(event)
                    return self._set_stop_reason()
                case "message_stop":
                    return self._set_stop_reason()
        return None

    def _read_message(self, message: Json) -> None:
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)
            self._end_block(index)
        self._update_usage(message.get("usage"))
        self._stop_reason = message.get("stop_reason") or ""

    def _set_stop_reason(self) -> None:
        self._builder.stop = None if self.is_paused else _STOP_REASONS.get(self._stop_reason, "end_turn")

    def _start_block(self, index: int, block: Json) -> None:
        builder = self._builder
        if block["type"] == "text":
            builder.text(block.get("text") or "")
            for citation in block.get("citations") or ():
                builder.add_citation(citation)
        elif block["type"] == "thinking":
            self._open_parts[index] = builder.open_part("reasoning")
            self._read_delta(index, {"type": "thinking_delta", "thinking": block.get("thinking") or ""})
            self._read_delta(index, {"type": "signature_delta", "signature": block.get("signature")})
        elif block["type"] == "tool_use":
            self._open_parts[index] = builder.open_call(block.get("id") or "", block["name"])
            builder.append_chunk(self._open_parts[index], serialize_arguments(block.get("input") or None))
        else:
            self._open_parts[index] = builder.open_part("opaque", {"block": block})

    def _read_delta(self, index: int, delta: Json) -> None:
        match delta.get("type"):
            case "text_delta":
                self._builder.text(delta["text"])
            case "input_json_delta":
                self._builder.append_chunk(self._open_parts[index], delta["partial_json"])
            case "thinking_delta":
                self._builder.append_chunk(self._open_parts[index], delta["thinking"])
            case "signature_delta" if delta["signature"]:
                extra = self._open_parts[index].extra
                extra["signature"] = extra.get("signature", "") + delta["signature"]
            case "citations_delta":
                self._builder.add_citation(delta["citation"])

    def _end_block(self, index: int) -> None:
        part = self._open_parts.pop(index, None)
        if part and part.kind == "opaque" and part.chunks:
            part.extra["block"]["input"] = parse_json_or_text("".join(part.chunks).encode(errors="replace"))

    def _update_usage(self, usage: Json | None) -> None:
        counts = self._usage_counts = self._usage_counts | {
            name: value for name, value in (usage or {}).items() if value is not None
        }
        cache_read, cache_write = (
            read_count(counts, "cache_read_input_tokens"),
            read_count(counts, "cache_creation_input_tokens"),
        )
        input_tokens = read_count(counts, "input_tokens") + cache_read + cache_write
        reasoning_tokens = read_count(counts.get("output_tokens_details"), "thinking_tokens")
        long_write = read_count(counts.get("cache_creation"), "ephemeral_1h_input_tokens")
        self._builder.usage = self._initial_usage + TokenUsage(
            input_tokens, cache_read, cache_write, read_count(counts, "output_tokens"), reasoning_tokens, long_write
        )
        self._builder.search_count = self._initial_search_count + read_count(
            counts.get("server_tool_use"), "web_search_requests"
        )
