import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from tests.storage import release_journal
from tests.storage.release_database import EVENTS, ID, IMAGE, RELEASES, dump_sql
from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.support.undo_harness import apply_with_uncertain_changes
from tests.support.usage import query_total_cost
from workbench.core.events import CallFinished, Event
from workbench.session.export.files import export_conversation
from workbench.storage.suites import SuiteStore
from workbench.system.paths import ensure_data_directory


def test_the_next_fixture_holds_every_kind_of_event_that_is_saved():
    assert {type(event) for event in EVENTS} == {kind for kind in get_args(Event) if kind.is_persistent}


@pytest.mark.parametrize(
    "file", [*sorted(RELEASES.glob("*.sql")), None], ids=lambda file: file.stem if file else "next"
)
async def test_a_released_database_loads_completely_and_resumes(project, server, file):
    with closing(sqlite3.connect(ensure_data_directory() / "omd.db")) as connection:
        connection.executescript(file.read_text("utf-8") if file else dump_sql())
        [[stored]] = connection.execute("SELECT count(*) FROM events")
    server.script(Say("Still here."))
    async with run_app(project, server, flags={"skills.router": False}, resume="cart total") as harness:
        await harness.wait_for_text("The discount now comes before tax.")
        session = harness.view.controller.session
        events = session.conversation.load_events()
        assert len(events) == stored
        assert [event.images for event in events if isinstance(event, CallFinished)] == [(IMAGE,)]
        assert query_total_cost(session.database, ID) == 0.5
        store = SuiteStore(session.database, Path("/projects/shop"))
        outputs = [store.load_run_details(result.id, "key").check_output for result in store.list_results()]
        assert outputs == ([] if file and file.stem == "0.1.0" else ["OK"])

        await harness.send("go on")
        await harness.wait_for_text("Still here.")
        await harness.wait_until_idle()
        [saved] = session.conversations.search_records("discount still")
        assert all("before tax" in export_conversation(saved, events, format) for format in ("md", "json", "html"))
    assert "keep it short" in str(server.requests[0])
    assert "taken back" not in str(server.requests[0])
    assert server.rejections == []


@pytest.mark.parametrize(
    "file", [*sorted(release_journal.RELEASES.glob("*.sql")), None], ids=lambda file: file.stem if file else "next"
)
def test_a_released_undo_record_still_undoes_and_redoes(project, file):
    release_journal.run_shell(project, release_journal.AFTER)
    project.with_name("journal").mkdir()
    with closing(sqlite3.connect(project.with_name("journal") / "journal.db")) as connection:
        connection.executescript(file.read_text("utf-8") if file else release_journal.dump_sql())
    with release_journal.open_journal(project) as journal:
        assert [(turn.prompt, turn.undone) for turn in journal.list_turns()] == [
            ("tidy up", False),
            ("take notes", True),
        ]
        journal.plan_redo().apply()
        plan = journal.plan_revert_turns("c", ["t1"])
        assert bool(plan.preview.conflicts) == (file is None)  # a released record has no uncertain change
        apply_with_uncertain_changes(plan)
    files = {path.name: path.read_bytes() for path in project.iterdir()}
    assert files == {"a.txt": b"one\r\n", "logo.bin": b"\0\xff", "go.sh": b"run\n", "notes.txt": b"note\n"}
    assert (project / "go.sh").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("file", sorted(release_journal.RELEASES.glob("*.sql")), ids=lambda file: file.stem)
def test_a_released_snapshot_records_the_next_command(project, file):
    release_journal.run_shell(project, release_journal.AFTER)
    project.with_name("journal").mkdir()
    with closing(sqlite3.connect(project.with_name("journal") / "journal.db")) as connection:
        connection.executescript(file.read_text("utf-8"))
    with release_journal.open_journal(project) as journal:
        with journal.create_turn_recorder("c", "t3", "delete").record_unobserved_changes():
            release_journal.run_shell(project, "rm a.txt")
        apply_with_uncertain_changes(journal.plan_undo())
    assert (project / "a.txt").read_bytes() == b"two\r\n"
