"""Writes this release's undo record as SQL, for later releases to open: `python -m tests.storage.release_journal`."""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.undo_harness import apply_with_uncertain_changes
from workbench.core.actions import EditAction, ReplaceText
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

RELEASES = Path(__file__).with_name("releases") / "journal"
BEFORE = r"printf 'one\r\n' > a.txt; printf '\0\377' > logo.bin; echo run > go.sh; chmod 644 *"
COMMAND = "rm logo.bin; chmod 755 go.sh; mkdir new; ln -s ../a.txt new/link"
AFTER = rf"{BEFORE}; printf 'two\r\n' > a.txt; {COMMAND}"


def run_shell(directory, command):
    subprocess.run(command, shell=True, cwd=directory, check=True)


def open_journal(project):
    return closing(ChangeJournal(Workspace(project), project.with_name("journal"), lambda path: False))


def dump_sql():
    """Return as SQL a journal with one turn that has an edit and a command, and a later turn that was undone."""
    with tempfile.TemporaryDirectory() as directory:
        (project := Path(directory, "project").resolve()).mkdir()
        run_shell(project, BEFORE)
        with open_journal(project) as journal:
            recorder, staging_area = journal.create_turn_recorder("c", "t1", "tidy up"), StagingArea()
            staging_area.stage_edit(
                EditAction(Workspace(project).resolve_location("a.txt"), ReplaceText("one", "two"), {})
            )
            for change in staging_area.list_pending_changes():
                recorder.record_edit(change)
                staging_area.commit_change(change)
            with recorder.record_unobserved_changes():
                run_shell(project, COMMAND)
            with journal.create_turn_recorder("c", "t2", "take notes").record_unobserved_changes():
                run_shell(project, "echo note > notes.txt")
            apply_with_uncertain_changes(journal.plan_undo())
        with closing(sqlite3.connect(Path(directory, "journal", "journal.db"))) as connection:
            [[schema_version]] = connection.execute("PRAGMA user_version")
            return "".join(f"{line}\n" for line in [f"PRAGMA user_version = {schema_version};", *connection.iterdump()])


if __name__ == "__main__":
    (RELEASES / f"{version('omd-tui')}.sql").write_text(dump_sql(), "utf-8")
