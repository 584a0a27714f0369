"""The runs of the benchmark on the screen, stored or in progress."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.core.events import Event
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.suites import SuitePlan, SuiteResult


@dataclass(frozen=True, eq=False)
class RunEntry:
    """One run. While it is in progress, it has no `record` and its worker appends to `events`."""

    key: str
    task: str
    spec: str
    repeat: int
    record: SuiteRunRecord | None = None
    events: list[Event] = field(default_factory=list)


class BenchmarkState:
    """The runs of `result` by task and candidate. Workers replace a cell's value, so the UI reads it without a lock."""

    def __init__(self, result: SuiteResult, records: Mapping[str, SuiteRunRecord]) -> None:
        self.result = result
        self.is_running = False
        self.stop_reason = ""
        self.records: dict[str, SuiteRunRecord] = {}
        self.pass_counts: Counter[str] = Counter()  # by spec
        self.scored_counts: Counter[str] = Counter()
        self.cost_usd, self.unpriced_count = 0.0, 0
        self._cells: dict[tuple[str, str], dict[int, RunEntry]] = {}
        self._lock = threading.Lock()
        self.labels = _build_labels(self.plan.specs)
        for key, record in records.items():
            self.add_record(key, record)

    @property
    def plan(self) -> SuitePlan:
        return self.result.plan

    @property
    def title(self) -> str:
        return PurePath(self.result.task_file).name

    def get_cell(self, task: str, spec: str) -> Mapping[int, RunEntry]:
        """Return the started runs of `spec` on `task`, by repeat."""
        return self._cells.get((task, spec), {})

    def set_entry(self, entry: RunEntry) -> None:
        with self._lock:
            if previous_record := self.records.pop(entry.key, None):
                self._update_totals(previous_record, -1)
            if entry.record:
                self.records[entry.key] = entry.record
                self._update_totals(entry.record, 1)
            self._cells[entry.task, entry.spec] = {**self.get_cell(entry.task, entry.spec), entry.repeat: entry}

    def add_record(self, key: str, record: SuiteRunRecord) -> None:
        self.set_entry(RunEntry(key, record.task, record.spec, record.repeat, record))

    def remove_entry(self, task: str, spec: str, repeat: int) -> None:
        """Remove a run that was stopped before it had a record."""
        with self._lock:
            cell = self.get_cell(task, spec)
            self._cells[task, spec] = {number: entry for number, entry in cell.items() if number != repeat}

    def list_records(self) -> list[SuiteRunRecord]:
        """Return the finished runs in the plan's order."""
        cells = (self.get_cell(task, spec) for task in self.plan.task_names for spec in self.plan.specs)
        return [record for cell in cells for repeat in sorted(cell) if (record := cell[repeat].record)]

    def _update_totals(self, record: SuiteRunRecord, sign: int) -> None:
        self.pass_counts[record.spec] += sign * record.passed
        self.scored_counts[record.spec] += sign * record.is_scored
        self.cost_usd += sign * (record.cost_usd or 0)
        self.unpriced_count += sign * (record.cost_usd is None)


def _build_labels(specs: Sequence[str]) -> list[str]:
    """Return a short label for each of `specs`. A model's label omits its provider, unless that makes it ambiguous."""
    names = [spec.rpartition("/")[2].removeprefix(AGENT_PREFIX) for spec in specs]
    return [
        name if names.count(name) == 1 and not spec.startswith(AGENT_PREFIX) else spec.removeprefix(AGENT_PREFIX)
        for name, spec in zip(names, specs, strict=True)
    ]
