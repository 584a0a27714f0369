import json

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import Say
from workbench.core.errors import Cancelled, ConfigError
from workbench.core.events import CallDelta, RequestFinished, TextDelta
from workbench.providers.errors import ProviderError
from workbench.providers.openai_format import from_dicts, to_dicts
from workbench.providers.scripted import scripted_client

TOOLS = [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}]


def test_tool_calls_and_signed_reasoning_round_trip_through_dicts(server, connect):
    server.script(Say(calls=[("ls", {"path": "."})], reasoning="thought"), Say("Done."))
    client = connect("claude").client
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "go"}]},
    ]

    reply = json.loads(json.dumps(client.call_model(messages, TOOLS, {"type": "function", "function": {"name": "ls"}})))
    (call,) = reply["tool_calls"]
    answer = client.call_model([*messages, reply, {"role": "tool", "tool_call_id": call["id"], "content": "a"}], TOOLS)

    assert call["function"] == {"name": "ls", "arguments": '{"path": "."}'}
    assert answer == {"role": "assistant", "content": "Done."}
    assert server.requests[0]["tool_choice"] == {"type": "tool", "name": "ls"}
    assert "signed:thought" in str(server.requests[1])


def test_caller_edits_to_a_reply_are_preserved(server, connect):
    server.script(Say("Old", reasoning="thought"))
    reply = connect("claude").client.call_model([{"role": "user", "content": "go"}])

    assert to_dicts(from_dicts([reply | {"content": "New"}])[1]) == [{"role": "assistant", "content": "New"}]


@pytest.mark.parametrize(
    "message", ["text", {}, {"role": "bot"}, {"role": "tool"}, {"role": "user", "content": [{"image_url": "x"}]}]
)
def test_invalid_message_raises_a_descriptive_error(message):
    with pytest.raises(ConfigError, match="Message 0"):
        from_dicts([message])


def test_scripted_client_streams_chunks_at_no_cost_until_the_script_ends():
    harness = ClientHarness(scripted_client([Say("One two three", [("ls", {"path": "a"})], "Hm")]))

    reply = harness.ask(purpose="router")

    assert [event.text for event in harness.filter_events(TextDelta)] == ["One", " two", " three"]
    assert "".join(event.arguments for event in harness.filter_events(CallDelta)) == '{"path": "a"}'
    assert (reply.stop, reply.meter.cost_usd, reply.message.origin) == ("tool_use", 0, "scripted/demo")
    assert harness.filter_events(RequestFinished)[0].purpose == "router"
    with pytest.raises(ProviderError, match="end of its script"):
        harness.ask()


def test_scripted_client_supports_callable_replies_and_cancellation():
    harness = ClientHarness(scripted_client(lambda request: Say(request.messages[-1].text), tokens_per_s=1000))
    harness.on_event = lambda event: isinstance(event, TextDelta) and harness.cancel.cancel()

    with pytest.raises(Cancelled):
        harness.ask()
    assert harness.filter_events(RequestFinished)[0].message.text == "Read"
