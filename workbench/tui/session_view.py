"""The screen state of one conversation."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
lazy import pkgutil

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Container

from workbench.core.approval import PermissionMode
from workbench.core.errors import WorkbenchError, report_internal_error
from workbench.core.events import Event, JobFinished, Notice, TurnFinished
from workbench.session.manager import SessionManager
from workbench.session.session_options import SessionOptions
from workbench.tui.commands.registry import SlashCommand, find_command
from workbench.tui.event_queue import EventQueue
from workbench.tui.refresh import RefreshTimer
from workbench.tui.session_controller import SessionController
from workbench.tui.state.transcript import TranscriptState
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.registry import TABS
from workbench.tui.tabs.work.tab import WorkTab
from workbench.tui.welcome import build_demo_welcome, build_first_launch_welcome, build_welcome
from workbench.tui.widgets.prompt_input import PromptInput
lazy from workbench.compare.candidate import CandidateRun
lazy from workbench.compare.comparison import Comparison
lazy from workbench.session.session import Session
lazy from workbench.tui.completion.completer import PromptCompleter
lazy from workbench.tui.preload import preload_turn_dependencies
lazy from workbench.tui.status_metrics import StatusMetricsCache
lazy from workbench.tui.tabs.compare.benchmark.jobs import BenchmarkJob

WIDE_LAYOUT_MIN_WIDTH = 100


class WindowServices(NamedTuple):
    """What all views of a window share."""

    manager: SessionManager
    command_keys: dict[str, str]
    refresh_status: Callable[[], None]
    sync_approvals: Callable[[], None]


class SessionView(Container):
    """The tabs, transcript, event queue, approvals and status metrics of one conversation.

    Tabs and commands receive this object. It calls `refresh_status` whenever the status bars may be out of date.
    """

    def __init__(self, options: SessionOptions, draft: str, number: int, services: WindowServices) -> None:
        super().__init__()
        self.options = options
        self.number = number  # identifies the view to the user while it is open
        self.conversation_name = ""  # given by the user
        self.hidden_at = -math.inf
        self.has_unread_result = False  # whether a turn has finished since the view was hidden
        self.command_keys = services.command_keys
        self.refresh_status, self.sync_approvals = services.refresh_status, services.sync_approvals
        self.transcript = TranscriptState()
        self.event_queue = EventQueue(self, self._apply_events)
        self.work_tab = WorkTab(self.transcript, self.create_prompt_input(draft), options.settings.layout)
        self.work_tab.inspector.is_output_throttled = self.event_queue.is_throttled
        self.controller = SessionController(
            services.manager,
            options,
            self.event_queue,
            self.work_tab,
            self.refresh_status,
            lambda: self.run_command("setup"),
        )
        self.comparison: Comparison | None = None  # set by the Compare tab
        self.benchmark_job: BenchmarkJob | None = None  # set by its Benchmark page while the job runs
        self.metrics_cache: StatusMetricsCache | None = None  # None until the session is open
        self.active_tab = "work"
        self._tabs: dict[str, BaseTab] = {"work": self.work_tab, "timeline": self.work_tab}
        self._refresh_timer = RefreshTimer(self, self._refresh_durations)
        self._has_answered_in_plan_mode = False
        if options.is_demo:
            self.work_tab.prompt.selects_draft = True  # the welcome suggests slash commands too
            self.transcript.set_welcome(build_demo_welcome())
        else:
            self.transcript.set_welcome(build_welcome() if options.settings.provider else build_first_launch_welcome())

    @property
    def mode(self) -> PermissionMode:
        session = self.controller.session
        return session.tool_environment.policy.mode if session else self.options.settings.mode

    @property
    def current_options(self) -> SessionOptions:
        """The options for another conversation with this one's directory, model and mode."""
        session = self.controller.session
        settings = replace(session.settings if session else self.options.settings, mode=self.mode)
        return replace(self.options, settings=settings)

    @property
    def conversation_id(self) -> str | None:
        return self.controller.session.conversation.id if self.controller.session else self.options.resume

    @property
    def title(self) -> str:
        """The conversation's name, or else the start of its first prompt. A command is the fallback."""
        turns = self.transcript.timeline.turns
        first_prompt = next((turn.summary for turn in turns if not turn.is_internal), turns[0].summary if turns else "")
        return self.conversation_name or first_prompt or "New conversation"

    @property
    def draft(self) -> str:
        return self.work_tab.prompt.expanded_text

    @property
    def is_empty(self) -> bool:
        return not (self.transcript.timeline.turns or self.conversation_name)

    @property
    def active_tab_widget(self) -> BaseTab:
        return self._tabs[self.active_tab]

    @property
    def tab_names(self) -> list[str]:
        return [name for name in TABS if name != "timeline" or self.work_tab.has_class("narrow")]

    @property
    def has_open_dialog(self) -> bool:
        return len(self.app.screen_stack) > 1

    @property
    def is_plan_ready(self) -> bool:
        return self.mode == PermissionMode.PLAN and self._has_answered_in_plan_mode and not self.controller.is_busy

    @property
    def is_comparing(self) -> bool:
        return bool(self.comparison and self.comparison.is_active)

    @property
    def quit_warnings(self) -> list[str]:
        """One sentence for each tab that contains unsaved work. The conversation itself is always saved."""
        return [tab.quit_warning for tab in self._tabs.values() if tab.quit_warning]

    def compose(self) -> ComposeResult:
        yield self.work_tab

    def list_candidates(self) -> list[CandidateRun]:
        """Return the candidates of the comparison, and those that the benchmark is running."""
        compared = self.comparison.candidates if self.comparison else ()
        return [*compared, *(self.benchmark_job.candidates.values() if self.benchmark_job else ())]

    async def open_session(self, source: Session | None = None) -> None:
        """Open the session on a worker thread, with the tools of `source`. Raise `WorkbenchError` if that fails."""
        session = await self.controller.open(source)
        self.metrics_cache = StatusMetricsCache(
            self, session, self.transcript.timeline, self.list_candidates, self.refresh_status
        )
        self.refresh_status()
        self.run_worker(self._prepare_first_turn(session))
        if self.options.resume:
            await self.load_name()

    async def load_name(self) -> None:
        """Read `conversation_name` from the database."""
        if session := self.controller.session:
            with suppress(WorkbenchError):  # the conversation is not saved yet
                record = await asyncio.to_thread(session.conversations.get_record, session.conversation.id)
                self.conversation_name = record.title if record.name or record.forked_from else ""
            self.refresh_status()

    def set_displayed(self, is_displayed: bool) -> None:
        """Show or hide the view. A hidden view applies its events in larger batches, and draws nothing."""
        self.display, self.event_queue.is_hidden = is_displayed, not is_displayed
        self.event_queue.flush()
        self.has_unread_result = False
        self._sync_refresh_timer()

    def close_tabs(self) -> None:
        for tab in self._tabs.values():
            tab.close()

    def close(self) -> None:
        """Close the tabs and the session. This blocks, so call it on a worker thread."""
        self.close_tabs()
        self.controller.close()

    def create_prompt_input(self, draft: str) -> PromptInput:
        """Return a prompt input with the text `draft`, this project's prompt history and this session's completions."""
        return PromptInput(
            draft, self.options.root, lambda: PromptCompleter(self.controller.wait_for_session, lambda: self.tab_names)
        )

    def run_command(self, name: str, argument: str = "") -> None:
        """Run the slash command `name` in a worker. Do nothing if there is no such command."""

        async def run_handler(command: SlashCommand) -> None:
            with self.report_errors():
                await command.load_handler()(self, argument.strip())

        if command := find_command(name):
            self.screen.run_worker(run_handler(command))  # a command may close this view, which cancels its workers

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show an exception raised in the block as an error message, so that it does not end a running turn."""
        try:
            yield
        except Exception as error:
            message = str(error) if isinstance(error, WorkbenchError) else report_internal_error(error)
            if all(node.display for node in self.work_tab.conversation.ancestors_with_self):
                self.event_queue.put(Notice(message, "error"))
            else:
                self.app.notify(message, severity="error")

    async def show_tab(self, name: str) -> None:
        """Display and focus the tab `name`, importing and creating it on first use."""
        if name not in self._tabs:
            await self.controller.wait_for_session()
        if name not in self._tabs:  # a concurrent call may have created it during the wait
            self._tabs[name] = pkgutil.resolve_name(f"workbench.tui.tabs.{TABS[name].class_path}")(self)
            await self.mount(self._tabs[name])
        self.active_tab, tab = name, self._tabs[name]
        self.work_tab.set_class(name == "timeline", "timeline")
        for child in self.children:
            child.display = child is tab
        if self.display:
            tab.take_focus()
        tab.sync_view()
        self.refresh_status()

    async def fit_to_width(self, width: int) -> None:
        """Select the narrow or the wide layout for a terminal of `width` columns."""
        self.work_tab.set_class(width < WIDE_LAYOUT_MIN_WIDTH, "narrow")
        if self.active_tab not in self.tab_names:
            await self.show_tab("work")

    def show_welcome(self) -> None:
        """Set the text of an empty conversation according to whether a model is configured."""
        session = self.controller.session
        self.transcript.set_welcome(build_welcome() if session and session.client else build_first_launch_welcome())
        self.work_tab.sync_view()

    def set_mode(self, mode: PermissionMode) -> None:
        assert self.controller.session
        self.controller.session.tool_environment.policy.mode = mode
        self.refresh_status()

    async def _prepare_first_turn(self, session: Session) -> None:
        await asyncio.to_thread(preload_turn_dependencies)
        await self.controller.probe_sandbox(session)

    def _apply_events(self, events: list[Event]) -> None:
        for event in events:
            self.transcript.apply_event(event)
            if isinstance(event, TurnFinished):
                self._has_answered_in_plan_mode = self.mode == PermissionMode.PLAN and event.reason == "end_turn"
                self.has_unread_result = not self.display and self.controller.is_busy
            self.controller.handle_event(event)
        if self.display:
            self.active_tab_widget.sync_view()
        if any(event.is_persistent or isinstance(event, JobFinished) for event in events):
            self.sync_approvals()
            self.refresh_status()
            self._sync_refresh_timer()

    def _sync_refresh_timer(self) -> None:
        timeline = self.transcript.timeline
        self._refresh_timer.set_running(self.display and timeline.is_running and not timeline.pending_approvals)

    def _refresh_durations(self) -> None:
        if self.event_queue.is_idle:  # otherwise the next frame updates the durations
            self.work_tab.sync_view()
