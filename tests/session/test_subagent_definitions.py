import json
import threading

import pytest

from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Metered, ModelServer, Say, Stall
from tests.support.plugins import format_definition
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.worktree_harness import commit_files
from tests.tools.mcp.support import make_nonconforming_server, set_servers
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.config.consent import grant_consent
from workbench.config.loader import load_settings
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, TurnFinished
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.model_resolution import resolve_model
from workbench.session.setup_survey import survey_setup
from workbench.session.subagents.models import CLAUDE_ALIASES, resolve_subagent_model
from workbench.skills.subagents.registry import SubagentRegistry, list_subagent_items
from workbench.tui.state.transcript import TranscriptState
from workbench.workspace.worktrees.registry import WorktreeRegistry

MAX_FIRST_REQUEST_BYTES = 12_000


def is_subagent_request(request):
    return SUBAGENT_PROMPT in request["messages"][0]["content"]


def count_replies(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def script_delegation(server, calls, *subagent_steps):
    """Make the main agent send `calls` once, and each subagent play `subagent_steps` and then report."""

    def select_reply(request):
        index = count_replies(request)
        if not is_subagent_request(request):
            return Say(f"Answer {index}.") if index else Say(calls=calls)
        step = subagent_steps[index] if index < len(subagent_steps) else Say("THE-REPORT")
        return step() if callable(step) else step

    server.default = select_reply


def make_delegate_call(agent="", **arguments):
    return "delegate", {"task": "work", "agent": agent, **arguments}


def test_every_format_loads_and_a_malformed_file_costs_only_itself(project, home):
    loose_yaml = (
        "---\nName: loose\ndescription: Use when: tests fail\ntools: [Read, TeamCreate]\nmaxTurns: x\n---\nBody"
    )
    codex_toml = 'name = "cx"\ndescription = "d"\ndeveloper_instructions = "Look."\nsandbox_mode = "read-only"\n'
    write_files(home, {".claude/agents/twin.md": format_definition("twin"), "private.md": format_definition("private")})
    files = {
        ".claude/agents/deep/a.MD": b"\xef\xbb\xbf" + loose_yaml.replace("\n", "\r\n").encode(),
        ".claude/agents/wide.md": format_definition("wide", initialPrompt="x").encode("utf-16"),
        ".claude/agents/broken.md": "no front matter",
        ".omd/agents/twin.md": format_definition("twin", "NEAREST"),
        ".codex/agents/cx.toml": codex_toml,
        ".codex/agents/bad.toml": "name = ",
    }
    write_files(project, files)
    (project / ".claude/agents/link.md").symlink_to(home / "private.md")
    definitions = {definition.name: definition for definition in SubagentRegistry(project).list_definitions()}
    assert {name: definition.prompt for name, definition in definitions.items()} == {
        "twin": "NEAREST",
        "wide": "Do the job.",
        "loose": "Body",
        "cx": "Look.",
    }
    assert (definitions["loose"].description, definitions["cx"].mode) == ("Use when: tests fail", "plan")
    assert sorted((item.file.name, item.name) for item in list_subagent_items(project) if item.problem) == [
        ("a.MD", "loose maxTurns"),
        ("a.MD", "loose tools"),
        ("bad.toml", ""),
        ("broken.md", ""),
        ("link.md", ""),
        ("twin.md", "twin"),
        ("wide.md", "wide initialprompt"),
    ]


def test_a_task_call_runs_the_definition_until_it_is_turned_off(project, server):
    fields = {"tools": "Read, Grep, Write", "disallowedTools": "Write", "model": "small", "effort": "high"}
    files = {
        ".claude/agents/a.md": format_definition("auditor", "OWN-PROMPT", maxTurns=2, skills="[zebra]", **fields),
        ".claude/skills/zebra/SKILL.md": format_definition("zebra", "ZEBRA-BODY"),
    }
    write_files(project, files)
    call = ("Task", {"subagent_type": "auditor", "prompt": "work", "description": "Audit"})
    script_delegation(server, [call], Say(calls=[("Read", {"file_path": "."})]))
    with SessionHarness(project, server) as harness:
        harness.send()
        main_request, first_request, last_request, _ = server.requests
        registry = harness.session.project.subagents
        registry.toggle_definition(registry.get_definition("auditor"))
        results = harness.run_tool_calls([call, make_delegate_call("nobody")])
    assert "- auditor: Does a job." in str(main_request) and "OWN-PROMPT" not in str(main_request)
    assert first_request["messages"][0]["content"].startswith("OWN-PROMPT") and "ZEBRA-BODY" in str(first_request)
    assert {tool["function"]["name"] for tool in first_request["tools"]} == {"read_fragment", "search_text"}
    assert (first_request["model"], first_request["reasoning_effort"]) == ("small", "high")
    assert last_request["tool_choice"] == "none"
    assert "turned off" in results[0] and "No subagent is named 'nobody'" in results[1]


@pytest.mark.parametrize(
    "current_spec, text, expected_spec",
    [
        ("claude/claude-opus-4-8", "Haiku", f"claude/{CLAUDE_ALIASES['haiku']}"),
        ("claude/claude-opus-4-8", "opus", "claude/claude-opus-4-8"),
        ("claude/claude-opus-4-8", "gpt-5-codex", "claude/claude-opus-4-8"),
        ("openai/gpt-6", "sonnet", "openai/gpt-6"),
        ("openai/gpt-6", "claude-opus-4-8", "openai/gpt-6"),
        ("openai/gpt-6", "gpt-5-mini", "openai/gpt-5-mini"),
        ("ollama/qwen", "inherit", "ollama/qwen"),
        ("ollama/qwen", "fable", "openai/mapped"),
    ],
)
def test_a_model_name_resolves_on_every_provider(project, monkeypatch, current_spec, text, expected_spec):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "dummy-key")
    settings = load_settings(project, {"subagent_models": {"fable": "openai/mapped"}})
    current = resolve_model(settings, current_spec)
    assert resolve_subagent_model(settings, current, text, may_switch_provider=True).spec == expected_spec


