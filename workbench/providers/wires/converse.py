"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from msgspec import Raw

from workbench.core.cancellation import CancelToken
from workbench.core.messages import (
    AssistantMessage,
    ImageAttachment,
    Json,
    Message,
    ReasoningPart,
    TextPart,
    ToolCall,
    ToolResult,
)
from workbench.core.request import ModelRequest
from workbench.providers.caching.boundary import find_boundary_index
from workbench.providers.compat import claude
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.images import encode_base64
from workbench.providers.model import Model
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.base import HttpWire, group_alternating_turns
from workbench.providers.wires.converse_reader import ConverseReader

_CACHE_POINT = {"cachePoint": {"type": "default"}}
_EAGER_STREAMING_BETA = "fine-grained-tool-streaming-2025-05-14"
_CACHING_MODEL_PATTERN = re.compile(r"nova|claude-(?!3)")


class ConverseWire(HttpWire):
    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        model = self.endpoint.model
        path = f"/model/{quote(model.name, safe='')}/converse{'-stream' if model.stream else ''}"
        with self.post_request(path, self._build_body(request), draft, cancel) as events:
            ConverseReader(draft).read_events(events)

    def can_send_tools(self, request: ModelRequest) -> bool:
        """Return False if `request` has tool results but no tools, which Converse rejects."""
        return bool(request.tools) or not any(isinstance(message, ToolResult) for message in request.messages)

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        return (
            tool_choice != "none" and claude.parse_generation(self.endpoint.model.name) < claude.THINKING_BINDING_SINCE
        )

    def _build_body(self, request: ModelRequest) -> Json:
        model = self.endpoint.model
        cache_points = [_CACHE_POINT] if _CACHING_MODEL_PATTERN.search(model.name) else []
        *turns, last = self.encode_history(request, partial(group_alternating_turns, _encode_content))
        if "claude" in model.name and (index := find_boundary_index(turns, request.cache_plan, _list_result_ids)):
            turns[index] = turns[index] | {"content": [*turns[index]["content"], *cache_points]}
        blocks = list(last["content"])
        if "text" in blocks[-1] or "claude" in model.name:  # Nova may reject a cache point after a tool result
            blocks += cache_points
        # Bedrock's default output limit may be only 4,096 tokens.
        max_tokens = model.max_output_tokens or claude.get_max_output_tokens(model.name)
        is_claude = claude.parse_generation(model.name) > (0, 0)
        fields = _build_claude_fields(self.endpoint, request, max_tokens) if is_claude else _build_effort_fields(model)
        output_config = fields.pop("output_config", None)
        return {
            "additionalModelRequestFields": fields or None,
            "system": [{"text": request.system}, *cache_points] if request.system.strip() else None,
            "inferenceConfig": {"maxTokens": max_tokens} if max_tokens else None,
            "outputConfig": output_config,
            "toolConfig": _build_tool_config(request) if request.tools else None,
            "messages": [*turns, last | {"content": blocks}],
        }


def _list_result_ids(turn: Json) -> list[str]:
    return [block["toolResult"]["toolUseId"] for block in turn["content"] if "toolResult" in block]


def _build_effort_fields(model: Model) -> Json:
    return {"output_config": {"effort": claude.normalize_effort(model.effort)}} if model.effort else {}


def _build_claude_fields(endpoint: ModelEndpoint, request: ModelRequest, max_tokens: int | None) -> Json:
    """Return the Messages fields that Converse passes on to Claude."""
    model, fields = endpoint.model, dict[str, object]()
    if not request.tools or request.tool_choice == "auto":
        fields |= claude.build_thinking_fields(model.name, model.effort, max_tokens or 4096, endpoint.quirks.rejects)
    betas = claude.list_thinking_betas(fields)
    if request.tools and claude.can_stream_eagerly(model.name, endpoint.quirks.rejects):
        betas.append(_EAGER_STREAMING_BETA)
    return fields | ({"anthropic_beta": betas} if betas else {})


def _build_tool_config(request: ModelRequest) -> Json:
    specs = (
        {"name": tool.name, "description": tool.description or tool.name, "inputSchema": {"json": tool.parameters}}
        for tool in request.tools
    )
    config: Json = {"tools": [{"toolSpec": spec} for spec in specs]}
    if (choice := request.tool_choice) != "auto":
        config["toolChoice"] = {"any": {}} if choice == "required" else {"tool": {"name": choice}}
    return config


def _encode_content(message: Message) -> list[Json]:
    if isinstance(message, AssistantMessage):
        return list(_encode_assistant_message(message))
    blocks = [*map(_encode_image, message.images), {"text": message.text}]
    if isinstance(message, ToolResult):
        return [{"toolResult": {"toolUseId": message.call_id, "content": blocks}}]
    return blocks


def _encode_image(image: ImageAttachment) -> Json:
    return {"image": {"format": image.media_type.removeprefix("image/"), "source": {"bytes": encode_base64(image)}}}


def _encode_assistant_message(message: AssistantMessage) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, TextPart):
            yield {"text": part.text}
        elif isinstance(part, ToolCall):
            yield {"toolUse": {"toolUseId": part.id, "name": part.name, "input": Raw(part.arguments)}}
        elif isinstance(part, ReasoningPart) and "signature" in part.extra:
            yield {"reasoningContent": {"reasoningText": {"text": part.text, "signature": part.extra["signature"]}}}
        elif "redactedContent" in part.extra:
            yield {"reasoningContent": part.extra}
