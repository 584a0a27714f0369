import json
import os
import time

import pytest

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say, Status
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench.config.trust import trust_project
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished


def configure_hook(on, command, project=None, more=""):
    write_settings(f"hooks:\n  mine:\n    on: {on}\n    command: {json.dumps(command)}\n    {more}", project)


def test_hook_receives_the_call_and_appends_to_its_result(project, server):
    write_files(project, {"a.txt": "hello\n"})
    configure_hook("after_tool", 'cat > seen.json; echo "about $OMD_FILE"; echo noise >&2')
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([make_read_call("a.txt")])
    seen = json.loads((project / "seen.json").read_text())
    assert (seen["event"], seen["tool_name"], seen["tool_input"]) == ("after_tool", *make_read_call("a.txt"))
    assert "hello" in seen["result"]
    assert result.endswith(f"The hook mine says: about {project / 'a.txt'}")


def test_exit_status_2_blocks_only_matching_tools(project, server):
    configure_hook(
        "before_tool",
        "grep -q locked && { echo hands off >&2; exit 2; }; echo fine",
        more="tools: write_*, run_command",
    )
    with SessionHarness(project, server) as harness:
        results = harness.run_tool_calls(
            [make_write_call("locked", "")],
            [make_command_call("touch locked")],
            [make_write_call("free", "")],
            [make_read_call("free")],
        )
    assert [("hands off" in text, "fine" in text) for text in results] == [(1, 0), (1, 0), (0, 1), (0, 0)]
    assert not (project / "locked").exists()


@pytest.mark.parametrize(
    ("command", "more", "cause"),
    [
        ("no-such-guard", "", "not found"),
        ("kill -9 $$", "", "status 137"),
        ("if then", "", "syntax error"),
        ("sleep 60", "timeout_s: 0.1", "more than 0.1 s"),
    ],
)
def test_failing_guard_hook_blocks_the_call(project, server, command, more, cause):
    configure_hook("before_tool", command, more=more)
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([make_write_call("a.txt", "x" * 200_000)])
    assert cause in result
    assert not (project / "a.txt").exists()


def test_cancellation_terminates_a_hook_and_preserves_the_edit_result(project, server):
    configure_hook("after_tool", "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600", more="timeout_s: 600")
    server.script(Say(calls=[make_write_call("a.txt", "x"), make_write_call("b.txt", "x")]))
    with SessionHarness(project, server) as harness:
        running = harness.session.start_turn("go")
        while not ((project / "pid").exists() or running.done()):
            time.sleep(0.01)
        harness.session.cancel_turn()
        assert running.result(30).reason == "cancelled"
    assert [message.is_error for message in harness.session.conversation.history.messages[-2:]] == [False, False]
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


def test_hook_receives_no_api_keys_and_its_output_is_bounded(project, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-dummy-for-the-hook")
    configure_hook("after_tool", "env > env.txt; yes | head -c 5000000")
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([make_read_call(".")])
    assert "sk-dummy" not in (project / "env.txt").read_text()
    assert len(result) < 11_000


def test_after_hook_is_skipped_for_an_unexecuted_call(project, server):
    configure_hook("after_tool", "touch ran")
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([("nonsense", {}), ("read_fragment", "{"), make_edit_call("missing.txt", "a", "b")])
    assert not (project / "ran").exists()


def test_undo_reverts_formatter_hook_changes(project, server):
    write_files(project, {"a.txt": "old\n"})
    configure_hook("after_tool", 'echo formatted >> "$OMD_FILE"')
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([make_edit_call("a.txt", "old", "new")])
        assert (project / "a.txt").read_text() == "new\nformatted\n"
        harness.undo()
    assert (project / "a.txt").read_text() == "old\n"


def test_turn_end_hook_runs_once_for_every_outcome(project, server):
    configure_hook("turn_end", "cat >> ends; echo >> ends; echo noted")
    server.script(Say(calls=[("delegate", {"task": "look"})]), Say("Seen."), Say("Done."), Status(400))
    with SessionHarness(project, server) as harness:
        harness.send()
        harness.send()
    assert [json.loads(line)["answer"] for line in (project / "ends").read_text().splitlines()] == ["Done.", None]
    assert "noted" in harness.notices


def test_project_hooks_require_trust(project, server):
    configure_hook("turn_end", "touch ran", project)
    for trusted in (False, True):
        with SessionHarness(project, server) as harness:
            harness.run_tool_calls()
        assert (project / "ran").exists() == trusted
        trust_project(project)


def test_invalid_hook_settings_are_reported(project, server):
    configure_hook("before_tool", "exit 2", more="tools: Bash")
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls()
    assert "no tool is named Bash" in harness.notices
    write_settings("hooks: {mine: {command: 'true'}}")
    with pytest.raises(ConfigError, match=r"hooks\.mine needs"):
        SessionHarness(project, server)


def test_start_and_prompt_hooks_add_context_and_block_a_message(project, server):
    hooks = {
        "greet": {"on": "conversation_start", "command": "echo house style"},
        "check": {"on": "prompt_submit", "command": "grep -q forbidden && exit 2; echo ticket 7"},
    }
    with SessionHarness(project, server, hooks=hooks) as harness:
        assert harness.send("forbidden").withdrawn
        harness.on_event = lambda event: isinstance(event, CallFinished) and harness.session.queue_message("forbidden")
        harness.run_tool_calls([make_read_call(".")])
    assert [harness.last_request.count(text) for text in ("house style", "ticket 7", "forbidden")] == [1, 1, 0]
    assert "The hook check objects" in harness.notices


def test_stop_hook_continues_the_turn_up_to_the_limit(project, server):
    configure_hook("stop", "echo tests fail >&2; exit 2")
    server.script(*[Say("Done.")] * 9)
    with SessionHarness(project, server) as harness:
        assert harness.send().reason == "end_turn"
    assert harness.last_request.count("tests fail") == 8 and "continued it 8 times" in harness.notices
