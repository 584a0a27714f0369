import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.undo_harness import (
    TEXT,
    UndoHarness,
    apply_with_uncertain_changes,
    get_reasons,
    read_tree,
    run_shell,
)
from tests.support.waiting import wait_until
from workbench.core.actions import EditAction, ReplaceText, RewriteFile
from workbench.core.commands import RecordingRequest
from workbench.workspace.checkpoints.database import JournalError
from workbench.workspace.checkpoints.journal import ChangeJournal, NoChangesError
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

GIT = "git -c user.name=test -c user.email=test@example.com"
COMMIT_ALL = f"git init -q && git add -A && {GIT} commit -qm all"


def replace_in_file(file, old, new):
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def test_undo_keeps_the_users_later_work_and_does_not_modify_git(project, harness, text_file):
    run_shell(project, f"echo b > b; echo '*.log' > .gitignore; {COMMIT_ALL}; echo stashed > b; {GIT} stash -q")
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    replace_in_file(text_file, "<6>", "user")
    run_shell(project, f"echo mine > b; echo mine > new.log; {GIT} commit -qam mine")
    expected = read_tree(project) | {"a": (text_file.stat().st_mode, TEXT.replace("<6>", "user").encode())}
    assert [diff.path for diff in harness.undo_turn().restored] == ["a"]
    assert read_tree(project) == expected


def test_a_conflict_shows_both_sides_and_changes_nothing_unless_overwritten(harness, text_file):
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    replace_in_file(text_file, "agent", "agent, amended")
    replace_in_file(text_file, "<20>", "user")
    mine = text_file.read_text()
    [conflict] = harness.undo_turn().conflicts
    assert [line for line in conflict.diff.hunks[0].lines if line[0] != " "] == ["-agent, amended\n", "+<5>\n"]
    assert text_file.read_text() == mine
    harness.undo_turn(overwrite={"a"})
    assert text_file.read_text() == TEXT.replace("<20>", "user")
    harness.journal.plan_redo().apply()
    assert text_file.read_text() == mine


def test_converted_line_endings_are_no_conflict(harness, text_file):
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    replace_in_file(text_file, "\n", "\r\n")
    harness.undo_turn()
    assert text_file.read_bytes() == TEXT.replace("\n", "\r\n").encode()


def test_a_save_after_the_plan_was_shown_survives(harness, text_file):
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    plan = harness.journal.plan_undo()
    text_file.write_text("mine")
    assert get_reasons(plan.apply().skipped) == {"a": "it changed after the diff was prepared"}
    assert text_file.read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> a; echo y > new; rm src/deep/f; mkdir -p made/empty",
        "chmod 755 a; chmod 700 src; ln -sfn src link; ln -s nowhere dangling",
        "rm -r src link",
        "echo x >> src/deep/f; touch src/deep/new; chmod 400 src/deep/f; chmod 500 src/deep",
        "echo x >> src/deep/f",
        "cp -r src twin; echo x > twin/deep/f; mv src old; mv twin src",
        "mv a A; mv src SRC",
        "ln -f src/deep/f a",
        "mv src other; mv a other/a",
        "rm -r src; echo file > src; rm a; mkdir a; echo x > a/f",
        "mv src moved; ln -s moved src; rm link; echo file > link",
        "printf '\\0\\1' > a; printf x > \"$(printf 'odd \\n name')\"",
        "cp -p a twin; tr 1 2 < twin > a; touch -r twin a; rm twin",
    ],
)
@pytest.mark.parametrize("is_observed", [True, False])
def test_a_commands_changes_are_undone_after_a_restart_and_redone(project, harness, command, is_observed):
    run_shell(project, "mkdir -p src/deep src/empty; echo f > src/deep/f; chmod 600 src/deep/f; ln -s ./a link")
    before = read_tree(project)
    run_command = harness.run_command if is_observed else harness.run_unobserved_command
    assert msgspec.json.encode(run_command(command)) != b"[]"
    after = read_tree(project)
    plan = UndoHarness(project).journal.plan_undo()
    assert (bool(plan.preview.restored), bool(plan.preview.conflicts)) == (is_observed, not is_observed)
    report = apply_with_uncertain_changes(plan)
    assert (read_tree(project), report.conflicts, report.skipped) == (before, (), ())
    harness.journal.plan_redo().apply()
    assert read_tree(project) == after


