import subprocess
from types import SimpleNamespace

import pytest
from textual.app import App

from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say, Stall
from tests.tui.commands.test_undo import (
    FLAGS,
    TEXT,
    collect_user_messages,
    confirm_dialog,
    make_line_edit_call,
    make_shell_call,
    run_turn,
)
from workbench.storage.prompt_history import load_prompts
from workbench.tui.state.transcript import TranscriptState
from workbench.tui.tabs.changes.tab import ChangesTab
from workbench.tui.themes import load_palette
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.checkpoints.limits import CheckpointLimits, CheckpointUsage
from workbench.workspace.diff import diff_file


@pytest.fixture
def server(project):
    (project / "a.txt").write_text(TEXT)
    with ModelServer() as server:
        yield server


async def run_two_turns(harness, server):
    await run_turn(
        harness, server, "first", make_line_edit_call("line 2", "two"), make_line_edit_call("line 28", "late")
    )
    await run_turn(harness, server, "second", make_shell_call("echo made > b.txt"))
    await harness.press("f3")
    await harness.wait_for_text("2 files")


async def test_a_hunk_and_a_file_are_reverted_and_the_model_is_notified(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_two_turns(harness, server)
        await harness.press("j", "j", "r")
        await confirm_dialog(harness)
        assert (project / "a.txt").read_text() == TEXT.replace("line 2\n", "two\n")
        await harness.wait_until(lambda: "late" not in harness.get_screen_text())
        await harness.click("A b.txt")
        await harness.click("f Revert file")
        await confirm_dialog(harness)
        assert not (project / "b.txt").exists()
        hunk, file = (await collect_user_messages(harness, server))[-2:]
        assert '"a.txt"' in hunk
        assert '"b.txt"' in file


async def test_a_turn_is_undone_cleanly_after_one_of_its_hunks_was_reverted(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_two_turns(harness, server)
        await harness.press("r")
        await confirm_dialog(harness)
        harness.app.action_command("rewind", "1")
        await harness.wait_for_text("2 files will change")
        assert "conflict" not in harness.get_screen_text().lower()
        await confirm_dialog(harness, "f")
        assert (project / "a.txt").read_text() == TEXT
        await harness.press("f3")
        await harness.wait_for_text("Nothing has changed")


async def test_earlier_turn_is_reverted_independently(project, server):
    async with run_app(project, server, flags=FLAGS, size=(80, 24)) as harness:
        await run_two_turns(harness, server)
        await harness.click("By turn")
        await harness.click("❯ 1 first")
        await harness.wait_for_text("+ two")
        await harness.press("t")
        await confirm_dialog(harness)
        assert (project / "a.txt").read_text() == TEXT
        assert (project / "b.txt").exists()
        await harness.wait_for_text("❯ 1 undone first")
        await harness.pilot.resize_terminal(1, 1)
        await harness.press("j", "J", "v")


async def test_comments_are_shown_inline_and_sent_without_secret_lines(project, server):
    async with run_app(project, server, flags=FLAGS, skip_permissions=True) as harness:
        await run_turn(
            harness,
            server,
            "work",
            make_line_edit_call("line 2", "two"),
            make_shell_call("printf 'KEY=%s%s' hun ter2 > .env"),
        )
        await harness.press("f3")
        await harness.wait_for_text("secret file")
        for line_text, comment in ((".env  new file", "why"), ("− line 2", "keep"), ("+ two", "digits")):
            await harness.click(line_text)
            await harness.press("c")
            await harness.wait_for_text("Comment on")
            await harness.press(*comment, "enter")
            await harness.wait_for_text(f"✎ {comment}")
        assert "hunter2" not in harness.get_screen_text()
        server.script(Say("Will do."))
        await harness.click("s Send 3")
        await harness.click("y Send")
        await harness.wait_for_text("Will do.")
        assert server.requests[-1]["messages"][-1]["content"].split("\n\n")[1:] == [
            ".env\nwhy",
            "a.txt:2 (a removed line, by its old number)\n> line 2\nkeep",
            "a.txt:2\n> two\ndigits",
        ]


async def test_a_patch_applies_and_never_overwrites(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_two_turns(harness, server)
        await harness.press("p")
        await harness.wait_for_text("changes.patch")
        (project / "changes.patch").write_text("mine")
        await harness.press("enter")
        await harness.wait_for_text("exists already")
        await harness.press("2", "enter")
        await harness.wait_for_text("Saved changes.patch2")
    assert (project / "changes.patch").read_text() == "mine"
    subprocess.run(["git", "apply", "--reverse", "changes.patch2"], cwd=project, check=True)
    assert (project / "a.txt").read_text() == TEXT
    assert not (project / "b.txt").exists()


async def test_the_tab_updates_during_a_run_and_queries_the_journal_only_on_file_changes(project, server, monkeypatch):
    queries, changes = [], ChangeJournal.get_net_diffs
    monkeypatch.setattr(ChangeJournal, "get_net_diffs", lambda *arguments: queries.append(1) or changes(*arguments))
    async with run_app(project, server, flags=FLAGS) as harness:
        await harness.press("f3")
        await harness.wait_for_text("Nothing has changed")
        server.script(Say(calls=[make_line_edit_call("line 2", "two")]), Stall(Say("word " * 2000)))
        harness.view.controller.send_prompt("work")
        await harness.wait_for_text("+ two")
        await harness.wait_until(server.stalled.is_set)
        await harness.press("r")
        await harness.wait_for_text("Wait for the run to end")
        assert len(queries) <= 3


async def test_cursor_line_is_preserved_when_a_file_is_inserted_above(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_two_turns(harness, server)
        await harness.click("+ late")
        await run_turn(harness, server, "third", make_shell_call("seq 100 > 0.txt"))
        await harness.wait_for_text("3 files")
        assert harness.app.query_one(ChangesTab).panes.diff_view.current_block.comment_anchor.text == "late\n"


class ChangesTabApp(App):
    CSS_PATH = "../../../workbench/tui/app.tcss"

    def __init__(self):
        super().__init__()
        self.register_theme(load_palette("dark").to_textual_theme("dark"))
        self.theme = "dark"
        diffs = [
            diff_file(
                "src/cart.py", b"def total(items):\n    return 0\n", b"def total(items):\n    return sum(items)\n"
            ),
            diff_file("notes.md", None, b"# Notes\n"),
        ]
        journal = SimpleNamespace(
            get_net_diffs=lambda _: diffs,
            get_storage_usage=lambda: CheckpointUsage(1_200_000, 2, CheckpointLimits().retention_summary),
        )
        self.session = SimpleNamespace(journal=journal, conversation=SimpleNamespace(id=""))
        self.transcript, self.controller = TranscriptState(), self

    async def wait_for_session(self):
        return self.session

    def compose(self):
        yield ChangesTab(self)


@pytest.mark.parametrize("size", [(80, 24), (130, 24)], ids=["narrow", "wide"])
def test_changes_tab_snapshot(snap_compare, size):
    async def load(pilot):
        pilot.app.query_one(ChangesTab).sync_view()
        await pilot.app.workers.wait_for_complete()

    assert snap_compare(ChangesTabApp(), terminal_size=size, run_before=load)


async def test_unsent_comments_are_preserved_when_one_quotes_a_key_like_line(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_turn(harness, server, "work", make_line_edit_call("line 2", "cache_key = hashlib.sha256(data)"))
        await harness.press("f3")
        await harness.click("+ cache_key")
        await harness.press("c")
        await harness.wait_for_text("Comment on")
        await harness.press(*"blake", "enter")
        await harness.wait_for_text("✎ blake")
    assert load_prompts(project) == ["a.txt:2: blake"]
