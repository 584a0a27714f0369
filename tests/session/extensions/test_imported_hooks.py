"""Hooks in the formats of Claude Code, Codex and plugins."""

import json
import shlex
from pathlib import Path

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.waiting import wait_until
from workbench.config.consent import Consent, grant_consent
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallProposed
from workbench.session.hooks.sources import list_hook_items
from workbench.session.internal_turns import compact_conversation
from workbench.session.setup_survey import survey_setup

LOG_INPUT = "cat >> log.jsonl; echo >> log.jsonl"
PATCH = """*** Begin Patch
*** Update File: a.txt
@@
-old
+new
*** Add File: {}
+made
*** End Patch"""


def make_group(command, matcher=None, **fields):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}


def format_output_command(**output):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': output}))}"


def write_json(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value, indent=1), "utf-8-sig", newline="\r\n")


def install_hooks(project, file=".claude/settings.json", **events):
    write_json(project / file, {"hooks": events})
    grant_consent(project, survey_setup(project))


def read_log(project):
    return [json.loads(line) for line in (project / "log.jsonl").read_text().splitlines()]


def test_tool_hooks_receive_claude_codes_names_for_each_file(project, server):
    write_files(project, {"a.txt": "old\n"})
    guard = make_group("grep -q locked && { echo hands off >&2; exit 2; }; exit 0", "Edit|Write")
    formatter = make_group('echo formatted >> "$CLAUDE_PROJECT_DIR/a.txt"; echo lint >&2; exit 2', "^Ed")
    failure = make_group(format_output_command(additionalContext="see the wiki"))
    install_hooks(
        project, PreToolUse=[make_group(LOG_INPUT), guard], PostToolUse=[formatter], PostToolUseFailure=[failure]
    )
    with SessionHarness(project, server) as harness:
        _, refused, patched, failed = harness.run_tool_calls(
            [make_read_call("a.txt")],
            [("apply_patch", {"input": PATCH.format("locked")})],
            [("apply_patch", {"input": PATCH.format("b.txt")})],
            [("run_command", {"command": "false", "timeout_s": 5})],
        )
        assert "hands off" in refused and not (project / "locked").exists()
        assert patched.count("objects: lint") == 1 and "see the wiki" in failed
        assert (project / "a.txt").read_text() == "new\nformatted\n"
        harness.undo()
        assert (project / "a.txt").read_text() == "old\n"
    log, path = read_log(project), str(project / "a.txt")
    assert [(entry["tool_name"], entry["tool_input"]) for entry in (log[0], *log[3:])] == [
        ("Read", {"file_path": path}),
        ("Edit", {"file_path": path, "old_string": "old", "new_string": "new", "replace_all": False}),
        ("Write", {"file_path": str(project / "b.txt"), "content": "made\n"}),
        ("Bash", {"command": "false", "timeout": 5000}),
    ]
    assert [log[0][key] for key in ("hook_event_name", "permission_mode", "cwd")] == [
        "PreToolUse",
        "acceptEdits",
        str(project),
    ]


def test_a_failure_blocks_only_with_on_failure_and_if_selects_calls(project, server):
    groups = [
        make_group("exit 1", "Write"),
        make_group("sleep 60", "Write", timeout=0.1),
        make_group(format_output_command(permissionDecision="maybe"), "Write"),
        make_group("sh", args=["-c", "exit 3"], onFailure="block", **{"if": "Bash(git push *)"}),
    ]
    install_hooks(project, PreToolUse=groups)
    with SessionHarness(project, server) as harness:
        calls = make_write_call("a.txt", "x"), make_command_call("true && git push"), make_command_call("echo fine")
        _, blocked, permitted = harness.run_tool_calls(calls)
    assert (project / "a.txt").exists() and "status 3" in blocked and permitted.startswith("fine")
    assert all(text in harness.notices for text in ("status 1", "more than 0.1 s", "invalid output"))