def test_a_new_file_is_removed_with_its_directories_unless_the_user_has_used_them(project, harness):
    harness.edit_file("x/y/new", RewriteFile("new\n"))
    (project / "x/mine").touch()
    assert list(get_reasons(harness.undo_turn().skipped)) == ["x"]
    assert sorted(read_tree(project)) == ["a", "x", "x/mine"]


def test_edits_between_commands_are_not_the_agents(harness, text_file):
    harness.run_command("echo one >> a", turn="t")
    replace_in_file(text_file, "<5>", "user")
    harness.run_command("echo two >> a", turn="t")
    assert [(diff.added, diff.removed) for diff in harness.journal.get_net_diffs("c")] == [(2, 0)]
    harness.undo_turn()
    assert text_file.read_text() == TEXT.replace("<5>", "user")


def test_a_change_during_an_unobserved_command_is_reverted_only_on_request(project, harness, text_file):
    harness.edit_file("a", ReplaceText("<5>", "agent"), turn="t")
    harness.run_unobserved_command("echo user >> a; echo user > notes", turn="t")
    report = harness.undo_turn()
    assert (text_file.read_text(), (project / "notes").exists()) == (TEXT + "user\n", True)
    assert [(c.path, c.diff.removed, c.is_uncertain) for c in report.conflicts] == [
        ("a", 1, True),
        ("notes", 1, True),
    ]
    harness.journal.plan_redo().apply()
    assert text_file.read_text() == TEXT.replace("<5>", "agent") + "user\n"
    harness.undo_turn(overwrite={"a", "notes"})
    assert (text_file.read_text(), (project / "notes").exists()) == (TEXT, False)


def test_an_uncertain_change_that_the_user_has_amended_is_a_real_conflict(harness, text_file):
    harness.run_unobserved_command("echo agent >> a")
    replace_in_file(text_file, "agent", "user")
    assert [conflict.is_uncertain for conflict in harness.undo_turn().conflicts] == [False]


@pytest.mark.parametrize("is_running", [True, False])
def test_an_unobserved_jobs_writes_during_its_turn_are_in_the_plan(project, harness, monkeypatch, is_running):
    monkeypatch.setattr("workbench.workspace.checkpoints.recorder.get_recorder", lambda: None)
    run_shell(project, "printf '*.log\\n__pycache__' > .gitignore; echo old > x.log")
    before, recorder = read_tree(project), harness.create_recorder()
    recording = recorder.start_recording(RecordingRequest("make", sandboxed=False, background=True), bool)
    run_shell(project, "echo job > made; mkdir __pycache__")
    harness.edit_file("a", ReplaceText("<5>", "agent"), recorder=recorder)
    harness.edit_file("x.log", ReplaceText("old", "agent"), recorder=recorder)
    if not is_running:
        recording.finish_recording()
    recorder.finish_turn()
    assert "make" not in repr(harness.journal.get_net_diffs("c"))
    report = harness.undo_turn()
    assert list(get_reasons(report.conflicts)) == ["made"]
    assert list(get_reasons(report.skipped)) == ["the job `make`"] * is_running
    run_shell(project, "rm -r made __pycache__")
    assert read_tree(project) == before


@pytest.mark.parametrize(
    "command", ["echo x | tee -a kept.log out/deep/kept", "rm -r kept.log out/deep", "git rm -qr kept.log out"]
)
def test_a_tracked_file_is_restored_though_it_is_ignored(project, harness, command):
    run_shell(project, f"mkdir -p out/deep; echo old | tee kept.log out/deep/kept; {COMMIT_ALL}")
    run_shell(project, "printf '*.log\\nout/\\n' > .gitignore; echo old > out/built")
    harness.run_unobserved_command(f"{command}; echo new > out/built")
    report = apply_with_uncertain_changes(harness.journal.plan_undo())
    assert run_shell(project, "cat kept.log out/deep/kept out/built") == b"old\nold\nnew\n"
    assert report.conflicts == ()


@pytest.mark.parametrize("old", ["old\n", None])
def test_an_ignored_file_that_was_edited_and_then_removed_is_as_before(project, harness, old):
    run_shell(project, "echo data > .gitignore; mkdir -p data/raw" + ("; echo old > data/raw/a" if old else ""))
    harness.edit_file("data/raw/a", RewriteFile("agent\n"), turn="t")
    harness.run_command("rm data/raw/a", turn="t")
    assert harness.undo_turn().skipped == ()
    assert [path.read_text() for path in (project / "data/raw").iterdir()] == ([old] if old else [])


