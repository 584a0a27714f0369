"""Undo of commands whose system calls are observed, and of applied trials."""

import os
import random
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.undo_harness import (
    TEXT,
    UndoHarness,
    get_reasons,
    read_tree,
    require_no_reflinks,
    require_observation,
    run_shell,
)
from tests.support.waiting import wait_until
from workbench.core.actions import ReplaceText, RewriteFile
from workbench.core.errors import ToolError
from workbench.workspace.checkpoints.journal import NoChangesError
lazy from workbench.workspace.checkpoints.observed_recording import starts_privileged_program

COMMIT_ALL = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm all"
WAIT_FOR_RESUME = "touch ../paused; until [ -e ../resume ]; do sleep 0.01; done"
INSTALL = "mkdir -p node_modules/left/lib; echo new | tee node_modules/left/lib/index.js node_modules/.lock"


def start_paused_job(harness, before="true", after="true", recorder=None):
    harness.call_shell(f"{before}; {WAIT_FOR_RESUME}; {after}", recorder, background=True)
    wait_until(harness.root.with_name("paused").exists)


def finish_job(harness):
    harness.root.with_name("resume").touch()
    wait_until(lambda: not harness.shell.jobs.list_running_commands())


def check_undo_and_redo(harness, before):
    after = read_tree(harness.root)
    for _ in range(2):
        result = harness.undo_turn()
        assert (read_tree(harness.root), result.conflicts, result.skipped) == (before, (), ())
        harness.journal.plan_redo().apply()
        assert read_tree(harness.root) == after
    return result


@pytest.mark.parametrize("command", ["rm -rf data", "echo x > app.sqlite", "cd data && rm sub/b", "mv data moved"])
def test_ignored_files_are_restored(project, harness, command):
    run_shell(project, "printf 'data\\n*.sqlite' > .gitignore; mkdir -p data/sub; echo old | tee data/sub/b app.sqlite")
    run_shell(project, COMMIT_ALL)
    before = read_tree(project)
    assert harness.run_command(command)
    check_undo_and_redo(harness, before)


@pytest.mark.parametrize("command", ["rm large", "echo x >> large", "echo x > large", "mv large moved", "cp large new"])
def test_a_large_file_is_restored_and_stays_out_of_the_database(project, harness, command):
    (project / "large").write_bytes(os.urandom(11_000_000))
    before = read_tree(project)
    harness.run_command(command)
    check_undo_and_redo(harness, before)
    assert sum(path.stat().st_size for path in harness.store.glob("journal.db*")) < 1_000_000
    harness.journal.delete_conversation("c")
    assert harness.journal.get_storage_usage().stored_bytes < 1_000_000


def test_the_diffs_of_a_command_and_of_its_undo_are_limited_in_lines(project, harness):
    for name, line_count in {"a": 20_001, "b": 15_000, "c": 15_000, "d": 1}.items():
        (project / name).write_text("x\n" * line_count)
    before = read_tree(project)
    expected = [(20_001, False, True), (15_000, True, True), (15_000, True, True), (0, False, False)]
    assert [(diff.removed, bool(diff.hunks), diff.is_counted) for diff in harness.run_command("rm ?")] == expected
    assert all(diff.hunks for diff in harness.journal.get_net_diffs("c"))
    restored = harness.undo_turn().restored
    assert [(diff.added, bool(diff.hunks), diff.is_counted) for diff in restored] == expected
    assert read_tree(project) == before


def test_a_later_save_to_a_large_file_is_a_conflict_that_redo_brings_back(project):
    (project / "large").write_text(TEXT)
    with closing(UndoHarness(project, max_file_bytes=10)) as harness:
        harness.run_command("echo agent >> large")
        run_shell(project, "echo user >> large")
        assert get_reasons(harness.undo_turn().conflicts) == {"large": "it was changed since"}
        harness.undo_turn(overwrite={"large"})
        assert (project / "large").read_text() == TEXT
        harness.journal.plan_redo().apply()
    assert (project / "large").read_text() == TEXT + "agent\nuser\n"


def test_an_observed_command_needs_no_snapshot(project, text_file):
    run_shell(project, "mkdir -p deep/deeper; echo old > deep/deeper/f")
    with closing(UndoHarness(project, max_paths=0, scan_timeout_s=0)) as harness:
        assert harness.run_command("cat a") == ()
        assert [path.name for path in harness.store.rglob("*")] == ["recordings"]
        before = read_tree(project)
        harness.run_command("rm -r deep")
        check_undo_and_redo(harness, before)


