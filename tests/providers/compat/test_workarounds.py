"""Checks how a request is adapted to a server that rejects it, or that leaves tool calls in the text."""

import json
from itertools import pairwise

import pytest

from tests.support.model_server import RawStream, Say, Status
from tests.support.wire_replies import encode_sse
from workbench.core.events import Retrying
from workbench.core.messages import UserMessage
from workbench.core.request import ToolSpec
from workbench.providers.errors import ProviderError

READ_CALL = ("read_file", {"path": "a.py"})
WRITE = ToolSpec("write", "", {"properties": {"text": {"type": "string"}, "line": {"type": "integer"}}})
XML_CALL = "<function=write>\n<parameter=text>\n12\n</parameter>\n<parameter=line>\n3\n</parameter>\n</function>"


def make_error(message, status=400):
    return Status(status, {"error": {"message": message}})


@pytest.mark.parametrize("status", [400, 404])
def test_error_that_names_the_responses_api_switches_the_protocol(server, connect, status):
    server.script(make_error("To use function tools, use /v1/responses or set reasoning_effort to 'none'.", status))
    server.default = Say("Hello")
    harness = connect("openai", effort="high")

    assert [harness.ask().message.text for _ in range(2)] == ["Hello"] * 2
    assert [request.path for request in server.requests] == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert server.requests[-1]["reasoning"]["effort"] == "high"


@pytest.mark.parametrize(
    ("wire", "error_text", "kept_thoughts"),
    [
        ("messages", "messages.3.content.0: Invalid `signature` in `thinking` block", "ACD"),
        ("converse", "messages.1.content.0: Invalid `signature` in `thinking` block", "BCD"),
        ("messages", "Invalid signature", "D"),
        ("responses", "The encrypted content for item {item_id} could not be verified.", "ACD"),
    ],
)
def test_only_stale_reasoning_is_dropped(server, connect, wire, error_text, kept_thoughts):
    def reject_second_reply(body):
        item_ids = [item["id"] for item in body.get("input", ()) if item.get("type") == "reasoning"]
        return make_error(error_text.format(item_id=item_ids[1] if item_ids else ""))

    replies = [Say(calls=[READ_CALL], reasoning=f"Thought {letter}") for letter in "ABCD"]
    server.script(*replies[:3], reject_second_reply, replies[3], Say("Done."))
    harness = connect(wire=wire)
    for _ in range(5):
        harness.ask()

    assert "".join(letter for letter in "ABCD" if f"Thought {letter}" in str(server.requests[-1])) == kept_thoughts


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("accepted_roles", ["system user assistant tool", "system user assistant", "user assistant"])
def test_history_is_adapted_to_a_template_that_demands_alternating_roles(server, connect, status, accepted_roles):
    def apply_template(body):
        messages = body["messages"]
        roles = [entry["role"] for entry in messages if entry["role"] != "tool" and "tool_calls" not in entry]
        is_valid = all(entry["role"] in accepted_roles for entry in messages) and all(
            a != b for a, b in pairwise(roles)
        )
        return Say("Done.") if is_valid else make_error("Conversation roles must alternate user/assistant/...", status)

    server.script(Say(calls=[READ_CALL]))
    server.default = apply_template
    harness = connect()
    harness.ask()
    harness.history.append(UserMessage("Continue, please."))

    assert (harness.ask().message.text, harness.filter_events(Retrying)) == ("Done.", [])
    assert all(text in str(server.requests[-1]) for text in ("Be brief.", "print(1)", "Continue, please."))
    assert ("tools" in server.requests[-1]) == ("tool" in accepted_roles)


def test_unsatisfiable_template_is_not_reported_as_an_overload(server, connect):
    server.default = make_error("Conversation roles must alternate", 500)
    with pytest.raises(ProviderError, match="chat template"):
        connect().ask()


@pytest.mark.parametrize(
    ("error", "limits"),
    [
        (None, [32000]),
        (make_error("`max_tokens` must be less than or equal to `16384`"), [32000, 16000]),
        (
            make_error(
                "rate_limit_exceeded: Request too large for m on tokens per minute: Limit 8000, Requested 34000", 413
            ),
            [32000, 3000],
        ),
    ],
)
@pytest.mark.parametrize("provider", ["together", "groq"])
def test_vendor_with_a_low_default_gets_an_output_limit_that_it_accepts(server, connect, provider, error, limits):
    server.script(*filter(None, [error]), Say("Hello"))
    connect(provider).ask()
    assert [request["max_tokens"] for request in server.requests] == limits


