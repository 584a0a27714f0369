"""Checks the readers on small replies, each with one kind of irregularity that public recordings contain."""

import pytest

from tests.support.model_server import RawStream, Say, Status
from tests.support.wire_replies import encode_sse
from workbench.core.events import CallDelta, ReasoningDelta, Retrying, TextDelta


def stream(*events):
    return RawStream(b"".join(encode_sse(*events)))


def stream_deltas(*deltas, finish_reason="stop", **last_chunk_fields):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return stream(*chunks, {"choices": [{"delta": {}, "finish_reason": finish_reason}], **last_chunk_fields})


def stream_items(*events, output=()):
    typed_events = [{"type": f"response.{name}", **fields} for name, fields in events]
    return stream(*typed_events, {"type": "response.completed", "response": {"output": output}})


def make_message_item(text, field="text"):
    return {"type": "message", "content": [{field: text}]}


@pytest.mark.parametrize("chunk_size", [1, 5, 100])
@pytest.mark.parametrize(
    ("content", "finish_reason", "reasoning", "text"),
    [
        ("\n<think>Is a < b?</think>\n\nYes.", "stop", "Is a < b?", "Yes."),
        ("<think></think>Yes.", "stop", "", "Yes."),
        ("<think>Cut at </thi", "length", "Cut at </thi", ""),
        ("Use <think>a</think> tags.", "stop", "", "Use <think>a</think> tags."),
        ("<thin", "stop", "", "<thin"),
        (" <b>Bold</b>", "stop", "", " <b>Bold</b>"),
    ],
)
def test_leading_think_tags_are_reasoning(server, connect, chunk_size, content, finish_reason, reasoning, text):
    deltas = [{"content": content[start : start + chunk_size]} for start in range(0, len(content), chunk_size)]
    server.script(stream_deltas(*deltas, finish_reason=finish_reason))
    harness = connect()
    message = harness.ask().message

    streamed = ["".join(event.text for event in harness.filter_events(kind)) for kind in (ReasoningDelta, TextDelta)]
    assert [message.reasoning, message.text] == streamed == [reasoning, text]


def test_unclosed_think_tag_that_ends_the_turn_encloses_the_answer(server, connect, wire):
    server.script(Say(" <think> It is 4."))
    message = connect(wire=wire).ask().message
    assert (message.reasoning, message.text) == ("", "It is 4.")


def test_text_mode_does_not_run_a_call_inside_think_tags(server, connect):
    server.script(Say('<think><tool_call>{"name": "read_file", "arguments": {}}</tool_call></think>No.'))
    message = connect(tool_mode="text").ask().message
    assert (message.calls, message.text) == ([], "No.")


@pytest.mark.parametrize(
    "empty_call",
    [{"function_call": {"name": "", "arguments": ""}}, {"tool_calls": [{"id": "", "function": {"name": ""}}]}],
)
def test_empty_call_is_ignored(server, connect, empty_call):
    server.script(stream_deltas({"content": "Hi.", "refusal": "", **empty_call}))
    harness = connect()
    reply = harness.ask()
    assert (reply.stop, reply.message.calls, harness.filter_events(CallDelta)) == ("end_turn", [], [])


def test_calls_without_an_index_are_matched_by_position(server, connect):
    names = [{"id": name, "function": {"name": name}} for name in "ab"]
    arguments = [{"function": {"arguments": f'{{"n": {number}}}'}} for number in (1, 2)]
    server.script(stream_deltas({"tool_calls": names}, {"tool_calls": arguments}))
    calls = connect().ask().message.calls
    assert [(call.name, call.arguments) for call in calls] == [("a", '{"n": 1}'), ("b", '{"n": 2}')]


@pytest.mark.parametrize("repeated_field", [{}, {"reasoning": "Hm."}])
def test_reasoning_details_are_shown_once(server, connect, repeated_field):
    server.script(stream_deltas({"reasoning_details": [{"type": "reasoning.text", "text": "Hm."}], **repeated_field}))
    assert connect().ask().message.reasoning == "Hm."


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "insufficient_system_resource"},
    ],
)
def test_failed_generation_is_retried(server, connect, choice):
    server.script(stream({"choices": [{"delta": {}, **choice}]}), Say("Hello"))
    harness = connect()
    assert (harness.ask().message.text, len(harness.filter_events(Retrying))) == ("Hello", 1)


