import json

import pytest

from tests.support.model_server import ModelServer, Status
from tests.support.session_harness import SessionHarness, write_files
from workbench.config.loader import load_settings
from workbench.core.events import ApprovalRequested

SEARCH_CALL = ("web_search", {"query": "tide & moon"})
API_KEY = "search-key-8f3k2j1"
RESULT = {"title": "Tides", "url": "https://example.com/tides"}


@pytest.fixture
def engine():
    with ModelServer() as engine:
        yield engine


@pytest.mark.parametrize(
    ("kind", "page", "key_header"),
    [
        ("searxng", {"results": [RESULT | {"content": "The\nmoon."}]}, "Authorization"),
        ("brave", {"web": {"results": [RESULT | {"description": "The moon."}]}}, "X-Subscription-Token"),
        ("tavily", {"results": [RESULT | {"content": "The moon."}]}, "Authorization"),
    ],
)
def test_search_asks_for_approval_and_keeps_its_key_secret(
    project, server, engine, monkeypatch, kind, page, key_header
):
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", API_KEY)
    monkeypatch.setenv("no_proxy", "localhost,[::1]")
    requests = []
    engine.pages["/search"] = lambda request: requests.append(request) or page
    with SessionHarness(project, server, mode="plan", search_engine={"kind": kind, "base_url": engine.url}) as harness:
        assert harness.run_tool_calls([SEARCH_CALL]) == ["Tides\nhttps://example.com/tides\nThe moon."]
        engine.pages["/search"] = Status(401, f"invalid key {API_KEY}")
        assert "HTTP 401" in harness.run_tool_calls([SEARCH_CALL])[0]
        engine.pages["/search"] = Status(200, "<html>")
        assert "not a list of search results" in harness.run_tool_calls([SEARCH_CALL])[0]

    [request] = requests
    assert request.get("query") == "tide & moon" or "q=tide+%26+moon" in request.path
    assert request.headers[key_header].endswith(API_KEY)
    assert len(harness.filter_events(ApprovalRequested)) == 3
    assert API_KEY not in json.dumps(server.requests) + str(harness.filter_events(ApprovalRequested))


@pytest.mark.parametrize("rule", ["web_search", "http_request(127.0.0.1)", "network(127.0.0.1)"])
def test_deny_rules_apply_to_search(project, server, engine, rule):
    search_engine = {"kind": "searxng", "base_url": engine.url}
    with SessionHarness(project, server, search_engine=search_engine, permissions={"deny": [rule]}) as harness:
        assert rule in harness.run_tool_calls([SEARCH_CALL])[0]


def test_untrusted_project_can_neither_enable_nor_redirect_search(project, server):
    write_files(project, {".omd/config.yaml": "search_engine: {kind: searxng, base_url: 'http://127.0.0.1:1'}"})
    assert load_settings(project, {"search_engine.kind": "brave"}).search_engine.base_url is None
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls()
    assert "web_search" not in harness.last_request
