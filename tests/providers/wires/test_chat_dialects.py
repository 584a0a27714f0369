import json

import pytest

from tests.support.model_server import RawStream, Say, Status
from tests.support.wire_replies import encode_sse
from workbench.core.events import TextDelta
from workbench.core.usage import TokenUsage


def make_stream(*deltas, reason="stop", after=()):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    last = {"choices": [{"delta": {}, "finish_reason": reason}]}
    return RawStream(b"".join([*encode_sse(*chunks, last, *after), b"data: [DONE]\n\n"]))


def make_call_delta(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.fixture
def read_reply(server, connect):
    def read_reply(step):
        server.script(step)
        return connect().ask()

    return read_reply


def list_calls(reply):
    return [(call.name, call.arguments) for call in reply.message.calls]


@pytest.mark.parametrize(
    ("first", "second"),
    [({"index": 0, "id": "a"}, {"index": 0, "id": "b"}), ({"id": "a"}, {"id": "b"}), ({}, {}), ({"id": "a"},) * 2],
)
def test_complete_calls_are_not_merged_for_any_index_or_id(read_reply, first, second):
    reply = read_reply(make_stream(make_call_delta("ls", "{}", **first), make_call_delta("ls", "{}", **second)))

    assert list_calls(reply) == [("ls", "{}")] * 2
    assert len({call.id for call in reply.message.calls}) == 2
    assert reply.stop == "tool_use"


def test_interleaved_fragments_join_by_index(read_reply):
    fragments = [
        make_call_delta("ls", '{"a"', index=0, id="x"),
        make_call_delta("cat", '{"b":', index=1),
        make_call_delta("ls", ": 1}", index=0, id=""),
        make_call_delta("cat", "{}}", index=1),
        make_call_delta("cat", "", index=1),
    ]
    reply = read_reply(make_stream(*fragments))

    assert list_calls(reply) == [("ls", '{"a": 1}'), ("cat", '{"b":{}}')]
    assert reply.message.calls[0].id == "x"
    assert reply.message.calls[1].id


def test_fragments_without_an_index_join_by_id(read_reply):
    reply = read_reply(
        make_stream(
            make_call_delta("ls", "{", id="a"),
            make_call_delta("cat", "{", id="b"),
            make_call_delta(None, "}", id="a"),
            make_call_delta(None, "}", id="b"),
        )
    )
    assert list_calls(reply) == [("ls", "{}"), ("cat", "{}")]


@pytest.mark.parametrize(("arguments", "expected"), [("", ""), (None, ""), ({"path": "f"}, '{"path": "f"}')])
def test_arguments_may_be_empty_null_or_an_object(read_reply, arguments, expected):
    assert list_calls(read_reply(make_stream(make_call_delta("ls", arguments, index=0, id="a")))) == [("ls", expected)]


@pytest.mark.parametrize(("reason", "stop"), [("length", "max_tokens"), ("stop", "tool_use")])
def test_truncated_arguments_are_preserved_but_replayed_as_valid_json(server, connect, reason, stop):
    truncated_arguments = '{"path":"f","content":"def ma'
    server.script(
        make_stream(make_call_delta("write", truncated_arguments, index=0, id="a"), reason=reason), Say("Sorry.")
    )
    harness = connect()

    reply = harness.ask()
    harness.ask()

    assert (list_calls(reply), reply.stop) == ([("write", truncated_arguments)], stop)
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("chunk_size", [1, 7, None])
def test_any_framing_keeps_text_and_usage_intact(read_reply, newline, chunk_size):
    text = "a\u2028b\u0085c😀"
    lines = [
        b": ping",
        b"",
        b'data:{"choices":[{"delta":{"content":null}}]}',
        b"",
        b'data: {"choices":',
        b'data: [{"delta":{"content":%b},"finish_reason":"stop"}]}' % json.dumps(text, ensure_ascii=False).encode(),
        b"",
        b'data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":3}}',
    ]
    reply = read_reply(RawStream(newline.join(lines), chunk_size))

    assert (reply.message.text, reply.meter.usage) == (text, TokenUsage(7, output_tokens=3))


def test_a_surrogate_pair_split_between_chunks_is_joined_and_a_lone_one_replaced(server, connect):
    server.script(make_stream({"content": "\ud83d"}, {"content": "\ude00 \ud83d"}, {"content": "!"}))
    harness = connect()

    assert harness.ask().message.text == "😀 \ufffd!"
    assert "".join(event.text for event in harness.filter_events(TextDelta)) == "😀 \ufffd!"


def test_cumulative_usage_is_not_summed(read_reply):
    details = {"completion_tokens_details": {"reasoning_tokens": 5}}
    counts = [{"usage": {"prompt_tokens": 9, "completion_tokens": n, **details}} for n in (2, 7, 20)]

    reply = read_reply(make_stream({"content": "hi"}, after=[*counts, {"choices": [], "usage": None}]))

    assert reply.meter.usage == TokenUsage(9, output_tokens=20, reasoning_tokens=5)


def test_reasoning_tokens_reported_only_in_the_total_count_as_output(read_reply):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    reply = read_reply(make_stream({"content": "hi"}, after=[{"choices": [{"usage": usage}]}]))
    assert reply.meter.usage == TokenUsage(10, output_tokens=105, reasoning_tokens=100)


def test_content_may_be_a_list_of_thinking_and_text(read_reply):
    content = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "hi"}]
    message = read_reply(make_stream({"content": content})).message
    assert (message.reasoning, message.text) == ("hm", "hi")


def test_non_streamed_response_to_a_stream_request_is_parsed(read_reply):
    assert read_reply(Status(200, {"choices": [{"message": {"content": "hi"}}]})).message.text == "hi"


def test_many_chunks_are_batched_into_few_events(server, connect):
    server.script(Say("word " * 5000))
    harness = connect()

    assert harness.ask().message.text == "word " * 5000
    assert len(harness.filter_events(TextDelta)) < 500


@pytest.mark.parametrize("vendor_key", ["google", "vertex"])
def test_standalone_thought_signature_is_replayed_with_its_call(server, connect, vendor_key):
    signature = {vendor_key: {"thought_signature": "sig"}}
    server.script(
        make_stream(make_call_delta("ls", "{}", id="a"), {"tool_calls": [{"extra_content": signature}]}), Say("Done.")
    )
    harness = connect("gemini")

    harness.ask()
    harness.ask()

    assert server.requests[1]["messages"][2]["tool_calls"][0]["extra_content"] == signature


def test_reasoning_details_are_merged_before_replay(server, connect):
    detail = {"type": "reasoning.text", "index": 0}
    deltas = [{"reasoning": text, "reasoning_details": [detail | {"text": text}]} for text in ("a", "b")]
    server.script(
        make_stream(*deltas, make_call_delta("ls", "{}"), {"reasoning_details": [detail | {"signature": "s"}]}),
        Say("Done."),
    )
    harness = connect("openrouter")

    harness.ask()
    harness.ask()

    assert server.requests[1]["messages"][2]["reasoning_details"] == [detail | {"text": "ab", "signature": "s"}]
