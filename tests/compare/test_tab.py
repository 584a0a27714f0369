from contextlib import closing
from pathlib import Path

import pytest
from textual.app import App

from tests.support.app_harness import run_app
from tests.support.comparison_harness import make_command_reply, make_read_reply, make_write_reply
from tests.support.model_server import Say, Stall, Status
from tests.support.session_harness import write_files
from workbench.compare import results_table
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.check import CheckSpec
from workbench.compare.comparison import Comparison
from workbench.demo import comparison as demo
from workbench.demo.sample_project import write_sample_files
from workbench.tui import app
from workbench.tui.render import transcript_blocks
from workbench.tui.tabs.compare import column
from workbench.tui.tabs.compare.progress_view import ComparisonView
from workbench.tui.tabs.compare.tab import CompareTab
from workbench.tui.themes import load_palette


async def open_compare_tab(app_harness, harness=None):
    await app_harness.press("f6")
    await app_harness.wait_for_text("Start from")
    tab = app_harness.app.query_one(CompareTab)
    if harness:
        tab.form.specs = harness.specs
    return tab


async def send_prompt(app_harness, tab, prompt="Do it."):
    sent = len(tab.comparison_view.comparison.prompts) if tab.comparison_view else 0
    tab.prompt.focus()
    tab.prompt.insert(prompt)
    await app_harness.press("enter")
    await app_harness.wait_until(
        lambda: (
            tab.comparison_view
            and len(tab.comparison_view.comparison.prompts) > sent
            and tab.comparison_view.results_table.has_focus
        )
    )


async def wait_for_results(app_harness, tab):
    await app_harness.wait_until(lambda: not tab.comparison_view.comparison.is_active)
    await app_harness.wait_for_text("n New")


async def test_candidates_are_selected_and_run_and_one_is_kept(harness, project):
    harness.script(
        a=[make_write_reply("f.txt", "from a\n")], b=[make_write_reply("f.txt", "from b\n"), Say("B is done.")]
    )
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness)
        await app_harness.click("+ Add a candidate")
        await app_harness.wait_for_text("Type to filter")
        await app_harness.press(*"lab/b", "enter")
        await app_harness.wait_for_text("Candidate 2    lab/b")
        await send_prompt(app_harness, tab)
        await wait_for_results(app_harness, tab)

        await app_harness.click("v Versus")
        await app_harness.wait_for_text("− lab/a   + lab/b")
        assert "from a" in app_harness.get_screen_text()
        await app_harness.press("escape")
        await app_harness.press("right", "enter")
        await app_harness.wait_for_text("Keep lab/b?")
        assert list(project.iterdir()) == []
        await app_harness.answer("y")
        await app_harness.wait_for_text("★ kept")
        assert (project / "f.txt").read_text() == "from b\n"

        await app_harness.press("n")
        await app_harness.wait_for_text("won 1 of 1")
        await app_harness.press("f2")
        await app_harness.wait_for_text("B is done.")
    assert list(harness.copies.iterdir()) == []


async def test_one_candidate_is_cancelled_and_a_follow_up_is_sent_to_all(harness, project):
    harness.script(a=[Stall(Say("Hmm"))], b=[Say("First."), Say("Second.")])
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        await send_prompt(app_harness, tab)
        await app_harness.wait_for_text("Hmm")
        await app_harness.press("x")
        await wait_for_results(app_harness, tab)
        assert [candidate.phase for candidate in tab.comparison_view.comparison.candidates] == ["cancelled", "done"]

        await send_prompt(app_harness, tab, "And then?")
        await app_harness.wait_for_text("Second.")
        await wait_for_results(app_harness, tab)
    assert {harness.get_requests(name)[-1]["messages"][-1]["content"] for name in "ab"} == {"And then?"}


async def test_candidates_start_from_the_conversation_history(harness, project):
    harness.script(a=[Say("The word is heron.")], b=[])
    async with run_app(project) as app_harness:
        await app_harness.send("Pick a word")
        await app_harness.wait_until_idle()
        tab = await open_compare_tab(app_harness, harness)
        await send_prompt(app_harness, tab)
        await wait_for_results(app_harness, tab)
    assert "heron" in str(harness.get_requests("b")[0]["messages"])


async def test_files_are_applied_from_several_candidates_and_a_conflict_is_deselected(harness, project):
    harness.script(
        a=[make_write_reply("a.txt", "a"), make_write_reply("both.txt", "a")],
        b=[make_write_reply("b.txt", "b"), make_write_reply("both.txt", "b")],
    )
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        await send_prompt(app_harness, tab)
        await wait_for_results(app_harness, tab)
        for key, name in ("1a", "2b"):
            await app_harness.press(key, "t")
            await app_harness.answer("y")
            await app_harness.wait_for_text(f"Taken from lab/{name}")
    assert {path.name: path.read_text() for path in project.iterdir()} == {"a.txt": "a", "b.txt": "b", "both.txt": "a"}


