"""Forms, instructions and schemas on demand, with a server that is built with the SDK."""

import json

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.tools.mcp.support import McpHarness, make_sdk_server, set_servers
from workbench.core.events import ApprovalDecided, ApprovalRequested


async def test_a_form_validates_its_fields_and_returns_the_answers(project, server):
    set_servers(hotel=make_sdk_server())
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.send("/mcp")
        await harness.wait_for_text("3 tools")
        await harness.press("escape")
        server.script(Say(calls=[("mcp__hotel__book_room", {})]), Say("Booked."))
        await harness.send("go")
        await harness.answer("y")
        await harness.wait_for_text("Who is staying?")
        await harness.press("enter")
        await harness.wait_for_text("This field is required")
        await harness.press("A", "enter", "2", "0", "enter")
        await harness.wait_for_text("maximum of 14")
        await harness.press("2", "enter", "2", "enter", "enter", "enter")
        await harness.wait_for_text("Booked.")
    assert "Quote prices in euros" in json.dumps(server.requests[0])
    result = json.loads(server.requests[-1]["messages"][-1]["content"])
    assert result == {"guest": "A", "nights": 2, "room": "double", "breakfast": False}


def test_a_large_server_loads_on_demand_and_its_form_is_declined_headless(project, server):
    set_servers(hotel=make_sdk_server(3_000, 30))
    with McpHarness(project, server) as harness:
        assert '"city"' in harness.call_tool("find_mcp_tools", query="list_hotels_7").result
        assert harness.call_tool("mcp__hotel__book_room").result == "decline"
        assert "Its form was declined" in harness.notices
        assert harness.call_tool("mcp__hotel__book_room_inline").result == "decline"
        stored_events = harness.session.conversation.load_events()
        assert [len(event.approval.fields) for event in stored_events if isinstance(event, ApprovalRequested)] == [4, 4]
    first, *_, last = server.requests
    assert len(json.dumps(first)) < 12_000 and first["tools"] == last["tools"]
    assert [json.dumps(request).count("Quote prices") for request in (first, last)] == [0, 1]
    assert last["messages"][: len(first["messages"])] == first["messages"]


def test_an_open_form_is_withdrawn_when_the_turn_is_cancelled(project, server):
    set_servers(hotel=make_sdk_server(disabled_tools=["book_room"]))
    with McpHarness(project, server) as harness:
        assert harness.tool_names == ["mcp__hotel__describe_process", "mcp__hotel__book_room_inline"]

        def cancel_turn(approval, cancel):
            harness.session.cancel_turn()
            cancel.sleep(TIMEOUT_S)

        harness.session.approver = cancel_turn
        assert harness.send_prompt("go", Say(calls=[("mcp__hotel__book_room_inline", {})])).reason == "cancelled"
        wait_until(lambda: any(isinstance(event, ApprovalDecided) for event in harness.events))
