"""Stores the results of a project's suites, finished or not."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from msgspec import Struct, json

from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.database import ConversationDatabase, StorageError, get_project_key
from workbench.storage.run_details import RunDetails, decode_run_details

_SELECT_RESULTS = """
    SELECT id, task_file, plan, updated_at, is_complete, (SELECT count(*) FROM suite_result_runs WHERE result = id)
    FROM suite_results WHERE project = ?"""


class SuitePlan(Struct, frozen=True):
    """What a suite runs: each of `specs` on each task, `repeats` times."""

    task_names: Sequence[str]
    specs: Sequence[str]  # as in each `SuiteRunRecord`
    canonical_specs: Sequence[str]  # for each of `specs`, with the model that it resolved to
    repeats: int
    default_check: str = ""  # for tasks that the task file gives no check
    check_timeout_s: float | None = None

    @property
    def run_count(self) -> int:
        return len(self.task_names) * len(self.specs) * self.repeats


class SuiteResult(Struct, frozen=True):
    id: int
    task_file: str
    plan: SuitePlan
    updated_at: float  # 0 if unknown
    is_complete: bool  # whether every run is scored
    finished_count: int

    @property
    def is_fully_attempted(self) -> bool:
        """Whether every run has a result, scored or not. A migrated plan may omit runs, and has no `updated_at`."""
        return bool(self.updated_at) and self.finished_count == self.plan.run_count


class SuiteStore:
    """The suite results of the project at `root`."""

    def __init__(self, database: ConversationDatabase, root: Path) -> None:
        self._database, self._project = database, get_project_key(root)

    def list_results(self) -> list[SuiteResult]:
        """Return the results, the most recently updated first."""
        return self._query_results("ORDER BY updated_at DESC, id DESC")

    def get_result(self, result_id: int) -> SuiteResult:
        if not (results := self._query_results("AND id = ?", result_id)):
            raise StorageError(f"The benchmark result {result_id} has been deleted.")
        return results[0]

    def find_resumable(self, task_file: str) -> SuiteResult | None:
        """Return the latest result of `task_file` if it is incomplete, or else None."""
        latest = self._query_results("AND task_file = ? ORDER BY updated_at DESC, id DESC LIMIT 1", task_file)
        return latest[0] if latest and not latest[0].is_complete else None

    def start_result(self, task_file: str, plan: SuitePlan, specs: Mapping[str, str], resume_id: int | None) -> int:
        """Return the id of a result for `plan`, with those runs of the result `resume_id` whose key is in `specs`.

        `specs` has the spec of each job by key. A reused run gets that spelling, which may differ from its own.
        If that result has other runs too, it stays as it is, and the matching runs are copied to a new one.
        """
        with self._database.transaction() as connection:
            sql = "SELECT key FROM suite_result_runs WHERE result = ?"
            saved_keys = {key for [key] in connection.execute(sql, [resume_id])}
            reused_keys = saved_keys.intersection(specs)
            cursor = connection.execute(
                """INSERT INTO suite_results (id, project, task_file, plan, updated_at) VALUES (?, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET plan = excluded.plan, updated_at = excluded.updated_at RETURNING id""",
                (
                    resume_id if reused_keys == saved_keys else None,
                    self._project,
                    task_file,
                    json.encode(plan).decode(),
                    time.time(),
                ),
            )
            [[result_id]] = cursor
            if result_id != resume_id:
                connection.executemany(
                    """INSERT INTO suite_result_runs
                    SELECT ?, key, body, details FROM suite_result_runs WHERE result = ? AND key = ?""",
                    [(result_id, resume_id, key) for key in reused_keys],
                )
            connection.executemany(
                """UPDATE suite_result_runs SET body = json_set(body, '$.spec', :spec)
                WHERE result = :result AND key = :key AND json_extract(body, '$.spec') != :spec""",
                [{"result": result_id, "key": key, "spec": specs[key]} for key in reused_keys],
            )
        return cast("int", result_id)

    def save_run(self, result_id: int, key: str, run: SuiteRunRecord, details: bytes | None = None) -> None:
        """Store `run` under `key`, with `details` from `encode_run_details`."""
        with self._database.transaction() as connection:
            _update_timestamp(connection, result_id)
            row = (result_id, key, json.encode(run).decode(), details)
            connection.execute("REPLACE INTO suite_result_runs VALUES (?, ?, ?, ?)", row)

    def finish_result(self, result_id: int) -> None:
        with self._database.transaction() as connection:
            connection.execute("UPDATE suite_results SET is_complete = true WHERE id = ?", [result_id])

    def load_runs(self, result_id: int) -> dict[str, SuiteRunRecord]:
        """Return the finished runs of `result_id` by key, without their details."""
        rows = self._database.fetch_rows("SELECT key, body FROM suite_result_runs WHERE result = ?", [result_id])
        return {key: json.decode(body, type=SuiteRunRecord) for key, body in rows}

    def load_run_details(self, result_id: int, key: str) -> RunDetails | None:
        """Return the details of the run `key`, or None if it was stored without them."""
        sql = "SELECT details FROM suite_result_runs WHERE result = ? AND key = ? AND details NOT NULL"
        rows = self._database.fetch_rows(sql, [result_id, key])
        return decode_run_details(rows[0][0]) if rows else None

    def delete_result(self, result_id: int) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM suite_results WHERE id = ?", [result_id])
        self._database.truncate_wal()

    def _query_results(self, clauses: str, *parameters: object) -> list[SuiteResult]:
        rows = self._database.fetch_rows(f"{_SELECT_RESULTS} {clauses}", [self._project, *parameters])
        return [
            SuiteResult(id, task_file, json.decode(plan, type=SuitePlan), updated_at, bool(is_complete), count)
            for id, task_file, plan, updated_at, is_complete, count in rows
        ]


def _update_timestamp(connection: sqlite3.Connection, result_id: int) -> None:
    cursor = connection.execute("UPDATE suite_results SET updated_at = ? WHERE id = ?", (time.time(), result_id))
    if not cursor.rowcount:
        raise StorageError(f"The benchmark result {result_id} was deleted while it was running.")
