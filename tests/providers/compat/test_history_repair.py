import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import Say, Status
from tests.support.wire_rules import find_problem
from workbench.core.messages import (
    AssistantMessage,
    Message,
    ReasoningPart,
    TextPart,
    ToolCall,
    ToolResult,
    UserMessage,
)
from workbench.providers.compat.history_repair import EMPTY_OUTPUT_TEXT, MISSING_RESULT_TEXT, HistoryRepairer
from workbench.providers.openai_format import to_dicts
from workbench.providers.vendors import VendorQuirks, find_vendor

texts = st.sampled_from(["", "\n\n", "words", "\ud83d"])
ids = st.sampled_from(["a", "call_0", "functions.ls:0", "x" * 80, "", "abcdefghi"])
calls = st.builds(ToolCall, ids, st.sampled_from(["ls", "", "a.b"]), st.sampled_from(["{}", "", '{"a', "3", "NaN"]))
parts = st.builds(TextPart, texts) | st.builds(ReasoningPart, texts) | calls
messages = (
    st.builds(UserMessage, texts)
    | st.builds(ToolResult, ids, texts)
    | st.builds(AssistantMessage, st.lists(parts, max_size=3).map(tuple))
)


@given(st.lists(messages, max_size=12))
def test_repaired_history_passes_the_strictest_vendor_validation(history):
    repaired = HistoryRepairer("a/b", find_vendor("mistral").quirks).repair_messages(history)
    assert find_problem("chat", "mistral", {"messages": to_dicts(repaired)}) is None


@given(st.lists(st.tuples(st.integers(0, 12), st.lists(messages, max_size=5)), max_size=6))
def test_incremental_repair_matches_a_full_repair(changes):
    repairer, history = HistoryRepairer("a/b", VendorQuirks()), []
    for length, added in changes:
        history = history[:length] + added
        assert repairer.repair_messages(history) == HistoryRepairer("a/b", VendorQuirks()).repair_messages(history)


def test_tool_results_are_ordered_by_call_before_the_user_message():
    reply = AssistantMessage(tuple(ToolCall(name, "ls", "{}") for name in "abc"))
    history = [UserMessage("go"), reply, ToolResult("c", ""), UserMessage("go on"), ToolResult("a", "real")]

    assert HistoryRepairer("a/b", VendorQuirks()).repair_messages(history)[2:] == [
        ToolResult("a", "real"),
        ToolResult("b", MISSING_RESULT_TEXT, is_error=True),
        ToolResult("c", EMPTY_OUTPUT_TEXT),
        UserMessage("go on"),
    ]


def test_reasoning_is_replayed_only_to_its_own_model_after_a_resume(server, connect, wire):
    server.default = Say("Look", [("read_file", {"path": "a"})], "private thought")
    first = connect(wire=wire)
    first.ask()
    resumed = msgspec.json.decode(msgspec.json.encode(first.history), type=list[Message])

    connect(wire=wire, history=list(resumed)).ask()
    connect(name="other", wire=wire, history=list(resumed)).ask()

    assert ["private thought" in str(body) for body in server.requests] == [False, True, False]


def test_unsigned_truncated_thinking_is_omitted(server, connect):
    server.script(Say("Fine"))
    truncated_reply = AssistantMessage((ReasoningPart("unsigned"), TextPart("So")), "claude/mock")

    connect("claude", history=[UserMessage("a"), truncated_reply, UserMessage("b")]).ask()

    assert "unsigned" not in str(server.requests[0])


def test_reasoning_that_the_provider_no_longer_accepts_is_dropped(server, connect):
    refusal = Status(400, {"error": {"message": "Invalid `signature` in `thinking` block"}})
    server.script(Say("One", reasoning="old thought"), refusal, Say("Two"))
    harness = connect("claude")
    harness.ask()

    assert harness.ask().message.text == "Two"
    assert "old thought" not in str(server.requests[-1])


def test_conversation_history_is_valid_in_every_protocol(server, connect):
    server.default = Say("Look", [("read_file", {"path": "a"})], "thought")
    history = [UserMessage("go")]
    for provider in ["claude", "xai", "gemini", "mistral", "ollama", "claude"]:
        connect(provider, history=history).ask()

    assert (server.rejections, str(server.requests[-1]).count("print(1)")) == ([], 5)


@pytest.mark.parametrize("wire", ["messages", "responses", "chat"])
def test_call_ids_repeated_across_replies_are_made_unique(server, connect, wire):
    server.serials = iter([0, 0])
    server.default = Say(calls=[("read_file", {})])
    harness = connect(wire=wire)

    first, second = (harness.ask().message.calls[0].id for _ in range(2))

    assert first == "call_0_0" != second


def test_reused_client_sends_the_same_request_as_a_new_client(server, connect, wire):
    server.default = Say("Look", [("read_file", {"path": "a"})], "thought")
    harness = connect("openrouter", "claude", wire=wire)
    for choice in ["auto", "none", "auto", "auto", "auto"]:
        history = list(harness.history)
        harness.ask(tool_choice=choice)

    connect("openrouter", "claude", wire=wire, history=history).ask()

    assert server.requests[-1] == server.requests[-2]
