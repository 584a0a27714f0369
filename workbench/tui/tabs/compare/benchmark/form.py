"""The form that configures a benchmark and lists the earlier results."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.events import Resize

from workbench.compare.check import CheckSpec
from workbench.compare.suites.references import NOOP, ORACLE
from workbench.compare.suites.runner import DEFAULT_CONCURRENT_RUNS, MAX_CONCURRENT_RUNS
from workbench.compare.tasks import MAX_REPEATS, read_tasks
from workbench.config.loader import Settings
from workbench.core.errors import ConfigError
from workbench.core.text import format_count
from workbench.storage.suites import SuiteResult, SuiteStore
from workbench.tui.render.styled_text import ContentBlock, StyledSpan, WrappedTextBlock
from workbench.tui.render.suite_result import SuiteResultBlock
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.screens.validated_input import ValidatedInputDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.candidate_form import CandidateForm, FormField
lazy from workbench.demo.benchmark import BENCHMARK_SPECS

MINED_FILE_NAME = "omd-tasks.yaml"
_INTRODUCTION = (
    "Find out which model or agent solves this project's tasks, and at what cost. A mined task is a past commit: "
    "each candidate starts just before it, and the commit's tests decide."
)
_DEMO_INTRODUCTION = (
    "A scripted benchmark: the replies and prices of these models are made up. The git history, the mining, the "
    "runs, the hidden tests and the statistics are real."
)
_REFERENCE_CHOICES = {ORACLE: "the real commit: should pass every task", NOOP: "no change: should pass none"}
_OTHER_FILE = "-"


class TaskFileSummary(NamedTuple):
    path: Path
    task_count: int
    repeats: int


class BenchmarkForm(CandidateForm):
    """The task file, candidates and options. Its two buttons call `on_mine` and `on_start`."""

    def __init__(
        self, session_view: SessionView, on_mine: Callable[[], Awaitable[None]], on_start: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(session_view)
        self.task_file: TaskFileSummary | None = None
        self.repeats, self.concurrency = 1, DEFAULT_CONCURRENT_RUNS
        self._root = session_view.options.root
        self._on_mine, self._on_start = on_mine, on_start
        self._results: list[SuiteResult] = []

    async def load_defaults(self) -> None:
        """Fill the form with the latest result's task file and candidates, or else with the current model."""
        session = await self._session_view.controller.wait_for_session()
        await self.load_results()
        if session.options.is_demo:
            self.specs = list(BENCHMARK_SPECS)
        elif self._results:
            self.specs = list(self._results[0].plan.specs)
        elif session.client:
            self.specs = [session.client.model.spec]
        if task_file := await asyncio.to_thread(next, self._iter_task_files(), None):
            self.set_task_file(task_file)
        else:
            self.select_field(self._on_mine)

    async def load_results(self) -> None:
        session = await self._session_view.controller.wait_for_session()
        self._results = await asyncio.to_thread(SuiteStore(session.database, session.root).list_results)
        await self.load_records()

    def set_task_file(self, task_file: TaskFileSummary) -> None:
        self.task_file, self.repeats = task_file, task_file.repeats
        self.select_field(self._on_start)

    def select_result(self, result_id: int) -> None:
        for index, block in enumerate(self.blocks):
            if isinstance(block, SuiteResultBlock) and block.result.id == result_id:
                self.move_cursor_to(index)

    def on_resize(self, event: Resize) -> None:
        self.viewport.resize(*event.size)
        self.move_cursor_to(self.cursor)  # the cursor may have moved while the form had no size

    def refresh_fields(self) -> None:
        introduction = _DEMO_INTRODUCTION if self._session_view.options.is_demo else _INTRODUCTION
        task_count = self.task_file.task_count if self.task_file else 0
        run_count = task_count * len(self.specs) * self.repeats
        start_note = f"  {format_count(run_count, 'run')}; you see the estimated cost first" if run_count else ""
        blocks: list[ContentBlock] = [
            WrappedTextBlock([(introduction, "muted")], [], bullet=(" ", "")),
            FormField("Task file", self._format_task_file(), self._choose_task_file),
            FormField("", [("+ Mine tasks from the git history", "accent")], self._on_mine),
            WrappedTextBlock([]),
            *self._build_candidate_fields(),
            WrappedTextBlock([]),
            FormField("Repeats", [(str(self.repeats), "")], self._set_repeats),
            FormField("Parallel runs", [(str(self.concurrency), "")], self._set_concurrency),
            FormField(
                "", [("▸ Start", "bold success" if run_count else "muted"), (start_note, "muted")], self._on_start
            ),
        ]
        if self._results:
            blocks += [WrappedTextBlock([(" Results", "bold")], gap=True), *map(SuiteResultBlock, self._results)]
        self.set_blocks(blocks, keep_position=True)

    def _format_task_file(self) -> list[StyledSpan]:
        if not self.task_file:
            return [("none yet", "muted")]
        name = self._format_path(self.task_file.path)
        return [(name, "bold"), (f"  {format_count(self.task_file.task_count, 'task')}", "muted")]

    def _format_path(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def _list_other_choices(self, settings: Settings) -> list[PickerChoice]:
        references = (PickerChoice(spec, spec, description) for spec, description in _REFERENCE_CHOICES.items())
        return [*super()._list_other_choices(settings), *references]

    def _iter_task_files(self) -> Iterator[TaskFileSummary]:
        """Yield the valid task files among those of earlier results and the YAML files in the root and `.omd`."""
        paths = [Path(result.task_file) for result in self._results] + [self._root / MINED_FILE_NAME]
        paths += [path for pattern in ("[!.]*.y*ml", ".omd/*.y*ml") for path in sorted(self._root.glob(pattern))]
        for path in dict.fromkeys(paths):
            with suppress(ConfigError):
                yield summarize_task_file(path)

    async def _choose_task_file(self) -> None:
        files = {self._format_path(file.path): file for file in await asyncio.to_thread(list, self._iter_task_files())}
        choices = [PickerChoice(name, name, format_count(file.task_count, "task")) for name, file in files.items()]
        picker = PickerDialog("Task file", [*choices, PickerChoice(_OTHER_FILE, "Another file…")])
        if not (name := await self.app.push_screen_wait(picker) if files else _OTHER_FILE):
            return
        dialog = ValidatedInputDialog("Task file", "Type the path of a YAML task file.", self._read_typed_file)
        if task_file := files.get(name) or await self.app.push_screen_wait(dialog):
            self.set_task_file(task_file)

    def _read_typed_file(self, text: str) -> TaskFileSummary:
        return summarize_task_file(self._root / os.path.expanduser(text))

    async def _set_repeats(self) -> None:
        explanation = "How many times does each candidate run each task?"
        dialog = build_count_dialog("Repeats", explanation, self.repeats, MAX_REPEATS)
        self.repeats = await self.app.push_screen_wait(dialog) or self.repeats

    async def _set_concurrency(self) -> None:
        explanation = "How many runs may work at the same time?"
        dialog = build_count_dialog("Parallel runs", explanation, self.concurrency, MAX_CONCURRENT_RUNS)
        self.concurrency = await self.app.push_screen_wait(dialog) or self.concurrency


def summarize_task_file(path: Path) -> TaskFileSummary:
    tasks, repeats = read_tasks(path, CheckSpec(""))
    return TaskFileSummary(path, len(tasks), repeats)


def build_count_dialog(title: str, explanation: str, count: int, max_count: int) -> ValidatedInputDialog[int]:
    """Return a dialog that asks for a number from 1 to `max_count`. Typing replaces the initial `count`."""
    dialog = ValidatedInputDialog(title, explanation, partial(_parse_count, max_count), str(count))
    dialog.input.select_on_focus = True
    return dialog


def _parse_count(max_count: int, text: str) -> int:
    with suppress(ValueError):
        if 1 <= (count := int(text)) <= max_count:
            return count
    raise ConfigError(f"Type a whole number from 1 to {max_count:,}.")
