"""Runs blocking calls on daemon threads, which do not delay process exit, and interrupts waits for them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
lazy import socket

from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled


def run_in_daemon_thread[**Arguments, Result](
    function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
) -> Future[Result]:
    """Call `function` on a new daemon thread and return its future. A thread pool would be joined at exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, name="detached", daemon=True).start()
    return future


def wait_for_future[Result](future: Future[Result], cancel: CancelToken, timeout_s: float | None = None) -> None:
    """Block until `future` is done, `cancel` fires or `timeout_s` passes. Raise Cancelled if it has already fired."""
    wake_event = threading.Event()
    future.add_done_callback(lambda _: wake_event.set())
    with cancel.register_callback(wake_event.set):
        wake_event.wait(timeout_s)


def run_cancellable[Result](function: Callable[[], Result], cancel: CancelToken) -> Result:
    """Return the result of the uninterruptible `function`, or raise Cancelled as soon as `cancel` fires.

    After a cancellation, `function` continues on its daemon thread.
    """
    cancel.raise_if_cancelled()
    future = run_in_daemon_thread(function)
    wait_for_future(future, cancel)
    if not future.done():
        raise Cancelled
    return future.result()


@contextmanager
def call_on_timeout(timeout_s: float, callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` on a daemon thread if the `with` block is still running after `timeout_s`."""
    timer = threading.Timer(min(timeout_s, threading.TIMEOUT_MAX), callback)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def shutdown_socket(connection: socket.socket | None) -> None:
    """Shut down `connection` to unblock its reader, which closing it would not do."""
    if connection:
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # SSLSocket.shutdown would drop to plain text
