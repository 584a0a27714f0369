"""Copies text to the clipboard, reporting success only when it is confirmed, and reads images from it."""

import os
import re
import shutil
import subprocess
from typing import Any

from textual.app import App

from workbench.core.text import format_count
lazy from workbench.workspace.images import detect_media_type

# Each command, with the environment variable that is set when its display server is available.
_CLIPBOARD_PROGRAMS = (
    (["wl-copy"], "WAYLAND_DISPLAY"),
    (["xclip", "-selection", "clipboard"], "DISPLAY"),
    (["xsel", "--clipboard", "--input"], "DISPLAY"),
    (["pbcopy"], "PATH"),
)
_POWERSHELL_SCRIPT = (
    "Add-Type -AssemblyName System.Windows.Forms; $stream = New-Object IO.MemoryStream; "
    "[Windows.Forms.Clipboard]::GetImage().Save($stream, [Drawing.Imaging.ImageFormat]::Png); "
    "$stream.WriteTo([Console]::OpenStandardOutput())"
)
_IMAGE_PROGRAMS = (
    *((["wl-paste", "--type", f"image/{subtype}"], "WAYLAND_DISPLAY") for subtype in ("png", "jpeg")),
    *((["xclip", "-selection", "clipboard", "-t", f"image/{subtype}", "-o"], "DISPLAY") for subtype in ("png", "jpeg")),
    (["osascript", "-e", "the clipboard as «class PNGf»"], "PATH"),
    (["powershell.exe", "-NoProfile", "-STA", "-Command", _POWERSHELL_SCRIPT], "PATH"),
)
_READ_TIMEOUT_S = 5


def copy_text(app: App[Any], text: str) -> None:
    """Copy `text` through the terminal and through a clipboard program, and show the result as a toast."""
    app.copy_to_clipboard(text)  # an OSC 52 request, which the terminal does not acknowledge

    def copy_and_notify() -> None:
        size = format_count(len(text), "character")
        if _run_clipboard_program(text):
            app.notify(f"Copied {size}.", timeout=2)
        else:
            app.notify(f"Sent {size} to the terminal's clipboard. Some terminals ignore that.", timeout=4)

    app.run_worker(copy_and_notify, thread=True)


def _run_clipboard_program(text: str) -> bool:
    """Pipe `text` to the first clipboard program that works. Return whether one did."""
    for command, variable in _CLIPBOARD_PROGRAMS:
        if variable in os.environ and shutil.which(command[0]):
            devnull = subprocess.DEVNULL
            try:
                subprocess.run(command, input=text.encode(), stdout=devnull, stderr=devnull, timeout=2, check=True)
            except OSError, subprocess.SubprocessError:
                continue
            return True
    return False


def read_clipboard_image() -> bytes | None:
    """Return the image in the system clipboard, or None."""
    for command in _list_image_commands():
        try:
            data = subprocess.run(command, input=b"", capture_output=True, timeout=_READ_TIMEOUT_S, check=True).stdout
        except OSError, subprocess.SubprocessError:
            continue
        if hex_match := re.match(rb"\S*data PNGf((?:[0-9A-F]{2})++)", data):  # osascript prints «data PNGf89504E…»
            data = bytes.fromhex(hex_match[1].decode())
        if detect_media_type(data):
            return data
    return None


def describe_missing_image() -> str:
    """Return the reason why `read_clipboard_image` returned None."""
    if _list_image_commands():
        return "The clipboard has no image. Paste text with your terminal's paste key."
    return "Pasting an image needs a desktop with wl-paste or xclip. Attach its file with @ instead."


def _list_image_commands() -> list[list[str]]:
    return [command for command, variable in _IMAGE_PROGRAMS if variable in os.environ and shutil.which(command[0])]
