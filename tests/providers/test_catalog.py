import threading

import pytest

from tests.support.model_server import Say, Status
from workbench.providers.catalog import ModelInfo, check_connection, list_known_models, list_models
from workbench.providers.errors import ProviderError
from workbench.providers.vendors import find_vendor, load_builtin_vendors

PER_TOKEN = {"prompt": "0.000002", "completion": "0.00001"}


@pytest.mark.parametrize(
    ("provider", "page", "info"),
    [
        (
            "openrouter",
            {"data": [{"id": "a/b", "context_length": 9, "pricing": PER_TOKEN}]},
            ModelInfo("a/b", 9, 2, 10),
        ),
        ("openrouter", {"data": [{"id": "a/b", "pricing": {"prompt": "-1", "completion": "-1"}}]}, ModelInfo("a/b")),
        (
            "claude",
            {"data": [{"id": "claude-opus-5-6", "max_input_tokens": 9}]},
            ModelInfo("claude-opus-5-6", 9, 4, 20),
        ),
        ("llamacpp", {"data": [{"id": "smol", "meta": {"n_ctx": 2048}}]}, ModelInfo("smol", 2048, 0, 0)),
        ("gemini", {"data": [{"id": "models/new"}]}, ModelInfo("new")),
        ("cohere", {"models": [{"name": "new", "context_length": 9.0}]}, ModelInfo("new", 9)),
        ("together", [{"id": "new"}], ModelInfo("new")),
    ],
)
def test_every_model_list_format_is_parsed(server, provider, page, info):
    server.pages["/models"] = page
    assert list_models(server.model(provider)) == [info]


@pytest.fixture
def get_context_window(server, connect, monkeypatch):
    monkeypatch.setattr("workbench.providers.server_models.WINDOW_LOOKUP_WAIT_S", 30)
    server.default = Say("hi")
    return lambda *model, **fields: connect(*model, **fields).ask().meter.context_window


def test_ollama_reports_its_models_and_context_windows(server, get_context_window):
    assert list_models(server.model("ollama")) == [ModelInfo("mock", None, 0, 0)]
    assert get_context_window("ollama") == 131072


def test_context_window_precedence_is_settings_then_price_list_then_server(server, get_context_window):
    server.pages["/models"] = {"data": [{"id": name, "max_model_len": 9} for name in ("mock", "gpt-6.2-sol")]}

    assert get_context_window("openai", "gpt-6.2-sol", context_window=5) == 5
    assert get_context_window("openai", "gpt-6.2-sol") == 1_050_000
    assert get_context_window("openai") == 9


def test_single_model_server_context_window_applies_to_any_model_name(server, get_context_window):
    server.pages["/models"] = {"data": [{"id": "smol.gguf", "meta": {"n_ctx": 2048}}]}
    assert get_context_window("llamacpp", "anything") == 2048


def test_slow_model_list_delays_no_reply_and_is_requested_once(server, connect):
    requests, may_respond = [], threading.Event()
    server.default = Say("hi")
    server.pages["/models"] = lambda request: (
        requests.append(request) or (may_respond.wait(30) and {"data": [{"id": "mock", "max_model_len": 9}]})
    )
    harness = connect()

    assert harness.ask().meter.context_window is None
    may_respond.set()
    for thread in threading.enumerate():
        if thread.name == "window":
            thread.join()
    assert (harness.ask().meter.context_window, len(requests)) == (9, 1)


def test_a_web_servers_404_for_the_list_does_not_fail_the_check(server):
    server.pages["/models"] = Status(404, "<html>Not found</html>")
    server.script(Say("OK"))
    check_connection(server.model())

    assert len(server.requests) == 1


@pytest.mark.parametrize("page", [Status(500), Status(200, "<html>"), {"other": 1}, {"data": [3]}])
def test_invalid_model_list_raises_but_requests_still_succeed(server, get_context_window, page):
    server.pages["/models"] = page

    with pytest.raises(ProviderError):
        list_models(server.model())
    assert get_context_window() is None


def test_known_models_need_no_server():
    assert ModelInfo("claude-sonnet-5-6", 1_000_000, 2, 10) in list_known_models(find_vendor("claude"))
    assert list_known_models(find_vendor("ollama")) == []


@pytest.mark.parametrize("provider", load_builtin_vendors())
def test_check_connection_rejects_only_an_invalid_key(server, provider):
    server.key, server.default = "test-key-123", Say("OK")

    check_connection(server.model(provider))
    with pytest.raises(ProviderError, match="refused the credentials"):
        check_connection(server.model(provider, api_token="wrong"))
    assert len(server.requests) == (2 if provider == "vertex" else 0)


def test_public_model_list_does_not_validate_an_api_key(server):
    server.pages["/key"] = Status(401)
    with pytest.raises(ProviderError, match="refused the credentials"):
        check_connection(server.model("openrouter"))


def test_server_without_a_model_list_is_checked_with_a_minimal_request(server):
    del server.pages["/models"]
    server.script(Say("OK"))

    check_connection(server.model())

    assert server.requests[0]["max_tokens"] == 16


@pytest.mark.parametrize(
    ("provider", "list_key", "id_key", "continuation", "query"),
    [
        ("cohere", "models", "name", {"next_page_token": "a+b="}, "?page_token=a%2Bb%3D"),
        ("claude", "data", "id", {"has_more": True, "last_id": "one"}, "after_id=one"),
    ],
)
def test_every_page_of_models_is_listed(server, provider, list_key, id_key, continuation, query):
    server.pages["/models"] = lambda request: {
        list_key: [{id_key: "two" if query in request.path else "one"}],
        **continuation,
    }
    assert [model.id for model in list_models(server.model(provider))] == ["one", "two"]


@pytest.mark.parametrize(("provider", "wire"), [("claude", "messages"), ("openai", "responses")])
def test_sdk_lists_models_with_the_endpoints_credentials_and_errors(server, monkeypatch, provider, wire):
    monkeypatch.setenv("no_proxy", "localhost,[::1]")
    server.key = "test-key-123"
    assert list_models(server.model(provider, wire=wire)) == [ModelInfo("mock")]
    with pytest.raises(ProviderError, match="refused the credentials"):
        list_models(server.model(provider, wire=wire, api_token="wrong"))
    for page in (Status(404), Status(200, "<html>"), {"data": [3]}):
        server.pages["/models"] = page
        with pytest.raises(ProviderError):
            list_models(server.model(provider, wire=wire))
