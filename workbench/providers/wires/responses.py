"""OpenAI Responses requests. Nothing is stored at the provider: each request carries the whole history."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, cast

lazy from openai.types import responses
lazy from openai.types.responses.response_create_params import ResponseCreateParamsBase
lazy from openai.types.shared_params import Reasoning

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json, Message, MessagePart, TextPart, ToolCall, ToolResult, UserMessage
from workbench.core.request import ModelRequest
from workbench.providers.caching import responses as caching
from workbench.providers.caching.features import get_cache_features
from workbench.providers.compat.tool_formats import encode_responses_tool
from workbench.providers.images import to_data_url
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.base import OPENAI_REASONING_MODEL_PATTERN, TOOL_CHOICE_MODES, HttpWire
from workbench.providers.wires.responses_reader import CUSTOM_CALL_TYPE, PATCH_CALL_TYPE, ResponsesReader


class ResponsesWire(HttpWire):
    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        model, quirks = self.endpoint.model, self.endpoint.quirks
        body: Json = {"stream": model.stream, **self._build_body(request)}
        caching.add_cache_options(body, request.cache_plan, features := get_cache_features(self.endpoint))
        configurations = caching.apply_updates(body, request, features, lambda messages: [*_encode_messages(messages)])
        if request.system and quirks.developer_message:
            body["input"].insert(0, {"type": "message", "role": "developer", "content": request.system})
        else:
            body["instructions"] = request.system or None
        with self.post_request("/responses", body, draft, cancel) as events:
            ResponsesReader(draft).read_events(events)
        configurations.record_configuration(draft)

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        return tool_choice == "none" or super().can_send_tool_choice(tool_choice)  # the tools can always be left out

    def _build_body(self, request: ModelRequest) -> ResponseCreateParamsBase:
        model, quirks = self.endpoint.model, self.endpoint.quirks
        return {
            "model": model.name,
            "store": False,
            "max_output_tokens": model.max_output_tokens,
            "reasoning": self._build_reasoning_fields() or None,
            "include": ["reasoning.encrypted_content"] if quirks.ask_for_encrypted_reasoning else None,
            "prompt_cache_key": request.cache_key if quirks.cache_key else None,
            **self._build_tool_fields(request),
            "input": self.encode_history(request, _encode_messages),
        }

    def _build_reasoning_fields(self) -> Reasoning:
        model = self.endpoint.model
        fields: Reasoning = {}
        if (
            OPENAI_REASONING_MODEL_PATTERN.search(model.name)
            and "reasoning.summary" not in self.endpoint.quirks.rejects
        ):
            fields["summary"] = "auto"
        if model.effort:
            fields["effort"] = model.effort
        return fields

    def _build_tool_fields(self, request: ModelRequest) -> ResponseCreateParamsBase:
        tools = [encode_responses_tool(tool, self.endpoint) for tool in request.tools]
        if search_tool_type := self.get_search_tool_type(request):
            tools.append(cast("responses.ToolParam", {"type": search_tool_type}))
        choice = request.tool_choice
        if not tools or (choice == "none" and "tool_choice" in self.endpoint.quirks.rejects):
            return {}
        return {
            "tools": tools,
            "tool_choice": TOOL_CHOICE_MODES.get(choice) or {"type": "function", "name": choice},
            "parallel_tool_calls": request.parallel_tool_calls,
        }


def _encode_messages(messages: Iterable[Message]) -> Iterator[responses.ResponseInputItemParam]:
    call_types: dict[str, str | None] = {}  # by call ID
    for message in messages:
        if isinstance(message, UserMessage):
            yield {"type": "message", "role": "user", "content": _encode_content(message)}
        elif isinstance(message, ToolResult):
            yield _encode_result(message, call_types.get(message.call_id))
        else:
            call_types |= {call.id: call.extra.get("type") for call in message.calls}
            yield from _encode_parts(message.parts)


def _encode_content(message: UserMessage | ToolResult) -> str | list[Any]:
    images: list[responses.ResponseInputImageParam] = [
        {"type": "input_image", "image_url": to_data_url(image), "detail": "auto"} for image in message.images
    ]
    text: responses.ResponseInputTextParam = {"type": "input_text", "text": message.text}
    return [*images, text] if images else message.text


def _encode_result(result: ToolResult, call_type: str | None) -> responses.ResponseInputItemParam:
    if call_type == PATCH_CALL_TYPE:
        return {
            "type": "apply_patch_call_output",
            "call_id": result.call_id,
            "status": "failed" if result.is_error else "completed",
            "output": result.text,
        }
    if call_type == CUSTOM_CALL_TYPE:
        return {"type": "custom_tool_call_output", "call_id": result.call_id, "output": _encode_content(result)}
    return {"type": "function_call_output", "call_id": result.call_id, "output": _encode_content(result)}


def _encode_parts(parts: Iterable[MessagePart]) -> Iterator[responses.ResponseInputItemParam]:
    for part in parts:
        if isinstance(part, TextPart):
            item: responses.EasyInputMessageParam = {"type": "message", "role": "assistant", "content": part.text}
            if "phase" in part.extra:
                item["phase"] = part.extra["phase"]
            yield item
        elif isinstance(part, ToolCall):
            yield _encode_call(part)
        elif "item" in part.extra:
            yield part.extra["item"]


def _encode_call(call: ToolCall) -> responses.ResponseInputItemParam:
    if call.extra.get("type") == PATCH_CALL_TYPE:
        operation = json.loads(call.arguments).get("operation", {})
        return {"type": "apply_patch_call", "call_id": call.id, "status": "completed", "operation": operation}
    if call.extra.get("type") == CUSTOM_CALL_TYPE:
        text = json.loads(call.arguments).get("input", "")
        return {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": text}
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
