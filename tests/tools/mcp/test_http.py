import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import pytest
from mcp.client.oauth import InMemoryOAuthStore

from tests.support.waiting import wait_until
from tests.tools.mcp.nonconforming_server import build_response
from tests.tools.mcp.support import McpHarness, set_servers
from workbench.tools.mcp import oauth

pytest_plugins = ["tests.support.subcommands"]
TOKEN = "access-token-123456"


class OAuthServerHandler(BaseHTTPRequestHandler):
    """An MCP server that requires a bearer token, and the authorization server that issues it."""

    def do_GET(self):
        url, base = urlsplit(self.path), self.server.base
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.send_json(200, {"resource": f"{base}/mcp", "authorization_servers": [base]})
        elif url.path == "/.well-known/oauth-authorization-server":
            endpoints = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "registration")}
            capabilities = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.send_json(200, {"issuer": base, **endpoints, **capabilities})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.send_json(302, Location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        else:
            self.send_json(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/registration":
            self.send_json(201, json.loads(body) | {"client_id": "client"})
        elif self.path == "/token":
            self.server.token_request = dict(parse_qsl(body.decode())) | {"as": self.headers["Authorization"]}
            self.send_json(200, {"access_token": TOKEN, "token_type": "Bearer"})
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.send_json(401, **{"WWW-Authenticate": "Bearer"})
        elif self.headers.get("Mcp-Session-Id", self.server.session) != self.server.session:
            self.send_json(404)
        elif "id" in (request := json.loads(body)):
            session = {"Mcp-Session-Id": self.server.session} if request["method"] == "initialize" else {}
            self.send_json(200, {"jsonrpc": "2.0", **build_response("usual", request)}, **session)
        else:
            self.send_json(202)

    def send_json(self, status, body=None, **headers):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def remote_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), OAuthServerHandler) as remote_server:
        remote_server.session = "first"
        remote_server.base = f"http://127.0.0.1:{remote_server.server_port}"
        threading.Thread(target=remote_server.serve_forever, args=(0.005,), daemon=True).start()
        yield remote_server
        remote_server.shutdown()


@pytest.fixture
def url(remote_server):
    return f"{remote_server.base}/mcp"


@pytest.fixture(autouse=True)
def opened_browser_urls(monkeypatch):
    def open_url(url):
        opened_urls.append(url)
        threading.Thread(target=httpx.get, args=[url], kwargs={"follow_redirects": True}).start()

    opened_urls = []
    monkeypatch.setattr(oauth, "_open_browser", open_url)
    monkeypatch.setattr(oauth, "_memory_store", InMemoryOAuthStore())
    return opened_urls


def test_headers_expand_variables_and_an_invalid_token_is_reported(project, server, url, monkeypatch):
    monkeypatch.setenv("SHOP", TOKEN)
    monkeypatch.setenv("no_proxy", "localhost,[::1]")
    good, bad = ({"url": url, "headers": {"Authorization": f"Bearer {token}"}} for token in ("${SHOP}", "wrong"))
    set_servers(good=good, bad=bad, odd={"url": "ftp://127.0.0.1"})
    with McpHarness(project, server) as harness:
        assert harness.call_tool("mcp__good__echo").state == "done"
        assert len(harness.call_tool("mcp__good__big").result) > 50_000
        assert "401" in harness.mcp.servers["bad"].error_message
        assert "must start with http" in harness.mcp.servers["odd"].error_message


def test_an_oversized_response_fails_only_its_own_call(project, server, url, monkeypatch):
    monkeypatch.setattr("workbench.tools.mcp.connection.MAX_MESSAGE_BYTES", 1_000_000)
    set_servers(s={"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}})
    with McpHarness(project, server) as harness:
        assert "over 1 MB" in harness.call_tool("mcp__s__big").result
        assert harness.call_tool("mcp__s__echo").state == "done"


def test_expired_session_is_reopened(project, server, remote_server, url):
    set_servers(s={"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}})
    with McpHarness(project, server) as harness:
        remote_server.session = "second"
        assert harness.call_tool("mcp__s__echo").state == "done"


def test_oauth_tokens_persist_in_the_keyring(
    project, server, url, memory_keyring, subcommand, opened_browser_urls, home
):
    set_servers(s={"url": url})
    status, output = subcommand("mcp", "list")
    assert (status, opened_browser_urls) == (1, []) and "omd-tui mcp login s" in output
    assert subcommand("mcp", "login", "s")[0] == 0
    with McpHarness(project, server) as harness:
        assert harness.call_tool("mcp__s__echo").state == "done"
    assert len(opened_browser_urls) == len(memory_keyring.keys) == 1
    assert not any(TOKEN.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_a_preregistered_client_signs_in_and_its_secret_is_masked(remote_server, url, subcommand, memory_keyring):
    client = {"issuer": remote_server.base, "client_id": "ours", "client_secret": "secret-123456"}
    set_servers(s={"url": url, "oauth": client | {"redirect_uri": "http://127.0.0.1:0/back"}})
    assert "secret-123456" not in subcommand("config", "show")[1]
    assert subcommand("mcp", "login", "s")[0] == 0
    assert remote_server.token_request["as"] == f"Basic {base64.b64encode(b'ours:secret-123456').decode()}"
    assert remote_server.token_request["redirect_uri"].endswith("/back")


def test_tokens_are_stored_in_memory_with_one_notice_without_a_keyring(project, server, url):
    set_servers(s={"url": url})
    with McpHarness(project, server) as harness:
        assert harness.mcp.servers["s"].state == "needs sign-in"
        harness.mcp.restart_server("s", sign_in=True)
        wait_until(lambda: harness.mcp.ready_servers)
        harness.mcp.reload_servers()
        assert harness.call_tool("mcp__s__echo").state == "done"
        assert harness.notices.count("lasts only until omd-tui ends") == 1
