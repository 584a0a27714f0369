"""Determine whether commands can be recorded on this system, and which programs cannot be."""

import os
import stat
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

from workbench.system.child_interpreter import build_interpreter_arguments

_probe_lock = threading.Lock()


def find_recording_obstacle() -> str | None:
    """Return why commands cannot be recorded here, or None if they can. The first call starts a subprocess."""
    with _probe_lock:
        return _run_self_test()


@cache
def _run_self_test() -> str | None:
    if sys.platform != "linux":
        return "recording requires Linux"
    arguments = build_interpreter_arguments(f"{__package__}.self_test", "run_self_test")
    result = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    return result.stderr.strip() or f"the self-test exited with status {result.returncode}"


def gains_privileges(program_path: Path) -> bool:
    """Test whether `program_path` is setuid, setgid or has file capabilities, which recording disables (sudo, ping)."""
    try:
        has_set_id_bit = program_path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)
        return bool(has_set_id_bit) or "security.capability" in os.listxattr(program_path)
    except OSError:
        return False
