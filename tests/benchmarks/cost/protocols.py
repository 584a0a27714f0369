"""Reads tool calls and results from requests, and encodes replies, for the Messages and Responses protocols."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from tests.benchmarks.cost.billing import Json, Usage

REASONING = "The next step follows from the last result. " * 9  # about 100 tokens


class Reply(NamedTuple):
    id: str
    text: str = ""
    call: tuple[str, Json | str] | None = None  # a string is the input of a free-form tool


def list_tool_names(request: Json) -> set[str]:
    """Return the names of the tools in `request`, including those that its history adds."""
    tools = list(request.get("tools", ()))
    for item in _iter_items(request):
        if item.get("type") == "additional_tools":
            tools += item["tools"]
        elif item.get("type") == "tool_addition":
            tools.append(item["tool"].get("definition", item["tool"]))
    return {member.get("name", "") for tool in tools for member in tool.get("tools", [tool])}


def measure_results(request: Json) -> dict[str, int]:
    """Return the size in bytes of each tool result in `request`, by call ID."""
    results = (item for item in _iter_items(request) if item.get("type", "").endswith(("tool_result", "call_output")))
    return {item.get("tool_use_id") or item["call_id"]: len(json.dumps(item)) for item in results}


def _iter_items(request: Json) -> Iterator[Json]:
    yield from request.get("input", ())
    for message in request.get("messages", ()):
        yield from message["content"] if isinstance(message.get("content"), list) else ()


def iter_messages_events(reply: Reply, usage: Usage, model: str) -> Iterator[Json]:
    counts = {
        "input_tokens": usage.uncached,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.written + usage.long_written,
        "cache_creation": {"ephemeral_5m_input_tokens": usage.written, "ephemeral_1h_input_tokens": usage.long_written},
        "output_tokens": usage.output,
    }
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": counts}}
    thinking = [{"type": "thinking_delta", "thinking": REASONING}, {"type": "signature_delta", "signature": reply.id}]
    blocks: list[tuple[Json, list[Json]]] = [({"type": "thinking", "thinking": "", "signature": ""}, thinking)]
    if reply.call:
        block = {"type": "tool_use", "id": reply.id, "name": reply.call[0], "input": {}}
        blocks.append((block, [{"type": "input_json_delta", "partial_json": json.dumps(reply.call[1])}]))
    else:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": reply.text}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if reply.call else "end_turn"}, "usage": counts}
    yield {"type": "message_stop"}


def iter_responses_events(reply: Reply, usage: Usage, model: str) -> Iterator[Json]:
    response = {"id": f"resp_{reply.id}", "object": "response", "model": model, "output": []}
    yield {"type": "response.created", "response": response}
    reasoning = {"id": f"rs_{reply.id}", "type": "reasoning", "summary": [], "encrypted_content": REASONING}
    items = [reasoning, _build_output_item(reply)]
    for index, item in enumerate(items):
        empty_fields = {name: type(item[name])() for name in item.keys() & {"arguments", "input", "content"}}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty_fields}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    details = {
        "cached_tokens": usage.read,
        "cache_write_tokens": usage.written + usage.long_written,
        "cache_write_tokens_details": {"ttl_30m_tokens": usage.written, "ttl_12h_tokens": usage.long_written},
    }
    counts = {"input_tokens": usage.input_tokens, "input_tokens_details": details, "output_tokens": usage.output}
    completed = {"status": "completed", "output": items, "usage": counts | {"total_tokens": sum(usage)}}
    yield {"type": "response.completed", "response": response | completed}


def _build_output_item(reply: Reply) -> Json:
    if not reply.call:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        return {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "content": content}
    name, arguments = reply.call
    if isinstance(arguments, str):
        return {
            "id": f"ctc_{reply.id}",
            "type": "custom_tool_call",
            "call_id": reply.id,
            "name": name,
            "input": arguments,
        }
    fields = {"call_id": reply.id, "name": name, "arguments": json.dumps(arguments)}
    return {"id": f"fc_{reply.id}", "type": "function_call", **fields}