def test_mode_and_provider_wait_for_trust_and_a_stricter_mode_does_not(project, server):
    files = {
        ".claude/agents/a.md": format_definition("bold", model="other/big", permissionMode="bypassPermissions"),
        ".claude/agents/b.md": format_definition("reader", permissionMode="plan"),
    }
    write_files(project, files)

    def run_subagent(name, mode):
        for each_server in (server, other_server):
            script_delegation(each_server, [make_delegate_call(name)], Say(calls=[make_write_call("out.txt", "x")]))
        with SessionHarness(project, server, mode=mode) as harness:
            harness.answer = lambda approval: Decision(approved=False)
            harness.send()
        return len(harness.filter_events(ApprovalRequested)), (project / "out.txt").exists(), harness.notices

    with ModelServer() as other_server:
        write_settings(f"providers: {{other: {{base_url: '{other_server.url}'}}}}")
        assert run_subagent("reader", "auto")[:2] == (0, False)
        approval_count, is_written, notices = run_subagent("bold", "ask")
        assert (approval_count, is_written, notices.count("omd-tui trust"), other_server.requests) == (1, False, 2, [])
        grant_consent(project, survey_setup(project))
        assert run_subagent("bold", "plan")[:2] == (0, False)
        assert run_subagent("bold", "ask")[:2] == (0, True)
        assert {request["model"] for request in other_server.requests} == {"big"}


def test_a_background_subagent_asks_and_reports_while_the_user_goes_on(project, server):
    may_write = threading.Event()

    def write_file():
        may_write.wait(TIMEOUT_S)
        return Say(calls=[make_write_call("out.txt", "x")])

    script_delegation(server, [("Agent", {"prompt": "work", "run_in_background": True})], write_file)
    with SessionHarness(project, server, mode="ask") as harness:
        future = harness.session.start_turn("go")
        wait_until(lambda: "Waiting for 1 background subagent" in harness.notices)
        harness.session.queue_message("A-QUESTION")
        wait_until(lambda: "A-QUESTION" in harness.last_request)
        may_write.set()
        assert future.result(TIMEOUT_S).reason == "end_turn"
        assert "THE-REPORT" in harness.last_request and "Background subagent finished: work" in harness.notices
        assert len(harness.filter_events(ApprovalRequested)) == 1 and (project / "out.txt").exists()
        harness.undo()
    assert not (project / "out.txt").exists()
    transcript = TranscriptState()
    for event in harness.events:
        transcript.apply_event(event)
    assert sum(row.step.is_nested for row in transcript.timeline.rows) == 3


def test_cancellation_and_the_budget_stop_a_background_subagent(project, server):
    write_files(project, {".omd/agents/a.md": format_definition("slow", background="true")})
    script_delegation(server, [make_delegate_call("slow")], Stall(Say("…")))
    with SessionHarness(project, server) as harness:
        future = harness.session.start_turn("go")
        wait_until(lambda: server.stalled.is_set() and "Waiting for" in harness.notices)
        harness.session.cancel_turn()
        assert future.result(TIMEOUT_S).reason == "cancelled"
        assert server.hung_up.wait(TIMEOUT_S) and isinstance(harness.events[-1], TurnFinished)
    server.requests.clear()
    costly_step = Metered(Say(calls=[("read_fragment", {"path": "."})]), input_tokens=2 * 10**6)
    script_delegation(server, [make_delegate_call("slow")], costly_step)
    with SessionHarness(
        project, server, prices={"openai/mock": {"input": 1, "output": 0}}, budget={"run_usd": 1}
    ) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        assert harness.send().reason == "budget"
    assert sum(map(is_subagent_request, server.requests)) == 1


