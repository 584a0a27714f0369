import pytest
from textual import events

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Disconnect, Metered, Say, Stall, Status
from workbench.core.approval import PermissionMode

MARKUP = "[/foo] see [/ list[str] [@click=app.quit]go[/]"
PARAGRAPHS = "\n\n".join(f"paragraph {number} " + "word " * 30 for number in range(60))


async def test_task_opens_a_review_and_one_keypress_applies_the_edit(project, server):
    (project / "a.py").write_bytes(b"x = 1\r\n")
    server.script(
        Say("Looking.", [make_read_call("a.py")]),
        Say(calls=[make_edit_call("a.py", "x = 1", "x = 2")]),
        Metered(Say("Fixed."), 1234),
    )
    async with run_app(project, server) as harness:
        await harness.send("make it two")
        await harness.wait_for_text("+ x = 2")
        assert (project / "a.py").read_bytes() == b"x = 1\r\n"
        await harness.answer("y")
        await harness.wait_until_idle()
        assert (project / "a.py").read_bytes() == b"x = 2\r\n"
        steps = [row.step for row in harness.view.transcript.timeline.rows]
        assert [step.state for step in steps] == ["done", "done", "done", "done", "applied", "done"]
        assert steps[4].waited_s > 0
        await harness.click("model  mock")
        await harness.wait_for_text("100 tokens")
        await harness.press("end")
        await harness.wait_for_text("1,234 tokens")


async def test_continue_restores_the_conversation(project, server):
    server.script(
        Say("Thinking done.", [make_write_call("a", "new text")], reasoning="hidden thought\nlast thought"),
        Say("Wrote it."),
    )
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.send("write a")
        await harness.wait_until_idle()
        before = harness.get_widget_text(harness.view.work_tab.conversation)
    async with run_app(project, server, resume="latest") as harness:
        await harness.wait_for_text("Wrote it.")
        assert harness.get_widget_text(harness.view.work_tab.conversation) == before
        assert "hidden thought" not in before
        await harness.click("Reasoning")
        await harness.wait_for_text("hidden thought")


async def test_edit_preview_updates_while_arguments_stream(project, server):
    server.script(Stall(Say(calls=[("write_file", '{"path": "a.py", "content": "first = 1\\nsecond = ')])))
    async with run_app(project, server) as harness:
        await harness.send("write")
        await harness.wait_for_text("+ second =")
        assert "○ write  a.py" in harness.get_screen_text()


async def test_command_output_streams_and_escape_cancels_the_command(project, server):
    server.script(Say(calls=[make_command_call(r"printf '1%%\r50%%\rhalf''way\n'; sleep 60")]))
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.send("run")
        await harness.wait_until(
            lambda: harness.get_widget_text(harness.view.work_tab.inspector.preview).endswith("\nhalfway")
        )
        await harness.press("escape")
        await harness.wait_until_idle()
        assert "■ run" in harness.get_screen_text()


@pytest.mark.parametrize(
    ("reply", "roles"),
    [(Say(calls=[make_read_call("a")]), ["assistant", "tool", "user"]), (Say("First."), ["assistant", "user"])],
)
async def test_a_message_sent_during_a_run_is_added_to_the_next_request(project, server, reply, roles):
    server.script(Stall(reply), Say("Second done."))
    async with run_app(project, server) as harness:
        await harness.send("one")
        await harness.wait_until(server.stalled.is_set)
        await harness.send("two")
        await harness.wait_for_text("queued 1  two")
        server.release()
        await harness.wait_for_text("Second done.")
        assert "queued" not in harness.get_screen_text()
    assert [message["role"] for message in server.requests[1]["messages"][2:]] == roles


@pytest.mark.parametrize("key", ["escape", "ctrl+c"])
async def test_cancellation_preserves_the_draft_and_restores_queued_prompts(project, server, key):
    server.script(Stall(Say("Part of an answer")))
    async with run_app(project, server) as harness:
        await harness.send("one")
        await harness.wait_for_text("Part of an answer")
        await harness.send("two")
        await harness.press(*"abc", key)
        await harness.wait_until_idle()
        assert harness.draft == "two\nabc"
        assert "Part of an answer" in harness.get_screen_text()
    assert server.hung_up.wait(20)


async def test_invalid_api_key_is_reported_and_the_prompt_is_preserved(project, server):
    server.script(Status(401, {"error": {"message": MARKUP}}))
    async with run_app(project, server) as harness:
        await harness.send("my long task")
        await harness.wait_until_idle()
        assert harness.draft == "my long task"
        assert "key" in harness.get_widget_text(harness.view.work_tab.conversation)
        assert MARKUP in " ".join(harness.get_widget_text(harness.view.work_tab.conversation).split())


async def test_a_retry_shows_a_countdown_and_does_not_duplicate_text(project, server):
    server.script(Disconnect(Say("Once only")), Say("Once only"), Status(429, headers={"Retry-After": "100"}))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        assert harness.get_widget_text(harness.view.work_tab.conversation).count("Once only") == 1
        await harness.send("again")
        await harness.wait_for_text("Esc stops")
        await harness.press("escape")
        await harness.wait_until_idle()
        assert "Esc stops" not in harness.get_screen_text()