@pytest.mark.parametrize("tool_mode", ["native", "text"])
@pytest.mark.parametrize(
    "markup",
    [
        f"<tool_call>\n{XML_CALL}\n</tool_call>",
        XML_CALL,
        '<tool_call>{"name": "write", "arguments": {"text": "12", "line": 3}}</tool_call>',
        '<function=write>{"text": "12", "line": 3}</function>',
        '<function_calls><invoke name="write"><parameter name="text">12</parameter>'
        '<parameter name="line">3</parameter></invoke></function_calls>',
    ],
)
def test_call_markup_in_the_text_becomes_a_call(server, connect, tool_mode, markup):
    server.script(Say(f"Writing.\n{markup}"))
    reply = connect(tool_mode=tool_mode).ask(tools=[WRITE])

    assert (reply.stop, reply.message.text.strip()) == ("tool_use", "Writing.")
    assert [(call.name, json.loads(call.arguments)) for call in reply.message.calls] == [
        ("write", {"text": "12", "line": 3})
    ]


@pytest.mark.parametrize(
    "markup",
    [
        "<tool_call><function=write><parameter=text>cut",
        "<tool_call>write<arg_key>text</arg_key><arg_value>a</arg_value></tool_call>",
        '[TOOL_CALLS]write{"text": "a"}',
        "<|tool_call_begin|>functions.write:0",
    ],
)
def test_unparsable_call_markup_is_retried_and_never_an_answer(server, connect, markup):
    server.default = Say(markup)
    with pytest.raises(ProviderError, match="wrote a tool call that is not valid"):
        connect().ask(tools=[WRITE])
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("How?", f"Like this:\n```xml\n{XML_CALL}\n```"),
        ("How?", "With `<function=write>` inside `<tool_call>{}</tool_call>`."),
        ("How?", "Qwen uses <tool_call> tags."),
        (f"Repeat {XML_CALL}", XML_CALL),
    ],
)
def test_call_markup_in_code_or_a_quotation_stays_text(server, connect, prompt, answer):
    server.script(Say(answer))
    message = connect(history=[UserMessage(prompt)]).ask(tools=[WRITE]).message
    assert (message.text, message.calls) == (answer, [])


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Reading."}],
        "<think>Hm.</think>\n\nReading.",
    ],
)
def test_reasoning_in_the_content_is_sent_back_in_the_same_form(server, connect, content):
    delta = {"content": content, "tool_calls": [{"id": "abcdefghi", "function": {"name": "read_file"}}]}
    server.script(RawStream(*encode_sse({"choices": [{"delta": delta, "finish_reason": "tool_calls"}]})), Say("Done."))
    harness = connect("mistral")

    assert harness.ask().message.reasoning == "Hm."
    harness.ask()
    assert server.requests[1]["messages"][2]["content"] == content


@pytest.mark.parametrize(("name", "expected_calls"), [("write", ["write"]), ("Ada", [])])
def test_reply_that_is_only_a_json_call_of_an_offered_tool_runs(server, connect, name, expected_calls):
    server.script(Say(json.dumps({"name": name, "parameters": {"text": "a"}})))
    message = connect().ask(tools=[WRITE]).message
    assert ([call.name for call in message.calls], bool(message.text)) == (expected_calls, not expected_calls)


@pytest.mark.parametrize("wire", ["messages", "converse"])
def test_rejected_betas_are_turned_off(server, connect, wire):
    server.script(make_error("invalid beta flag"), Say("Hello"))
    assert connect("claude", "claude-sonnet-5-6", wire=wire).ask(tools=[WRITE]).message.text == "Hello"
    first, second = (request.headers.get("anthropic-beta", "") + request.body.decode() for request in server.requests)
    assert "thinking-binding" in first
    assert [word for word in ("binding", "anthropic_beta", "inline-tools") if word in second] == []