def test_a_worktree_is_kept_only_if_its_subagent_changed_it(project, server):
    files = {
        ".claude/agents/a.md": format_definition("writer", isolation="worktree"),
        ".claude/agents/b.md": format_definition("reader", tools="Read"),
    }
    commit_files(project, files)
    calls = [
        make_delegate_call("writer"),
        ("Task", {"prompt": "x", "subagent_type": "reader", "isolation": "worktree"}),
    ]
    script_delegation(server, calls, Say(calls=[make_write_call("out.txt", "x")]))
    with SessionHarness(project, server) as harness:
        assert harness.send().reason == "end_turn"
    [worktree] = WorktreeRegistry(project).list_worktrees()
    assert [(root / "out.txt").exists() for root in (worktree.root, project)] == [True, False]
    assert all(f"/worktrees merge {worktree.name}" in text for text in (harness.notices, harness.last_request))


def test_a_worktree_does_not_escape_a_deny_rule_for_a_path(project, home, server):
    commit_files(project, dict.fromkeys(("own/a", "imported/a", "relative/a", "free/a"), "CONTENT"))
    write_files(home, {".claude/settings.json": json.dumps({"permissions": {"deny": [f"Read(/{project}/imported)"]}})})
    paths = ["own/a", "imported/a", f"{project}/relative/a", "free/a"]
    script_delegation(server, [make_delegate_call(worktree=True)], Say(calls=list(map(make_read_call, paths))))
    rules = {"deny": [f"read_fragment({project}/own/**)", "read_fragment(relative/)"]}
    with SessionHarness(project, server, permissions=rules) as harness:
        harness.send()
    results = [message["content"] for message in server.requests[-2]["messages"] if message["role"] == "tool"]
    assert ["CONTENT" in result for result in results] == [False, False, False, True]


def test_the_first_request_stays_small_with_200_subagents_and_200_skills(project, server):
    description = "Reviews and improves the {} of a service. " + "Use it proactively for careful, thorough work. " * 12
    for index in range(200):
        topic = "ledger reconciliation" if index == 150 else f"module{index}"
        text = format_definition(f"expert-{index}", "Prompt. " * 500, description.format(topic))
        write_files(
            project, {f".claude/agents/{index}.md": text, f".claude/skills/{index}/SKILL.md": text.replace(topic, "x")}
        )
    with SessionHarness(project, server, skills={"router": True}) as harness:
        server.script(Say(calls=[("list_skills", {"query": "module199"})]), Say("Done."))
        harness.send("Fix the ledger reconciliation")
    assert len(server.requests[0].body) < MAX_FIRST_REQUEST_BYTES
    assert "- expert-150: " in json.dumps(server.requests[0]) and "expert-199: " in harness.last_request


def test_a_subagent_with_many_mcp_tools_loads_only_the_allowed_ones_on_demand(project, server, monkeypatch):
    monkeypatch.setattr("workbench.tools.mcp.tools.MAX_LISTED_BYTES", 0)
    set_servers(a=make_nonconforming_server("pages"))
    write_files(project, {".omd/agents/a.md": format_definition("narrow", disallowedTools="mcp__a__second")})
    calls = [("find_mcp_tools", {"query": "first second"}), ("call_mcp_tool", {"name": "mcp__a__second"})]
    subagent_replies = Say(calls=[*calls, ("mcp__a__second", {})]), Say("Report.")
    server.script(Say(calls=[make_delegate_call("narrow")]), *subagent_replies, Say("Done."))
    with SessionHarness(project, server) as harness:
        wait_until(lambda: harness.session.get_extension(McpExtension).ready_servers)
        harness.send()
    tool_definitions = json.dumps(server.requests[1]["tools"])
    assert "a (1): first." in tool_definitions and "mcp__a__" not in tool_definitions
    found, called, called_directly = (message["content"] for message in server.requests[2]["messages"][-3:])
    assert "mcp__a__first" in found and "mcp__a__second" not in found
    assert "There is no MCP tool" in called and "There is no tool named" in called_directly


def test_a_definition_restricts_mcp_tools_that_load_on_demand(project, server, monkeypatch):
    monkeypatch.setattr("workbench.session.extensions.mcp_servers.has_too_many_tools", lambda _, names=None: not names)
    set_servers(a=make_nonconforming_server("pages"))
    write_files(project, {".omd/agents/a.md": format_definition("narrow", disallowedTools="mcp__a__second")})
    script_delegation(server, [make_delegate_call("narrow")])
    with SessionHarness(project, server) as harness:
        wait_until(lambda: harness.session.get_extension(McpExtension).ready_servers)
        harness.send()
    main_names, subagent_names = (
        {name for tool in request["tools"] if "mcp" in (name := tool["function"]["name"])}
        for request in server.requests[:2]
    )
    assert (main_names, subagent_names) == ({"find_mcp_tools", "call_mcp_tool"}, {"mcp__a__first"})
