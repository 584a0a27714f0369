"""Anthropic Messages requests."""

from collections.abc import Iterable, Sequence
from typing import Any, cast
from urllib.parse import quote

from msgspec import Raw
lazy from anthropic.types import beta
lazy from anthropic.types.beta.message_create_params import MessageCreateParamsBase

from workbench.core.cancellation import CancelToken
from workbench.core.messages import (
    AssistantMessage,
    ImageAttachment,
    Json,
    Message,
    MessagePart,
    ReasoningPart,
    TextPart,
    ToolCall,
    ToolResult,
)
from workbench.core.request import ModelRequest
from workbench.providers.caching import messages as caching
from workbench.providers.caching.features import get_cache_features
from workbench.providers.compat import claude
from workbench.providers.compat.tool_formats import iter_claude_tools
from workbench.providers.images import encode_base64
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.base import HttpWire, group_alternating_turns
from workbench.providers.wires.messages_reader import MessagesReader

_VERSION_HEADERS = {"anthropic-version": claude.API_VERSION}
_LEGACY_VERSION_HEADERS = {"anthropic-version": "2023-06-01"}
_MAX_PAUSES = 8


class MessagesWire(HttpWire):
    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        model, path = self.endpoint.model, "/messages"
        body: Json = {"stream": model.stream, **self._build_body(request)}
        caching.add_breakpoints(body, request.cache_plan, features := get_cache_features(self.endpoint))
        configurations = caching.apply_updates(body, request, features, _encode_turns)
        if self.endpoint.quirks.model_in_path:
            path = f"/{quote(body.pop('model'), safe='@')}:{'streamRawPredict' if model.stream else 'rawPredict'}"
            body["anthropic_version"] = claude.API_VERSION
        headers, history = self._build_headers(body), body["messages"]
        for _ in range(_MAX_PAUSES):  # a paused web search resumes when the partial reply is sent back
            reader = MessagesReader(draft)
            with self.post_request(path, body, draft, cancel, headers) as events:
                reader.read_events(events)
            if not reader.is_paused:
                break
            body["messages"] = [*history, {"role": "assistant", "content": _encode_parts(draft.build_parts())}]
        else:
            draft.stop = "max_tokens"
        configurations.record_configuration(draft)

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        return (
            tool_choice == "none" or self._generation < claude.THINKING_BINDING_SINCE
        ) and super().can_send_tool_choice(tool_choice)

    @property
    def _generation(self) -> claude.ModelGeneration:
        return claude.parse_generation(self.endpoint.model.name)

    def _build_headers(self, body: Json) -> dict[str, str]:
        if self.endpoint.quirks.old_version_for_old_claude and self._generation < (4, 7):
            return _LEGACY_VERSION_HEADERS
        betas = claude.list_thinking_betas(body)
        betas += caching.list_update_betas(get_cache_features(self.endpoint))
        return _VERSION_HEADERS | ({"anthropic-beta": ",".join(betas)} if betas else {})

    def _build_body(self, request: ModelRequest) -> MessageCreateParamsBase:
        model = self.endpoint.model
        max_tokens = model.max_output_tokens or claude.get_max_output_tokens(model.name) or 8192
        body: MessageCreateParamsBase = {
            "model": model.name,
            "max_tokens": max_tokens,
            "messages": self.encode_history(request, _encode_turns),
        }
        if request.tool_choice in ("auto", "none") or not request.tools:  # a forced call excludes thinking
            body = {
                **body,
                **claude.build_thinking_fields(model.name, model.effort, max_tokens, self.endpoint.quirks.rejects),
            }
        if tools := self._build_tools(request):
            body["tools"], body["tool_choice"] = tools, _encode_tool_choice(request)
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system}]
        return body

    def _build_tools(self, request: ModelRequest) -> list[beta.BetaToolUnionParam]:
        tools: list[beta.BetaToolUnionParam] = [*iter_claude_tools(request.tools, self.endpoint)]
        if search_tool_type := self.get_search_tool_type(request):
            tools.append(cast("beta.BetaToolUnionParam", {"type": search_tool_type, "name": "web_search"}))
        return tools


def _encode_tool_choice(request: ModelRequest) -> beta.BetaToolChoiceParam:
    choice: beta.BetaToolChoiceAutoParam | beta.BetaToolChoiceAnyParam | beta.BetaToolChoiceToolParam
    if request.tool_choice == "none":
        return {"type": "none"}
    if request.tool_choice == "auto" or not request.tools:
        choice = {"type": "auto"}
    elif request.tool_choice == "required":
        choice = {"type": "any"}
    else:
        choice = {"type": "tool", "name": request.tool_choice}
    if request.parallel_tool_calls is False:
        choice["disable_parallel_tool_use"] = True
    return choice


def _encode_turns(messages: Iterable[Message]) -> list[Json]:
    return group_alternating_turns(_encode_content, messages)


def _encode_content(message: Message) -> Sequence[beta.BetaContentBlockParam]:
    if isinstance(message, AssistantMessage):
        return _encode_parts(message.parts)
    blocks: list[beta.BetaImageBlockParam | beta.BetaTextBlockParam] = [
        *map(_encode_image, message.images),
        {"type": "text", "text": message.text},
    ]
    if isinstance(message, ToolResult):
        content = blocks if message.images else message.text
        is_error = message.is_error and not message.images  # a failure may hold only text
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": content, "is_error": is_error}]
    return blocks


def _encode_image(image: ImageAttachment) -> beta.BetaImageBlockParam:
    media_type: Any = image.media_type  # a library caller may pass any type
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": encode_base64(image)}}


def _encode_parts(parts: Iterable[MessagePart]) -> list[beta.BetaContentBlockParam]:
    blocks: list[beta.BetaContentBlockParam] = []
    for part in parts:
        if isinstance(part, TextPart):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, ToolCall):
            arguments = cast("Json", Raw(part.arguments))  # already encoded
            blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": arguments})
        elif isinstance(part, ReasoningPart) and "signature" in part.extra:
            blocks.append({"type": "thinking", "thinking": part.text, "signature": part.extra["signature"]})
        elif "block" in part.extra:
            blocks.append(part.extra["block"])
    return blocks
