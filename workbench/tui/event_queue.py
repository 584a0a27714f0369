"""Delivers events from worker threads to the UI thread, without blocking a worker or dropping an event."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from textual.message_pump import MessagePump

from workbench.core.events import (
    AGENT_PURPOSE,
    ApprovalRequested,
    Event,
    ReasoningDelta,
    RequestStarted,
    TextDelta,
    TurnFinished,
)

FRAME_INTERVAL_S = 0.045  # shorter than the delay between the reads of a reply, so that each read is drawn at once
THROTTLED_FRAME_INTERVAL_S = 1 / 4  # for output too fast to read, which frequent drawing would only slow down
HIDDEN_INTERVAL_S = 1.0  # nothing is drawn, so this only bounds the queue and the age of the overview
_MAX_READABLE_CHARS_PER_FRAME = 1000
_URGENT_EVENT_TYPES = (TurnFinished, ApprovalRequested)  # flushed immediately, since the user is waiting for them


class EventQueue:
    """Batches events and passes each batch to `on_events` on `pump`'s message loop, about once per frame."""

    def __init__(self, pump: MessagePump, on_events: Callable[[list[Event]], None]) -> None:
        self.is_hidden = False
        self._pump = pump
        self._on_events = on_events
        self._events: deque[Event] = deque()
        self._is_flush_scheduled = self._is_urgent_flush_scheduled = False
        self._is_throttled = False
        self._flushed_at = self._last_request_at = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_idle(self) -> bool:
        """Whether no flush is scheduled and the interval since the last one has elapsed."""
        return not self._is_flush_scheduled and time.monotonic() > self._get_due_time()

    def is_throttled(self) -> bool:
        """Return whether the current frame shows output that is too fast to read."""
        return self._is_throttled and time.monotonic() < self._flushed_at + THROTTLED_FRAME_INTERVAL_S

    def put(self, event: Event) -> None:
        """Append `event` and schedule a flush. This is thread-safe."""
        self._events.append(event)
        if isinstance(event, _URGENT_EVENT_TYPES) and not self._is_urgent_flush_scheduled:
            self._is_flush_scheduled = self._is_urgent_flush_scheduled = True
            self._pump.call_later(self.flush)
        elif not self._is_flush_scheduled:
            self._is_flush_scheduled = True
            self._pump.call_later(self._schedule_flush)

    def _schedule_flush(self) -> None:
        if (delay_s := self._get_due_time() - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(delay_s, self._pump.call_later, self._schedule_flush)
        else:
            self.flush()

    def _get_due_time(self) -> float:
        """Return the time of the next frame. It is later if the queued text would scroll past unread."""
        if self.is_hidden:
            return self._flushed_at + HIDDEN_INTERVAL_S
        is_throttled = self._is_throttled or _is_unreadably_long(self._events.copy())
        return self._flushed_at + (THROTTLED_FRAME_INTERVAL_S if is_throttled else FRAME_INTERVAL_S)

    def flush(self) -> None:
        """Deliver all queued events now, with consecutive text deltas merged."""
        self._is_flush_scheduled = self._is_urgent_flush_scheduled = False
        if self._timer:
            self._timer.cancel()
        if events := [self._events.popleft() for _ in range(len(self._events))]:
            merged = list(_coalesce_deltas(events))
            self._is_throttled = self._detect_fast_output(merged)
            self._flushed_at = time.monotonic()
            self._on_events(merged)

    def _detect_fast_output(self, events: list[Event]) -> bool:
        """Return whether `events` arrive faster than a user can read them, and contain nothing urgent.

        Requests are compared by their timestamps. A count for each frame would fall when drawing slows the agent.
        """
        is_fast = False
        for event in events:
            if isinstance(event, RequestStarted) and event.purpose == AGENT_PURPOSE and not event.parent:
                is_fast = event.at - self._last_request_at < THROTTLED_FRAME_INTERVAL_S
                self._last_request_at = event.at
        is_fast = is_fast or _is_unreadably_long(events)
        return is_fast and not any(isinstance(event, _URGENT_EVENT_TYPES) for event in events)


def _is_unreadably_long(events: Iterable[Event]) -> bool:
    return sum(len(event.text) for event in events if isinstance(event, TextDelta)) > _MAX_READABLE_CHARS_PER_FRAME


def _coalesce_deltas(events: list[Event]) -> Iterator[Event]:
    for event_type, group in groupby(events, key=type):
        if event_type is TextDelta or event_type is ReasoningDelta:
            yield event_type("".join(event.text for event in group if isinstance(event, event_type)))
        else:
            yield from group
