"""Ollama's native API, the only one of its protocols in which a request can ask for a context window."""

from collections.abc import Iterable, Iterator

from msgspec import Raw

from workbench.core.cancellation import CancelToken
from workbench.core.messages import AssistantMessage, Json, Message, ToolResult
from workbench.core.request import ModelRequest
from workbench.core.usage import TokenUsage
from workbench.providers.errors import AttemptError
from workbench.providers.images import collect_images, encode_base64
from workbench.providers.openai_format import serialize_arguments
from workbench.providers.pricing import token_estimate
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.base import HttpWire
from workbench.providers.wires.chat import encode_function_tools, encode_system_message
from workbench.providers.wires.usage import read_count

_RESERVED_OUTPUT_TOKENS = 4096
_DEFAULT_CONTEXT_TOKENS = 131_072
_THINK_BY_EFFORT = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}


class OllamaWire(HttpWire):
    supports_result_images = False
    _model_metadata: Json | None = None
    _context_window = 8192  # it doubles and never shrinks, because each change reloads the model

    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        model = self.endpoint.model
        metadata = self._model_metadata = self._model_metadata or self.transport.fetch_json(
            "/api/show", {"model": model.name}, cancel
        )
        if "vision" not in (metadata.get("capabilities") or ["vision"]) and collect_images(request.messages):
            raise AttemptError("bad_request", "the model takes no images")  # Ollama would silently drop them
        trained_window = _get_trained_context_window(metadata.get("model_info") or {}) or _DEFAULT_CONTEXT_TOKENS
        max_window = draft.context_window = min(trained_window, model.context_window or trained_window)
        required_tokens = token_estimate.estimate_prompt_tokens(request) * 4 // 3 + (
            model.max_output_tokens or _RESERVED_OUTPUT_TOKENS
        )
        while True:
            self._context_window = min(
                max_window, max(self._context_window, token_estimate.round_up_window(required_tokens))
            )
            try:
                with self.post_request("/api/chat", self._build_body(request), draft, cancel) as events:
                    return _read_events(events, draft)
            except AttemptError as error:
                if error.kind != "context_overflow" or self._context_window == max_window or draft.parts:
                    raise
                required_tokens = self._context_window * 2

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        return tool_choice == "none"  # it has no such field, but the tools can be left out

    def _build_body(self, request: ModelRequest) -> Json:
        model = self.endpoint.model
        tools = () if request.tool_choice == "none" else request.tools
        reply_limit = {"num_predict": model.max_output_tokens} if model.max_output_tokens else {}
        return {
            "model": model.name,
            "stream": model.stream,
            "truncate": False,  # fail instead of dropping the start of the prompt
            "shift": False,
            "options": {"num_ctx": self._context_window, **reply_limit},
            "think": _THINK_BY_EFFORT.get(model.effort or "", model.effort),
            "tools": encode_function_tools(tools, self.endpoint) or None,
            "messages": encode_system_message(request) + self.encode_history(request, _encode_messages),
        }


def _get_trained_context_window(info: Json) -> int | None:
    return next((read_count(info, key) for key in info if key.endswith(".context_length")), None)


def _encode_messages(messages: Iterable[Message]) -> Iterator[Json]:
    names: dict[str, str] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            names = {call.id: call.name for call in message.calls}
            calls = [
                {"id": call.id, "function": {"name": call.name, "arguments": Raw(call.arguments)}}
                for call in message.calls
            ]
            yield {"role": "assistant", "content": message.text, "thinking": message.reasoning, "tool_calls": calls}
        elif isinstance(message, ToolResult):
            call_id = message.call_id
            yield {"role": "tool", "content": message.text, "tool_call_id": call_id, "tool_name": names[call_id]}
        else:
            images = {"images": list(map(encode_base64, message.images))} if message.images else {}
            yield {"role": "user", "content": message.text, **images}


def _read_events(events: Iterator[Json], builder: ReplyBuilder) -> None:
    for event in events:
        message = event.get("message") or {}
        if reasoning_text := message.get("thinking"):
            reasoning = builder.get_or_open_part("reasoning")
            reasoning.extra["field"] = "thinking"
            builder.append_chunk(reasoning, reasoning_text)
        builder.text(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            function = call["function"]
            builder.append_chunk(
                builder.open_call(call.get("id") or "", function["name"]),
                serialize_arguments(function.get("arguments")),
            )
        if event.get("done"):
            builder.usage = TokenUsage(
                read_count(event, "prompt_eval_count"), output_tokens=read_count(event, "eval_count")
            )
            builder.stop = "max_tokens" if event.get("done_reason") == "length" else "end_turn"
            return
