import pytest

from tests.support.model_server import Metered, Say
from workbench.core.events import RequestFinished
from workbench.core.messages import UserMessage
from workbench.providers.errors import ProviderError

WINDOW_PAGES = {
    "/models": {"data": [{"id": "mock", "meta": {"n_ctx": 6000}}]},
    "/api/ps": {"models": [{"name": "other", "context_length": 9}, {"name": "mock:latest", "context_length": 6000}]},
    "/props": {"default_generation_settings": {"n_ctx": 6000}},
}


@pytest.fixture(autouse=True)
def extend_lookup_timeout(monkeypatch):
    monkeypatch.setattr("workbench.providers.server_models._TRUNCATION_CHECK_TIMEOUT_S", 30)


def make_message(token_count):
    return UserMessage("abc " * token_count)


def assert_overflow(harness, expected_window):
    with pytest.raises(ProviderError) as raised:
        harness.ask()
    assert raised.value.kind == "context_overflow"
    assert harness.filter_events(RequestFinished)[-1].meter.context_window == expected_window


@pytest.mark.parametrize("path", WINDOW_PAGES)
@pytest.mark.parametrize("input_tokens", [6000, 5999, 3002])
def test_a_first_request_slightly_over_the_reported_window_fails(server, connect, path, input_tokens):
    server.pages[path] = WINDOW_PAGES[path]
    server.script(Metered(Say("Truncated"), input_tokens))
    assert_overflow(connect(history=[make_message(6100)]), 6000)


def test_the_native_api_is_requested_at_the_server_root(server, connect):
    requested_paths = []
    server.pages["/api/ps"] = lambda request: requested_paths.append(request.path) or WINDOW_PAGES["/api/ps"]
    server.script(Metered(Say("Complete"), 2000))
    assert connect(history=[make_message(2000)]).ask().meter.context_window == 6000
    assert requested_paths == ["/api/ps"]


def test_a_count_equal_to_the_configured_window_fails(server, connect):
    server.script(Metered(Say("Truncated"), 6000))
    assert_overflow(connect(history=[make_message(6100)], context_window=6000), 6000)


def test_an_overestimated_prompt_that_fits_the_reported_window_succeeds(server, connect):
    server.pages["/props"] = WINDOW_PAGES["/props"]
    server.script(Metered(Say("Complete"), 5200))
    assert connect(history=[make_message(6300)]).ask().stop == "end_turn"


def test_dropped_messages_are_detected_with_a_reported_window(server, connect):
    server.pages["/api/ps"] = WINDOW_PAGES["/api/ps"]
    server.script(Metered(Say("Complete"), 5500), Metered(Say("Truncated"), 5600))
    harness = connect(history=[make_message(5500)])
    harness.ask()
    harness.history.append(make_message(800))
    assert_overflow(harness, 6000)


def test_constant_token_count_is_detected_without_a_reported_window(server, connect):
    server.default = Metered(Say("Reply"), 5000)
    harness = connect(history=[make_message(5000)])
    harness.ask()
    harness.history.append(make_message(100))
    assert_overflow(harness, 5000)
