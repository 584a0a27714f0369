"""Contract tests for every vendor, against a mock server that applies that vendor's validation rules."""

import pytest

from tests.support.model_server import Metered, Say
from workbench.core.events import CallDelta, ReasoningDelta, TextDelta
from workbench.core.messages import AssistantMessage, ReasoningPart, TextPart, ToolCall, ToolResult, UserMessage
from workbench.providers.errors import ProviderError
from workbench.providers.vendors import load_builtin_vendors

MODELS = [(vendor.name, vendor.default_model or "mock", vendor.wire) for vendor in load_builtin_vendors().values()]
MODELS = [(provider, name, wire if provider == "openai" else None) for provider, name, wire in MODELS] + [
    ("openai", "gpt-6-luna", "chat"),
    ("azure", "my-deployment", "chat"),
    ("bedrock", "amazon.nova-pro-v1:0", None),
    ("bedrock", "openai.gpt-6.2-sol", None),
    ("bedrock", "openai.gpt-oss-120b", None),
    ("vertex", "claude-sonnet-5-6", None),
]
CALLS = [("read_file", {"path": "a b.py"}), ("read_file", {"path": "é.py"})]


@pytest.fixture(params=MODELS, ids=lambda model: f"{model[0]}/{model[1]}")
def connect_vendor(request, connect):
    provider, name, wire = request.param
    return lambda **fields: connect(provider, name, wire=wire, **fields)


@pytest.mark.parametrize("stream", [True, False])
def test_tool_call_round_trip_returns_a_final_reply(server, connect_vendor, stream):
    server.key = "test-key-123"
    server.script(Metered(Say("I will look.", CALLS, "Two files."), 1000, 20), Say("Done."))
    harness = connect_vendor(stream=stream, effort="high", max_output_tokens=4000)

    first = harness.ask(cache_key="conversation", parallel_tool_calls=False)

    assert (first.stop, first.message.text, first.message.reasoning) == ("tool_use", "I will look.", "Two files.")
    assert [call.arguments.replace("\\u00e9", "é") for call in first.message.calls] == [
        '{"path": "a b.py"}',
        '{"path": "é.py"}',
    ]
    assert (first.meter.usage.input_tokens, first.meter.usage.output_tokens) == (1000, 20)
    assert (
        "".join(event.text for event in harness.filter_events(ReasoningDelta) + harness.filter_events(TextDelta))
        == "Two files.I will look."
    )
    assert {event.index for event in harness.filter_events(CallDelta)} == {0, 1}
    last = harness.ask(tool_choice="none")
    assert (last.stop, last.message.text, server.rejections) == ("end_turn", "Done.", [])
    assert "4000" in str(server.requests[0])
    assert "high" in str(server.requests[0])


def test_invalid_history_from_another_model_is_repaired(server, connect_vendor):
    foreign = {"signature": "FOREIGN", "item": {"type": "reasoning", "encrypted_content": "FOREIGN"}}
    calls = (
        ToolCall("functions.ls:0", "functions.ls", '{"path": "cut of', {"extra_content": "FOREIGN"}),
        ToolCall("x" * 80, "read_file", ""),
        ToolCall("call_0", "read_file", '{"path": "\\ud83d"}'),
    )
    history = [
        UserMessage("one \udcff"),
        AssistantMessage((TextPart("\n\n"),), "other/model"),
        UserMessage("two"),
        AssistantMessage((ReasoningPart("FOREIGN", foreign), TextPart(""), *calls), "other/model"),
        ToolResult("call_0", ""),
        ToolResult("functions.ls:0", "kept output"),
        AssistantMessage((ToolCall("call_0", "read_file", "[]"),), "other/model"),
        UserMessage("go on"),
    ]
    server.script(Say("Fine."))

    assert connect_vendor(history=history).ask().message.text == "Fine."
    assert server.rejections == []
    assert "kept output" in str(server.requests[0])
    assert "FOREIGN" not in str(server.requests[0])


def test_forced_tool_choice_is_accepted_and_output_limit_is_reported(server, connect_vendor):
    server.script(Metered(Say("Half a"), hit_limit=True))

    assert connect_vendor().ask(tool_choice="read_file").stop == "max_tokens"
    assert server.rejections == []


def test_invalid_api_key_error_omits_the_key(server, connect_vendor):
    server.key = "another"

    with pytest.raises(ProviderError, match=r"refused the credentials.*put a valid key in") as raised:
        connect_vendor().ask()
    assert raised.value.kind == "auth"
    assert "test-key-123" not in str(raised.value)
