import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import Say
from tests.support.waiting import wait_until
from tests.tools.mcp.nonconforming_server import UNUSUAL_NAMES
from tests.tools.mcp.support import McpHarness, make_nonconforming_server, set_servers
from workbench.core.events import CallOutput
from workbench.tools.mcp import server as server_module
from workbench.tools.mcp.capabilities import format_tool_name


@pytest.fixture
def harness(project, server):
    set_servers(s=make_nonconforming_server())
    with McpHarness(project, server) as harness:
        yield harness


def test_invalid_names_become_valid_and_distinct_and_are_mapped_back(project, server):
    set_servers(s=make_nonconforming_server("names"))
    with McpHarness(project, server) as harness:
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in harness.tool_names)
        assert harness.tool_names == [format_tool_name("s", name) for name in UNUSUAL_NAMES]
        assert [json.loads(harness.call_tool(name).result)[0] for name in harness.tool_names] == UNUSUAL_NAMES
    assert (
        len(
            {
                format_tool_name("a__b", "c"),
                format_tool_name("a", "b__c"),
                format_tool_name("a_", "c"),
                format_tool_name("a", "_c"),
            }
        )
        == 4
    )


def test_unsupported_schemas_are_normalized_or_skipped_with_a_reason(project, server):
    set_servers(s=make_nonconforming_server("schemas"))
    with McpHarness(project, server) as harness:
        assert harness.call_tool("mcp__s__odata", _top=3).result == '["odata", {"$top": 3}]'
        assert "The tool text is left out. Its arguments are not a JSON object." in harness.notices
    functions = [tool["function"] for tool in server.requests[0]["tools"]]
    sent_schemas = {entry["name"][8:]: entry["parameters"] for entry in functions if entry["name"].startswith("mcp__")}
    assert list(sent_schemas) == ["either", "empty", "tree", "old", "odata"]
    assert sent_schemas["old"]["properties"] == {"pair": {"type": "array", "items": {}}, "type": {}}
    assert sent_schemas["either"] == {
        "type": "object",
        "properties": {"a": {"type": "string"}, "b": {"type": "string"}},
    }
    assert "$" not in json.dumps(sent_schemas)


NEWEST_PROTOCOL_SERVER = """
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("newest")
@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "hi", "new")
    await context.notify_tools_changed()
    return "grown"
server.run()
"""


def test_a_tool_that_an_sdk_server_adds_becomes_available(project, server):
    set_servers(s={"command": sys.executable, "args": ["-c", NEWEST_PROTOCOL_SERVER]})
    with McpHarness(project, server) as harness:
        assert harness.call_tool("mcp__s__grow").result == "grown"
        wait_until(lambda: "mcp__s__new" in harness.tool_names)


def test_all_pages_load_and_an_endless_cursor_stops(project, server):
    set_servers(a=make_nonconforming_server("pages"), b=make_nonconforming_server("endless"))
    with McpHarness(project, server) as harness:
        assert harness.tool_names == ["mcp__a__first", "mcp__a__second", "mcp__b__again"]


def test_a_server_with_too_many_tools_does_not_affect_other_servers(project, server):
    set_servers(a=make_nonconforming_server("pages"), b=make_nonconforming_server("too-many"))
    with McpHarness(project, server) as harness:
        assert harness.tool_names == ["mcp__a__first", "mcp__a__second"]
        assert harness.mcp.servers["b"].error_message.startswith("It offers over 10,000 tools.")


def test_a_healthy_server_works_while_others_hang_or_are_missing(project, server):
    set_servers(
        silent=make_nonconforming_server("silent"),
        missing={"command": "no-such-server"},
        good=make_nonconforming_server(),
        off=make_nonconforming_server(enabled=False),
    )
    with McpHarness(project, server, is_interactive=True) as harness:
        wait_until(lambda: harness.mcp.ready_servers and harness.mcp.servers["missing"].error_message)
        assert harness.call_tool("mcp__good__echo", n=1).result == '["echo", {"n": 1}]'
        assert [entry.state for entry in harness.mcp.servers.values()] == ["starting", "failed", "ready", "off"]
        assert "no-such-server was not found" in harness.notices
        assert "still starting: silent" in harness.notices


