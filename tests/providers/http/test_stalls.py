"""Checks the time limits of a response on a simulated clock, which each streamed event advances by a minute."""

from types import SimpleNamespace

import pytest

from tests.support.model_server import RawStream, Say, Stall
from workbench.core.events import Retrying
from workbench.providers.http import connection, stall_timer

CONTENT = b'data: {"choices": [{"delta": {"content": "x"}}]}\n\n'
EMPTY_DELTA = b'data: {"choices": [{"delta": {"content": ""}}]}\n\n'
COMMENT = b": keep-alive\n\n"
PING = b'event: ping\ndata: {"type": "ping"}\n\n'
END = b"data: [DONE]\n\n"


@pytest.fixture
def simulated_clock(monkeypatch):
    """Make the client read one line at a time, and advance the timer's clock by a minute after each event."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(stall_timer, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def read_line(read, max_bytes, timeout_s):
        line = b""
        while not line.endswith(b"\n") and (byte := read(1, timeout_s)):
            line += byte
        clock.now += 60 * (line == b"\n")
        return line

    monkeypatch.setattr(connection, "_read_available", read_line)
    monkeypatch.setattr(connection, "_BATCH_DELAY_S", 0)


@pytest.mark.parametrize(
    ("event", "minutes", "idle_timeout_s", "stall_reason"),
    [
        (COMMENT, 25, None, None),
        (PING, 25, None, None),
        (EMPTY_DELTA, 25, None, None),
        (COMMENT, 8, 100, None),
        (CONTENT, 40, 100, None),
        (COMMENT, 35, None, "only keep-alives for 1800 s"),
        (EMPTY_DELTA, 35, None, "only keep-alives for 1800 s"),
        (COMMENT, 12, 100, "only keep-alives for 600 s"),
        (EMPTY_DELTA, 3, 100, "no content for 100 s"),
    ],
)
def test_keepalives_extend_the_idle_timeout_up_to_a_limit(
    server, connect, simulated_clock, event, minutes, idle_timeout_s, stall_reason
):
    server.script(RawStream(event * minutes + CONTENT + END, chunk_size=len(event)), RawStream(CONTENT + END))
    harness = connect(idle_timeout_s=idle_timeout_s)

    assert harness.ask().message.text.endswith("x")
    assert [retry.reason for retry in harness.filter_events(Retrying)] == (
        [f"custom went silent ({stall_reason})."] if stall_reason else []
    )


def test_silent_stream_is_retried(server, connect, wire):
    server.script(Say("Ready"), Stall(Say("Half")), Say("Hello"))
    connect(wire=wire).ask()  # the server's first request loads its validator, which can outlast the timeout below
    assert connect(wire=wire, idle_timeout_s=1).ask().message.text == "Hello"
