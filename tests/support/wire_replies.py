"""Encoders of a scripted reply for each protocol: as one JSON response, or as a stream's body and final events."""

import json
import struct
import zlib

from workbench.providers.scripted import encode_arguments, split_into_chunks


def encode_sse(*events):
    """Encode `events` as server-sent events. An event's `type`, if any, is also its name."""
    named = ((f"event: {event['type']}\n" if "type" in event else "", event) for event in events)
    return [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in named]


def encode_aws_frame(kind, payload, header=":event-type"):
    fields = {header: kind, ":message-type": "event" if header == ":event-type" else "exception"}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def _list_calls(answer, serial):
    return [(f"call_{serial}_{n}", name, encode_arguments(args)) for n, (name, args) in enumerate(answer.say.calls)]


def _get_stop_reason(answer):
    """Return the stop reason of `answer` in the Messages and Converse protocols."""
    if answer.hit_limit:
        return "max_tokens"
    return "tool_use" if answer.say.calls else "end_turn"


class _WireProtocol:
    content_type = "text/event-stream"

    def is_streaming(self, request):
        return request.get("stream")


class ChatProtocol(_WireProtocol):
    name = "chat"

    def build_response(self, answer, serial, request):
        message = {"role": "assistant", "content": answer.say.text or None, "reasoning_content": answer.say.reasoning}
        calls = [
            {"id": id, "function": {"name": name, "arguments": args}} for id, name, args in _list_calls(answer, serial)
        ]
        if calls:
            message |= {"function_call": calls[0]["function"]} if "functions" in request else {"tool_calls": calls}
        return {
            "choices": [{"message": message, "finish_reason": self._get_finish_reason(answer)}],
            "usage": self._build_usage(answer),
        }

    def encode_stream(self, answer, serial, request):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": chunk} for chunk in split_into_chunks(answer.say.reasoning)]
        deltas += [{"content": chunk} for chunk in split_into_chunks(answer.say.text)]
        for index, (id, name, arguments) in enumerate(_list_calls(answer, serial)):
            calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": ""}}]
            calls += [{"function": {"arguments": chunk}} for chunk in split_into_chunks(arguments)]
            is_legacy_format = "functions" in request
            deltas += [
                {"function_call": call["function"]} if is_legacy_format else {"tool_calls": [{"index": index, **call}]}
                for call in calls
            ]
        body = encode_sse(*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas))
        last = {"choices": [{"index": 0, "delta": {}, "finish_reason": self._get_finish_reason(answer)}]}
        return body, [*encode_sse(last, {"choices": [], "usage": self._build_usage(answer)}), b"data: [DONE]\n\n"]

    def _get_finish_reason(self, answer):
        if answer.hit_limit:
            return "length"
        return "tool_calls" if answer.say.calls else "stop"

    def _build_usage(self, answer):
        counts = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
        return counts | {"prompt_tokens_details": {"cached_tokens": answer.cached_tokens}}


