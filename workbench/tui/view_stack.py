"""The open conversations of the window, of which one is displayed."""

import asyncio
import time
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Container

from workbench.core.errors import WorkbenchError
from workbench.session.manager import ClosedConversation, SessionManager
from workbench.session.session_options import SessionOptions
from workbench.tui.approval_queue import ApprovalQueue
from workbench.tui.session_view import SessionView, WindowServices
from workbench.tui.view_state import is_disposable
lazy from workbench.demo.sample_project import PARALLEL_DEMO_PROMPT

MAX_IDLE_VIEWS = 8  # hidden views that can be closed without loss; the least recently displayed are closed first


class ViewStack(Container):
    """Opens, displays and closes `views`. A hidden view keeps its turn, jobs, draft and scroll position."""

    def __init__(
        self, options: SessionOptions, draft: str, command_keys: dict[str, str], refresh_status: Callable[[], None]
    ) -> None:
        super().__init__()
        self.manager = SessionManager()
        self.views: list[SessionView] = []  # ordered by number
        self.approval_queue = ApprovalQueue(self, self.views, lambda: self.active_view)
        self._services = WindowServices(self.manager, command_keys, refresh_status, self.approval_queue.sync_dialog)
        self.active_view = self._create_view(options, draft)

    def compose(self) -> ComposeResult:
        yield self.active_view

    def find_view(self, conversation_id: str) -> SessionView | None:
        """Return the view in which `conversation_id` is open or being opened, or None."""
        return next((view for view in self.views if view.conversation_id == conversation_id), None)

    async def open_view(
        self, source: SessionView, resume: str | None = None, options: SessionOptions | None = None
    ) -> SessionView:
        """Open the conversation `resume`, or a new one, in a new view. Display the view and return it.

        It starts with the model, mode and tools of `source`. Pass `options`, derived from `source.current_options`, to
        open it in another directory. If that raises `WorkbenchError`, `source` is displayed again.
        """
        source_session = await source.controller.wait_for_session()
        draft = PARALLEL_DEMO_PROMPT if source.options.is_demo and not resume else ""
        view = self._create_view(replace(options or source.current_options, resume=resume), draft)
        view.display = False
        await self.mount(view)
        await self.show_view(view)  # before the session opens, so that typed text goes to the new prompt
        try:
            await view.open_session(source_session)
        except WorkbenchError:
            if unsent_text := "\n".join(filter(None, [*view.work_tab.prompt_queue.prompts, view.draft])):
                source.work_tab.prompt.restore_text(unsent_text)
            await self.close_view(view)
            raise
        await self._close_unused_views()
        if source not in self.views and source.number < view.number:
            self._renumber_view(view)
        return view

    async def show_view(self, view: SessionView) -> None:
        """Display `view` instead of the active view, whose turn keeps running."""
        self.approval_queue.postpone_dialog()
        previous_view, self.active_view = self.active_view, view
        previous_view.set_displayed(False)
        previous_view.hidden_at = time.monotonic()
        view.set_displayed(True)
        await view.fit_to_width(self.app.size.width)
        await view.show_tab(view.active_tab)
        self.approval_queue.sync_dialog()

    async def close_view(self, view: SessionView) -> None:
        """Close `view` and its session, which cancels its turn and stops its jobs. Another view must remain."""
        if view not in self.views:
            return
        self.views.remove(view)
        if view is self.active_view:
            await self.show_view(max(self.views, key=lambda other: other.hidden_at))
        self.approval_queue.sync_dialog()
        self._services.refresh_status()
        await asyncio.to_thread(view.close)
        await view.remove()

    def close(self) -> list[ClosedConversation]:
        """Close every view, and return the saved conversations. This blocks, so call it after the app has exited."""
        try:
            for view in self.views:
                view.close_tabs()
        finally:
            conversations = self.manager.close()
        return conversations

    def _create_view(self, options: SessionOptions, draft: str) -> SessionView:
        view = SessionView(options, draft, self._find_unused_number(), self._services)
        self.views.insert(view.number - 1, view)
        return view

    def _find_unused_number(self) -> int:
        used_numbers = {view.number for view in self.views}
        return next(number for number in count(1) if number not in used_numbers)

    def _renumber_view(self, view: SessionView) -> None:
        """Give `view` the lowest unused number, so that the next conversation is not listed before it."""
        view.number = min(view.number, self._find_unused_number())
        self.views.sort(key=lambda other: other.number)
        self._services.refresh_status()

    async def _close_unused_views(self) -> None:
        """Close the hidden views that are empty, and the idle ones beyond `MAX_IDLE_VIEWS`."""
        while True:
            idle_views = [view for view in self.views if not view.display and is_disposable(view)]
            idle_views.sort(key=lambda view: (not view.is_empty, view.hidden_at))
            if not (idle_views and (idle_views[0].is_empty or len(idle_views) > MAX_IDLE_VIEWS)):
                return
            await self.close_view(idle_views[0])


def get_view_stack(view: SessionView) -> ViewStack:
    return view.query_ancestor(ViewStack)
