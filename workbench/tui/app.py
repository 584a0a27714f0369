"""The Textual application: it contains the session views and the status bars, and routes input to the active view."""

import os
import re
import time
from functools import partial
from typing import Any

from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Event, InputEvent, Key, Paste, Resize
from textual.widgets import Input, TextArea

from workbench.core.errors import WorkbenchError
from workbench.core.redaction import mask_credentials
from workbench.session.manager import ClosedConversation
from workbench.session.session_options import RESUME_PICKER, SessionOptions
from workbench.tui import status_bar
from workbench.tui.commands.registry import NAVIGATION_COMMANDS
from workbench.tui.input_buffer import TextBurst
from workbench.tui.internals.app import RedactingApp
from workbench.tui.internals.rendering import MainScreen
from workbench.tui.key_bindings import build_command_bindings, build_keymap, resolve_command_keys
from workbench.tui.notifications import TerminalNotifier
from workbench.tui.prompt_submission import submit_prompt
from workbench.tui.render.styled_text import escape_unprintable
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.registry import TABS
from workbench.tui.themes import load_palette
from workbench.tui.view_actions import accept_plan, handle_escape, handle_interrupt
from workbench.tui.view_stack import ViewStack
from workbench.tui.widgets.chip_bar import ChipBar
from workbench.tui.widgets.prompt_input import PromptInput
lazy from workbench.tui.conversation_bar import build_conversation_chips, build_navigation_chips
lazy from workbench.tui.internals.driver import FastEscapeDriver

_REVIEW_KEYS_PATTERN = re.compile("[jk ]+[yn]?")  # move, toggle and answer, as a script or a slow link sends them
_SCROLL_KEYS = {"j", "k"}  # a slow connection delivers a repeating key in batches


