"""The wait after a rate limit applies to every client of the same model."""

from contextlib import suppress

import pytest

from tests.support.model_server import Say, Status
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.core.events import Notice, Retrying
from workbench.core.messages import UserMessage
from workbench.core.request import ModelRequest
from workbench.providers.client import Client


def send_until_wait(model):
    """Send a request to `model`, cancel it if it starts to wait, and return the events that announced a wait."""
    cancel, waits = CancelToken(), []

    def handle_event(event):
        if isinstance(event, Notice | Retrying):
            waits.append(event)
            cancel.cancel()

    with Client(model) as client, suppress(Cancelled):
        client.send_request(ModelRequest("", [UserMessage("hi")]), handle_event, cancel)
    return waits


@pytest.mark.parametrize(("name", "request_count"), [("mock", 1), ("other", 2)])
def test_a_rate_limit_delays_other_clients_of_that_model_only(server, name, request_count):
    server.script(Status(429, headers={"Retry-After": "100"}), Say("Done."))
    assert send_until_wait(server.model())
    notices = send_until_wait(server.model(name=name))
    assert (len(server.requests), len(notices)) == (request_count, 2 - request_count)
