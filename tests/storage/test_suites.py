import json
import sqlite3
import zlib
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.storage.release_database import IMAGE, RELEASES
from workbench.core.diffs import FileDiff, Hunk
from workbench.core.events import CallFinished, Notice, TextDelta, TurnFinished
from workbench.core.redaction import register_credential
from workbench.storage import run_details
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.database import ConversationDatabase, StorageError, get_project_key
from workbench.storage.run_details import RunDetails, decode_run_details, encode_run_details
from workbench.storage.suites import SuitePlan, SuiteStore

PLAN = SuitePlan(["t"], ["a", "b"], ["lab/a", "lab/b"], 1)
RUN = SuiteRunRecord("t", "a", 1, True, "passed", "", [], 0.5, 2.0)


def test_a_result_is_resumable_until_it_finishes_and_stays_until_it_is_deleted(database, project):
    store = SuiteStore(database, project)
    result_id = store.start_result("tasks.yaml", PLAN, {"a": "a", "b": "b"}, None)
    store.save_run(result_id, "a", RUN, encode_run_details(RunDetails(check_output="ok")))
    assert store.find_resumable("tasks.yaml").finished_count == 1
    assert store.start_result("tasks.yaml", PLAN, {"a": "a", "b": "b"}, result_id) == result_id

    store.finish_result(result_id)
    assert store.find_resumable("tasks.yaml") is None
    assert [(result.plan, result.is_complete) for result in store.list_results()] == [(PLAN, True)]
    assert store.load_run_details(result_id, "a").check_output == "ok"
    assert SuiteStore(database, project.parent).list_results() == []

    store.delete_result(result_id)
    assert (store.list_results(), store.load_runs(result_id)) == ([], {})
    with pytest.raises(StorageError, match="deleted while it was running"):
        store.save_run(result_id, "b", RUN)


def test_resuming_with_another_plan_copies_the_matching_runs_and_keeps_the_old_result(database, project):
    store = SuiteStore(database, project)
    old_id = store.start_result("tasks.yaml", PLAN, dict.fromkeys("abc", "a"), None)
    for key in "ab":
        store.save_run(old_id, key, RUN)

    new_id = store.start_result("tasks.yaml", PLAN, dict.fromkeys("ad", "lab/a"), old_id)

    assert (list(store.load_runs(old_id)), list(store.load_runs(new_id))) == (["a", "b"], ["a"])
    assert [store.load_runs(id)["a"].spec for id in (old_id, new_id)] == ["a", "lab/a"]
    assert store.find_resumable("tasks.yaml").id == new_id


def test_a_suite_that_the_first_release_left_unfinished_is_migrated(project, tmp_path):
    body = {"task": "t", "passed": True, "outcome": "passed", "error": "", "tests_changed": [], "cost_usd": 0.5}
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection, connection:
        connection.executescript((RELEASES / "0.1.0.sql").read_text("utf-8"))
        for key, spec, repeat in [("k1", "a", 1), ("k2", "b", 1), ("k3", "a", 2)]:
            row = (get_project_key(project), key, json.dumps(body | {"spec": spec, "repeat": repeat, "seconds": 2}))
            connection.execute("INSERT INTO suite_runs VALUES (?, 'tasks.yaml', ?, ?)", row)

    with closing(ConversationDatabase(tmp_path / "old.db")) as database:
        store = SuiteStore(database, project)
        result = store.find_resumable("tasks.yaml")
        assert (result.plan, result.finished_count) == (SuitePlan(["t"], ["a", "b"], ["a", "b"], 2), 3)
        assert not replace(result, finished_count=result.plan.run_count).is_fully_attempted
        assert store.load_runs(result.id)["k1"] == RUN
        assert store.load_run_details(result.id, "k1") is None


def test_details_are_redacted_and_bounded(monkeypatch):
    monkeypatch.setattr(run_details, "MAX_TRANSCRIPT_BYTES", 50_000)
    monkeypatch.setattr(run_details, "MAX_DIFF_BYTES", 500)
    register_credential(secret := "hunter2-0123456789abcdef")
    call = CallFinished("c", "done", f"{secret} " * 5_000, images=(IMAGE,))
    diffs = [FileDiff(path, "added", (Hunk(0, 1, (f"+{secret}\n",) * count),)) for path, count in [("a", 99), ("b", 1)]]

    data = encode_run_details(RunDetails([TextDelta("x"), *[call] * 5, TurnFinished("end_turn")], diffs, secret))

    assert b"hunter2" not in zlib.decompress(data)
    details = decode_run_details(data)
    assert list(map(type, details.events)) == [CallFinished, CallFinished, Notice, TurnFinished]
    assert details.events[0].images == ()
    assert [(len(diff.hunks), diff.note) for diff in details.diffs] == [(0, "too large to store"), (1, "")]