def test_allow_skips_only_approvals_that_an_allow_rule_could_and_stays_in_the_workspace(project, server):
    ask = make_group(format_output_command(permissionDecision="ask", permissionDecisionReason="look first"), "Read")
    install_hooks(project, PreToolUse=[make_group(format_output_command(permissionDecision="allow")), ask])
    rules = {"deny": ["edit_file(denied.txt)"], "ask": ["edit_file(asked.txt)"]}
    paths = ["free.txt", "denied.txt", "asked.txt", ".claude/settings.local.json", str(Path.home() / "outside.txt")]
    with SessionHarness(project, server, mode="ask", permissions=rules) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        harness.run_tool_calls(*([make_write_call(path, "{}")] for path in paths), [make_read_call("free.txt")])
        assert "look first" in harness.filter_events(ApprovalRequested)[-1].approval.verdict.reason
        if harness.session.tool_environment.shell.get_sandbox_status().available:
            harness.run_tool_calls([("run_command", {"command": "touch escaped", "access": "outside"})])
    assert [(project / path).exists() for path in [*paths, "escaped"]] == [True, *[False] * 5]


def test_permission_request_hook_answers_an_approval(project, server):
    allow, deny = (format_output_command(decision={"behavior": name, "message": "no"}) for name in ("allow", "deny"))
    install_hooks(
        project,
        PermissionRequest=[make_group(allow, "Write"), make_group(deny, "Edit")],
        Notification=[make_group("touch notified", "permission_prompt")],
    )
    with SessionHarness(project, server, mode="ask") as harness:
        _, refused = harness.run_tool_calls([make_write_call("a.txt", "x")], [make_edit_call("a.txt", "x", "y")])
        assert "objects: no" in refused and not harness.filter_events(ApprovalRequested)
        harness.run_tool_calls([make_write_call(".env", "x")])
        wait_until((project / "notified").exists)
    assert (project / "a.txt").read_text() == "x"


def test_updated_input_is_evaluated_again_and_passes_no_deny_rule(project, server):
    def make_rewrite(condition, **updated_input):
        output = format_output_command(permissionDecision="allow", updatedInput=updated_input)
        return make_group(output, **{"if": condition})

    rewrites = [
        make_rewrite("Bash(echo one)", command="echo rewritten"),
        make_rewrite("Bash(echo two)", command="touch marker"),
        make_rewrite("Bash(touch *)", command="echo evaded"),
        make_rewrite("Edit(a.txt)", file_path=str(project / "b.txt"), content="moved"),
    ]
    install_hooks(project, PreToolUse=rewrites)
    with SessionHarness(project, server, permissions={"deny": ["run_command(touch *)"]}) as harness:
        commands = [make_command_call(command) for command in ("echo one", "echo two", "touch marker")]
        rewritten, *refused, _ = harness.run_tool_calls(commands, [make_write_call("a.txt", "x")])
    assert [event.summary for event in harness.filter_events(CallProposed)[:2]] == ["echo one", "echo rewritten"]
    assert rewritten.startswith("rewritten") and all(text.startswith("Refused") for text in refused)
    assert {path.name for path in project.glob("[abm]*")} == {"b.txt"}


def test_start_and_prompt_hooks_add_redacted_context_and_block_a_prompt(project, server):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    prompt_hook = f"grep -q forbidden && {{ echo not that >&2; exit 2; }}; echo ticket 7 {token}"
    install_hooks(
        project,
        SessionStart=[make_group(f"{LOG_INPUT}; echo house style")],
        UserPromptSubmit=[make_group(prompt_hook)],
        **{event: [make_group(LOG_INPUT)] for event in ("PreCompact", "PostCompact", "SessionEnd")},
    )
    with SessionHarness(project, server) as harness:
        blocked = harness.send("forbidden")
        assert blocked.withdrawn and "not that" in blocked.error and not server.requests
        server.script(Say("word " * 9000), Say("Done."), Say("The summary."), Say("Done."))
        harness.send()
        assert "ticket 7" in harness.last_request and token not in harness.last_request + repr(harness.events)
        assert "forbidden" not in harness.last_request
        harness.send()
        harness.session.start_internal_turn("/compact", compact_conversation, "").result(30)
        harness.reopen_session(harness.session.conversation.id)
        harness.send()
        assert harness.last_request.count("says: house style") == 1
    subjects = [entry.get("source") or entry.get("trigger") or entry["reason"] for entry in read_log(project)]
    assert subjects == ["startup", "manual", "manual", "compact", "other", "resume", "other"]


