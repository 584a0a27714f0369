"""Two session views in one app keep separate state."""

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import Say, Stall
from workbench.core.errors import WorkbenchError
from workbench.tui.tabs.changes.tab import ChangesTab


def list_prompts(view):
    return [turn.prompt for turn in view.transcript.timeline.turns]


async def test_each_view_keeps_its_transcript_draft_mode_tab_and_scroll_position(project, server):
    server.script(Say("\n\n".join(f"Paragraph {number}." for number in range(100))), Say("Second answer."))
    async with run_app(project, server) as harness:
        first = harness.view
        await harness.send("first task")
        await harness.wait_for_text("Paragraph 99.")
        await harness.wait_until_idle()
        await harness.press("pageup", "shift+tab", *"one")
        await harness.wait_until(lambda: first.mode == "edits")
        scrolled_text = harness.get_widget_text(first.work_tab.conversation)
        assert "Paragraph 99." not in scrolled_text

        second = await harness.app.view_stack.open_view(first)
        await harness.wait_for_text("Describe a change")
        await harness.send("second task")
        await harness.wait_for_text("Second answer.")
        await harness.press("shift+tab", *"two", "f3")
        await harness.wait_for_text("Nothing has changed.")
        assert (second.mode, second.active_tab, harness.draft) == ("auto", "changes", "two")

        await harness.press("ctrl+n")
        await harness.wait_for_text("Paragraph")
        await harness.press("!")
        assert (first.mode, first.active_tab, harness.draft) == ("edits", "work", "one!")
        assert harness.get_widget_text(first.work_tab.conversation) == scrolled_text
        assert not first.query(ChangesTab)
        assert (list_prompts(first), list_prompts(second)) == (["first task"], ["second task"])
        assert first.controller.session.conversation.id != second.controller.session.conversation.id


async def test_escape_cancels_only_the_turn_of_the_active_view(project, server):
    server.script(Stall(Say("First is thinking")), Stall(Say("Second is thinking")))
    async with run_app(project, server) as harness:
        first = harness.view
        await harness.send("first task")
        await harness.wait_for_text("First")
        await harness.send("/new")
        await harness.wait_for_text("Describe a change")
        await harness.send("second task")
        await harness.wait_for_text("Second")
        await harness.press("escape")
        await harness.wait_until_idle()
        assert first.controller.is_busy


async def test_a_view_whose_session_cannot_open_is_not_added(project, server):
    async with run_app(project, server) as harness:
        with pytest.raises(WorkbenchError):
            await harness.app.view_stack.open_view(harness.view, "missing")
        assert harness.app.views == list(harness.app.query("SessionView")) == [harness.view]
