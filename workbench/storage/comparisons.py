"""Stores each model's results in a project's comparisons and suites."""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple

from workbench.storage.database import ConversationDatabase, get_project_key


class ComparisonRecord(Struct, frozen=True):
    spec: str
    passed: bool | None  # None where no check ran
    won: bool
    cost_usd: float | None
    seconds: float


class ModelStatistics(Struct, frozen=True):
    spec: str
    runs: int
    wins: int
    checked: int  # the number of runs that had a check
    passed: int
    cost_per_pass_usd: float | None  # includes failed runs; None if none passed or a cost is unknown


class MeanCost(Struct, frozen=True):
    usd: float
    run_count: int


class SuiteRunRecord(Struct, frozen=True):
    task: str
    spec: str
    repeat: int
    passed: bool  # it completed, changed files, and passed a check that it did not weaken
    outcome: str
    error: str
    tests_changed: list[str]
    cost_usd: float | None
    seconds: float
    check_passed: bool | None = None
    check_passed_before: bool | None = None  # on the untouched project
    is_scored: bool = True  # False after a failure that is not the candidate's, such as a provider's outage


def record_runs(database: ConversationDatabase, root: Path, comparison: str, runs: Iterable[ComparisonRecord]) -> None:
    """Replace the stored runs of `comparison` with `runs`. A follow-up prompt or a new winner changes them."""
    key = (get_project_key(root), comparison)
    with database.transaction() as connection:
        connection.execute("DELETE FROM contest_runs WHERE project = ? AND comparison = ?", key)
        connection.executemany(
            """INSERT INTO contest_runs (project, comparison, at, spec, passed, won, cost_usd, seconds)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            [(*key, time.time(), *astuple(run)) for run in runs],
        )


def load_model_statistics(database: ConversationDatabase, root: Path) -> list[ModelStatistics]:
    """Return per-model statistics for project `root`, most wins first."""
    rows = database.fetch_rows(
        """SELECT spec, count(*), sum(won), count(passed), ifnull(sum(passed), 0),
            iif(sum(passed IS NOT NULL AND cost_usd IS NULL), NULL,
                sum(cost_usd) FILTER (WHERE passed IS NOT NULL) / sum(passed))
        FROM contest_runs WHERE project = ? GROUP BY spec ORDER BY sum(won) DESC, avg(passed) DESC, spec""",
        [get_project_key(root)],
    )
    return [ModelStatistics(*row) for row in rows]


def load_mean_costs(database: ConversationDatabase, root: Path) -> dict[str, MeanCost]:
    """Return the mean cost of each spec's runs in project `root` that had a check and a known cost."""
    rows = database.fetch_rows(
        "SELECT spec, avg(cost_usd), count(*) FROM contest_runs"
        " WHERE project = ? AND passed NOT NULL AND cost_usd NOT NULL GROUP BY spec",
        [get_project_key(root)],
    )
    return {spec: MeanCost(usd, run_count) for spec, usd, run_count in rows}