def test_a_path_without_a_copy_is_reported_and_never_deleted(project, text_file):
    run_shell(
        project,
        "printf '*.log\\ndata/\\n' > .gitignore; mkdir data; echo x > old.log; head -c 2000001 /dev/zero > big",
    )
    harness = UndoHarness(project, max_file_bytes=2_000_000)
    diffs = harness.run_unobserved_command("echo y > old.log; touch new.log data/out; mv big moved; echo x >> a")
    assert [diff.path for diff in diffs] == ["a", "big", "moved"]
    ignored = dict.fromkeys(["data", "new.log", "old.log"], "it is ignored")
    assert get_reasons(apply_with_uncertain_changes(harness.journal.plan_undo()).skipped) == ignored | dict.fromkeys(
        ["big", "moved"], "it is larger than 2 MB"
    )
    assert (project / "moved").exists()
    assert text_file.read_text() == TEXT


@pytest.mark.parametrize("command", ["rm .gitignore", "mv data seen", "mv data/only kept; rmdir data"])
def test_files_that_a_command_only_moved_out_of_ignored_paths_are_not_deleted(project, harness, command):
    run_shell(project, "echo data > .gitignore; mkdir data; echo precious > data/only; touch -t 202001010000 data/only")
    harness.run_unobserved_command(command)
    harness.undo_turn()
    assert b"precious\n" in [content for _, content in read_tree(project).values()]


def test_a_missing_copy_leaves_the_file(harness, text_file):
    harness.edit_file("a", RewriteFile("agent\n"))
    with closing(sqlite3.connect(harness.store / "journal.db")) as database, database:
        database.execute("DELETE FROM copies")
    assert get_reasons(harness.undo_turn().skipped) == {"a": "its saved copy is missing"}
    assert text_file.read_text() == "agent\n"


def test_a_turn_without_changes_costs_nothing_and_has_nothing_to_undo(harness):
    harness.create_recorder()
    assert not harness.store.exists()
    assert harness.run_command("cat a; touch a") == ()
    for plan in (harness.journal.plan_undo, harness.journal.plan_redo):
        with pytest.raises(NoChangesError):
            plan()


def test_a_failed_commit_is_retracted(project, harness):
    stage, recorder = StagingArea(), harness.create_recorder()
    stage.stage_edit(EditAction(Workspace(project).resolve_location("a"), RewriteFile("x"), {}))
    recorder.record_edit(stage.list_pending_changes()[0])
    recorder.retract_edit(stage.list_pending_changes()[0])
    assert harness.journal.list_turns() == []


def test_secret_files_are_restored_but_never_shown(project, harness):
    run_shell(project, "echo .env > .gitignore; echo K=fake-1 > .env")
    shown = [
        harness.run_command("echo K=fake-2 > .env"),
        harness.journal.list_turns(),
        harness.journal.build_patch("c"),
        harness.undo_turn(),
    ]
    assert "fake-" not in repr(shown)
    assert (project / ".env").read_text() == "K=fake-1\n"
    assert {path.stat().st_mode & 0o077 for path in (harness.store, *harness.store.iterdir())} == {0}


def test_undo_does_not_write_through_a_link_that_replaced_a_directory(project, harness):
    run_shell(project, "mkdir src ../outside; echo f > src/f")
    harness.run_command("rm src/f")
    run_shell(project, "rmdir src; ln -s ../outside src")
    assert "link" in get_reasons(harness.undo_turn().skipped)["src/f"]
    assert read_tree(project.with_name("outside")) == {}


def test_turns_are_undone_redone_rewound_and_reverted(harness, text_file):
    for number in (1, 11, 21):
        harness.edit_file("a", ReplaceText(f"<{number}>", f"turn {number}"))
    journal, final = harness.journal, text_file.read_text()
    journal.plan_revert_turns("c", ["2"]).apply()
    assert [turn.undone for turn in journal.list_turns("c")] == [False, True, False]
    assert text_file.read_text() == final.replace("turn 11", "<11>")
    journal.plan_revert_turns("c", ["only talk", "1", "2", "3"]).apply()
    assert (text_file.read_text(), journal.get_net_diffs("c")) == (TEXT, ())
    journal.plan_redo("c").apply()
    journal.plan_redo("c").apply()
    assert text_file.read_text() == final
    assert journal.plan_undo("c").turn_ids == ("3",)


