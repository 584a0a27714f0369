"""Connects a view to its session: opens it after the first paint, sends prompts and cancels turns."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.core.events import CallFinished, Event, Notice, RequestFinished, SteeringMessageSent, TurnFinished
from workbench.session.manager import SessionManager
from workbench.session.session_options import SessionOptions
from workbench.system.gc_tuning import freeze_and_enable_gc, release_free_memory
from workbench.system.threads import run_in_daemon_thread
from workbench.tui.event_queue import EventQueue
from workbench.tui.tabs.work.tab import WorkTab
lazy from workbench.demo.scripted_model import create_demo_client
lazy from workbench.session.extensions.pending_context import PendingContextExtension
lazy from workbench.session.internal_turns import InternalTurnHandler
lazy from workbench.session.session import Session
lazy from workbench.session.setup.summary import build_launch_summary


class SessionController:
    """Starts and cancels the turns of one session, and queues the prompts that are sent during a turn."""

    def __init__(
        self,
        manager: SessionManager,
        options: SessionOptions,
        event_queue: EventQueue,
        work_tab: WorkTab,
        on_change: Callable[[], None],
        on_setup_required: Callable[[], None],
    ) -> None:
        self.session: Session | None = None
        self.is_busy = False  # true from the moment a prompt is sent until its turn ends
        self.has_sandbox: bool | None = None  # None until `probe_sandbox` returns
        self.private_builds: list[Path] = []  # build output that only trials see
        self._manager = manager
        self._options = options
        self._is_first_session = True
        self._event_queue = event_queue
        self._work_tab = work_tab
        self._on_change = on_change
        self._on_setup_required = on_setup_required
        self._opened = asyncio.Event()
        self._first_request_ended = asyncio.Event()  # also set by a turn that ends without a request
        self._active_prompt: str | None = None  # the prompt of the running turn
        self._cancel_token = CancelToken()  # of the scheduled or running turn
        self._command_tokens: list[CancelToken] = []  # of the commands that run beside a turn

    @property
    def is_running(self) -> bool:
        """Whether a turn or a concurrent command is running."""
        return self.is_busy or bool(self._command_tokens)

    @property
    def needs_setup(self) -> bool:
        """Whether the session has finished opening without a model client."""
        return bool(self._opened.is_set() and self.session and not self.session.client)

    @property
    def running_job_count(self) -> int:
        return len(self.list_running_jobs())

    def list_running_jobs(self) -> list[str]:
        """Return the command of each background job that is running."""
        jobs = self.session.tool_environment.shell.jobs.list_jobs() if self.session else ()
        return [job.command for job in jobs if job.state == "running"]

    async def open(self, source: Session | None = None) -> Session:
        """Open the session and its model client on a worker thread. Raise `WorkbenchError` if the session fails.

        The session starts with the tool selection of `source`, which is None for the window's first session.
        """
        self.session = await asyncio.to_thread(self._open_session)
        self._is_first_session = source is None
        if source:
            self.session.is_agent = source.is_agent
            self.session.tool_environment.enabled_overrides.update(source.tool_environment.enabled_overrides)
        else:
            freeze_and_enable_gc()
        await self._connect_client(self.session)
        self._opened.set()
        if not (source or self._options.is_demo):
            run_in_daemon_thread(self._announce_setup)
        return self.session

    async def probe_sandbox(self, session: Session) -> None:
        """Set `has_sandbox` to whether `session` can run commands in a sandbox."""
        if self.is_busy:  # the self-test would delay the request, and a command starts the self-test by itself
            await self._first_request_ended.wait()
        self.has_sandbox = (await asyncio.to_thread(session.tool_environment.shell.get_sandbox_status)).available
        self._on_change()
        release_free_memory()  # this is the last step of start-up

    async def refresh_private_builds(self) -> None:
        shell = (await self.wait_for_session()).tool_environment.shell
        if shell.has_used_sandbox:
            self.private_builds = await asyncio.to_thread(shell.sandbox.list_private_builds)
            self._on_change()

    async def wait_for_session(self) -> Session:
        """Return the session once it is open."""
        await self._opened.wait()
        assert self.session
        return self.session

    async def wait_for_idle_session(self) -> Session:
        """Return the session once it is open. Raise `WorkbenchError` if a turn is running."""
        session = await self.wait_for_session()
        self.require_idle()
        return session

    def send_prompt(self, prompt: str) -> None:
        """Start a turn with `prompt`. During a turn, queue it to steer that turn or else to start the next."""
        if not self.is_busy:
            self._schedule_turn(prompt)
            return
        self._work_tab.prompt_queue.add_prompt(prompt)
        if (
            self.session and self._active_prompt is not None and not prompt.startswith("/")
        ):  # a slash command needs its own turn
            self.session.queue_message(prompt)

    def run_internal_turn(self, title: str, handler: InternalTurnHandler, argument: str) -> None:
        """Start a turn named `title` that calls `handler` with `argument`. Raise `WorkbenchError` if a turn is
        running.
        """
        self.require_idle()
        self._schedule_turn(
            title, lambda session: session.start_internal_turn(title, handler, argument, self._cancel_token)
        )

    @contextmanager
    def defer_prompts(self) -> Iterator[None]:
        """Queue the prompts sent during the block. Send them afterwards, or restore them to the draft if it raises."""
        self.require_idle()
        self.is_busy = True
        try:
            yield
        except BaseException:
            self._advance_queue(unsent=[])
            raise
        self._advance_queue(unsent=None)

    @contextmanager
    def track_concurrent_command(self) -> Iterator[CancelToken]:
        """Count a command as running during the block, and yield the token that `cancel_turn` cancels."""
        self._command_tokens.append(cancel := CancelToken())
        try:
            yield cancel
        finally:
            cancel.cancel()
            self._command_tokens.remove(cancel)
        self._flush_pending_context()
        self._on_change()

    def require_idle(self) -> None:
        """Raise `WorkbenchError` if a turn or a concurrent command is running."""
        if self.is_running:
            raise WorkbenchError("Wait for the run to end, or press Esc to cancel it.")

    def cancel_turn(self) -> None:
        """Cancel the turn and the concurrent commands."""
        for cancel in (self._cancel_token, *self._command_tokens):
            cancel.cancel()

    def handle_event(self, event: Event) -> None:
        """Update the prompt queue and the list of private builds for `event`."""
        if self._active_prompt is None:
            return  # the event is replayed from storage
        if isinstance(event, SteeringMessageSent):
            self._work_tab.prompt_queue.remove_prompt(event.text)
        elif isinstance(event, RequestFinished):
            self._first_request_ended.set()
        elif isinstance(event, CallFinished):
            self._work_tab.run_worker(self.refresh_private_builds())
        elif isinstance(event, TurnFinished):
            if event.withdrawn:
                self._advance_queue(unsent=[self._active_prompt])
            else:
                self._advance_queue(unsent=[] if event.error or self._cancel_token.is_cancelled else None)

    def close(self) -> None:
        self.cancel_turn()
        if self.session:
            self._manager.close_session(self.session)

    def _announce_setup(self) -> None:
        if summary := build_launch_summary(self._options.root, "workbench"):
            self._event_queue.put(Notice(summary))

    def _open_session(self) -> Session:
        client = create_demo_client() if self._options.is_demo else None
        return self._manager.open_session(self._options, self._event_queue.put, client)

    async def _connect_client(self, session: Session) -> bool:
        try:
            # Preloading freezes the heap, so later sessions would never be collected. They need no imports anyway.
            await asyncio.to_thread(session.preload_dependencies if self._is_first_session else session.get_client)
        except WorkbenchError as error:
            if session.settings.provider:  # otherwise the welcome text explains the setup
                self._event_queue.put(Notice(str(error), "warning"))
        return session.client is not None

    def _schedule_turn(self, prompt: str, internal_turn: Callable[[Session], object] | None = None) -> None:
        self.is_busy, self._cancel_token = True, CancelToken()
        self._work_tab.run_worker(self._start_turn(prompt, internal_turn))
        self._on_change()

    async def _start_turn(self, prompt: str, internal_turn: Callable[[Session], object] | None) -> None:
        session = await self.wait_for_session()
        is_ready = internal_turn or session.client or await self._connect_client(session)
        if is_ready and not self._cancel_token.is_cancelled:
            self._event_queue.flush()  # so that a replayed `TurnFinished` cannot end this turn
            self._active_prompt = prompt
            if internal_turn:
                internal_turn(session)
            else:
                session.start_turn(prompt, self._cancel_token)
        else:
            self._advance_queue(unsent=[prompt])
            if not (session.client or session.settings.provider):
                self._on_setup_required()

    def _flush_pending_context(self) -> None:
        """Save the output of concurrent commands that no request has carried, unless a turn is running."""
        if self.session and not self.is_busy:
            self.session.get_extension(PendingContextExtension).flush_context(self.session.conversation.add_event)

    def _advance_queue(self, unsent: list[str] | None) -> None:
        """End the turn. If `unsent` is None, send the next queued prompt; otherwise restore it and the queue to the
        draft.
        """
        self.is_busy, self._active_prompt = False, None
        self._first_request_ended.set()
        self._flush_pending_context()
        work_tab = self._work_tab
        if unsent is None:
            for prompt in work_tab.prompt_queue.pop_prompts(1):
                self.send_prompt(prompt)
        elif restored_prompts := [*unsent, *work_tab.prompt_queue.pop_prompts()]:
            work_tab.prompt.restore_text("\n".join(restored_prompts))
        self._on_change()
