import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import Say, Stall, Status
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.core.events import CallDelta, RequestFinished, Retrying
from workbench.core.messages import UserMessage


def cancel_request_on_event(harness, trigger):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(harness.ask)
        assert trigger.wait(60)
        harness.cancel.cancel()
        with pytest.raises(Cancelled):
            future.result(20)
    return harness.filter_events(RequestFinished)[-1]


@pytest.mark.parametrize("reused", [False, True])
def test_cancelling_before_the_headers_closes_the_connection(server, connect, sse_wire, reused):
    server.script(*[Say("First")] * reused, Stall())
    harness = connect(wire=sse_wire)
    if reused:
        harness.ask()

    finished = cancel_request_on_event(harness, server.stalled)

    assert (finished.stop, finished.message.parts) == ("cancelled", ())
    assert server.hung_up.wait(20)


def test_cancelling_mid_stream_preserves_text_and_bills_an_estimate(server, connect, wire):
    server.script(Stall(Say("Some text so far", [("read_file", {"path": "a"})])), Say("Again"))
    harness, arrived = connect(wire=wire, price={"input": 1, "output": 1}), threading.Event()
    harness.on_event = lambda event: isinstance(event, CallDelta) and arrived.set()

    finished = cancel_request_on_event(harness, arrived)

    assert (finished.message.text, finished.message.calls) == ("Some text so far", [])
    assert finished.meter.estimated
    assert finished.meter.usage.output_tokens >= 4
    assert finished.meter.cost_usd > 0
    assert server.hung_up.wait(20)
    harness.cancel = CancelToken()
    assert harness.ask().message.text == "Again"


def test_cancelling_interrupts_the_retry_after_delay(server, connect):
    server.script(Status(429, {}, {"Retry-After": "100"}))
    harness, waiting = connect(), threading.Event()
    harness.on_event = lambda event: isinstance(event, Retrying) and waiting.set()

    cancel_request_on_event(harness, waiting)

    assert (harness.filter_events(Retrying)[0].delay_s, len(server.requests)) == (100, 1)


def test_cancelling_interrupts_a_stalled_handshake(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        accepted, peer = threading.Event(), pool.submit(listener.accept)
        peer.add_done_callback(lambda _: accepted.set())

        finished = cancel_request_on_event(connect(url=f"https://127.0.0.1:{listener.getsockname()[1]}"), accepted)
        peer.result()[0].close()

    assert finished.stop == "cancelled"


def test_cancelling_one_request_does_not_affect_concurrent_requests(server, connect):
    server.script(Stall(Say("Slow")))
    server.default = lambda body: Say(body["messages"][1]["content"])
    stalled = connect()
    others = [ClientHarness(stalled.client, [UserMessage(f"number {n}")]) for n in range(8)]

    with ThreadPoolExecutor(9) as pool:
        waiting = pool.submit(stalled.ask)
        assert server.stalled.wait(60)
        replies = pool.map(ClientHarness.ask, others)
        stalled.cancel.cancel()

        assert [reply.message.text for reply in replies] == [f"number {n}" for n in range(8)]
        assert isinstance(waiting.exception(20), Cancelled)
