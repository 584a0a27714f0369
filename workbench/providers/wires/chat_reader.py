"""Parses Chat Completions replies, including the variations of compatible servers."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from workbench.core.events import StopReason
from workbench.core.messages import Json
from workbench.providers.errors import AttemptError
from workbench.providers.http.framing import DONE_EVENT, parse_json_or_text
from workbench.providers.openai_format import serialize_arguments
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder
from workbench.providers.wires.usage import read_openai_usage

_STOP_REASONS: dict[str, StopReason] = {
    "length": "max_tokens",
    "model_length": "max_tokens",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "content_filter": "refusal",
    "refusal": "refusal",
    "sensitive": "refusal",
}
_FAILURE_REASONS = ("error", "network_error", "insufficient_system_resource")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_CALL_FIELDS = {"index", "id", "type", "function"}


class ChatReader:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._calls: list[PartBuilder] = []
        self._calls_by_index: dict[Any, PartBuilder] = {}
        self._has_refusal = False

    def read_events(self, chunks: Iterator[Json]) -> None:
        for chunk in chunks:
            if chunk is DONE_EVENT:
                self._builder.stop = self._builder.stop or "end_turn"
                break
            for choice in chunk.get("choices") or ():
                self._read_choice(choice)
            if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
                read_openai_usage(usage, self._builder, "prompt", "completion")
        if self._builder.stop and self._has_refusal:
            self._builder.stop = "refusal"

    def _read_choice(self, choice: Json) -> None:
        delta = choice.get("delta") or choice.get("message") or {}
        if len(delta) == 1 and type(text := delta.get("content")) is str:
            self._builder.text(text)  # nearly every chunk
        else:
            self._read_delta(delta)
        if usage := choice.get("usage"):
            read_openai_usage(usage, self._builder, "prompt", "completion")
        if choice.get("finish_reason") or ("message" in choice and "delta" not in choice):
            self._builder.stop = _parse_stop_reason(choice)

    def _read_delta(self, delta: Json) -> None:
        if field := next((name for name in _REASONING_FIELDS if delta.get(name)), None):
            self._reasoning_part.extra["field"] = field
            self._builder.append_chunk(self._reasoning_part, delta[field])
        for detail in delta.get("reasoning_details") or ():
            if "field" not in self._reasoning_part.extra:  # otherwise the details repeat that field's text
                self._builder.append_chunk(self._reasoning_part, detail.get("text") or detail.get("summary") or "")
            _merge_reasoning_detail(
                self._reasoning_part.extra.setdefault("echo", {}).setdefault("reasoning_details", []), detail
            )
        self._has_refusal = self._has_refusal or bool(delta.get("refusal"))
        self._read_content(delta.get("content") or delta.get("refusal") or "")
        calls = delta.get("tool_calls") or ()
        for position, call in enumerate(calls):
            self._read_call_delta({"index": position} | call if len(calls) > 1 else call)
        if (function := delta.get("function_call")) and any(function.values()):
            self._read_call_delta({"function": function})
        if (signature := delta.get("extra_content")) and self._calls:
            self._calls[0].extra.setdefault("extra_content", signature)
        for annotation in delta.get("annotations") or ():
            self._builder.add_citation(annotation.get("url_citation") or {})

    def _read_content(self, content: str | list[Json]) -> None:
        if isinstance(content, str):
            return self._builder.text(content)
        for part in content:
            self._builder.text(part.get("text") or "")
            if thinking := part.get("thinking"):
                self._reasoning_part.extra["content_block"] = True
                for section in [{"text": thinking}] if isinstance(thinking, str) else thinking:
                    self._builder.append_chunk(self._reasoning_part, section.get("text") or "")
        return None

    @cached_property
    def _reasoning_part(self) -> PartBuilder:
        """The reply's single reasoning part, which is inserted first even if it arrives after other parts."""
        self._builder.parts.insert(0, PartBuilder("reasoning"))
        return self._builder.parts[0]

    def _read_call_delta(self, delta: Json) -> None:
        function = delta.get("function") or {}
        call_id, name, arguments = str(delta.get("id") or ""), function.get("name") or "", function.get("arguments")
        chunk = serialize_arguments(arguments)
        call = self._find_continued_call(call_id, delta.get("index"), name, chunk)
        if call is None:
            call = self._builder.open_call(call_id, name)
            self._calls.append(call)
        self._calls_by_index[delta.get("index")] = call
        call.id = call.id or call_id
        if name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        call.extra |= {key: value for key, value in delta.items() if key not in _CALL_FIELDS and value is not None}
        self._builder.append_chunk(call, chunk)

    def _find_continued_call(self, call_id: str, index: int | None, name: str, chunk: str) -> PartBuilder | None:
        """Return the call that the arguments `chunk` continues, or None if it starts a new call."""
        call = self._calls_by_index.get(index) if index is not None else next(reversed(self._calls), None)
        if call_id and call and call.id not in ("", call_id):
            call = next((known for known in self._calls if known.id == call_id), None)
        if call is None and call_id and not name:
            call = next((known for known in self._calls if known.id == call_id), None)
        starts_new_call = (
            call and name and (chunk.lstrip().startswith("{") or name != call.name) and _has_complete_arguments(call)
        )
        return None if starts_new_call else call


def _parse_stop_reason(choice: Json) -> StopReason:
    """Return the stop reason of the finished `choice`, or raise `AttemptError` if the generation failed."""
    reason = (choice.get("finish_reason") or "").lower()
    full_reason = f"{reason} {choice.get('native_finish_reason') or ''}".strip()  # OpenRouter adds the vendor's own
    if reason in _FAILURE_REASONS or "malformed" in full_reason.lower():
        raise AttemptError.from_response(choice.get("error") or f"the model stopped with {full_reason}")
    return _STOP_REASONS.get(reason.partition(":")[0], "end_turn")  # Gemini adds a detail


def _has_complete_arguments(call: PartBuilder) -> bool:
    return isinstance(parse_json_or_text("".join(call.chunks).encode(errors="replace")), dict)


def _merge_reasoning_detail(details: list[Json], detail: Json) -> None:
    """Merge the streamed `detail` into `details`, because OpenRouter expects complete reasoning blocks back."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
        joined = (last.get(field) or "") + (detail.get(field) or "")
        last |= {key: value for key, value in detail.items() if value} | {field: joined}
    else:
        details.append(detail)