@pytest.mark.parametrize(
    ("wire", "step"),
    [
        ("chat", stream_deltas({"refusal": "No."})),
        ("chat", stream_deltas({"content": "No."}, finish_reason="sensitive")),
        ("responses", Status(200, {"output": [make_message_item("No.", "refusal")]})),
    ],
)
def test_refusal_is_the_stop_reason(server, connect, wire, step):
    server.script(step)
    reply = connect(wire=wire).ask()
    assert (reply.stop, reply.message.text) == ("refusal", "No.")


@pytest.mark.parametrize("status", ["completed", "in_progress"])
def test_search_announced_as_a_function_call_is_not_a_call(server, connect, status):
    announced = {"type": "function_call", "id": "f", "call_id": "c", "name": "search_web", "status": status}
    server.script(
        stream_items(
            ("output_item.added", {"output_index": 0, "item": announced}),
            ("output_item.done", {"output_index": 0, "item": {"type": "search_results"}}),
            output=[{"type": "search_results"}, make_message_item("Found.")],
        )
    )
    reply = connect("perplexity").ask()
    assert (reply.stop, reply.message.calls, reply.message.text) == ("end_turn", [], "Found.")


@pytest.mark.parametrize("delta", ["One", "two", "One two"])
def test_final_items_complete_the_deltas_without_repeating_them(server, connect, delta):
    server.script(
        stream_items(
            ("reasoning_text.delta", {"delta": "Hm."}),
            ("output_text.delta", {"delta": delta}),
            ("output_item.done", {"item": make_message_item("One two")}),
            output=[{"type": "reasoning", "content": [{"text": "Hm."}]}, make_message_item("One two")],
        )
    )
    message = connect("xai").ask().message
    assert (message.reasoning, message.text) == ("Hm.", "One two")


def test_only_search_actions_are_billed_as_searches(server, connect):
    costs = []
    for actions in (["search"], ["search", "open_page", "find_in_page"], ["search", "search"]):
        items = [{"type": "web_search_call", "action": {"type": action}} for action in actions]
        server.script(Status(200, {"output": items, "usage": {"input_tokens": 1, "output_tokens": 1}}))
        costs.append(connect("openai", "gpt-6.2-sol", wire="responses").ask().meter.cost_usd)
    assert costs[0] == costs[1] < costs[2]


USAGE = {"prompt_tokens": 100, "completion_tokens": 5}


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": USAGE | {"num_cached_tokens": 60}},
        {"usage": USAGE | {"cached_tokens": 60, "prompt_tokens_details": None}},
        {"usage": USAGE | {"prompt_token_details": {"cached_tokens": 60}}},
        {"usage": USAGE | {"cache_read_input_tokens": 60}},
        {"x_groq": {"usage": USAGE | {"prompt_tokens_details": {"cached_tokens": 60}}}},
    ],
)
def test_cached_tokens_are_read_under_each_vendors_name(server, connect, fields):
    server.script(stream_deltas({"content": "Hi."}, **fields))
    meter = connect(price={"input": 10, "output": 0, "cache_read": 1}).ask().meter
    assert (meter.usage.cache_read_tokens, meter.cost_usd) == (60, pytest.approx(460e-6))


def test_content_of_message_start_is_read(server, connect):
    block = {"type": "tool_use", "id": "a", "name": "read_file", "input": {}}
    server.script(stream({"type": "message_start", "message": {"content": [block]}}, {"type": "message_stop"}))
    assert [call.name for call in connect("claude").ask().message.calls] == ["read_file"]


def test_second_reply_inside_the_first_is_retried(server, connect):
    start = {"type": "message_start", "message": {}}
    call = {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "a", "name": "read_file"}}
    server.script(stream(start, call, start, call, {"type": "message_stop"}), Say("Hello"))
    assert connect("claude").ask().message.text == "Hello"


def test_converse_retries_a_malformed_call_and_skips_server_tools(server, connect):
    server_call = {"toolUse": {"toolUseId": "a", "name": "interpreter", "input": {}, "type": "server_tool_use"}}
    content = [
        {"text": "<thinking>Hm.</thinking>"},
        server_call,
        {"citationsContent": {"content": [{"text": "Four."}]}},
    ]
    for reason in ("malformed_tool_use", "end_turn"):
        server.script(Status(200, {"output": {"message": {"content": content}}, "stopReason": reason}))
    message = connect("bedrock", "amazon.nova-pro-v1:0").ask().message
    assert (message.reasoning, message.text, message.calls, len(server.requests)) == ("Hm.", "Four.", [], 2)
