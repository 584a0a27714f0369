import io
import sys

import pytest

from tests.support.model_server import ModelServer, Say
from tests.support.session_harness import write_files
from tests.support.terminal_harness import TerminalHarness
from tests.support.undo_harness import require_no_reflinks, require_observation
from workbench.cli.main import run_cli
from workbench.system.paths import ensure_project_data_directory


@pytest.fixture
def server(project, monkeypatch):
    require_observation()
    monkeypatch.chdir(project)
    (project / "a.txt").write_text("one\ntwo\n")
    with ModelServer() as server:
        server.flags = ["--provider", "openai", "--base-url", server.url, "--model", "mock", "--no-skill-router"]
        server.flags += ["--dangerously-skip-permissions"]
        yield server


@pytest.fixture
def undo(monkeypatch, capsys):
    def run_undo(*words, typed=None):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", stream := io.StringIO(typed))
        stream.isatty = lambda: typed is not None
        return run_cli(["undo", *words]), "".join(capsys.readouterr())

    return run_undo


def run_agent_command(server, command):
    server.script(Say(calls=[("run_command", {"command": command})]), Say("Done."))
    assert run_cli(["-p", "work", "--no-stdin", *server.flags]) == 0


def get_resumed_messages(server):
    server.script(Say("I see."))
    assert run_cli(["-c", "-p", "next", "--no-stdin", *server.flags]) == 0
    return str(server.requests[-1]["messages"][-2:])


def test_undo_asks_in_a_terminal_and_requires_yes_without_one(project, server, undo):
    run_agent_command(server, "echo three >> a.txt")
    status, output = undo()
    assert status == 2
    assert "-three" in output
    assert "--yes" in output
    assert undo(typed="\n")[0] == 1
    assert "three" in (project / "a.txt").read_text()
    assert undo(typed="y\n")[0] == 0
    assert (project / "a.txt").read_text() == "one\ntwo\n"
    assert '"a.txt"' in get_resumed_messages(server)
    status, output = undo("--yes")
    assert (status, f"no changes to files to undo. Only runs that were started in {project} " in output) == (1, True)


def test_conflicting_file_is_unchanged_and_undo_fails(project, server, undo):
    run_agent_command(server, "echo theirs > a.txt; touch new")
    (project / "a.txt").write_text("mine\n")
    status, output = undo("--yes")
    assert status == 1
    assert "-mine\n+one\n+two" in output
    assert "Did not restore 1 file: a.txt" in output
    assert (project / "a.txt").read_text() == "mine\n"
    assert not (project / "new").exists()


def test_undo_prints_no_secrets_or_control_characters(server, undo):
    run_agent_command(server, r"echo KEY=hunter2 > .env; printf 'x\033[2J\n' >> a.txt")
    status, output = undo("--yes")
    assert status == 0
    assert "hunter2" not in output
    assert r"-x\x1b[2J" in output


def test_undo_fails_while_conversation_is_open_and_succeeds_after_a_kill(project, server, undo):
    edit = ("edit_file", {"path": "a.txt", "old_text": "two", "new_text": "2"})
    server.script(Say(calls=[edit, ("run_command", {"command": "touch made; sleep 0.1; echo do''zing; sleep 600"})]))
    with TerminalHarness(*server.flags, "work", cwd=project) as terminal:
        terminal.wait_for_text("openai/mock")
        terminal.type("\r")
        terminal.wait_until(lambda: "dozing" in terminal.screen and (project / "made").exists())
        status, output = undo("--yes")
        assert status == 1
        assert "open in another window" in output
        terminal.process.kill()
        lock_files = list(ensure_project_data_directory(project).glob("command-*"))
        terminal.wait_until(lambda: all(file.stat().st_size for file in lock_files))  # the exit time has been recorded
    status, output = undo("--yes")
    assert status == 0, output
    assert [path.name for path in project.iterdir()] == ["a.txt"]
    assert (project / "a.txt").read_text() == "one\ntwo\n"
    assert '"a.txt"' in get_resumed_messages(server)


def test_background_job_writes_are_undone(project, server, undo):
    job = "until [ -e go ]; do sleep 0.01; done; echo made > made; sleep 60"
    wait = "touch go; until [ -s made ]; do sleep 0.01; done"
    calls = [("run_command", {"command": job, "background": True}), ("run_command", {"command": wait})]
    server.script(Say(calls=calls), Say("Done."))
    assert run_cli(["-p", "work", "--no-stdin", *server.flags]) == 0
    assert undo("--yes")[0] == 0
    assert [path.name for path in project.iterdir()] == ["a.txt"]