@pytest.mark.parametrize("is_approved", [False, True])
def test_content_that_cannot_be_kept_is_destroyed_only_after_one_approval(project, text_file, is_approved):
    (project / "b").write_text(TEXT)
    require_no_reflinks(project.parent)
    with closing(UndoHarness(project, max_preserved_bytes=10)) as harness:
        harness.approves_loss = is_approved
        result = harness.call_shell("echo x > a; echo x > b")
        [question] = harness.loss_questions
        assert "about to change a" in question
        assert {text_file.read_text(), (project / "b").read_text()} == {"x\n" if is_approved else TEXT}
        assert ("A write to b was refused" in result.text) != is_approved
        if is_approved:
            assert get_reasons(harness.undo_turn().skipped) == dict.fromkeys("ab", "no copy of it could be kept")


def test_saves_and_another_windows_edits_during_a_command_are_kept(project, harness, text_file):
    run_shell(project, "echo old | tee 1 2 3 4 5 edited deleted")
    start_paused_job(harness, "echo agent > first", "echo agent >> a")
    run_shell(project, "echo user | tee 1 2 3 4 5 new; rm deleted; sed 's/<5>/user/' a > b; mv b a")
    with closing(UndoHarness(project, "other")) as other_window:
        other_window.edit_file("edited", RewriteFile("other\n"))
        other_window.run_command("echo other > created")
    expected = read_tree(project)
    del expected["first"]
    finish_job(harness)
    result = harness.journal.plan_undo("c").apply()
    assert ([diff.path for diff in result.restored], result.conflicts) == (["a", "first"], ())
    assert read_tree(project) == expected


def test_a_save_to_a_file_that_the_command_has_open_is_uncertain(harness, text_file):
    start_paused_job(harness, "exec 3>> a; echo agent >&3")
    run_shell(harness.root, "echo user >> a")
    finish_job(harness)
    assert [(conflict.path, conflict.is_uncertain) for conflict in harness.undo_turn().conflicts] == [("a", True)]
    assert text_file.read_text() == TEXT + "agent\nuser\n"


def test_a_moved_file_stays_if_its_old_path_is_a_conflict(project, harness, text_file):
    harness.run_command("mv a b")
    text_file.write_text("user")
    assert list(get_reasons(harness.undo_turn().conflicts)) == ["a", "b"]
    assert (project / "b").read_text() == TEXT


@pytest.mark.parametrize("source", ["../outside", "dist"])
def test_a_file_that_was_moved_in_from_an_unrecorded_directory_is_not_deleted(project, harness, source):
    run_shell(project, f"mkdir {source}; echo user > {source}/old; touch -t 202001010000 {source}/old")
    harness.run_command(f"echo agent > {source}/new; mv {source}/old {source}/new .")
    result = harness.undo_turn()
    assert ([diff.path for diff in result.restored], list(get_reasons(result.conflicts))) == (["new"], ["old"])
    assert (project / "old").read_text() == "user\n"


def test_a_jobs_writes_belong_to_its_turn_even_after_that_has_ended(project, harness):
    before, recorder = read_tree(project), harness.create_recorder()
    start_paused_job(harness, "echo job > made", "echo job > later", recorder)
    harness.edit_file("made", ReplaceText("job", "edit"), recorder=recorder)
    recorder.finish_turn()
    assert [diff.path for diff in harness.journal.get_net_diffs("c")] == ["made"]
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    finish_job(harness)
    assert [diff.path for diff in harness.undo_turn().restored] == ["a"]
    check_undo_and_redo(harness, before)


def test_a_running_jobs_writes_are_in_the_plan(project, harness):
    start_paused_job(harness, "echo job > made")
    assert [diff.path for diff in harness.undo_turn().restored] == ["made"]


def test_caches_and_build_output_stay_out_of_the_plan_unless_git_tracks_them(project, harness):
    run_shell(project, f"mkdir build; echo old > build/script; {COMMIT_ALL}; mkdir dist")
    harness.run_command(
        "mkdir -p new/__pycache__ tagged; touch new/f.py new/__pycache__/f.pyc .coverage dist/out tagged/CACHEDIR.TAG "
        "tagged/entry; rm build/script"
    )
    result = harness.undo_turn()
    assert ([diff.path for diff in result.restored], result.skipped) == (["build/script", "new/f.py"], ())
    assert (project / "build/script").read_text() == "old\n"


