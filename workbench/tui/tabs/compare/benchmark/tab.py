"""The page of the Compare tab that mines tasks, runs a benchmark and shows its results."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult

from workbench.core.errors import WorkbenchError
from workbench.storage.suites import SuiteResult, SuiteStore
from workbench.tui.refresh import RefreshTimer
from workbench.tui.render.suite_result import SuiteResultBlock
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.benchmark import result_actions
from workbench.tui.tabs.compare.benchmark.form import BenchmarkForm, summarize_task_file
from workbench.tui.tabs.compare.benchmark.jobs import BenchmarkJob, MiningJob, RunningSuite
from workbench.tui.tabs.compare.benchmark.mining_view import MiningView
from workbench.tui.tabs.compare.benchmark.preparation import build_suite_request, prepare_mining, prepare_suite
from workbench.tui.tabs.compare.benchmark.result_view import ResultView
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState
from workbench.tui.tabs.compare.page import ComparePage, build_page_key_chip
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip


class _KeyAction(NamedTuple):
    key: str
    label: str
    operation: Callable[[], Awaitable[object]]
    drop_priority: int = 0


class BenchmarkTab(ComparePage):
    """Shows the form, or else `content`: the progress of mining, or a result."""

    DEFAULT_CSS = "BenchmarkTab > #benchmark-form { height: 1fr; }"

    def __init__(self, session_view: SessionView) -> None:
        super().__init__("benchmark", session_view)
        self.form = BenchmarkForm(session_view, self._start_mining, self._start_suite)
        self.content: MiningView | ResultView | None = None
        self._form_frame = self.form.wrap_in_frame("New benchmark", id="benchmark-form")
        self._refresh_timer = RefreshTimer(self, self._poll_job)

    @property
    def job(self) -> BenchmarkJob | None:
        return self._session_view.benchmark_job

    @property
    def quit_warning(self) -> str:
        return self.job.quit_warning if self.job else ""

    @property
    def _is_visible(self) -> bool:
        return self.display and self._session_view.display

    def compose(self) -> ComposeResult:
        yield from (self.page_bar, self._form_frame, self.key_bar)

    async def on_mount(self) -> None:
        await self.form.load_defaults()

    def take_focus(self) -> None:
        if self.content:
            self.content.take_focus()
        else:
            self.form.focus()

    def sync_view(self) -> None:
        if self.content:
            self.content.sync_view()
        chips = [build_page_key_chip(key, label, rank) for key, label, _, rank in self._iter_key_actions()]
        self.key_bar.set_chips([*self._iter_navigation_chips(), *chips])

    def close(self) -> None:
        if job := self.job:
            job.close()

    def finish_operation(self) -> None:
        self.form.refresh_fields()
        super().finish_operation()

    def on_descendant_focus(self) -> None:
        self.sync_view()

    def on_cursor_view_moved(self) -> None:
        self.sync_view()

    def on_key(self, event: events.Key) -> None:
        if self.action_key(event.key):
            event.stop()
            event.prevent_default()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if message.view is self.form and message.block.is_selectable:
            self.action_key("enter")

    def action_key(self, key: str) -> bool:
        """Start the action for `key` and return True, or return False if there is none."""
        action = next((action for action in self._iter_key_actions() if action.key == key), None)
        if action:
            self.start_exclusive_operation(action.operation)
        return action is not None

    async def open_result(self, result: SuiteResult) -> None:
        """Show the stored `result`. Raise WorkbenchError if this page is running something else."""
        if isinstance(self.content, ResultView) and self.content.state.result.id == result.id and self.job:
            return
        if self.job:
            raise WorkbenchError(f"Wait until {self.job.activity} has finished, or press Esc to stop it.")
        store = await self._open_store()
        state = await asyncio.to_thread(lambda: BenchmarkState(store.get_result(result.id), store.load_runs(result.id)))
        await self._show_content(ResultView(state, store))

    def _iter_key_actions(self) -> Iterator[_KeyAction]:
        """Yield the actions that are available now. They define both the keys and the key bar."""
        if isinstance(self.content, ResultView):
            yield from self._iter_result_actions(self.content)
        elif self.content and not self.job:
            yield _KeyAction("enter", "Continue", self._show_form)
        elif not self.content:
            yield from self._iter_form_actions()
        if self.job:
            yield _KeyAction("escape", "Stop", self._cancel_job)
        elif self.content:
            yield _KeyAction("escape", "Back", self._show_form)

    def _iter_form_actions(self) -> Iterator[_KeyAction]:
        form = self.form
        if isinstance(block := form.current_block, SuiteResultBlock):
            yield _KeyAction("enter", "Open", partial(self.open_result, block.result))
            yield _KeyAction("d", "Delete", partial(self._delete_result, block.result))
        else:
            yield _KeyAction("enter", "Choose", form.edit_current_field)
        yield _KeyAction("m", "Mine", self._start_mining, 1)
        yield _KeyAction("r", "Run", self._start_suite, 1)
        if not self._session_view.options.is_demo:
            yield _KeyAction("a", "Add", form.add_candidate, 2)
            if form.is_on_candidate:
                yield _KeyAction("d", "Remove", form.remove_candidate, 2)
                yield _KeyAction("s", "Skill", form.set_skill, 3)
                yield _KeyAction("e", "Effort", form.set_effort, 3)

    def _iter_result_actions(self, view: ResultView) -> Iterator[_KeyAction]:
        if view.is_report_visible and (label := result_actions.format_default_label(view)):
            yield _KeyAction("u", label, partial(result_actions.make_default_model, self._session_view, view), 1)
        if view.state.records:
            yield _KeyAction("e", "Export", partial(result_actions.export_result, self._session_view, view), 2)
        if not (self.job or view.state.result.is_complete):
            yield _KeyAction("r", "Resume", partial(self._start_suite, view.state.result))

    def _iter_navigation_chips(self) -> Iterator[BarChip]:
        if isinstance(self.content, ResultView):
            is_report_active = self.content.is_report_active
            if is_report_active:
                yield build_key_chip("←/→", "Choose", "app.simulate_key('right')", 3)
            else:
                yield build_key_chip("enter", "Open run", "app.simulate_key('enter')")
            yield build_key_chip("tab", "Runs" if is_report_active else "Report", "app.simulate_key('tab')")

    async def _open_store(self) -> SuiteStore:
        session = await self._session_view.controller.wait_for_session()
        return SuiteStore(session.database, session.root)

    async def _show_content(self, content: MiningView | ResultView | None) -> None:
        previous, self.content = self.content, content
        self.page_bar.display = self._form_frame.display = not content
        if content:
            await self.mount(content, before=self.key_bar)
        if previous:
            await previous.remove()
        if self._is_visible:
            self.take_focus()
        self.sync_view()

    async def _show_form(self) -> None:
        await self.form.load_results()
        content = self.content
        await self._show_content(None)
        if isinstance(content, ResultView):
            self.form.select_result(content.state.result.id)

    async def _delete_result(self, result: SuiteResult) -> None:
        await result_actions.delete_result(self._session_view, result)
        await self.form.load_results()

    async def _start_mining(self) -> None:
        if job := await prepare_mining(self._session_view):
            await self._show_content(MiningView(job))
            self._start_job(job)

    async def _start_suite(self, resumed: SuiteResult | None = None) -> None:
        if job := await prepare_suite(self._session_view, build_suite_request(self.form, resumed)):
            await self._show_content(ResultView(job.state, await self._open_store()))
            self._start_job(job)

    async def _cancel_job(self) -> None:
        if self.job:
            self.job.cancel()

    def _start_job(self, job: BenchmarkJob) -> None:
        self._session_view.benchmark_job = job
        self._refresh_timer.set_running(True)
        self.run_worker(self._wait_for_job(job, job.start()))

    async def _wait_for_job(self, job: BenchmarkJob, future: Future[None]) -> None:
        await asyncio.wrap_future(future)
        self._session_view.benchmark_job = None
        self._refresh_timer.set_running(False)
        if isinstance(job, RunningSuite) and job.error_message:
            job.state.stop_reason = job.error_message
        if isinstance(job, MiningJob) and job.tasks:
            with self._session_view.report_errors():
                self.form.set_task_file(await asyncio.to_thread(summarize_task_file, job.file))
        if isinstance(job, RunningSuite) and isinstance(self.content, ResultView) and job.state.result.is_complete:
            self.content.is_report_active = True
            if self._is_visible:
                self.take_focus()
        if not self._is_visible:
            self.notify(f"{job.activity.capitalize()} has ended. /benchmark shows the result.")
        self.sync_view()
        self._poll_job()

    def _poll_job(self) -> None:
        if self._is_visible:
            self.sync_view()
        self._session_view.sync_approvals()
        self._session_view.refresh_status()


async def show_benchmark_tab(view: SessionView) -> BenchmarkTab:
    await view.show_tab("benchmark")
    return view.query_one(BenchmarkTab)
