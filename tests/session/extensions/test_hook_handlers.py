"""`http` and `prompt` hooks, `CLAUDE_ENV_FILE`, and the hooks, servers and memory of a subagent's definition."""

import json

from tests.session.extensions.test_imported_hooks import install_hooks, make_group, write_json
from tests.session.test_subagent_definitions import make_delegate_call, script_delegation
from tests.support.loop_harness import make_command_call, make_write_call
from tests.support.model_server import Say, Stall, Status
from tests.support.plugins import format_definition
from tests.support.session_harness import SessionHarness, write_files
from workbench.core.events import RequestFinished
from workbench.session.hooks.sources import list_hook_items
from workbench.session.setup.trust_review import read_trust_review, reload_trusted_settings
from workbench.session.setup_survey import survey_setup
from workbench.skills.subagents.registry import SubagentRegistry

DEFINITION_HOOKS = """
  PreToolUse:
    - matcher: Write
      hooks:
        - type: command
          command: "sh scripts/guard.sh"
          timeout: 5
  Stop:
    - hooks: [{type: command, command: "echo stopped >> stops.txt"}]
  SessionEnd:
    - hooks: [{command: "true"}]"""


def test_an_http_hook_posts_the_event_and_only_its_allowed_variables(project, home, server, monkeypatch):
    requests = []

    def deny_locked(request):
        requests.append(request)
        is_locked = request["tool_input"]["file_path"].endswith("locked")
        output = {"permissionDecision": "deny", "permissionDecisionReason": "no way"}
        return {"hookSpecificOutput": output} if is_locked else {}

    server.pages |= {"/guard": deny_locked, "/broken": Status(500)}
    monkeypatch.setenv("TEAM", "blue")
    headers = {"X-Team": "$TEAM-${HOME}"}
    guard = {"type": "http", "url": f"{server.url}/guard", "headers": headers, "allowedEnvVars": ["TEAM"]}
    install_hooks(project, PreToolUse=[{"hooks": [guard, {"type": "http", "url": f"{server.url}/broken"}]}])
    with SessionHarness(project, server) as harness:
        refused, _ = harness.run_tool_calls([make_write_call("locked", "x")], [make_write_call("free", "x")])
    assert "no way" in refused and "status 500" in harness.notices
    assert (project / "free").exists() and not (project / "locked").exists()
    assert requests[0].headers["X-Team"] == "blue-" and "X-Team: $TEAM" in list_hook_items(project)[0].value
    write_json(home / ".claude/settings.json", {"allowedHttpHookUrls": ["*/guard"]})
    assert [bool(item.problem) for item in list_hook_items(project)] == [False, True]


def test_a_prompt_hook_continues_the_turn_until_the_model_agrees(project, server):
    judge = {"type": "prompt", "prompt": "Finished? $ARGUMENTS"}
    slow_judge = {"type": "prompt", "prompt": "Polite?", "timeout": 0.5}
    install_hooks(project, Stop=[{"hooks": [judge]}], UserPromptSubmit=[{"hooks": [slow_judge]}])
    objection = Say('```json\n{"ok": false, "reason": "Run the tests."}\n```')
    replies = iter([Say("First."), objection, Say("Second."), Say('{"ok": true}')])
    server.default = lambda request: Stall() if "Polite?" in str(request) else next(replies)
    with SessionHarness(project, server) as harness:
        assert harness.send("THE-TASK").reason == "end_turn"
    assert [event.purpose for event in harness.filter_events(RequestFinished)][-3::2] == ["hook", "hook"]
    assert all(text in harness.last_request for text in ("THE-TASK", "Run the tests.", "last_assistant_message"))
    assert "more than 0.5 s" in harness.notices


def test_variables_in_the_environment_file_reach_commands_but_not_hooks(project, server):
    exports = """echo 'export GREETING="two words" PATH="$PATH:/opt/extra" BASH_ENV=x' >> "$CLAUDE_ENV_FILE" """
    start_hooks = [make_group(exports), make_group('echo "echo noise; export SECOND=2" >> "$CLAUDE_ENV_FILE"')]
    install_hooks(project, SessionStart=start_hooks, PreToolUse=[make_group('test -z "$GREETING" || exit 2')])
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([make_command_call('echo "$GREETING|$SECOND|${PATH##*:}|$BASH_ENV|"')])
    assert result.startswith("two words|2|/opt/extra||") and not harness.notices.count("hook")


def test_a_definitions_hooks_wait_for_trust_and_apply_only_to_that_subagent(project, server):
    files = {
        ".claude/agents/a.md": format_definition("careful", hooks=DEFINITION_HOOKS, memory="project"),
        ".claude/agent-memory/careful/MEMORY.md": "THE-NOTES",
        "scripts/guard.sh": "echo read only >&2; exit 2",
    }
    write_files(project, files)
    with SessionHarness(project, server) as harness:

        def delegate_write(agent, path):
            harness.reopen_session()
            script_delegation(server, [make_delegate_call(agent)], Say(calls=[make_write_call(path, "x")]))
            harness.send()
            return (project / path).exists()

        assert delegate_write("careful", "untrusted") and "runs without its hooks" in harness.notices
        assert "THE-NOTES" in str(server.requests[1]) and not (project / "stops.txt").exists()
        review = read_trust_review(project)
        assert [item.value for item in review.project_items] == ["sh scripts/guard.sh", "echo stopped >> stops.txt"]
        review.grant_all()
        reload_trusted_settings(harness.session)
        assert not delegate_write("careful", "trusted") and delegate_write("", "general")
        environment = harness.session.tool_environment
        assert not environment.policy.allows_unreviewed_write(
            environment.workspace.resolve_location("scripts/guard.sh")
        )
    assert (project / "stops.txt").read_text() == "stopped\n"
    assert [item.name for item in survey_setup(project) if item.problem] == ["careful SessionEnd"]


def test_unusable_parts_of_a_definition_are_reported(project, home):
    servers = f"\n  - github\n  - {json.dumps({'browser': {'command': 'npx'}})}"
    files = {
        ".claude/agents/a.md": format_definition("a", tools="Read", mcpServers=servers, memory="user"),
        ".claude/agents/b.md": format_definition("b", hooks="{Stop: &a [x], PreToolUse: *a}"),
    }
    write_files(project, files)
    write_files(home, {".claude/agent-memory/a/MEMORY.md": "Private."})
    items = survey_setup(project)
    assert [item.name for item in items if item.problem] == ["a mcpServers", "b hooks", "a memory"]
    assert "memory file" not in {item.kind for item in items}
    assert "mcp__github__*" in SubagentRegistry(project).get_definition("a").tools
