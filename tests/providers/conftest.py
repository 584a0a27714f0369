from contextlib import ExitStack

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import ModelServer
from workbench.providers.client import Client


@pytest.fixture(autouse=True)
def shorten_retry_delay(monkeypatch):
    monkeypatch.setattr("workbench.providers.retry_policy.INITIAL_RETRY_DELAY_S", 0.001)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def connect(server):
    """Return a function that creates a `ClientHarness` and makes the mock server apply its provider's rules."""
    with ExitStack() as clients:

        def connect(provider="custom", name="mock", history=None, fallbacks=(), **fields):
            server.vendor = provider
            return ClientHarness(
                clients.enter_context(Client(server.model(provider, name, **fields), fallbacks)), history
            )

        yield connect


@pytest.fixture(params=["chat", "messages", "responses", "ollama", "converse"])
def wire(request):
    return request.param


@pytest.fixture(params=["chat", "messages", "responses"])
def sse_wire(request):
    return request.param
