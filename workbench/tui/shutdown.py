"""Ends the process when the terminal closes or a signal asks for it."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

SHUTDOWN_TIMEOUT_S = 8  # longer than a session waits for its cancelled turn


class ShutdownHandler:
    """Calls `exit_app` with the exit status, and ends the process itself if cleanup exceeds `SHUTDOWN_TIMEOUT_S`.

    The event loop or a worker thread may be blocked: on a terminal that does not read, an external editor or a key
    command. After a forced exit the kernel releases the locks, and each child's watchdog ends that child.
    """

    def __init__(self, exit_app: Callable[[int], None]) -> None:
        self._exit_app = exit_app
        self._loop = asyncio.get_running_loop()
        self._requested = threading.Lock()

    def install_signal_handlers(self) -> None:
        """Install handlers for SIGTERM and SIGHUP that, unlike asyncio's, run while the loop is blocked or closed."""
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda received, _frame: self._request_exit(received))

    def handle_disconnect(self) -> None:
        """Redirect output to the null device and exit. Call this from any thread once the terminal has closed."""
        with open(os.devnull, "wb") as null_device:  # noqa: PTH123
            for descriptor in (1, 2):
                os.dup2(null_device.fileno(), descriptor)
        self._request_exit(signal.SIGHUP)

    def _request_exit(self, signal_number: int) -> None:
        if not self._requested.acquire(blocking=False):
            return
        exit_status = 128 + signal_number
        timer = threading.Timer(SHUTDOWN_TIMEOUT_S, os._exit, [exit_status])
        timer.daemon = True
        timer.start()
        with suppress(RuntimeError):  # the loop is closed, so the app has already exited
            self._loop.call_soon_threadsafe(self._exit_app, exit_status)