async def test_markup_is_displayed_literally(project, server):
    server.script(Say(calls=[make_read_call(MARKUP)]), Say(f"|{MARKUP}|\n|-|\n|b|"))
    async with run_app(project, server, size=(220, 40)) as harness:
        await harness.send(MARKUP)
        await harness.wait_until_idle()
        harness.app.notify(MARKUP)
        await harness.wait_until(lambda: harness.get_screen_text().count(MARKUP) >= 8)


async def test_autoscroll_is_paused_until_scrolled_to_the_bottom(project, server):
    server.script(Stall(Say(PARAGRAPHS, [make_write_call("a", "b")])), Say("The very end."))
    async with run_app(project, server) as harness:
        view = harness.view.work_tab.conversation
        await harness.send("go")
        await harness.wait_for_text("paragraph 59")
        await harness.press("pageup", "pageup")
        top = view.visible_positions[0].block_index
        server.release()
        await harness.answer("y")
        await harness.wait_until_idle()
        await harness.pilot.resize_terminal(110, 30)
        assert view.visible_positions[0].block_index == top
        assert "The very end." not in harness.get_screen_text()
        await harness.press(*["pagedown"] * 8)
        assert "The very end." in harness.get_screen_text()
        assert view.viewport.top is None


async def test_large_paste_is_collapsed_and_sent_in_full(project, server):
    pasted = "a line of a log\n" * 65_000
    server.script(Say("Read."))
    async with run_app(project, server) as harness:
        harness.app.post_message(events.Paste(pasted))
        await harness.wait_for_text("[paste 1: 65,001 lines]")
        await harness.press("enter")
        await harness.wait_for_text("Read.")
    assert server.requests[0]["messages"][-1]["content"] == pasted.rstrip()


@pytest.mark.parametrize(("program", "notice"), [("cat > $HOME/copied", "Copied"), ("exit 1", "Sent 4 characters")])
async def test_dragging_copies_and_reports_success_only_if_confirmed(
    project, server, home, monkeypatch, program, notice
):
    (home / "pbcopy").write_text(f"#!/bin/sh\n{program}\n")
    (home / "pbcopy").chmod(0o755)
    monkeypatch.setenv("PATH", str(home), prepend=":")
    server.script(Say("alpha beta gamma"))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        view = harness.view.work_tab.conversation
        y = harness.get_widget_text(view).split("\n").index("alpha beta gamma")
        await harness.pilot.mouse_down(view, (6, y))
        await harness.pilot.hover(view, (9, y))
        await harness.pilot.mouse_up(view, (9, y))
        await harness.wait_for_text(notice)
        assert harness.app.clipboard == "beta"
        assert notice != "Copied" or (home / "copied").read_text() == "beta"


async def test_resizing_works_during_streaming_and_approval(project, server):
    server.script(Stall(Say(PARAGRAPHS, [make_write_call("日本語.py", "x = 1\n" * 100)])), Say("Done."))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_text("paragraph 59")
        for size in ((80, 24), (1, 1), (40, 12)):
            await harness.pilot.resize_terminal(*size)
        await harness.wait_for_text("Give a task")
        assert not harness.view.work_tab.inspector.display
        server.release()
        await harness.wait_for_approval()
        for size in ((1, 1), (80, 24), (40, 12)):
            await harness.pilot.resize_terminal(*size)
        await harness.wait_for_text("y Apply  n Deny")
        assert "x = 1" in harness.get_screen_text()
        await harness.answer("y")
        await harness.wait_for_text("Done.")


async def test_a_plan_is_accepted_in_the_chosen_mode(project, server):
    server.script(Say("1. Change a."), Say("Doing it."))
    async with run_app(project, server) as harness:
        for mode in (PermissionMode.EDITS, PermissionMode.AUTO, PermissionMode.PLAN):
            await harness.press("shift+tab")
            await harness.wait_until(lambda mode=mode: harness.get_screen_text().split("\n")[-1].split()[0] == mode)
        await harness.send("think")
        await harness.wait_for_text("Accept the plan")
        await harness.press("enter")
        await harness.wait_for_text("in which mode?")
        await harness.press("down", "enter")
        await harness.wait_for_text("Doing it.")
        assert harness.view.mode == PermissionMode.EDITS
    assert "Plan mode is on" in str(server.requests[0]["messages"])
    assert "Plan mode is off" in str(server.requests[1]["messages"][-2:])


async def test_the_palette_runs_a_command_and_a_theme_is_saved(project, home):
    async with run_app(project) as harness:
        await harness.send("/theme light")
        await harness.wait_until((home / "omd" / "config.yaml").exists)
        await harness.press("ctrl+p")
        await harness.wait_for_text("Type to filter")
        await harness.press(*"help", "enter")
        await harness.wait_for_text("Cancel the run")
    async with run_app(project) as harness:
        assert harness.app.theme == "light"


async def test_unknown_command_is_preserved_in_the_draft_and_not_sent(project, server):
    async with run_app(project, server) as harness:
        await harness.send("/nonsense here")
        await harness.wait_for_text("There is no command")
        assert harness.draft == "/nonsense here"
    assert not server.requests
