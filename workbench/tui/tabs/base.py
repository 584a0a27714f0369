"""The base class of the tabs."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual.containers import Container

from workbench.core.errors import Cancelled
from workbench.tui.error_handling import notify_on_error


class BaseTab(Container):
    """A tab of a `SessionView`."""

    @property
    def quit_warning(self) -> str:
        """A sentence that says what quitting now would lose, or an empty string."""
        return ""

    def sync_view(self) -> None:
        """Update the tab. Called when it is opened, and for each batch of events while it is displayed."""

    def take_focus(self) -> None:
        """Focus the tab's main widget."""

    def handle_app_focus(self) -> None:
        """React to the terminal regaining focus while the tab is displayed."""

    def close(self) -> None:
        """Stop whatever the tab has started. Called after the app has exited."""

    def start_operation(self, operation: Callable[[], Awaitable[object]]) -> None:
        """Run `operation` in a worker, show a `WorkbenchError` as a toast, and then call `finish_operation`."""

        async def run_operation() -> None:
            with notify_on_error(self), suppress(Cancelled):
                await operation()
            self.finish_operation()

        self.run_worker(run_operation())

    def finish_operation(self) -> None:
        """Update the tab after an operation has succeeded or failed."""