class MessagesProtocol(_WireProtocol):
    name = "messages"

    def build_response(self, answer, serial, request):
        say, content = answer.say, []
        if say.reasoning:
            content.append({"type": "thinking", "thinking": say.reasoning, "signature": f"signed:{say.reasoning}"})
        if say.text:
            content.append({"type": "text", "text": say.text})
        for n, (name, arguments) in enumerate(say.calls):
            content.append({"type": "tool_use", "id": f"call_{serial}_{n}", "name": name, "input": arguments})
        usage = {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "output_tokens": answer.output_tokens,
        }
        reason = _get_stop_reason(answer)
        return {"type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": usage}

    def encode_stream(self, answer, serial, request):
        message = self.build_response(answer, serial, request)
        events = [{"type": "message_start", "message": {"usage": message["usage"] | {"output_tokens": 1}}}]
        for index, block in enumerate(message["content"]):
            start, deltas = self._split_block(block)
            events.append({"type": "content_block_start", "index": index, "content_block": block | start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        last = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": answer.output_tokens}}
        return encode_sse(*events), encode_sse({"type": "message_delta", **last}, {"type": "message_stop"})

    def _split_block(self, block):
        if block["type"] == "text":
            return {"text": ""}, [{"type": "text_delta", "text": chunk} for chunk in split_into_chunks(block["text"])]
        if block["type"] == "tool_use":
            parts = split_into_chunks(encode_arguments(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": chunk} for chunk in parts]
        deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in split_into_chunks(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signature]


class ResponsesProtocol(_WireProtocol):
    name = "responses"

    def build_response(self, answer, serial, request):
        say, output = answer.say, []
        if say.reasoning:
            summary = [{"type": "summary_text", "text": say.reasoning}]
            output.append({"type": "reasoning", "summary": summary, "encrypted_content": f"signed:{say.reasoning}"})
        if say.text:
            output.append({"type": "message", "content": [{"type": "output_text", "text": say.text}]})
        for id, name, arguments in _list_calls(answer, serial):
            output.append({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        usage = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
        return {
            "status": "incomplete" if answer.hit_limit else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.hit_limit else None,
            "output": [item | {"id": f"item_{serial}_{n}"} for n, item in enumerate(output)],
            "usage": usage | {"input_tokens_details": {"cached_tokens": answer.cached_tokens}},
        }

    def encode_stream(self, answer, serial, request):
        response, events = self.build_response(answer, serial, request), [{"type": "response.created", "response": {}}]
        for index, item in enumerate(response["output"]):
            position = {"output_index": index, "item_id": item["id"]}
            kind, text = {
                "reasoning": ("reasoning_summary_text", answer.say.reasoning),
                "message": ("output_text", answer.say.text),
                "function_call": ("function_call_arguments", item.get("arguments")),
            }[item["type"]]
            start = {key: value for key, value in item.items() if key in ("type", "id", "call_id", "name")}
            events.append({"type": "response.output_item.added", **position, "item": start})
            events += [
                {"type": f"response.{kind}.delta", **position, "delta": chunk} for chunk in split_into_chunks(text)
            ]
            events.append({"type": "response.output_item.done", **position, "item": item})
        return encode_sse(*events), encode_sse({"type": f"response.{response['status']}", "response": response})


class OllamaProtocol(_WireProtocol):
    name = "ollama"
    content_type = "application/x-ndjson"

    def build_response(self, answer, serial, request):
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in answer.say.calls]
        return {
            "message": {"content": answer.say.text, "thinking": answer.say.reasoning, "tool_calls": calls},
            "done": True,
            "done_reason": "length" if answer.hit_limit else "stop",
            "prompt_eval_count": answer.input_tokens,
            "eval_count": answer.output_tokens,
        }

    def encode_stream(self, answer, serial, request):
        response = self.build_response(answer, serial, request)
        messages = [{"thinking": chunk} for chunk in split_into_chunks(answer.say.reasoning)]
        messages += [{"content": chunk} for chunk in split_into_chunks(answer.say.text)]
        messages += [{"tool_calls": [call]} for call in response["message"]["tool_calls"]]
        events = [*({"message": message, "done": False} for message in messages), response | {"message": {}}]
        lines = [f"{json.dumps(event)}\n".encode() for event in events]
        return lines[:-1], lines[-1:]


class ConverseProtocol(_WireProtocol):
    name = "converse"
    content_type = "application/vnd.amazon.eventstream"

    def is_streaming(self, request):
        return request.path.endswith("-stream")

    def build_response(self, answer, serial, request):
        say, content = answer.say, []
        if say.reasoning:
            reasoning = {"text": say.reasoning, "signature": f"signed:{say.reasoning}"}
            content.append({"reasoningContent": {"reasoningText": reasoning}})
        if say.text:
            content.append({"text": say.text})
        for n, (name, arguments) in enumerate(say.calls):
            content.append({"toolUse": {"toolUseId": f"call_{serial}_{n}", "name": name, "input": arguments}})
        usage = {
            "inputTokens": answer.input_tokens - answer.cached_tokens,
            "cacheReadInputTokens": answer.cached_tokens,
            "outputTokens": answer.output_tokens,
            "totalTokens": answer.input_tokens + answer.output_tokens,
        }
        reason = _get_stop_reason(answer)
        return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": reason, "usage": usage}

    def encode_stream(self, answer, serial, request):
        response, frames = (
            self.build_response(answer, serial, request),
            [encode_aws_frame("messageStart", {"role": "assistant"})],
        )
        for index, block in enumerate(response["output"]["message"]["content"]):
            position = {"contentBlockIndex": index}
            deltas = [{"text": chunk} for chunk in split_into_chunks(block.get("text", ""))]
            if call := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
                frames.append(encode_aws_frame("contentBlockStart", {**position, "start": start}))
                deltas = [{"toolUse": {"input": chunk}} for chunk in split_into_chunks(encode_arguments(call["input"]))]
            elif reasoning := block.get("reasoningContent"):
                deltas = [{"reasoningContent": {key: value}} for key, value in reasoning["reasoningText"].items()]
            frames += [encode_aws_frame("contentBlockDelta", {**position, "delta": delta}) for delta in deltas]
            frames.append(encode_aws_frame("contentBlockStop", position))
        stop = encode_aws_frame("messageStop", {"stopReason": response["stopReason"]})
        return frames, [stop, encode_aws_frame("metadata", {"usage": response["usage"], "metrics": {"latencyMs": 1}})]


_BY_PATH = {
    ("/chat/completions",): ChatProtocol(),
    ("/messages", ":streamRawPredict", ":rawPredict"): MessagesProtocol(),
    ("/responses",): ResponsesProtocol(),
    ("/api/chat",): OllamaProtocol(),
    ("/converse", "/converse-stream"): ConverseProtocol(),
}


def get_protocol(path):
    return next((protocol for suffixes, protocol in _BY_PATH.items() if path.endswith(suffixes)), None)