def test_a_hunk_or_a_file_is_reverted_alone(project, harness, text_file):
    harness.edit_file("a", ReplaceText("<1>", "one"), ReplaceText("<21>", "two"))
    harness.edit_file("b", RewriteFile("b\n"))
    journal, hunk = harness.journal, harness.journal.get_net_diffs("c")[0].hunks[1]
    replace_in_file(text_file, "<10>", "user")
    journal.plan_revert_hunk("c", "a", hunk).apply()
    assert text_file.read_text() == TEXT.replace("<1>", "one").replace("<10>", "user")
    assert [(diff.path, len(diff.hunks)) for diff in journal.get_net_diffs("c")] == [("a", 1), ("b", 1)]
    with pytest.raises(NoChangesError):
        journal.plan_revert_hunk("c", "a", hunk)
    journal.plan_revert_file("c", "a").apply()
    assert text_file.read_text() == TEXT.replace("<10>", "user")
    assert (project / "b").exists()


def test_the_patch_reproduces_the_conversation(project, harness):
    run_shell(project, "echo x > gone; echo x > turned")
    twin = shutil.copytree(project, project.with_name("twin"))
    harness.edit_file("src/new", RewriteFile("new\n"))
    harness.run_command("echo x >> a; chmod +x a; rm gone; ln -s a link; ln -sf a turned")
    subprocess.run(["git", "apply"], input=harness.journal.build_patch("c"), cwd=twin, check=True)
    assert read_tree(twin) == read_tree(project)


def test_content_tracked_by_git_is_not_copied_and_none_of_its_programs_run(project):
    (project / "noise").write_bytes(noise := os.urandom(1_000_000))
    run_shell(project, f"{COMMIT_ALL}; git config core.fsmonitor 'touch ../ran #'; echo mine > untracked")
    harness, before = UndoHarness(project, always_copy_bytes=0), read_tree(project)
    harness.run_unobserved_command("rm noise untracked")
    assert harness.journal.get_storage_usage().stored_bytes < len(noise) / 2
    apply_with_uncertain_changes(harness.journal.plan_undo())
    assert read_tree(project) == before
    assert not project.with_name("ran").exists()


def test_the_oldest_turns_are_deleted_when_the_store_is_full(project):
    harness = UndoHarness(project, trim_threshold_bytes=600_000)
    for _ in range(12):
        harness.run_command("head -c 100000 /dev/urandom > noise")
    usage = harness.journal.get_storage_usage()
    assert usage.stored_bytes < 800_000
    assert 1 < usage.turn_count < 12
    assert harness.undo_turn().restored
    harness.journal.delete_conversation("c")
    assert harness.journal.get_storage_usage().stored_bytes < 200_000


def test_a_directory_past_the_limits_is_partly_covered_and_says_so(project, text_file):
    run_shell(project, "mkdir deep; echo f > deep/f")
    recorder = UndoHarness(project, max_paths=1).create_recorder()
    with recorder.record_unobserved_changes() as recording:
        run_shell(project, "echo x >> a")
    assert "deeper" in recorder.warning
    assert [diff.path for diff in recording.writes.diffs] == ["a"]
    assert UndoHarness(project).run_unobserved_command("true", turn="later") == ()


def test_a_directory_with_too_many_entries_is_reported_and_not_scanned(project):
    run_shell(project, "mkdir crowd; cd crowd; touch 1 2 3 4 5 6")
    harness = UndoHarness(project, max_paths=5)
    harness.run_unobserved_command("rm -r crowd")
    assert get_reasons(apply_with_uncertain_changes(harness.journal.plan_undo()).skipped) == {
        "crowd": "it has over 5 entries"
    }


def test_a_second_instance_does_not_hide_a_running_commands_changes(project, harness, text_file):
    with harness.create_recorder().record_unobserved_changes():
        run_shell(project, "echo one >> a")
        UndoHarness(project, "other").journal.take_initial_snapshot()
        run_shell(project, "echo two >> a")
    apply_with_uncertain_changes(harness.journal.plan_undo("c"))
    assert text_file.read_text() == TEXT