def test_an_added_directory_is_covered(project, harness):
    (extra_directory := project.with_name("extra")).mkdir()
    harness.workspace.extra_directories.append(extra_directory)
    (extra_directory / "f").write_text("old")
    harness.run_command("rm ../extra/f")
    harness.undo_turn()
    assert (extra_directory / "f").read_text() == "old"


@pytest.mark.parametrize(
    ("setup", "commands", "restored_paths"),
    [
        ("true", [INSTALL], ["node_modules"]),
        ("true", [INSTALL, "rm node_modules/.lock; mkdir node_modules/b; touch node_modules/b/f"], ["node_modules"]),
        ("true", [INSTALL, "rm -r node_modules; touch b"], ["b"]),
        ("mkdir node_modules; echo old > node_modules/.lock", [INSTALL], ["node_modules/.lock", "node_modules/left"]),
        ("mkdir node_modules; echo old | tee node_modules/{.lock,f}", [f"rm -r node_modules; {INSTALL}"], None),
        ("true", ["mkdir node_modules; mv a node_modules"], ["a", "node_modules"]),
    ],
)
def test_a_new_dependency_directory_is_one_change(project, harness, setup, commands, restored_paths):
    subprocess.run(["bash", "-c", setup], cwd=project, check=True)
    before = read_tree(project)
    for command in commands:
        harness.run_command(command, turn="t")
    result = check_undo_and_redo(harness, before)
    assert [diff.path for diff in result.restored] == (restored_paths or ["node_modules"])


def test_a_dependency_directory_is_removed_after_later_turns_in_it_are_undone(project, harness):
    before = read_tree(project)
    harness.run_command(INSTALL)
    harness.run_command("echo later >> node_modules/.lock")
    harness.undo_turn()
    assert (harness.undo_turn().conflicts, read_tree(project)) == ((), before)


def test_a_dependency_directory_that_the_user_has_changed_is_a_conflict(project, harness):
    harness.run_command(INSTALL)
    (patched_file := project / "node_modules/left/lib/index.js").write_text("patched")
    [conflict] = harness.undo_turn().conflicts
    assert (conflict.reason, patched_file.exists()) == ("node_modules/left/lib/index.js was changed since", True)
    harness.undo_turn(overwrite={"node_modules"})
    assert not (project / "node_modules").exists()
    harness.journal.plan_redo().apply()
    assert patched_file.read_text() == "patched"


def run_trial(harness, command):
    if not harness.shell.get_sandbox_status().supports_trials:
        pytest.skip("trials are not available")
    return closing(harness.call_shell(command, sandboxed=True, trial=True).pending_changes)


def test_an_applied_trial_is_undone(project, harness):
    run_shell(project, "mkdir gone; echo old > gone/f; head -c 11000000 /dev/urandom > large")
    before = read_tree(project)
    with run_trial(harness, f"echo x >> a; chmod +x a; rm -r gone large; ln -s a link; {INSTALL}") as pending:
        changes = pending.read_write_set().list_changes()
        with harness.create_recorder().record_trial(changes):
            pending.apply_changes(changes)
    result = check_undo_and_redo(harness, before)
    assert [diff.path for diff in result.restored] == ["a", "gone/f", "large", "link", "node_modules"]


def test_a_trial_that_could_not_be_applied_leaves_nothing_to_undo(harness, text_file):
    with run_trial(harness, "echo x >> a; touch new") as pending:
        changes = pending.read_write_set().list_changes()
        text_file.write_text("user")
        with pytest.raises(ToolError), harness.create_recorder().record_trial(changes):
            pending.apply_changes(changes)
    assert harness.journal.list_turns() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux observes commands")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("elevate ls", True),
        ("cd x && A=1 elevate ls", True),
        ("ls | elevate tee f", True),
        ("grep elevate f", False),
        ("echo 'a; elevate b'", False),
        ("cat <<E\nelevate\nE", False),
        ("if true; then timeout 5 'elevate' ls; fi", True),
        ("echo $(elevate ls)", True),
    ],
)
def test_a_command_that_starts_a_setuid_program_is_not_observed(tmp_path, monkeypatch, command, expected):
    (tmp_path / "elevate").touch()
    (tmp_path / "elevate").chmod(0o4755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert starts_privileged_program(command) == expected


KILLED_PROCESS_SCRIPT = """
import sys
from pathlib import Path
from tests.support.undo_harness import UndoHarness
harness = UndoHarness(Path(sys.argv[1]))
harness.call_shell(sys.argv[3] + "; touch ../paused; sleep 60", harness.create_recorder(sys.argv[2]))
"""


def run_and_kill(root, turn, command):
    """Run `command` in another process, and kill that process before the command has ended."""
    require_observation()
    arguments = [sys.executable, "-c", KILLED_PROCESS_SCRIPT, root, turn, command]
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[3]) as process:
        try:
            wait_until(root.with_name("paused").exists)
        finally:
            process.kill()
    root.with_name("paused").unlink()


