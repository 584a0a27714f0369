"""The event queue lowers the frame rate only for output that is too fast to read."""

from types import SimpleNamespace

import pytest

from workbench.core.events import Notice, RequestStarted, TextDelta, TurnFinished
from workbench.tui import event_queue
from workbench.tui.event_queue import EventQueue


def make_request(at, **fields):
    return RequestStarted("id", "provider", "model", at=at, **fields)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([[make_request(10)], [make_request(10.1)]], True),
        ([[make_request(10)], [make_request(11)]], False),
        ([[make_request(10, purpose="router"), make_request(10.1)]], False),
        ([[make_request(10), make_request(10.1)], [TextDelta("slow")]], False),
        ([[TextDelta("x" * 600), TextDelta("x" * 600)]], True),
        ([[TextDelta("x" * 2000), TurnFinished("end_turn"), Notice("late")]], False),
    ],
)
def test_throttling(batches, expected, monkeypatch):
    monkeypatch.setattr(event_queue, "time", SimpleNamespace(monotonic=lambda: 0.0))
    queue = EventQueue(SimpleNamespace(call_later=lambda callback: None), lambda events: None)
    for batch in batches:
        for event in batch:
            queue.put(event)
        queue.flush()
    assert queue.is_throttled() == expected


@pytest.mark.parametrize(("char_count", "expected_frame_count"), [(100, 2), (2000, 1)])
async def test_a_frame_is_skipped_if_its_text_would_scroll_past_unread(char_count, expected_frame_count, monkeypatch):
    clock, frames = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(event_queue, "time", SimpleNamespace(monotonic=lambda: clock.now))
    queue = EventQueue(SimpleNamespace(call_later=lambda callback: callback()), frames.append)
    queue.put(make_request(10))
    clock.now += 2 * event_queue.FRAME_INTERVAL_S

    queue.put(TextDelta("x" * char_count))
    assert len(frames) == expected_frame_count

    queue.put(TurnFinished("end_turn"))
    assert [type(event) for frame in frames for event in frame] == [RequestStarted, TextDelta, TurnFinished]
