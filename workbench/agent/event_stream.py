"""Delivers a run's events to a library caller, through logging and through a generator."""

import contextvars
import logging
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

import msgspec

from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.core.events import Event, EventEmitter
from workbench.core.redaction import mask_credentials
from workbench.core.text import truncate_line

MAX_LOGGED_CHARS = 300
_SHUTDOWN_TIMEOUT_S = 5
logger = logging.getLogger("workbench.events")


def add_event_logging(listener: EventEmitter) -> EventEmitter:
    """Wrap `listener` so that each persistent event is also logged at DEBUG level."""

    def log_and_forward(event: Event) -> None:
        if event.is_persistent and logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s", _truncate_for_log(msgspec.to_builtins(event)))
        listener(event)

    return log_and_forward


def _truncate_for_log(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _truncate_for_log(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_truncate_for_log, value[:20]), *(["…"] if len(value) > 20 else [])]
    return truncate_line(mask_credentials(value), MAX_LOGGED_CHARS) if isinstance(value, str) else value


def stream_events(
    producer: Callable[[EventEmitter], None], run_token: CancelToken, caller_token: CancelToken
) -> Generator[Event]:
    """Run `producer` on a thread and yield the events that it emits.

    The producer blocks after each event until the next is requested, so no work continues after a `break`. Cancelling
    `caller_token` or closing the generator cancels `run_token`. The thread is not from a pool, because a run nested in
    another run's tool must not queue behind that run.
    """
    event_queue: SimpleQueue[Event | BaseException | None] = SimpleQueue()
    next_requested = threading.Semaphore(0)

    def enqueue_event(event: Event) -> None:
        event_queue.put(event)
        if not run_token.is_cancelled:
            next_requested.acquire()

    def run_producer() -> None:
        try:
            producer(enqueue_event)
            event_queue.put(None)
        except BaseException as error:
            event_queue.put(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run_producer], name="agent", daemon=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(caller_token.register_callback(run_token.cancel))
        except Cancelled:
            run_token.cancel()
        thread.start()
        stack.callback(thread.join, _SHUTDOWN_TIMEOUT_S)
        stack.callback(next_requested.release)
        stack.callback(run_token.cancel)
        while (item := event_queue.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
            next_requested.release()