def test_user_changes_are_not_attributed_to_a_read_only_job(project, server, undo):
    run_agent_command(server, "touch new")
    (project / "a.txt").rename(project / "mine.txt")
    server.script(Say(calls=[("run_command", {"command": "sleep 30", "background": True})]), Say("Done."))
    assert run_cli(["-p", "wait", "--no-stdin", *server.flags]) == 0
    undo("--yes")
    assert [path.name for path in project.iterdir()] == ["mine.txt"]


def test_user_changes_are_not_attributed_to_a_failed_job(project, server, undo):
    def rename_and_reply(_):
        (project / "a.txt").rename(project / "mine.txt")
        return Say("Done.")

    server.script(Say(calls=[("run_command", {"command": "exit 1", "background": True})]), rename_and_reply)
    assert run_cli(["-p", "serve", "--no-stdin", *server.flags]) == 0
    undo("--yes")
    assert [path.name for path in project.iterdir()] == ["mine.txt"]


def test_conflicts_are_overwritten_on_request(project, server, undo):
    run_agent_command(server, "echo theirs > a.txt")
    (project / "a.txt").write_text("mine\n")
    assert "--overwrite" in undo("--yes")[1]
    assert (undo("--yes", "--overwrite")[0], (project / "a.txt").read_text()) == (0, "one\ntwo\n")


def test_a_turn_of_conflicts_can_be_skipped(project, server, undo):
    run_agent_command(server, "touch new")
    run_agent_command(server, "echo theirs > a.txt")
    (project / "a.txt").write_text("mine\n")
    assert "--skip" in undo("--yes")[1]
    assert undo("--skip")[0] == 0
    status, output = undo("--yes")
    assert (status, "/redo" in output) == (0, True)
    assert [(path.name, path.read_text()) for path in project.iterdir()] == [("a.txt", "mine\n")]


@pytest.mark.parametrize("removal", ["rm -rf data", "cd data && rm raw/a.csv", "echo x > data/raw/a.csv"])
def test_undo_restores_ignored_files(project, server, undo, removal):
    write_files(project, {".gitignore": "data/\n", "data/raw/a.csv": "1,2\n"})
    run_agent_command(server, removal)
    assert (undo("--yes")[0], (project / "data/raw/a.csv").read_text()) == (0, "1,2\n")


def test_a_headless_run_refuses_to_destroy_content_that_cannot_be_kept(project, server):
    with (project / "huge").open("wb") as file:
        file.truncate(2_000_000_000)  # sparse
    require_no_reflinks(project.parent)
    run_agent_command(server, "echo x > huge")
    assert (project / "huge").stat().st_size == 2_000_000_000
    assert "A write to huge was refused" in str(server.requests[-1]["messages"])


def test_an_unobserved_commands_changes_need_overwrite_and_lost_ignored_files_are_named(
    project, server, undo, monkeypatch
):
    monkeypatch.setattr("workbench.workspace.checkpoints.recorder.get_recorder", lambda: None)
    write_files(project, {".gitignore": "data/\n", "data/a.csv": "1,2\n"})
    run_agent_command(server, "echo three >> a.txt; rm -r data")
    status, output = undo("--yes")
    assert (status, (project / "a.txt").read_text()) == (1, "one\ntwo\nthree\n")
    assert "Changes of uncertain authorship, each of which stays as it is unless you add --overwrite" in output
    status, output = undo("--yes", "--overwrite")
    assert (status, (project / "a.txt").read_text()) == (1, "one\ntwo\n")
    assert "data (it is gone" in output


def test_undo_skips_a_turn_that_only_started_a_server(project, server, undo):
    run_agent_command(server, "touch new")
    server.script(Say(calls=[("run_command", {"command": "sh -c 'sleep 30'", "background": True})]), Say("Done."))
    assert run_cli(["-p", "serve", "--no-stdin", *server.flags]) == 0
    assert undo("--yes")[0] == 0
    assert not (project / "new").exists()


def test_a_large_undo_lists_paths_without_their_lines(project, server, undo):
    (project / "old").mkdir()
    for number in range(210):
        (project / f"old/{number}.txt").write_text("line\n" * 10)
    run_agent_command(server, "rm -r old")
    status, output = undo("--yes")
    assert (status, len(list((project / "old").iterdir()))) == (0, 210)
    assert "Bring back old/0.txt  +10 -0" in output
    assert "Bring back 10 more files" in output
    assert "+line" not in output
