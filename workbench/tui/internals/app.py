"""The base class of the app, and the import of themes that must precede it."""

import sys
import traceback
from importlib import import_module
from types import SimpleNamespace

from rich.text import Text
from textual.app import App

from workbench.core.redaction import mask_credentials


def import_themes_without_command_palette() -> None:
    """Import `textual.theme` without `textual.command`, which is slow and supplies only an unused class's base."""
    if "textual.command" not in sys.modules:
        sys.modules["textual.command"] = SimpleNamespace(Provider=object)  # type: ignore[assignment]
        import_module("textual.theme")
        del sys.modules["textual.command"]


class RedactingApp(App[None]):
    """An app whose crash report contains no credentials, and which can write raw escape sequences."""

    def _fatal_error(self) -> None:
        """Exit with a masked traceback. Textual's own report prints local variables, which may hold an API key."""
        error = self._exception or sys.exception()
        self.panic(Text(mask_credentials("".join(traceback.format_exception(error)))))

    def write_escape_sequence(self, sequence: str) -> None:
        """Write `sequence` to the terminal, for which Textual has no public method."""
        if self._driver and not self.is_headless:
            self._driver.write(sequence)
