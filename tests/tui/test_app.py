"""Application behaviour that applies on every tab."""

import pytest

from tests.support.app_harness import make_unsandboxed_call, run_app
from tests.support.comparison_harness import ComparisonHarness, make_write_reply
from tests.support.model_server import Say, Stall
from workbench.session.session_options import RESUME_LATEST
from workbench.tui import approval_queue
from workbench.tui.screens import key_guard
from workbench.tui.tabs.compare.tab import CompareTab


@pytest.fixture
def comparison(server, project, home):
    return ComparisonHarness(server, project, home)


async def run_comparison(harness, comparison):
    if harness.view.active_tab != "compare":  # otherwise F6 switches to the Benchmark page
        await harness.press("f6")
    await harness.wait_for_text("Start from")
    pane = harness.app.query_one(CompareTab)
    pane.form.specs = comparison.specs
    pane.prompt.focus()
    await harness.press(*"go", "enter")
    await harness.wait_until(lambda: pane.comparison_view and pane.comparison_view.results_table.has_focus)


async def test_ctrl_c_cancels_a_comparison_from_any_tab_and_preserves_the_draft(comparison, project):
    comparison.script(a=[Stall(Say("Thinking"))], b=[Stall(Say("Thinking"))])
    async with run_app(project) as harness:
        await harness.press(*"mine")
        await run_comparison(harness, comparison)
        await harness.press("f2")
        await harness.wait_for_text("● comparing")
        await harness.press("ctrl+c")
        await harness.wait_until(lambda: not harness.view.is_comparing)
        await harness.press("f6", "ctrl+c")
        await harness.wait_for_text("Ctrl+Q quits")
        assert harness.draft == "mine"


@pytest.mark.parametrize("answer", ["y", "ctrl+q"])
async def test_quit_asks_for_confirmation_if_no_candidate_was_kept(comparison, project, answer):
    comparison.script(a=[make_write_reply("f.txt", "a\n")], b=[make_write_reply("f.txt", "b\n")])
    async with run_app(project) as harness:
        await run_comparison(harness, comparison)
        await harness.wait_for_text("n New")
        await harness.press("f2", "ctrl+d")
        await harness.wait_for_text("no candidate has been kept")
        await harness.press("escape", "ctrl+q")
        await harness.wait_for_text("Quit?")
        assert harness.app.return_code is None
        await harness.press(answer)
        await harness.wait_until(lambda: harness.app.return_code == 0)


async def test_the_status_bar_counts_each_candidate_cost_once_before_and_after_a_resume(comparison, project):
    comparison.script(a=[Say("A cent.")], b=[Say("Two cents.")])
    async with run_app(project) as harness:
        await run_comparison(harness, comparison)
        await harness.wait_for_text("n New")
        await harness.press("enter")
        await harness.click("y Keep")
        await harness.wait_for_text("★ kept")
        await harness.press("f2")
        await harness.wait_for_text("Conversation")
        await harness.wait_for_text("A cent.")
        await harness.wait_until(lambda: "$0.030" in harness.get_screen_text().splitlines()[-1])
    async with run_app(project, resume=RESUME_LATEST) as harness:
        await harness.wait_until(lambda: "$0.030" in harness.get_screen_text().splitlines()[-1])


async def test_a_candidate_accepts_a_skill_and_an_effort_and_shows_its_diff_and_output(comparison, project):
    comparison.script(a=[make_write_reply("f.txt", "from a\n")], b=[Say("Nothing to do.")])
    async with run_app(project, skip_permissions=True) as harness:
        await harness.press("f6")
        await harness.wait_for_text("Start from")
        await harness.press("up")
        for key, title, choice in [("s", "The skill for", "debug"), ("e", "The effort for", "low")]:
            await harness.press(key)
            await harness.wait_for_text(title)
            await harness.press(*choice, "enter")
            await harness.wait_until(lambda choice=choice: choice in harness.app.query_one(CompareTab).form.specs[0])
        await harness.wait_for_text("lab/a+debugger@low")
        harness.app.query_one(CompareTab).form.check_command = "tr a-z A-Z < f.txt"
        await run_comparison(harness, comparison)
        await harness.wait_for_text("n New")
        await harness.press("d")
        await harness.wait_for_text("+ from a")
        await harness.press("escape", "o")
        await harness.wait_for_text("lab/a: check passed")
        assert "FROM A" in harness.get_widget_text(harness.app.screen.view)


