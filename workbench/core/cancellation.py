"""A cancellation token that interrupts the blocking operations of a run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from workbench.core.errors import Cancelled


class CancelToken:
    def __init__(self) -> None:
        self._cancel_event = threading.Event()
        self._lock = threading.RLock()  # re-entrant, because a signal handler may cancel
        self._callbacks: list[Callable[[], object]] = []

    @property
    def is_cancelled(self) -> bool:
        return self._cancel_event.is_set()

    def cancel(self) -> None:
        with self._lock:
            if not self.is_cancelled:
                self._cancel_event.set()
                for callback in tuple(self._callbacks):
                    callback()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or raise `Cancelled` as soon as the token is cancelled."""
        if self._cancel_event.wait(seconds):
            raise Cancelled

    @contextmanager
    def register_callback(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the token is cancelled inside the `with` block.

        The callback runs on the cancelling thread, so it must not block.
        """
        with self._lock:
            self.raise_if_cancelled()
            self._callbacks.append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)
