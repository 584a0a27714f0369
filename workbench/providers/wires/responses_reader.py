"""Parses OpenAI Responses replies. An item may arrive as deltas, in its done event, or only in the final response."""

import json
from collections import Counter
from collections.abc import Iterator

from workbench.core.messages import Json
from workbench.providers.errors import AttemptError
from workbench.providers.openai_format import serialize_arguments
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder
from workbench.providers.wires.usage import read_openai_usage

CUSTOM_CALL_TYPE = "custom_tool_call"  # its input is plain text, which becomes the JSON argument `input`
PATCH_CALL_TYPE = "apply_patch_call"  # its operation on one file becomes the JSON argument `operation`
_CALL_TYPES = ("function_call", CUSTOM_CALL_TYPE)
_INPUT_PREFIX, _INPUT_SUFFIX = '{"input": "', '"}'


class ResponsesReader:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._calls: dict[object, PartBuilder] = {}  # by each name that a server may use for the item
        self._open_calls: set[PartBuilder] = set()
        self._streamed_text: list[str] = []  # the deltas of the unfinished message
        self._streamed_reasoning: PartBuilder | None = None  # the unfinished reasoning item, if it came in deltas
        self._finished_counts: Counter[str] = Counter()  # by item type
        self._has_refusal = False

    def read_events(self, events: Iterator[Json]) -> None:
        for event in events:
            match event.get("type", "whole"):
                case "response.output_text.delta" | "response.refusal.delta":
                    self._streamed_text.append(event["delta"])
                    self._builder.text(event["delta"])
                case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                    self._streamed_reasoning = self._builder.get_or_open_part("reasoning")
                    self._builder.append_chunk(self._streamed_reasoning, event["delta"])
                case "response.reasoning_summary_part.added" if event.get("summary_index"):
                    self._builder.append_chunk(self._builder.get_or_open_part("reasoning"), "\n\n")
                case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
                    if call := self._calls.get(event.get("item_id")) or self._calls.get(event.get("output_index")):
                        self._builder.append_chunk(call, _escape_text(event["delta"]) if call.extra else event["delta"])
                # Perplexity announces its own search as a completed function call, and finishes it as another type.
                case "response.output_item.added" if not _is_completed_call(event["item"]):
                    self._start_item(event["item"], event.get("output_index"))
                case "response.output_item.done":
                    self._finish_item(event["item"], event.get("output_index"))
                case "response.completed" | "response.incomplete" | "response.failed" | "whole":
                    return self._finish_response(event.get("response", event))
                case "error":
                    raise AttemptError.from_response(event)
        return None

    def _start_item(self, item: Json, index: int | None = None) -> None:
        if item["type"] in _CALL_TYPES:
            call = self._open_call(item)
            self._open_calls.add(call)
            self._calls |= {name: call for name in (item.get("id"), item.get("call_id")) if name} | {index: call}
        elif item["type"] in ("message", "reasoning"):
            self._builder.open_part("text" if item["type"] == "message" else "reasoning")

    def _finish_item(self, item: Json, index: int | None = None) -> None:
        self._finished_counts[item["type"]] += 1
        if item["type"] in _CALL_TYPES:
            self._finish_call(item, index)
        elif item["type"] == PATCH_CALL_TYPE:
            self._finish_patch_call(item)
        elif item["type"] == "message":
            self._finish_message(item)
        elif item["type"] == "reasoning":
            self._finish_reasoning(item)
        elif item["type"] == "web_search_call":
            self._builder.search_count += (item.get("action") or {}).get(
                "type", "search"
            ) == "search"  # others are free
            self._builder.open_part("opaque", {"item": item})
        elif index is not None and (call := self._calls.get(index)) in self._open_calls:  # the server ran it
            self._open_calls.remove(call)
            self._builder.parts.remove(call)
        for result in item.get("results") or ():  # Perplexity lists its sources in an item of their own
            self._builder.add_citation(result)

    def _open_call(self, item: Json) -> PartBuilder:
        call = self._builder.open_call(item.get("call_id") or "", item.get("name") or "")
        if item["type"] == CUSTOM_CALL_TYPE:
            call.extra["type"] = CUSTOM_CALL_TYPE
            self._builder.append_chunk(call, _INPUT_PREFIX)
        return call

    def _finish_call(self, item: Json, index: int | None) -> None:
        names = [*filter(None, (item.get("id"), item.get("call_id"))), index]
        call = next((self._calls[name] for name in names if self._calls.get(name) in self._open_calls), None)
        if call:
            self._open_calls.remove(call)
        else:
            call = self._open_call(item)
        streamed, arguments = "".join(call.chunks), serialize_arguments(item.get("arguments"))
        if call.extra:
            suffix = "" if item.get("status") == "incomplete" else _INPUT_SUFFIX  # a truncated input must not run
            arguments = _INPUT_PREFIX + _escape_text(item.get("input") or "") + suffix
        if arguments.startswith(streamed):
            self._builder.append_chunk(call, arguments.removeprefix(streamed))

    def _finish_patch_call(self, item: Json) -> None:
        if item.get("status", "completed") == "completed":  # a truncated diff must not run
            call = self._builder.open_call(item.get("call_id") or "", "apply_patch")
            call.extra["type"] = PATCH_CALL_TYPE
            self._builder.append_chunk(call, serialize_arguments({"operation": item["operation"]}))

    def _finish_message(self, item: Json) -> None:
        contents, streamed = item.get("content") or (), "".join(self._streamed_text)
        text = "".join(content.get("text") or content.get("refusal") or "" for content in contents)
        self._streamed_text.clear()
        if text.startswith(streamed):
            self._builder.text(text.removeprefix(streamed))
        elif text and "".join((part := self._builder.get_or_open_part("text")).chunks) == streamed:
            self._builder.replace_content(part, text)  # some deltas were lost
        for content in contents:
            self._has_refusal = self._has_refusal or bool(content.get("refusal"))
            for annotation in content.get("annotations") or ():
                self._builder.add_citation(annotation)
        if item.get("phase"):
            self._builder.get_or_open_part("text").extra["phase"] = item["phase"]

    def _finish_reasoning(self, item: Json) -> None:
        part, self._streamed_reasoning = self._streamed_reasoning, None
        if part is None:
            part = self._builder.get_or_open_part("reasoning")
            part = self._builder.open_part("reasoning") if part.extra else part
            self._builder.append_chunk(
                part, "\n\n".join(section["text"] for section in item.get("summary") or item.get("content") or ())
            )
        if item.get("encrypted_content") and item.get("status") != "incomplete":
            part.extra["item"] = item

    def _finish_response(self, response: Json) -> None:
        read_openai_usage(response.get("usage") or {}, self._builder, "input", "output")
        if response.get("error") or response.get("status") == "failed":
            raise AttemptError.from_response(response.get("error") or "the response failed")
        streamed_counts = self._finished_counts.copy()
        for item in response.get("output") or ():
            streamed_counts[item["type"]] -= 1
            if streamed_counts[item["type"]] < 0:
                self._finish_item(item)
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter" or self._has_refusal:
            self._builder.stop = "refusal"
        else:
            self._builder.stop = "max_tokens" if reason or response.get("status") == "incomplete" else "end_turn"


def _escape_text(text: str) -> str:
    """Return `text` as it is written inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _is_completed_call(item: Json) -> bool:
    return (item["type"], item.get("status")) == ("function_call", "completed")