@pytest.mark.parametrize("message", ["Move it away", "newer"])
def test_an_unusable_store_is_reported_and_stops_no_work(harness, text_file, message):
    harness.store.mkdir()
    with closing(sqlite3.connect(file := harness.store / "journal.db")) as database:
        database.execute("PRAGMA user_version = 99")
    if message != "newer":
        file.write_text("garbage" * 100)
    content = file.read_bytes()
    assert message in harness.edit_file("a", RewriteFile("x")).warning
    assert harness.run_command("echo y >> a") == ()
    with pytest.raises(JournalError, match=message):
        harness.journal.plan_undo()
    assert (text_file.read_text(), file.read_bytes()) == ("xy\n", content)


KILLED_PROCESS_SCRIPT = """
import sys
from pathlib import Path
from tests.support.undo_harness import UndoHarness, run_shell
harness = UndoHarness(Path(sys.argv[1]))
with harness.create_recorder().record_unobserved_changes():
    run_shell(harness.root, "echo x >> a; echo x >> both; rm gone; echo x > made")
    print("working", flush=True)
    sys.stdin.read()
"""


def test_all_changes_since_a_kill_during_an_unobserved_command_are_uncertain(project, harness, text_file):
    run_shell(project, "echo old | tee both gone later")
    command, repository = [sys.executable, "-c", KILLED_PROCESS_SCRIPT, project], Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=repository, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"working\n"
        child.kill()
    run_shell(project, "echo mine | tee -a both later new")
    conflicts = harness.undo_turn().conflicts
    assert [conflict.path for conflict in conflicts] == ["a", "both", "gone", "later", "made", "new"]
    assert all(conflict.is_uncertain and "killed" in conflict.reason for conflict in conflicts)
    harness.undo_turn(overwrite={"a", "gone", "made"})
    assert text_file.read_text() == TEXT
    assert run_shell(project, "cat both later new gone") == b"old\nx\nmine\nold\nmine\nmine\nold\n"


def test_a_snapshot_in_the_background_yields_and_is_finished_by_the_next(project, monkeypatch):
    monkeypatch.setattr("workbench.workspace.checkpoints.store.find_recording_obstacle", lambda: "not Linux")
    run_shell(project, "echo '*.log' > .gitignore; mkdir sub; touch top.log sub/deep.log; echo old > sub/f")
    queried_names, harness = [], UndoHarness(project)

    def is_secret(path):  # asked about each ignored file, in the middle of the snapshot
        queried_names.append(path.name)
        return not journal._store._access_requested.wait()

    journal = harness.journal = ChangeJournal(Workspace(project), harness.store, is_secret)
    journal.start_background_snapshot()
    wait_until(lambda: queried_names)
    assert journal.get_turn_start_times("c") == {}
    assert queried_names == ["top.log"]
    harness.run_unobserved_command("rm sub/f")
    apply_with_uncertain_changes(harness.journal.plan_undo())
    assert (project / "sub/f").read_text() == "old\n"


STEP = st.tuples(
    st.sampled_from(["edit", "command", "user", "user", "undo", "redo"]),
    st.sampled_from(["a", "b"]),
    st.integers(0, 8),
    st.integers(0, 2),
    st.booleans(),
)


@given(st.lists(STEP, min_size=3, max_size=12))
def test_no_mix_of_edits_makes_undo_lose_the_users_text(tmp_path_factory, steps):
    (root := tmp_path_factory.mktemp("mix").resolve() / "project").mkdir()
    (root / "a").write_text("0\n\n1\n\n2\n\n3\n")
    harness = UndoHarness(root)

    def read_user_lines():
        return {line for file in root.iterdir() for line in file.read_text().split("\n") if line.startswith("user")}

    def apply_plan(plan):
        mine = read_user_lines()
        try:
            report = plan().apply()
        except NoChangesError:
            return False
        assert mine & typed <= read_user_lines()
        return bool(report.restored)

    typed = set()
    for number, (actor, name, index, removed, adds) in enumerate(steps):
        lines = (root / name).read_text().splitlines(keepends=True) if (root / name).exists() else []
        lines[index : index + removed] = [f"{actor} {number}\n", "\n"] * adds
        if actor == "edit":
            harness.edit_file(name, RewriteFile("".join(lines)))
        elif actor == "command":
            harness.run_command(f"printf %s '{''.join(lines)}' > {name}")
        elif actor == "user":
            (root / name).write_text("".join(lines))
            typed.add(f"user {number}")
        else:
            apply_plan(getattr(harness.journal, f"plan_{actor}"))
        typed &= read_user_lines()  # redo may repeat the agent's deletion of a line
    while apply_plan(harness.journal.plan_undo):
        pass
    harness.close()
