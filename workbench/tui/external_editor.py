"""Suspends the app and runs the user's text editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path, PurePath
from typing import Any

from textual.app import App, SuspendNotSupported


def edit_file(app: App[Any], path: Path) -> bool:
    """Open `path` in $VISUAL or $EDITOR and wait. Return whether the editor succeeded; a failure is shown as a
    toast.
    """
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    error_message = ""
    try:
        with app.suspend():
            try:  # `suspend` restores the screen only if its block exits without an exception
                subprocess.run([*shlex.split(editor, posix=os.name != "nt"), str(path)], check=True)
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                error_message = f"The editor ({editor}) failed: {error}. Set $EDITOR to use another."
    except SuspendNotSupported:
        error_message = "An editor cannot be started from this terminal."
    if error_message:
        app.notify(error_message, severity="error", markup=False)
    return not error_message


def edit_text(app: App[Any], text: str, name: str) -> str | None:
    """Return `text` as edited in the user's editor, or None if the editor failed.

    The temporary file gets the suffix of `name`, which selects the editor's syntax highlighting.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"draft{PurePath(name).suffix}")
        path.write_bytes(text.encode())
        return path.read_bytes().decode("utf-8-sig", "replace") if edit_file(app, path) else None
