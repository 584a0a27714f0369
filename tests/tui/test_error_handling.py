"""The UI under heavy output, internal errors and unusual text."""

import os
import sys

import pytest
from rich.cells import cell_len
from textual import events

from tests.support import terminal_harness
from tests.support.app_harness import run_app
from tests.support.conversations import make_edit_events, make_turn_events, save_conversation
from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import RawStream, Say, Stall
from tests.support.wire_replies import encode_sse
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

FAILING_COMMAND_SCRIPT = """
from workbench.cli.main import main
from workbench.tui.commands import general
async def broken(app, argument): raise RuntimeError("a fault of ours")
general.handle_help = broken
main()
"""
CRASHING_WORKER_SCRIPT = """
import os
from workbench.cli.main import main
from workbench.tui.app import WorkbenchApp
async def broken(key): raise RuntimeError(f"a fault of ours: {key}")
WorkbenchApp.action_cancel = lambda app: app.run_worker(broken(os.environ["OMD_OPENAI_API_KEY"]))
main()
"""


@pytest.fixture
def launch_terminal(project, server):
    return lambda *flags: terminal_harness.TerminalHarness(
        "--base-url", server.url, "--model", "mock", *flags, cwd=project
    )


async def test_a_message_sent_while_a_tool_runs_waits_for_its_result_or_returns_on_cancel(project, server):
    server.script(
        Say(calls=[make_command_call("touch a; until [ -e go ]; do sleep 0.01; done")]),
        Say(calls=[make_command_call("touch b; sleep 60")]),
    )
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.send("one")
        await harness.wait_until((project / "a").exists)
        await harness.send("two")
        await harness.wait_for_text("queued 1  two")
        (project / "go").touch()
        await harness.wait_until((project / "b").exists)
        await harness.send("three")
        await harness.press("escape")
        await harness.wait_until_idle()
        assert harness.draft == "three"
    assert [message["role"] for message in server.requests[-1]["messages"][2:]] == ["assistant", "tool", "user"]


async def test_keys_are_handled_while_a_command_prints_continuously(project, server):
    server.script(Say(calls=[make_command_call("yes")]))
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.send("go")
        await harness.wait_until(lambda: "\ny\ny" in harness.get_widget_text(harness.view.work_tab.inspector.preview))
        harness.app.post_message(events.Key("k", "k"))  # the pilot's own presses wait for an idle processor
        await harness.wait_until(lambda: harness.draft == "k")
        assert harness.view.controller.is_busy


async def test_a_thousand_tool_rows_add_no_widgets(project, server):
    database = ConversationDatabase()
    save_conversation(
        ConversationStore(database),
        project,
        *(make_turn_events(f"prompt {number}", "Done.", *make_edit_events()) for number in range(1000)),
    )
    database.close()
    async with run_app(project, server) as harness:
        widget_count = len(harness.app.screen.query("*"))
    server.script(Stall(Say("Streaming on")))
    async with run_app(project, server, resume="latest") as harness:
        await harness.wait_for_text("prompt 999")
        await harness.send("more")
        await harness.wait_for_text("Streaming on")
        await harness.press("k")
        assert (harness.draft, len(harness.app.screen.query("*"))) == ("k", widget_count)


async def test_rows_with_wide_and_joined_characters_match_the_screen_width(project, server):
    name = "日本語e\u0301👩\u200d👩\u200d👧" * 6
    server.script(Say(name, [make_write_call(f"{name}.py", f"{name * 4}\n")]), Say("Done."))
    async with run_app(project, server, size=(121, 30)) as harness:
        await harness.send(name)
        await harness.wait_for_approval()
        assert set(map(cell_len, harness.get_screen_text().split("\n"))) == {121}
        await harness.answer("y")
        await harness.wait_until_idle()
        harness.view.work_tab.prompt.insert(name)
        await harness.pilot.pause()
        assert set(map(cell_len, harness.get_screen_text().split("\n"))) == {121}


async def test_the_terminal_cursor_column_is_measured_in_cells(project):
    async with run_app(project) as harness:
        prompt = harness.view.work_tab.prompt
        for text, column in [("日本語.py", 9), ("e\u0301", 10), ("👩\u200d👩\u200d👧", 12)]:
            prompt.insert(text)
            await harness.wait_until(
                lambda column=column: harness.app.cursor_position.x == prompt.content_region.x + column
            )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_split_escape_sequences_and_non_utf8_file_names_are_sanitized(launch_terminal, project, server):
    (project / os.fsdecode(b"\xff.txt")).touch()
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in "\x1b[2J\x1b]52;c;eA==\x07\x9b1m The end."]
    final_chunk = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    split_output = make_command_call(r"printf '\033'; sleep 0.05; printf ']52;c;eA==\007'")
    server.script(
        Say(calls=[split_output, make_read_call(".")]), RawStream(b"".join(encode_sse(*chunks, final_chunk)), 1)
    )
    with launch_terminal("--dangerously-skip-permissions") as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("The end.")
        output = terminal.output.partition(b"Give a task")[2]
    assert not any(sequence.encode() in output for sequence in ("\x1b[2J", "\x1b]52", "\x9b", "\x07"))


def test_an_exception_in_a_worker_restores_the_terminal_and_keeps_the_conversation(
    launch_terminal, server, monkeypatch
):
    server.script(Say("A finished reply."))
    with monkeypatch.context() as patch:
        patch.setattr(terminal_harness, "COMMAND", [sys.executable, "-c", FAILING_COMMAND_SCRIPT])
        with launch_terminal() as terminal:
            terminal.wait_for_text("Give a task")
            terminal.type("go\r")
            terminal.wait_for_text("A finished reply.")
            terminal.type("/help\r")
            terminal.wait_for_text("a fault of ours")
            terminal.type("\x11")
            terminal.wait_for_exit()
            assert terminal.echoes and b"\x1b[?1049l" in terminal.output
    with launch_terminal("--continue") as terminal:
        terminal.wait_for_text("A finished reply.")


def test_a_crash_restores_the_terminal_shows_no_key_and_keeps_the_conversation(
    launch_terminal, server, store, monkeypatch
):
    monkeypatch.setenv("OMD_OPENAI_API_KEY", "fake-456-key")
    monkeypatch.setattr(terminal_harness, "COMMAND", [sys.executable, "-c", CRASHING_WORKER_SCRIPT])
    server.script(Stall(Say("Half a reply")))
    with launch_terminal("--provider", "openai") as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("remember me\r")
        terminal.wait_for_text("Half a reply")
        terminal.type("\x1b")
        assert terminal.wait_for_exit() == 1
        assert terminal.echoes and b"\x1b[?1049l" in terminal.output
    assert b"a fault of ours" in terminal.output and b"fake-456" not in terminal.output
    assert [saved.title for saved in store.list_records()] == ["remember me"]


async def test_help_lists_a_newline_key_supported_by_every_terminal(project):
    async with run_app(project) as harness:
        await harness.send("/help")
        await harness.wait_for_text("Cancel the run")
        assert "ctrl+j" in harness.get_screen_text().lower()
        assert "alt+enter" not in harness.get_screen_text().lower()
