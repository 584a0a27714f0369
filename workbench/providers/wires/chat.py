"""Chat Completions requests."""

from collections.abc import Iterable, Iterator
from typing import Any

lazy from openai.types import chat
lazy from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from workbench.core.cancellation import CancelToken
from workbench.core.messages import AssistantMessage, Json, Message, ReasoningPart, ToolResult, UserMessage
from workbench.core.request import ModelRequest, ToolSpec
from workbench.providers.caching.boundary import find_boundary_index
from workbench.providers.compat.tool_formats import encode_function, encode_openai_function
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.openai_format import encode_tool_call, to_dict
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.base import OPENAI_REASONING_MODEL_PATTERN, TOOL_CHOICE_MODES, HttpWire
from workbench.providers.wires.chat_reader import ChatReader

_PLACEHOLDER_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatWire(HttpWire):
    supports_result_images = False

    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        headers = (
            {"x-session-id": request.cache_key} if request.cache_key and self.endpoint.quirks.session_header else None
        )
        with self.post_request("/chat/completions", self._build_body(request), draft, cancel, headers) as events:
            ChatReader(draft).read_events(events)

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        is_legacy_format = self.endpoint.model.tool_mode == "functions"
        return tool_choice != "required" if is_legacy_format else super().can_send_tool_choice(tool_choice)

    def _build_body(self, request: ModelRequest) -> Json:
        """Return the standard fields, with the vendor's own additions."""
        model = self.endpoint.model
        body: Json = {"stream": model.stream, **self._build_standard_fields(request)}
        if self.endpoint.quirks.nested_effort and body.pop("reasoning_effort"):
            body["reasoning"] = {"effort": model.effort}
        if search_tool_type := self.get_search_tool_type(request):
            body["tools"] = [*body.get("tools", ()), {"type": search_tool_type}]
        return body

    def _build_standard_fields(self, request: ModelRequest) -> CompletionCreateParamsBase:
        model, quirks = self.endpoint.model, self.endpoint.quirks
        output_limit = model.max_output_tokens or quirks.default_max_output_tokens
        uses_completion_limit = quirks.max_completion_tokens or (
            OPENAI_REASONING_MODEL_PATTERN.match(model.name) and not quirks.nested_effort
        )
        fields: CompletionCreateParamsBase = {
            "model": model.vendor.find_route(model.name).name_prefix + model.name,
            "stream_options": {"include_usage": True} if model.stream else None,
            "max_completion_tokens": output_limit if uses_completion_limit else None,
            "max_tokens": None if uses_completion_limit else output_limit,
            "reasoning_effort": model.effort,
            "prompt_cache_key": request.cache_key if quirks.cache_key else None,
            "messages": self._build_messages(request),
        }
        if request.tools and model.tool_mode == "functions":
            _add_legacy_function_fields(fields, request)
        elif request.tools:
            self._add_tool_fields(fields, request)
        return fields

    def _build_messages(self, request: ModelRequest) -> list[Any]:
        model = self.endpoint.model
        encode = _encode_legacy_messages if model.tool_mode == "functions" else self._encode_messages
        messages = encode_system_message(request) + self.encode_history(request, encode)
        if self.endpoint.quirks.explicit_claude_cache and "claude" in model.name:
            boundary = find_boundary_index(messages, request.cache_plan, lambda entry: [entry.get("tool_call_id")])
            for index in {0, boundary or 0, len(messages) - 1}:
                messages[index] = _add_cache_control(messages[index])
        return messages

    def _add_tool_fields(self, fields: CompletionCreateParamsBase, request: ModelRequest) -> None:
        choice = request.tool_choice
        fields["tools"] = encode_function_tools(request.tools, self.endpoint)
        fields["tool_choice"] = TOOL_CHOICE_MODES.get(choice) or {"type": "function", "function": {"name": choice}}
        if request.parallel_tool_calls is not None:
            fields["parallel_tool_calls"] = request.parallel_tool_calls

    def _encode_messages(self, messages: Iterable[Message]) -> Iterator[Json]:
        for message in messages:
            yield self._encode_assistant_message(message) if isinstance(message, AssistantMessage) else to_dict(message)

    def _encode_assistant_message(self, message: AssistantMessage) -> Json:
        entry: Json = {"role": "assistant", "content": message.text or None}
        if calls := [call.extra | encode_tool_call(call) for call in message.calls]:
            if self.endpoint.quirks.thought_signatures:
                calls[0] = _PLACEHOLDER_SIGNATURE | calls[0]
            entry["tool_calls"] = calls
        for part in message.parts:
            if isinstance(part, ReasoningPart):
                entry |= part.extra.get("echo", {})
                if calls and "field" in part.extra:  # needed between calls, but some servers reject it after an answer
                    entry[part.extra["field"]] = part.text
                elif calls and (tag := part.extra.get("tag")):
                    entry["content"] = f"<{tag}>{part.text}</{tag}>\n\n{message.text}"
                elif "content_block" in part.extra:  # Mistral
                    entry["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": part.text}]}]
                    entry["content"] += [{"type": "text", "text": message.text}] if message.text else []
        if self.endpoint.quirks.reasoning_on_every_reply:
            entry["reasoning_content"] = message.reasoning
        return entry


def encode_function_tools(
    tools: Iterable[ToolSpec], endpoint: ModelEndpoint
) -> list[chat.ChatCompletionFunctionToolParam]:
    return [{"type": "function", "function": encode_openai_function(tool, endpoint)} for tool in tools]


def encode_system_message(request: ModelRequest) -> list[Json]:
    return [{"role": "system", "content": request.system}] if request.system else []


def _add_legacy_function_fields(fields: CompletionCreateParamsBase, request: ModelRequest) -> None:
    mode = TOOL_CHOICE_MODES.get(request.tool_choice)
    fields["functions"] = [encode_function(tool) for tool in request.tools]
    fields["function_call"] = mode if mode in ("auto", "none") else {"name": request.tool_choice}


def _encode_legacy_messages(messages: Iterable[Message]) -> Iterator[Json]:
    """Encode `messages` in the legacy `functions` format: one call per message, each followed by its result."""
    text = ""
    calls: dict[str, Json] = {}
    for message in messages:
        if isinstance(message, UserMessage):
            yield to_dict(message)
        elif isinstance(message, ToolResult):
            function = calls[message.call_id]
            yield {"role": "assistant", "content": text or None, "function_call": function}
            yield {"role": "function", "name": function["name"], "content": message.text}
            text = ""
        else:
            text, calls = message.text, {call.id: encode_tool_call(call)["function"] for call in message.calls}
            if not calls:
                yield {"role": "assistant", "content": text}


def _add_cache_control(message: Json) -> Json:
    content = message["content"]
    *parts, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return message | {"content": [*parts, last | {"cache_control": {"type": "ephemeral"}}]}
