"""The one launcher and the one write recorder that all of this process's commands share."""

import atexit
import threading
from collections.abc import Sequence

from workbench.system.child_interpreter import get_loader_variables
from workbench.workspace.recording.attach import attach_recorder
from workbench.workspace.recording.client import Recorder
from workbench.workspace.recording.probe import find_recording_obstacle
from workbench.workspace.sandbox.linux.client import Launcher, spawn_launcher

_lock = threading.Lock()
_launcher: Launcher | None = None
_recorder: Recorder | None = None


def get_launcher() -> Launcher:
    """Return the launcher, starting one if none is running. Raise `OSError` if it cannot start."""
    global _launcher
    with _lock:
        if _launcher is None or _launcher.has_exited():
            spawn = spawn_launcher if find_recording_obstacle() else _spawn_under_recorder
            _launcher = Launcher(preloaded_modules=[attach_recorder.__module__], spawn=spawn)
        return _launcher


def get_recorder() -> Recorder | None:
    """Return the recorder whose supervisor is the launcher's parent, or None if writes cannot be observed here."""
    try:
        get_launcher()
    except OSError:
        return None
    return _recorder


def _spawn_under_recorder(arguments: Sequence[str], control_descriptor: int) -> None:
    global _recorder
    environment = get_loader_variables()
    _recorder = Recorder(arguments, [control_descriptor], environment)
    atexit.register(_recorder.close)