def test_stop_hooks_continue_the_agent_and_a_subagent(project, server):
    block_once = """grep -q '"stop_hook_active": true' || echo '{"decision": "block", "reason": "run the tests"}'"""
    copy_transcript = 'cp "$(sed -E \'s/.*"transcript_path": "([^"]*)".*/\\1/\')" transcript.jsonl'
    install_hooks(
        project,
        Stop=[make_group(block_once), make_group(copy_transcript)],
        SubagentStart=[make_group(format_output_command(additionalContext="be brief"))],
        SubagentStop=[make_group(block_once, "general-purpose")],
    )
    server.script(Say(calls=[("delegate", {"task": "look"})]), *map(Say, ["Seen.", "Tested.", "Early.", "Done."]))
    with SessionHarness(project, server) as harness:
        assert harness.send().reason == "end_turn"
    requests = list(map(json.dumps, server.requests))
    assert ["run the tests" in request for request in requests] == [False, False, True, False, True]
    assert "be brief" in requests[1]
    last_row = json.loads((project / "transcript.jsonl").read_text().splitlines()[-1])
    assert last_row["message"] == {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}


def test_continue_false_ends_the_turn(project, server):
    install_hooks(project, PostToolUse=[make_group("""echo '{"continue": false, "stopReason": "build is red"}'""")])
    server.script(Say(calls=[make_read_call(".")]), Say("Done."))
    with SessionHarness(project, server) as harness:
        assert "build is red" in harness.send().error
        assert harness.send().reason == "end_turn"


def test_codex_hooks_receive_a_patch(project, server):
    install_hooks(project, ".codex/hooks.json", PreToolUse=[make_group(LOG_INPUT, "apply_patch")])
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([make_write_call("a.txt", "x\n")])
    [entry] = read_log(project)
    assert entry["tool_input"]["command"] == "*** Begin Patch\n*** Add File: a.txt\n+x\n*** End Patch\n"


def test_hooks_wait_for_consent_and_a_project_cannot_disable_them_without_it(project, server):
    def list_markers():
        with SessionHarness(project, server) as harness:
            harness.run_tool_calls()
        markers = sorted(project.glob("*.ran"))
        for marker in markers:
            marker.unlink()
        return [marker.stem for marker in markers]

    plugin = Path.home() / "a plugin"
    write_json(plugin / "hooks/hooks.json", {"hooks": {"Stop": [make_group('sh "${CLAUDE_PLUGIN_ROOT}/run"')]}})
    write_files(plugin, {"run": 'test -d "$CLAUDE_PLUGIN_DATA" && touch plugin.ran'})
    installed = {"version": 2, "plugins": {"p@m": [{"scope": "user", "installPath": str(plugin)}]}}
    write_json(Path.home() / ".claude/plugins/installed_plugins.json", installed)
    home_settings = {"hooks": {"Stop": [make_group("touch home.ran")]}, "enabledPlugins": {"p@m": True}}
    write_json(Path.home() / ".claude/settings.json", home_settings)
    assert list_markers() == []
    grant_consent(project, survey_setup(project))
    write_json(project / ".claude/settings.json", {"hooks": {"Stop": [make_group("touch project.ran")]}})
    write_json(project / ".claude/settings.local.json", {"disableAllHooks": True})
    assert list_markers() == ["home", "plugin"]
    grant_consent(project, survey_setup(project))
    assert list_markers() == []


def test_each_unsupported_entry_is_reported_and_costs_only_itself(project):
    groups = [
        make_group("true"),
        make_group("true", "("),
        make_group("true", timeout="soon"),
        make_group(""),
        {"hooks": [{"type": "agent", "prompt": "Is it safe?"}]},
        "true",
    ]
    install_hooks(project, PreToolUse=groups, TeammateIdle=[make_group("true")], SessionStart=[make_group("x", "fork")])
    write_files(project, {".codex/hooks.json": "{"})
    used, *unsupported = list_hook_items(project)
    assert Consent(project).allows(used)
    causes = ["regular expression", "timeout", "command", "`agent`", "a list", "event", "startup", "invalid JSON"]
    assert [cause in item.problem for cause, item in zip(causes, unsupported, strict=True)] == [True] * 8
