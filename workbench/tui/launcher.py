"""Runs the app in the terminal."""

import os
from contextlib import suppress
from importlib import import_module

from workbench.session.session_options import SessionOptions
lazy from workbench.tui.app import WorkbenchApp
lazy from workbench.tui.exit_summary import format_exit_summary
lazy from workbench.tui.internals.app import import_themes_without_command_palette

# Textual reads these once, when it is imported. A high frame rate keeps key latency low during streaming.
_TEXTUAL_ENVIRONMENT = {"ESCDELAY": "25", "TEXTUAL_FPS": "240"}


def run_app(options: SessionOptions, draft: str) -> int:
    """Run the app with `draft` in the prompt and return its exit status. Raise the error if the session cannot open."""
    added_variables = {name: value for name, value in _TEXTUAL_ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added_variables)
    import_module("textual.constants")
    for name in added_variables:  # the agent's commands must not inherit them
        del os.environ[name]

    import_themes_without_command_palette()
    app = WorkbenchApp(options, draft)
    try:
        app.run()
    finally:
        conversations = app.close()
    if app.open_error:
        raise app.open_error
    if conversations and not options.is_demo:
        with suppress(OSError):  # the terminal has closed
            print(format_exit_summary(conversations, options.root), flush=True)
    return app.return_code or 0