def wait_for_recovery(harness):
    wait_until(lambda: harness.journal.list_turns() is not None and not any(harness.store.glob("recordings/*")))


def test_a_killed_processs_command_is_undone_and_later_saves_are_kept(project, harness, text_file):
    run_shell(project, "echo old | tee gone later")
    run_and_kill(project, "t", "echo x >> a; rm gone; echo x > made")
    wait_for_recovery(harness)
    run_shell(project, "echo user | tee -a later new")
    result = harness.undo_turn()
    assert ([diff.path for diff in result.restored], result.conflicts) == (["a", "gone", "made"], ())
    assert text_file.read_text() == TEXT
    assert run_shell(project, "cat later new gone") == b"old\nuser\nuser\nold\n"


AGENT_COMMANDS = [
    "echo agent {number} >> {name}",
    "echo agent {number} > {name}",
    "rm -f {name}",
    "mv {name} {other_name} || true",
    "(echo agent {number}; cat {name}) > temporary; mv temporary {name}",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_interleaving_of_writes_saves_kills_and_undo_loses_the_users_text(project, harness, seed):
    """No undo removes a line of the user's, and undoing everything brings back those that the agent removed."""
    generator, names, saved_lines = random.Random(seed), ["a", "b", "c"], set(TEXT.splitlines())

    def read_lines():
        return {line for path in project.iterdir() for line in path.read_text().splitlines()}

    def save_file(number):
        path = project / generator.choice(names)
        saved_lines.add(line := f"user {number}")
        if generator.random() < 0.5:
            with path.open("a") as file:
                file.write(f"{line}\n")
        else:
            project.with_name("saved").write_text(f"{line}\n" + (path.read_text() if path.exists() else ""))
            project.with_name("saved").replace(path)

    def undo_turn():
        """Undo the latest turn. Return the lines that only overwriting its conflicts would bring back."""
        plan = harness.journal.plan_undo()
        expected_lines = read_lines() & saved_lines
        result = plan.apply()
        plan.skip_restore()
        hunks = [hunk for conflict in result.conflicts for hunk in conflict.diff.hunks]
        offered_lines = {line[1:].strip() for hunk in hunks for line in hunk.lines if line.startswith("+")}
        assert result.skipped == ()
        assert expected_lines <= read_lines()
        return offered_lines

    offered_lines = set()
    actions = ["kill", *["command", "job", "save", "undo"] * 3]
    generator.shuffle(actions)
    for number, action in enumerate(actions):
        name, other_name = generator.sample(names, 2)
        command = generator.choice(AGENT_COMMANDS).format(number=number, name=name, other_name=other_name)
        if action == "command":
            harness.run_command(command)
        elif action == "job":
            start_paused_job(harness, *generator.sample([command, "true"], 2))
            save_file(number)
            finish_job(harness)
            run_shell(project, "rm ../paused ../resume")
        elif action == "kill":
            run_and_kill(project, "killed", command)
            save_file(number)
            wait_for_recovery(harness)
        elif action == "save":
            save_file(number)
        else:
            with suppress(NoChangesError):
                offered_lines |= undo_turn()
    with suppress(NoChangesError):
        while True:
            offered_lines |= undo_turn()
    assert saved_lines <= read_lines() | offered_lines


def test_a_deleted_dependency_directory_is_listed_as_one_change(project, harness):
    run_shell(project, INSTALL)
    before = read_tree(project)
    harness.run_command("rm -r node_modules")
    assert [diff.path for diff in check_undo_and_redo(harness, before).restored] == ["node_modules"]