class WorkbenchApp(RedactingApp):
    """The application shell. It displays one of its `views` at a time and keeps no conversation state itself."""

    CSS_PATH = "app.tcss"
    TITLE = "omd-tui"
    ALLOW_SELECT = False  # `BlockView` implements its own text selection
    ENABLE_COMMAND_PALETTE = False  # replaced by /palette
    AUTO_FOCUS = "PromptInput"
    BINDINGS = [
        Binding("escape", "cancel", show=False),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        Binding("ctrl+d", "quit_if_blank", show=False, priority=True),
        *build_command_bindings(),
        *(Binding(tab.key, f"shortcut('tab', {name!r})", priority=True) for name, tab in TABS.items() if tab.key),
    ]

    def __init__(self, options: SessionOptions, draft: str = "") -> None:
        super().__init__(driver_class=FastEscapeDriver if os.name == "posix" else None)
        self.open_error: WorkbenchError | None = None  # why the first session could not be opened
        self._command_keys = resolve_command_keys(options.settings)
        self.view_stack = ViewStack(options, draft, self._command_keys, self.refresh_status)
        self._header_bar = ChipBar(list(status_bar.iter_location_chips(self.active_view)), id="header")
        self._conversation_bar = ChipBar(id="conversations")
        self._width = 0
        self._status_bar = ChipBar(id="status")
        self._notifier = TerminalNotifier(self, options)
        self._set_initial_theme(options.settings.theme)

    @property
    def views(self) -> list[SessionView]:
        return self.view_stack.views

    @property
    def active_view(self) -> SessionView:
        return self.view_stack.active_view

    def get_default_screen(self) -> MainScreen:
        return MainScreen()

    def compose(self) -> ComposeResult:
        yield from (self._header_bar, self._conversation_bar, self.view_stack, self._status_bar)

    def close(self) -> list[ClosedConversation]:
        """Close every view, and return the saved conversations. Call this after `run` has returned."""
        return self.view_stack.close()

    def refresh_status(self) -> None:
        """Update the header, the conversation bar, the status bar and the terminal's title."""
        if not self.screen_stack:
            return  # a focus event was still queued when the app exited
        view = self.active_view
        self._header_bar.set_chips(list(status_bar.iter_location_chips(view)), status_bar.build_tab_chips(view))
        hint_chips = [*status_bar.iter_waiting_chips(self.views, view), *status_bar.iter_hint_chips(view)]
        self._status_bar.set_chips(list(status_bar.iter_status_chips(view)), hint_chips)
        self._conversation_bar.display = len(self.views) > 1
        if self._conversation_bar.display:
            self._conversation_bar.set_chips(
                build_conversation_chips(self.views, view, self._width), build_navigation_chips(self._command_keys)
            )
        self._notifier.sync_state(self.views)

    def notify(self, message: str, **options: Any) -> None:
        """Show `message` as a toast, as plain text and with credentials masked."""
        options["markup"] = False
        super().notify(escape_unprintable(mask_credentials(message)), **options)

    def on_ready(self) -> None:
        self.set_keymap(build_keymap(self._command_keys))
        # The session's thread competes for the GIL, so the keys that were typed during start-up are drawn first.
        self.call_after_refresh(self.run_worker, partial(self._open_first_session, self.active_view))
        if self.active_view.options.resume == RESUME_PICKER:
            self.action_command("load")

    async def on_event(self, event: Event) -> None:
        if isinstance(event, InputEvent | Paste) and not self.screen_stack:
            return  # the event was still queued when the app exited
        if isinstance(event, Key) and not self.active_view.has_open_dialog:
            self.view_stack.approval_queue.last_key_time = time.monotonic()
        if isinstance(event, Paste):
            self.app_focus = True  # as Textual does for a key: an unfocused app has no focused widget to paste into
        await super().on_event(event)

    async def on_text_burst(self, burst: TextBurst) -> None:
        """Deliver `burst` as keys or as a paste. Outside a text box, pasted letters must not trigger commands."""
        if not self.screen_stack:
            return
        self.app_focus = True
        view, is_single_keys = self.active_view, len(burst.events) == len(burst.text)
        is_scrolling = is_single_keys and set(burst.text) <= _SCROLL_KEYS
        if not (is_scrolling or view.has_open_dialog or isinstance(self.focused, Input)) and view.active_tab == "work":
            self.screen.set_focus(view.work_tab.prompt)
        is_reviewing = is_single_keys and view.has_open_dialog and bool(_REVIEW_KEYS_PATTERN.fullmatch(burst.text))
        should_send_keys = is_scrolling or is_reviewing or isinstance(self.focused, Input | TextArea)
        for event in burst.events if should_send_keys else [Paste(burst.text)]:
            await self.on_event(event)

    async def on_resize(self, event: Resize) -> None:
        self._width = event.size.width  # `size` is updated only after this handler
        await self.active_view.fit_to_width(event.size.width)
        self.refresh_status()

    def on_descendant_focus(self) -> None:
        self.refresh_status()

    def on_app_focus(self) -> None:
        self.refresh_status()

    def watch_app_focus(self, has_focus: bool) -> None:
        if has_focus:  # a tab's own watcher would keep its view in memory after that is closed
            self.active_view.active_tab_widget.handle_app_focus()

    def on_unmount(self) -> None:
        self._notifier.restore_title()

    def on_prompt_input_submitted(self, message: PromptInput.Submitted) -> None:
        for view in self.views:  # the active view may have changed since the message was posted
            if view in message.prompt.ancestors:
                view.work_tab.conversation.action_jump(1)
                submit_prompt(view, message.text)

    def action_command(self, name: str, argument: str = "") -> None:
        self.active_view.run_command(name, argument)

    def action_shortcut(self, name: str, argument: str = "") -> None:
        is_leaving_approval = name in NAVIGATION_COMMANDS and self.view_stack.approval_queue.is_dialog_on_top
        if self.active_view.has_open_dialog and name not in ("quit", "mode") and not is_leaving_approval:
            raise SkipAction  # the dialog may have its own binding for the key
        self.action_command(name, argument)

    def action_quit_if_blank(self) -> None:
        view, prompt = self.active_view, self.active_view.work_tab.prompt
        if prompt.text or not prompt.has_focus or view.controller.is_busy or view.has_open_dialog:
            raise SkipAction
        self.action_command("quit")

    def action_accept_plan(self) -> None:
        accept_plan(self.active_view)

    def action_cancel(self) -> None:
        handle_escape(self.active_view)

    def action_interrupt(self) -> None:
        handle_interrupt(self.active_view)

    async def action_show_tab(self, name: str) -> None:
        await self.active_view.show_tab(name)

    async def _open_first_session(self, view: SessionView) -> None:
        try:
            await view.open_session()
        except WorkbenchError as error:
            self.open_error = error
            self.exit()

    def _set_initial_theme(self, name: str) -> None:
        """Set the theme `name` before the style sheets are parsed. `apply_theme` would have them parsed twice."""
        self.register_theme(load_palette(name).to_textual_theme(name))
        self.set_reactive(RedactingApp.theme, name)
        self.stylesheet.set_variables(self.get_css_variables())