def test_an_unresponsive_server_times_out_at_startup(project, server, monkeypatch):
    monkeypatch.setattr(server_module, "START_TIMEOUT_S", 0.1)
    set_servers(s=make_nonconforming_server("silent"))
    with McpHarness(project, server) as harness:
        assert "did not start within" in harness.notices


def test_large_malformed_error_and_image_results_are_converted(harness):
    large_result = harness.call_tool("mcp__s__big").result
    assert len(large_result) < 51_000 and "1,950,000 more characters" in large_result
    assert harness.call_tool("mcp__s__ping").result == "pong was {}"
    assert harness.call_tool("mcp__s__half").result == "cut \ufffd"
    failure_event = harness.call_tool("mcp__s__fail")
    assert (failure_event.state, failure_event.result) == ("failed", "no such page")
    assert [image.media_type for image in harness.call_tool("mcp__s__picture").images] == ["image/png"]


def test_an_exit_fails_the_call_and_a_reload_restarts_the_server(harness):
    exit_event = harness.call_tool("mcp__s__die")
    assert exit_event.state == "failed" and "status 3" in exit_event.result and "out of cheese" in exit_event.result
    harness.mcp.reload_servers()
    assert harness.call_tool("mcp__s__echo").state == "done"


def test_a_cancel_ends_the_call_and_leaves_the_server_usable(harness):
    harness.model.script(Say(calls=[("mcp__s__hang", {})]))
    turn = harness.session.start_turn("go")
    wait_until(lambda: any(isinstance(event, CallOutput) and event.text == "1 of 2\n" for event in harness.events))
    harness.session.cancel_turn()
    assert turn.result(30).reason == "cancelled"
    assert harness.call_tool("mcp__s__echo").state == "done"


def test_added_tool_is_available_from_the_next_turn(harness, server):
    def call_after_tool_added(_):
        wait_until(lambda: "mcp__s__new" in harness.tool_names)
        return Say(calls=[("mcp__s__echo", {})])

    harness.send_prompt("go", Say(calls=[("mcp__s__grow", {})]), call_after_tool_added)
    assert server.requests[0]["tools"] == server.requests[-1]["tools"]
    assert harness.call_tool("mcp__s__new").state == "done"


@pytest.mark.parametrize("tool", ["echo", "die"])
def test_child_processes_of_a_wrapper_are_terminated(project, server, tool):
    command = shlex.join([sys.executable, *make_nonconforming_server()["args"]])
    set_servers(s={"command": "sh", "args": ["-c", f"trap '' TERM; sleep 300 & echo $! > child; {command}"]})
    with McpHarness(project, server) as harness:
        assert harness.call_tool(f"mcp__s__{tool}").is_error == (tool == "die")
    child = (project / "child").read_text().strip()
    state = Path(f"/proc/{child}/stat")
    assert not state.exists() or " Z " in state.read_text()


def test_server_receives_no_api_keys_and_its_secrets_are_redacted(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "provider-key-123456")
    monkeypatch.setenv("SHOP", "shop-secret-123456")
    env = {"SHOP_TOKEN": "${SHOP}", "REGION": "${UNSET:-north}"}
    set_servers(
        s=make_nonconforming_server(env=env),
        greedy=make_nonconforming_server(env={"K": "${OPENAI_API_KEY}"}),
        unset=make_nonconforming_server(env={"K": "${UNSET}"}),
    )
    with McpHarness(project, server) as harness:
        harness.call_tool("mcp__s__env")
        wait_until(lambda: harness.mcp.servers["s"].log.lines)
        assert "shop-secret" not in str([server.requests, harness.events, harness.mcp.servers["s"].log.lines])
        assert "OPENAI_API_KEY is a model provider's key" in harness.notices
        assert "needs the variable UNSET" in harness.notices
    environment = json.loads((project.parent / "environment.json").read_text())
    assert (environment["SHOP_TOKEN"], environment["REGION"]) == ("shop-secret-123456", "north")
    assert "provider-key" not in str(environment)


