"""Strict schemas, and `apply_patch` as a custom tool."""

import pytest

from tests.support.model_server import RawStream, Say, Status
from tests.support.session_harness import SessionHarness
from tests.support.wire_replies import encode_sse
from workbench.core.events import CallFinished

PATCH = '*** Begin Patch\n*** Add File: a\n+"é"\n*** End Patch'
GPT_FLAGS = {"model": "gpt-6.2-sol", "wire": "responses"}


def make_custom_call_stream(status):
    item = {"type": "custom_tool_call", "id": "item", "call_id": "call", "name": "apply_patch"}
    deltas = [{"type": "response.custom_tool_call_input.delta", "item_id": "item", "delta": text} for text in PATCH]
    events = encode_sse(
        {"type": "response.output_item.added", "item": item | {"input": ""}},
        *deltas,
        {"type": "response.output_item.done", "item": item | {"input": PATCH, "status": status}},
        {"type": f"response.{status}", "response": {"status": status}},
    )
    return RawStream(b"".join(events))


@pytest.mark.parametrize(("status", "expected_state"), [("completed", "applied"), ("incomplete", "failed")])
def test_gpt_patches_with_a_custom_tool_and_has_strict_functions(project, server, status, expected_state):
    server.vendor = "openai"
    server.script(make_custom_call_stream(status), Say("Done."))
    with SessionHarness(project, server, **GPT_FLAGS) as harness:
        assert harness.send().reason == "end_turn"
        assert harness.filter_events(CallFinished)[0].state == expected_state
    tools = {tool["name"]: tool for tool in server.requests[0]["tools"]}
    assert (tools["apply_patch"]["type"], tools["apply_patch"]["format"]["syntax"]) == ("custom", "lark")
    assert (tools["read_fragment"]["strict"], tools["http_request"]["strict"]) == (True, False)
    assert tools["read_fragment"]["parameters"]["properties"]["limit"] == {"type": ["integer", "null"]}
    assert len(server.requests[0].body) < 9000
    call, result = server.requests[1]["input"][-2:]
    assert (call["type"], result["type"]) == ("custom_tool_call", "custom_tool_call_output")
    if status == "completed":
        assert (call["input"], (project / "a").read_text()) == (PATCH, '"é"\n')


def test_apply_patch_call_items_are_applied_and_answered_in_kind(project, server):
    (project / "b").write_text("old\n")
    operations = [
        {"type": "create_file", "path": "a", "diff": "+1\n"},
        {"type": "update_file", "path": "b", "diff": "@@\n-old\n+new"},
        {"type": "delete_file", "path": "missing"},
    ]
    items = [
        {"type": "apply_patch_call", "call_id": f"call{index}", "status": "completed", "operation": operation}
        for index, operation in enumerate(operations)
    ]
    server.script(Status(200, {"object": "response", "status": "completed", "output": items}), Say("Done."))
    with SessionHarness(project, server, **GPT_FLAGS) as harness:
        assert harness.send().reason == "end_turn"
    assert [(project / name).read_text() for name in "ab"] == ["1\n", "new\n"]
    sent_items = server.requests[1]["input"]
    assert sent_items[-6:-3] == items
    assert [(item["type"], item["status"]) for item in sent_items[-3:]] == [
        ("apply_patch_call_output", status) for status in ("completed", "completed", "failed")
    ]


def test_rejected_formats_are_turned_off(project, server):
    errors = ("Invalid value: 'custom'.", "Unknown parameter: strict")
    server.script(*(Status(400, {"error": {"message": message}}) for message in errors), Say("Done."))
    with SessionHarness(project, server, **GPT_FLAGS) as harness:
        assert harness.send().reason == "end_turn"
    assert {(tool["type"], tool["strict"]) for tool in server.requests[-1]["tools"]} == {("function", False)}


def test_claude_has_strict_tools_within_its_limits(project, server):
    with SessionHarness(project, server, provider="claude", model="claude-sonnet-5-6") as harness:
        harness.run_tool_calls()
    schemas = {tool["name"]: tool["input_schema"] for tool in server.requests[0]["tools"] if tool.get("strict")}
    assert {"edit_file", "write_file", "run_command"} <= schemas.keys()
    assert all(schema["additionalProperties"] is False for schema in schemas.values())
    assert sum(len(schema["properties"]) - len(schema.get("required", ())) for schema in schemas.values()) <= 24
    assert len(server.requests[0].body) < 9000
