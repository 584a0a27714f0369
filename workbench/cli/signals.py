"""Signal handling for non-interactive commands."""

import signal
from collections.abc import Callable


def install_signal_handlers(cancel: Callable[[], None]) -> None:
    """Call `cancel` on SIGINT or SIGTERM, instead of terminating the process."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: cancel())