@pytest.mark.parametrize("mode", ["plan", "auto"])
def test_calls_require_approval_and_plan_mode_rejects_mutating_tools(project, server, mode):
    set_servers(s=make_nonconforming_server())
    with McpHarness(project, server, {"mode": mode, "permissions.allow": []}) as harness:
        assert harness.call_tool("mcp__s__look").result.startswith("Denied")
        assert harness.call_tool("mcp__s__echo").result.startswith("Refused" if mode == "plan" else "Denied")


def test_searched_tools_are_matched_against_rules_by_their_own_names(project, server):
    set_servers(s=make_nonconforming_server("many"))
    rules = {"permissions.allow": ["mcp__s__create*", "mcp__s__look"], "permissions.deny": ["mcp__s__look"]}
    with McpHarness(project, server, rules) as harness:
        assert harness.tool_names == ["find_mcp_tools", "call_mcp_tool"]
        assert harness.call_tool("find_mcp_tools", query="create invoices").result.startswith(
            "mcp__s__createInvoice: Bill"
        )
        call_event = harness.call_tool("call_mcp_tool", name="mcp__s__createInvoice", arguments={"usd": 5})
        assert call_event.result == '["createInvoice", {"usd": 5}]'
        assert harness.call_tool("call_mcp_tool", name="mcp__s__get_record_1").result.startswith("Denied")
        assert harness.call_tool("call_mcp_tool", name="mcp__s__look").result.startswith("Refused")
        assert "mcp__s__look" in harness.call_tool("call_mcp_tool", name="mcp__s__lok").result
    assert len(json.dumps(server.requests[0])) < 12_000


def test_hook_applies_to_a_tool_discovered_by_search(project, server):
    set_servers(s=make_nonconforming_server("many"))
    hook = {"on": "before_tool", "tools": "mcp__s__create*", "command": "cat > seen.json; exit 2"}
    with McpHarness(project, server, {"hooks": {"guard": hook}}) as harness:
        assert (
            "objects" in harness.call_tool("call_mcp_tool", name="mcp__s__createInvoice", arguments={"usd": 5}).result
        )
        assert not harness.call_tool("call_mcp_tool", name="mcp__s__get_record_1").is_error
    hook_input = json.loads((project / "seen.json").read_text())
    assert (hook_input["tool_name"], hook_input["tool_input"], harness.notices) == (
        "mcp__s__createInvoice",
        {"usd": 5},
        "",
    )


@pytest.mark.parametrize("rules", [[], ["read_mcp_resource"]])
def test_piped_prompt_attaches_a_resource_only_with_an_allow_rule(project, server, rules):
    set_servers(s=make_nonconforming_server())
    with McpHarness(project, server, {"permissions.allow": rules}) as harness:
        harness.send_prompt("sum up\n\n@s:memo://today")
    assert ("Buy more cheese." in str(server.requests)) == bool(rules)
    assert ("--allow 'read_mcp_resource'" in harness.notices) != bool(rules)


def test_a_tool_named_in_the_settings_is_awaited_and_listed(project, server):
    set_servers(s=make_nonconforming_server("many"))
    with McpHarness(project, server, {"tools": "mcp__s__look"}, is_interactive=True) as harness:
        assert [tool.name for tool in harness.session.list_enabled_tools()] == ["mcp__s__look"]


def test_resources_are_exposed_as_mentions_and_prompts_as_commands(harness, server):
    harness.send_prompt("see @s:memo://today")
    assert "Buy more cheese." in str(server.requests[-1]["messages"])
    harness.send_prompt('/s:review "a b.py" what\'s slow')
    assert str({"file": "a b.py", "focus": "what's slow"}) in server.requests[-1]["messages"][-1]["content"]
    assert "/s:review FILE [FOCUS]" in harness.send_prompt("/s:review").error


def test_mcp_is_not_imported_without_a_configured_server(project):
    script = """
import pathlib, sys
from workbench.session.session import SessionOptions, Session
from workbench.config.loader import load_settings
Session(SessionOptions(pathlib.Path.cwd(), load_settings(pathlib.Path.cwd())), print).close()
print([name for name in sys.modules if name.startswith(("mcp", "workbench.tools.mcp"))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True) == "[]\n"
