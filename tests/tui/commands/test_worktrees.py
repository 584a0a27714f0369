"""Worktrees on the screen: creating one, accepting the offer of one, merging, undoing and removing."""

import pytest

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_write_call
from tests.support.model_server import Say, Stall
from tests.support.session_harness import write_files
from tests.support.worktree_harness import commit_files, format_lines, run_git

FLAGS = {"mode": "edits", "skills.router": False}


async def test_a_worktree_is_merged_by_hunk_undone_and_removed(project, server):
    commit_files(project, {"a.txt": format_lines()})
    async with run_app(project, server, (80, 24), FLAGS) as harness:
        await harness.send("/new --worktree fix")
        await harness.wait_for_text("works in the worktree fix")
        write_files(worktree := harness.view.options.root, {"a.txt": format_lines(line2="declined", line20="taken")})
        await harness.send("/worktrees")
        await harness.wait_for_text("1 file to merge")
        await harness.press("m")
        await harness.answer("space", "y")
        await harness.wait_for_text("The result is in")
        assert (project / "a.txt").read_text() == format_lines(line20="taken")
        await harness.send("/undo")
        await harness.wait_for_text("Undo “Merge worktree fix”?")
        await harness.press("y")
        await harness.wait_for_text("Undid")
        assert run_git(project, "status", "--porcelain") == ""
        await harness.send("/worktrees remove")
        await harness.wait_for_text("unmerged work in a.txt")
        await harness.press("y")
        await harness.wait_for_text("Removed the worktree fix.")
        assert (harness.view.options.root, worktree.exists()) == (project, False)


@pytest.mark.parametrize("access", ["default", "outside"])
async def test_uncommitted_changes_of_an_idle_conversation_cause_an_offer_until_committed(project, server, access):
    commit_files(project, {"a.txt": ""})
    command_call = Say(calls=[("run_command", {"command": "touch second.txt", "access": access})])
    server.script(Say(calls=[make_write_call("new/first.txt", "x")]), Say("Written."))
    server.script(command_call, Say("Stopped."), Say(calls=[make_write_call("second.txt", "x")]), Say("Finished."))
    async with run_app(project, server, (80, 24), FLAGS) as harness:
        await harness.send("first task")
        await harness.wait_until_idle()
        await harness.app.view_stack.open_view(harness.view)
        await harness.send("second task")
        await harness.wait_for_text("“first task” has left uncommitted changes")
        await harness.answer("n")
        await harness.wait_until_idle()
        assert not (project / "second.txt").exists()
        commit_files(project, {})
        await harness.send("again")
        await harness.wait_for_text("Finished.")
        assert (project / "second.txt").exists()


async def test_a_second_editor_moves_to_a_worktree_and_resumes_there(project, server):
    commit_files(project, {"a.txt": ""})
    write_call = Say(calls=[("write_file", {"path": "new.txt", "content": "x"})])
    server.script(Stall(), write_call, write_call, Say("Written."))
    async with run_app(project, server, (80, 24), FLAGS) as harness:
        await harness.send("first task")
        await harness.wait_until(lambda: server.requests)
        first_view = harness.view
        await harness.app.view_stack.open_view(first_view)
        await harness.send("second task")
        await harness.wait_for_text("“first task” is still running")
        await harness.answer("w")
        await harness.wait_for_text("Written.")
        await harness.wait_until_idle()
        worktree, conversation_id = harness.view.options.root, harness.view.conversation_id
        assert [(root / "new.txt").exists() for root in (project, worktree)] == [False, True]
        await harness.app.view_stack.close_view(harness.view)
        await harness.send(f"/load {conversation_id}")
        await harness.wait_for_text("Written.")
        assert harness.view.options.root == worktree
