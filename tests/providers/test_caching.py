"""Cache keys, updates of tools and effort that keep the cached prefix, and the price of long lifetimes."""

import json
import re

import msgspec
import pytest

from tests.support.model_server import Say, Status
from tests.support.session_harness import SessionHarness
from workbench.core.approval import PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.core.messages import AssistantMessage, UserMessage
from workbench.core.request import ModelRequest, ToolSpec
from workbench.providers.client import Client

CLAUDE, GPT = ("claude", "claude-sonnet-5-6", "messages"), ("openai", "gpt-6.2-sol", "responses")


def send_turn(server, model, messages, tool_names=(), effort=None):
    """Send `messages` and a new prompt through a new client, and append the reply as a resume would load it."""
    tools = [ToolSpec(name, "A tool.", {"type": "object", "properties": {}}) for name in tool_names]
    messages.append(UserMessage("go"))
    server.default = Say("Done.")
    with Client(server.model(*model[:2], wire=model[2], effort=effort)) as client:
        request = ModelRequest("Be brief.", tuple(messages), tools, cache_key="key-1")
        reply = client.send_request(request, lambda _: None, CancelToken())
    messages.append(msgspec.json.decode(msgspec.json.encode(reply.message), type=AssistantMessage))
    return reply


def assert_extends_prefix(previous, current):
    previous, current = (
        json.loads(re.sub(r', "cache_control": \{.*?\}', "", json.dumps(request))) for request in (previous, current)
    )
    key = "input" if "input" in previous else "messages"
    assert current | {key: current[key][: len(previous[key])]} == previous


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_changes_of_tools_and_effort_are_appended(server, model):
    messages = []
    for tool_names, effort in [("ab", "low"), ("bc", "high"), ("bc", "high")]:
        send_turn(server, model, messages, tool_names, effort)
    first, second, third = server.requests
    assert_extends_prefix(first, second)
    assert_extends_prefix(second, third)
    if model == CLAUDE:
        update = second["messages"][-1]
        removal, addition = update["content"]
        assert (update["role"], update["output_config"]) == ("system", {"effort": "high"})
        assert (removal["tool"]["name"], addition["tool"]["definition"]["name"]) == ("a", "c")
        assert "inline-tools" in first.headers["anthropic-beta"]
        assert third["messages"][-1]["role"] == "user"
    else:
        addition, update = second["input"][-2:]
        assert [tool["name"] for tool in addition["tools"]] == ["c"]
        assert update["reasoning"] == {"effort": "high"}
        assert update["tools"] == {"remove": [{"type": "function", "name": "a"}]}
        assert third["input"][-1]["role"] == "user"


@pytest.mark.parametrize(
    ("model", "effort", "error"),
    [
        (CLAUDE, None, None),
        (("claude", "claude-sonnet-4-6", "messages"), "low", None),
        (CLAUDE, "low", "tools.2.defer_loading: Extra inputs are not permitted"),
        (GPT, "low", "Invalid value: 'configuration_update'."),
    ],
)
def test_change_that_cannot_be_appended_replaces_the_top_level_fields(server, model, effort, error):
    messages = []
    send_turn(server, model, messages, "ab", "low")
    if error:
        server.script(Status(400, {"error": {"message": error}}))
    send_turn(server, model, messages, "b", effort)
    request = server.requests[-1]
    assert [tool["name"] for tool in request["tools"]] == ["b"]
    assert request.get("output_config", request.get("reasoning", {})).get("effort") == effort
    assert request.get("messages", request.get("input"))[-1]["role"] == "user"


@pytest.mark.parametrize("is_official", [True, False])
def test_deferred_tool_is_sent_only_to_the_vendors_own_api(server, monkeypatch, is_official):
    monkeypatch.setattr("workbench.providers.endpoint._is_official_url", lambda *_: is_official)
    send_turn(server, CLAUDE, [], "a")
    assert [tool["name"] for tool in server.requests[0]["tools"]] == ["a", "reserved"][: 1 + is_official]


def test_change_of_mode_keeps_the_prefix(project, server):
    with SessionHarness(project, server) as harness:
        for mode in (PermissionMode.EDITS, PermissionMode.PLAN):
            harness.session.tool_environment.policy.mode = mode
            harness.run_tool_calls()
    assert_extends_prefix(*server.requests)


@pytest.mark.parametrize("model", [("mistral", "mock", None), ("xai", "mock", None), ("openrouter", "mock", None), GPT])
def test_cache_key_is_sent_in_the_form_of_each_vendor(server, model):
    send_turn(server, model, [])
    [request] = server.requests
    expected = (None, "key-1") if model[0] == "openrouter" else ("key-1", None)
    assert (request.get("prompt_cache_key"), request.headers.get("x-session-id")) == expected
    if model == GPT:
        assert "instructions" not in request
        assert request["input"][0] == {"type": "message", "role": "developer", "content": "Be brief."}


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_long_lived_cache_writes_cost_twice_the_input_price(server, model):
    if model == CLAUDE:
        usage = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
        body = {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    else:
        details = {"cache_write_tokens": 3000, "cache_write_tokens_details": {"ttl_12h_tokens": 1000}}
        usage = {"input_tokens": 3000, "input_tokens_details": details}
        body = {"object": "response", "status": "completed", "output": []}
    server.script(Status(200, body | {"usage": usage}))
    assert send_turn(server, model, []).meter.cost_usd == pytest.approx((2000 * 2.5 + 1000 * 4) / 1e6)
