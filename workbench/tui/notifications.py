"""Reports the app's state through the terminal's title, a bell and a desktop notification."""

from collections.abc import Collection, Sequence

from workbench.core.text import truncate_line
from workbench.session.session_options import SessionOptions
from workbench.tui.internals.app import RedactingApp
from workbench.tui.render.styled_text import escape_unprintable
from workbench.tui.session_view import SessionView
from workbench.tui.view_state import ViewState, get_view_state

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
_MAX_TITLE_CHARS = 30
_MESSAGES_BY_STATE: dict[ViewState, str] = {  # for a view that was running
    "waiting": "needs your answer",
    "done": "has finished",
    "failed": "has failed",
}


class TerminalNotifier:
    """Writes the escape sequences that set the terminal's title and raise notifications."""

    def __init__(self, app: RedactingApp, options: SessionOptions) -> None:
        self._app = app
        self._options = options
        self._state = ""
        self._running_views: list[SessionView] = []

    def sync_state(self, views: Sequence[SessionView]) -> None:
        """Put the combined state of `views` in the title, and notify the user when one of them stops running."""
        states = {view: get_view_state(view) for view in views}
        self._set_title(_get_combined_state(states.values()))
        for view in self._running_views:
            if view in states and states[view] in _MESSAGES_BY_STATE:
                self._notify_user(view, states[view], is_only_view=len(views) == 1)
        self._running_views = [view for view in views if states[view] == "running"]

    def restore_title(self) -> None:
        self._app.write_escape_sequence(_RESTORE_TITLE)

    def _set_title(self, state: str) -> None:
        previous_state, self._state = self._state, state
        if state != previous_state:
            prefix = "" if previous_state else _SAVE_TITLE
            project_name = escape_unprintable(self._options.root.name)
            self._app.write_escape_sequence(f"{prefix}\x1b]2;omd {state} · {project_name}\x1b\\")

    def _notify_user(self, view: SessionView, state: ViewState, is_only_view: bool) -> None:
        """Show a toast if `view` is hidden and has ended, and a desktop notification if the terminal is unfocused."""
        name, message = f"#{view.number} “{truncate_line(view.title, _MAX_TITLE_CHARS)}”", _MESSAGES_BY_STATE[state]
        if view.has_unread_result and state != "waiting":
            self._app.notify(f"{name} {message}.", severity="error" if state == "failed" else "information")
        if self._options.settings.notifications and not self._app.app_focus:
            text = f"omd-tui {message} in {self._options.root.name}{'' if is_only_view else f', #{view.number}'}"
            self._app.write_escape_sequence(f"\x1b]9;{escape_unprintable(text)}\x1b\\\a")


def _get_combined_state(states: Collection[ViewState]) -> str:
    if "waiting" in states:
        return "needs you"
    return "working" if "running" in states else "ready"