async def test_quit_does_not_discard_unsent_comments(project, server):
    server.script(make_write_reply("f.txt", "new\n"), Say("Done."))
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.press("f3")
        await harness.click("c Comment")
        await harness.wait_for_text("Comment on f.txt")
        await harness.press(*"why", "enter")
        await harness.wait_for_text("s Send 1")
        await harness.press("ctrl+q")
        await harness.wait_for_text("1 unsent comment")
        harness.app.exit()  # as when the terminal is closed
    async with run_app(project, server) as harness:
        await harness.press("ctrl+r")
        await harness.wait_for_text("Please address these comments. f.txt why")


async def test_the_comparison_prompt_completes_commands(project, server):
    async with run_app(project, server) as harness:
        await harness.press("f6")
        await harness.wait_for_text("Start from")
        await harness.press("tab", "slash", *"the")
        await harness.wait_for_text("Switch the colour theme")


async def request_approval_on_skills_tab(harness, server, *keys):
    server.script(Stall(Say(calls=[make_unsandboxed_call("touch made.txt")])), Say("Over."))
    await harness.send("go")
    await harness.press("f4")
    await harness.wait_for_text("Available")
    await harness.press(*keys)
    server.release()


async def test_an_approval_waits_for_typing_in_any_input_and_forwards_keys_to_it(project, server, monkeypatch):
    monkeypatch.setattr(approval_queue, "TYPING_PAUSE_S", 1000)
    monkeypatch.setattr(key_guard, "TYPING_PAUSE_S", 1000)
    async with run_app(project, server) as harness:
        await request_approval_on_skills_tab(harness, server, "slash", *"den")
        await harness.wait_for_text("approval waiting")
        assert not harness.view.has_open_dialog
        monkeypatch.setattr(approval_queue, "TYPING_PAUSE_S", 0)
        await harness.wait_for_text("Work: Run this command?")
        await harness.press("y")
        assert (harness.app.query_one("#search").value, harness.draft) == ("deny", "")
    assert not (project / "made.txt").exists()


async def test_unhandled_keys_on_another_tab_do_not_modify_the_hidden_draft(project, server):
    async with run_app(project, server) as harness:
        await request_approval_on_skills_tab(harness, server)
        await harness.wait_for_approval()
        await harness.press("t", "enter", "r")
        assert (harness.draft, harness.view.work_tab.prompt_queue.prompts) == ("", [])


async def test_a_command_error_is_shown_on_the_active_tab(project, server):
    async with run_app(project, server) as harness:
        await harness.press("f5")
        await harness.wait_for_text("Budgets")
        await harness.press("ctrl+r")
        await harness.wait_for_text("There are no earlier prompts")


@pytest.mark.parametrize(("command", "setting_name"), [("/theme light", "theme"), ("/side 30", "layout")])
async def test_a_theme_or_layout_that_cannot_be_saved_still_applies(project, server, home, command, setting_name):
    async with run_app(project, server) as harness:
        (home / "omd" / "config.yaml").mkdir()
        await harness.send(command)
        await harness.wait_for_text(f"The {setting_name} applies to this window only.")
        assert harness.app.theme == "light" or harness.view.work_tab.split_view.pane_sizes.side == 30


async def test_the_welcome_text_is_shown_only_in_an_empty_conversation(project, server):
    server.default = Say("Hello.")
    async with run_app(project, server) as harness:
        await harness.wait_for_text("Describe a change")
        await harness.send("hi")
        await harness.wait_until_idle()
        assert "Describe a change" not in harness.get_screen_text()
        conversation_id = harness.view.controller.session.conversation.id
        await harness.send("/new")
        await harness.wait_for_text("Describe a change")
    async with run_app(project, server, resume=conversation_id) as harness:
        await harness.wait_for_text("Hello.")
        assert "Describe a change" not in harness.get_screen_text()


async def test_the_timeline_tab_replaces_a_zoomed_conversation(project, server):
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.press("f9")
        await harness.wait_for_text("f9 Unzoom")
        await harness.press("ctrl+t")
        await harness.wait_for_text("Each request and tool call appears here.")


async def test_a_built_in_skill_shows_no_path(project, server):
    async with run_app(project, server) as harness:
        await harness.press("f4")
        await harness.wait_for_text("built in")
        assert "SKILL.md" not in harness.get_screen_text()


async def test_a_conversation_cleared_while_hidden_can_still_be_folded(project, server):
    async with run_app(project, server) as harness:
        await harness.wait_for_text("Describe a change")
        await harness.press("f5")
        await harness.wait_for_text("Budgets")
        harness.view.transcript.set_welcome([])
        harness.view.work_tab.conversation.action_fold()
        await harness.press("f2")
        await harness.wait_for_text("Conversation")
        assert "Describe a change" not in harness.get_screen_text()
