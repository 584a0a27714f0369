"""Several conversations run in one window."""

import json
from contextlib import closing

from tests.support.app_harness import make_session_options, run_app
from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Metered, Say, Stall
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.tools.mcp.support import make_nonconforming_server, set_servers
from workbench.core.events import ApprovalRequested
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.manager import SessionManager
from workbench.tui import approval_queue
from workbench.tui.exit_summary import format_exit_summary
from workbench.tui.view_state import get_view_state

FLAGS = {"skills.router": False}


async def test_a_hidden_approval_waits_for_the_draft_and_names_its_conversation(project, server, monkeypatch):
    monkeypatch.setattr(approval_queue, "TYPING_PAUSE_S", 0)
    server.script(Stall(Say("Writing", [make_write_call("new.txt", "a\nb\n")])), Say("Written."))
    async with run_app(project, server, size=(80, 24), flags=FLAGS) as harness:
        first = harness.view
        await harness.send("write it")
        await harness.wait_for_text("Writing")
        await harness.send("/new")
        await harness.wait_for_text("This is a new conversation")
        harness.view.work_tab.prompt.insert("draft")
        server.release()
        await harness.wait_for_text("#1 waits for you")
        assert not harness.view.has_open_dialog

        harness.view.work_tab.prompt.clear()
        await harness.wait_for_text("#1 write it · Apply this change?")
        await harness.press("ctrl+n")  # postpones the dialog, which opens again in its own conversation
        await harness.wait_until(lambda: harness.view is first)
        await harness.answer("y")
        await harness.wait_for_text("Written.")
        await harness.press("ctrl+s")
        await harness.wait_until(lambda: "+2" in harness.get_screen_text() and "✓ done" in harness.get_screen_text())
        await harness.press("2")
        await harness.wait_until(lambda: harness.view is not first)
    assert (project / "new.txt").read_text() == "a\nb\n"


async def test_a_command_a_fork_a_load_and_a_quit_during_a_run(project, server):
    (project / "a.txt").write_text("a\n")
    server.script(Stall(Say("Reading", [make_read_call("a.txt")])), Say("Read."))
    async with run_app(project, server, flags=FLAGS) as harness:
        first = harness.view
        await harness.send("read it")
        await harness.wait_for_text("Reading")
        await harness.send("!echo $((6 * 7))nd")
        await harness.wait_for_text("42nd")
        await harness.send("/fork 1")
        await harness.wait_for_text("This is a copy")
        assert (get_view_state(first), get_view_state(harness.view)) == ("running", "cancelled")

        await harness.press("ctrl+q")
        await harness.wait_for_text("#1 “read it” is still running.")
        await harness.press("escape")
        server.release()
        await harness.wait_for_text("#1 “read it” has finished.")
        await harness.send(f"/load {first.conversation_id}")
        await harness.wait_until(lambda: harness.view is first)
        await harness.send("/close")
        await harness.wait_until(lambda: [view.number for view in harness.app.query("SessionView")] == [2])
    assert "42nd" in json.dumps(server.requests[1])


async def test_numbers_titles_and_the_bar_follow_the_open_conversations(project, server):
    server.default = Say("Answered.")
    async with run_app(project, server, flags=FLAGS) as harness:
        stack = harness.app.view_stack
        first = await stack.open_view(harness.view)  # replaces the empty conversation
        for prompt in ("!true", "a prompt that is long enough to be clipped"):
            await harness.send(prompt)
            await harness.wait_until_idle()
        await stack.open_view(first)
        await harness.wait_for_text("#1 a prompt that is long enough")
        await harness.pilot.resize_terminal(80, 24)
        await harness.wait_for_text("#1 a prompt that is lo…")
        await harness.send("second")
        await harness.wait_for_text("❯ second")
        await stack.show_view(first)
        await harness.wait_for_text("❯ a prompt")


async def test_conversations_in_one_checkout_undo_their_own_edits_and_share_a_budget(project, server):
    for name in ("first.txt", "second.txt"):
        server.script(Say(calls=[make_write_call(name, "x")]), Metered(Say("Written."), input_tokens=100_000))
    flags = FLAGS | {"mode": "edits", "model": "gpt-5"}
    async with run_app(project, server, flags=flags) as harness:
        first = harness.view
        await harness.send("first")
        await harness.wait_until_idle()
        second = await harness.app.view_stack.open_view(first)
        await harness.send("second")
        await harness.wait_until_idle()
        await harness.send("/config set budget.day_usd 0.2")
        await harness.wait_for_text("Saved budget.day_usd")
        await harness.app.view_stack.show_view(first)
        await harness.send("/undo")
        await harness.wait_for_text("Undo “first”?")
        await harness.press("y")
        await harness.wait_for_text("Undid")
        assert [(project / name).exists() for name in ("first.txt", "second.txt")] == [False, True]
        await harness.send("more")
        await harness.wait_for_text("Today has cost $0.25")
        assert (get_view_state(first), get_view_state(second)) == ("waiting", "done")


def test_a_shared_mcp_server_outlives_the_session_that_started_it(project, server):
    set_servers(shared=make_nonconforming_server())
    server.script(Say(calls=[("mcp__shared__echo", {"n": 1})]), Say("Done."))
    options = make_session_options(project, server, FLAGS | {"permissions.allow": ["*"]}, is_interactive=False)
    with closing(SessionManager()) as manager:
        first, second = (manager.open_session(options, lambda event: None) for _ in range(2))
        assert first.list_extension_tools()
        manager.close_session(first)
        second.start_turn("call it").result(TIMEOUT_S)
    assert server.requests[-1]["messages"][-1]["content"] == '["echo", {"n": 1}]'


def test_waiting_sessions_block_no_other_and_share_their_servers(project, server):
    server.default = Say(calls=[make_write_call("new.txt", "text\n")])
    manager, events = SessionManager(), []
    try:
        sessions = [manager.open_session(make_session_options(project, server, FLAGS), events.append) for _ in range(9)]
        for session in sessions:
            session.start_turn("write it")
        wait_until(lambda: sum(isinstance(event, ApprovalRequested) for event in events) == 9)
        assert len({session.get_extension(McpExtension) for session in sessions}) == 1
    finally:
        conversations = manager.close()
    assert format_exit_summary(conversations, project).splitlines()[:2] == [
        "write it · cost unknown",
        f"  omd-tui -C {project} --resume {sessions[0].conversation.id}",
    ]