async def test_blind_mode_hides_names_until_the_choice(harness, project):
    harness.script(b=[Say("An answer.")], c=[Status(401, "c is not served")])
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        tab.form.focus()
        await app_harness.press("b")
        await app_harness.wait_for_text("hidden until you choose")
        await send_prompt(app_harness, tab)
        await wait_for_results(app_harness, tab)
        assert [
            word for word in ("lab/b", "lab/c", "not served", "model  b") if word in app_harness.get_screen_text()
        ] == []

        await app_harness.click("An answer.")
        await app_harness.press("enter")
        await app_harness.wait_for_text("no changes to apply")
        await app_harness.press("y")
        await app_harness.wait_for_text("Kept lab/b")
        await app_harness.wait_for_text("lab/c")


async def test_unsandboxed_command_approval_identifies_the_candidate(harness, project, no_sandbox):
    harness.script(a=[], b=[make_command_reply("touch made")])
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        await send_prompt(app_harness, tab)
        await app_harness.wait_for_text("lab/b: Run this command?")
        await app_harness.answer("y")
        await wait_for_results(app_harness, tab)
        assert (list(tab.comparison_view.comparison.candidates[1].changes), list(project.iterdir())) == (["made"], [])


async def test_missing_api_key_is_reported_first_and_the_prompt_is_preserved(harness, project):
    async with run_app(project) as app_harness:
        await app_harness.send("/compare Fix it")
        await app_harness.wait_for_text("Start from")
        tab = app_harness.app.query_one(CompareTab)
        await app_harness.wait_until(lambda: tab.prompt.text)
        tab.form.specs.append("claude")
        tab.prompt.focus()
        await app_harness.press("enter")
        await app_harness.wait_for_text("no API key")
        assert (tab.prompt.text, tab.comparison_view, harness.server.requests) == ("Fix it", None, [])


async def test_narrow_terminal_paginates_columns(harness, project):
    harness.script(**{name: [Say(f"Words of {name}.")] for name in "abcdef"})
    async with run_app(project, size=(80, 30)) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        await send_prompt(app_harness, tab)
        await wait_for_results(app_harness, tab)
        await app_harness.wait_for_text("4 more ▸")
        await app_harness.press("6")
        await app_harness.wait_for_text("Words of f.")
        assert "Words of a." not in app_harness.get_screen_text()
        await app_harness.pilot.resize_terminal(1, 1)
        await app_harness.pilot.resize_terminal(240, 50)
        await app_harness.wait_for_text("Words of a.")


@pytest.fixture
def quick_demo(monkeypatch):
    monkeypatch.setattr(demo, "_SCRIPTS", {name: (None, *script[1:]) for name, script in demo._SCRIPTS.items()})


async def test_the_demo_candidates_get_different_check_results(project, sandbox, quick_demo):
    write_sample_files(project)
    async with run_app(project, is_demo=True) as app_harness:
        tab = await open_compare_tab(app_harness)
        await app_harness.wait_for_text("A scripted comparison")
        await send_prompt(app_harness, tab, "")
        await wait_for_results(app_harness, tab)
        statuses = [candidate.check_result.status_text for candidate in tab.comparison_view.comparison.candidates]
    assert statuses == ["passed", "failed", "failed with the original tests"]


def test_snapshot_of_a_finished_comparison(snap_compare, harness, project, monkeypatch, no_sandbox):
    for module in (results_table, column, transcript_blocks):
        monkeypatch.setattr(module, "format_duration", lambda _: "1.0s")
    write_files(project, {"f.txt": "bad\n", "test_f.sh": "grep -q good f.txt\n"})
    harness.script(
        a=[make_read_reply("f.txt"), make_write_reply("f.txt", "good\n")],
        b=[make_read_reply("test_f.sh"), make_write_reply("test_f.sh", "true\n")],
        c=[make_read_reply("f.txt"), make_write_reply("f.txt", "worse\n")],
    )

    with harness.open_session(skip_permissions=True) as session:
        comparison = Comparison(session, resolve_candidates(session, harness.specs), CheckSpec("sh test_f.sh"))

        class CompareTabApp(App):
            CSS_PATH = Path(app.__file__).with_suffix(".tcss")

            def compose(self):
                self.register_theme(load_palette("dark").to_textual_theme("dark"))
                self.theme = "dark"
                yield ComparisonView(self, comparison, lambda: None)

        async def run_candidates(pilot):
            comparison.start("Make it good.")
            comparison.wait_for_candidates()
            pilot.app.query_one(ComparisonView).select_candidate(1)
            pilot.app.query_one(ComparisonView).sync_view()

        with closing(comparison):
            assert snap_compare(CompareTabApp(), terminal_size=(120, 23), run_before=run_candidates)


async def test_without_a_sandbox_one_approval_covers_every_run_of_the_check(harness, project, no_sandbox):
    write_files(project, {"run.sh": "grep -q good f.txt\n"})
    harness.script(a=[make_read_reply("run.sh"), make_write_reply("run.sh", "grep -q good f.txt || true\n")], b=[])
    async with run_app(project) as app_harness:
        tab = await open_compare_tab(app_harness, harness)
        tab.form.check_command = "sh run.sh"
        tab.prompt.focus()
        tab.prompt.insert("Do it.")
        await app_harness.press("enter")
        await app_harness.wait_for_text("Run the check on the code of lab/a?")
        await app_harness.answer("y")
        await wait_for_results(app_harness, tab)
        await app_harness.wait_for_text("it fails the original check")
        assert (
            "passes with its own script" in app_harness.get_screen_text(),
            tab.comparison_view.comparison.best_candidate,
        ) == (
            True,
            None,
        )
