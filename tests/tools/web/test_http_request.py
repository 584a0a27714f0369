import gzip
import json
import socket
import subprocess
import sys
import threading
import tracemalloc
from contextlib import suppress
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.loop_harness import LoopHarness
from tests.support.model_server import Say
from workbench.core.actions import CallContext
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.core.redaction import format_placeholder, register_credential
from workbench.tools.shell import ShellTools
from workbench.tools.web import client
from workbench.tools.web.html_to_text import convert_html_to_text
from workbench.tools.web.tools import create_web_tools, http_request
from workbench.workspace.workspace import Workspace


class RecordingHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        status, headers, content = self.server.routes.get(self.path, (200, {}, b"ok"))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_GET = do_POST = handle_request


@pytest.fixture
def start_server():
    servers = []

    def start_with_routes(routes=()):
        server = ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler)
        server.routes, server.requests, server.url = dict(routes), [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start_with_routes
    for server in servers:
        server.shutdown()
        server.server_close()


def run_action(action, cancel=None):
    return action.run(CallContext(cancel or CancelToken(), print))


def fetch_url(server, **options):
    return run_action(http_request(server.url, **options))


def test_an_api_call_shows_the_request_and_the_response(start_server):
    server = start_server({"/": (422, {"X-Request-Id": "7", "Date": "today"}, b'{"error": "no"}')})
    arguments = {"url": server.url, "method": "post", "headers": {"X-Key": "é", "Content-Length": "1"}, "body": "[1]"}
    action = create_web_tools()[0].prepare(arguments)
    assert (action.method, server.requests) == ("POST", [])
    assert "x-key: é" in action.detail
    assert action.detail.endswith("\n\n[1]")
    result = run_action(action)
    assert result.is_error
    assert result.text.startswith("422 ")
    assert result.text.endswith('\nx-request-id: 7\n\n{"error": "no"}')
    [(_, _, headers, body)] = server.requests
    assert (headers["content-type"], body) == ("application/json", b"[1]")


@pytest.mark.parametrize(
    "arguments",
    [
        *({"url": url} for url in ["file:///nothing", "localhost:1", "http://", "http://127.0.0.1:99999", "http://[x"]),
        {"url": "http://127.0.0.1:1/a\r\nX: 1"},
        {"method": "GET / HTTP/1.1\r\nX:"},
        {"method": "connect"},
        {"headers": {"A": "1\r\nB: 2"}},
        {"headers": {"A\n": "1"}},
        {"body": "x" * 1_000_001},
    ],
)
def test_an_invalid_request_is_rejected_before_approval(arguments):
    with pytest.raises(ToolError):
        http_request(**{"url": "http://127.0.0.1:1"} | arguments)


def test_a_redirect_within_the_origin_is_followed(start_server):
    server = start_server({"/": (302, {"Location": "/next"}, b"")})
    assert fetch_url(server, headers={"Authorization": "t"}).text == f"200 OK\nurl: {server.url}/next\n\nok"
    assert server.requests[1][2]["authorization"] == "t"


@pytest.mark.parametrize(("status", "method", "body"), [(303, "GET", b""), (307, "POST", b"data")])
def test_a_cross_origin_redirect_is_a_new_action_without_credentials(start_server, status, method, body):
    second = start_server()
    first = start_server({"/": (status, {"Location": f"{second.url}/b", "Set-Cookie": "s=fake-1"}, b"")})
    headers = {"Authorization": "fake-2", "Cookie": "c=fake-3", "X-Api-Key": "fake-4"}
    result = fetch_url(first, method="POST", headers=headers, body="data")
    assert (result.next_action.summary, second.requests) == (f"{method} {second.url}/b", [])
    assert second.url in result.text
    assert run_action(result.next_action).text.endswith("ok")
    assert second.requests[0][3] == body
    assert "fake" not in str(second.requests)


@pytest.mark.parametrize("approved", [False, True])
def test_cross_origin_redirect_requires_a_new_approval(project, server, start_server, approved):
    second = start_server()
    first = start_server({"/": (302, {"Location": second.url}, b"")})
    server.script(Say(calls=[("http_request", {"url": first.url})]), Say("Done."))
    with LoopHarness(project, server, flags={"tools": "http_request"}) as harness:
        harness.answer = lambda approval: Decision(approved or first.url in approval.subject)
        harness.send()
    assert [second.url in approval.subject for approval in harness.asked] == [False, True]
    assert (len(first.requests), len(second.requests)) == (1, int(approved))


def test_the_redirect_limit_applies_across_origins(start_server):
    first = start_server()
    second = start_server({"/": (302, {"Location": first.url}, b"")})
    first.routes["/"] = (302, {"Location": second.url}, b"")
    result = fetch_url(first)
    with pytest.raises(ToolError, match="more than 10 redirects"):
        for _ in range(10):
            result = run_action(result.next_action)


def test_redirect_to_another_scheme_is_not_followed(start_server):
    result = fetch_url(start_server({"/": (302, {"Location": "ftp://127.0.0.1/f"}, b"")}))
    assert (result.is_error, result.next_action) == (True, None)


def test_an_infinite_body_is_truncated(start_server):
    result = fetch_url(start_server({"/": (200, {}, iter(lambda: b"x" * 65_536, None))}))
    assert result.text.endswith("[Stopped at the size limit of 5,000,000 bytes]")
    assert len(result.text) < 31_000


def test_a_compression_bomb_is_not_expanded(start_server, monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 1_000)
    server = start_server({"/": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 30_000_000))})
    tracemalloc.start()
    result = fetch_url(server)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "xxx\n[Stopped at the size limit" in result.text
    assert peak < 10_000_000


def test_a_timeout_returns_the_partial_body(start_server, monkeypatch):
    def generate_ticks():
        while not threading.Event().wait(0.02):
            yield b"tick\n"

    monkeypatch.setattr(client, "REQUEST_TIMEOUT_S", 1.5)
    text = fetch_url(start_server({"/": (200, {}, generate_ticks())})).text
    assert "tick" in text
    assert text.endswith("[Stopped at the time limit of 1.5 s]")


def test_cancellation_interrupts_a_pending_request_and_disconnects():
    cancel, disconnected = CancelToken(), threading.Event()

    def accept_without_responding():
        with server.accept()[0] as connection:
            connection.recv(65_536)
            cancel.cancel()
            connection.recv(1)
            disconnected.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept_without_responding, daemon=True).start()
        with pytest.raises(Cancelled):
            run_action(http_request(f"http://127.0.0.1:{server.getsockname()[1]}"), cancel)
        assert disconnected.wait(20)


def test_connection_error_includes_the_host():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match=r"No response from 127\.0\.0\.1:\d+"):
            run_action(http_request(f"http://127.0.0.1:{unused.getsockname()[1]}"))


@pytest.mark.parametrize(
    (
        "content_type",
        "content",
        "expected_text",
    ),
    [
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/html", b'<meta charset="windows-1252"><p>caf\xe9', "café"),
        ("text/plain; charset=hex", "\ufeffcafé\x1b[2J".encode(), "café"),
        ("image/png", b"\x89PNG\0\0", "[6 bytes of binary data, not shown]"),
        ("text/plain", b"key fake-456-key", "key PLACEHOLDER"),
    ],
)
def test_response_body_is_sanitized(start_server, content_type, content, expected_text):
    register_credential("fake-456-key")
    expected_text = expected_text.replace("PLACEHOLDER", format_placeholder("fake-456-key"))
    assert fetch_url(start_server({"/": (200, {"Content-Type": content_type}, content)})).text.endswith(
        f"\n\n{expected_text}"
    )


def test_a_long_response_is_read_in_pages(start_server):
    server = start_server({"/": (200, {}, b"a" * 30_000 + b"rest")})
    assert "offset=30000" in fetch_url(server).text
    assert fetch_url(server, offset=30_000).text == "200 OK\n\nrest\n[Characters 30000 to 30004 of 30004]"


def test_paging_through_a_post_response_sends_the_request_once(start_server):
    server = start_server({"/": (200, {}, b"a" * 30_000 + b"rest")})
    [tool], arguments = create_web_tools(), {"url": server.url, "method": "POST", "body": "order 1"}
    assert "offset=30000" in run_action(tool.prepare(arguments)).text
    assert "\nrest\n" in run_action(tool.prepare(arguments | {"offset": 30_000})).text
    with pytest.raises(ToolError, match="Nothing was sent"):
        run_action(tool.prepare(arguments | {"body": "order 2", "offset": 30_000}))
    assert len(server.requests) == 1
    run_action(tool.prepare(arguments))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<title>T</title><style>a{}</style><nav><nav>x</nav>y</nav><h2>A &amp;\n B</h2>c", "T\n\n## A & B\n\nc"),
        ("<p>Use <a href=b><code>f()</code></a>, <a href='#x'>so</a><a href=c></a>.", "Use [`f()`](http://h/b), so."),
        ("<ol><li><p>a<ul><li>b</ul><li>c</ol>", "1. a\n  - b\n2. c"),
        ("<table><tr><th>a<th>b<tr><td><p>1<td>2</table>", "| a | b\n| 1 | 2"),
        ("<pre><code>if a:\n    <b>b</b> &lt; 1\n</code></pre>end", "```\nif a:\n    b < 1\n```\n\nend"),
        ("<![odd]>AT&T", "AT&T"),
    ],
)
def test_html_is_converted_to_text(html, text):
    assert convert_html_to_text(html, "http://h/a", CancelToken()) == text


@given(
    st.lists(
        st.sampled_from(
            [
                "<pre>",
                "</pre>",
                "<li>",
                "</ol>",
                "<ol>",
                "</a>",
                "</code>",
                "<td>",
                "<a|href=//[>",
                "<![",
                "<!",
                "&#",
                "x",
            ]
        )
    )
)
def test_malformed_html_preserves_the_preceding_text(chunks):
    html = "<p>first</p>" + "".join(chunks).replace("|", " ")
    assert convert_html_to_text(html, "http://h", CancelToken()).startswith("first")


def test_a_large_tag_is_parsed_in_few_chunks(monkeypatch):
    feed, chunks = HTMLParser.feed, []
    monkeypatch.setattr(HTMLParser, "feed", lambda parser, chunk: chunks.append(chunk) or feed(parser, chunk))
    assert (
        convert_html_to_text("first<img src='" + "a" * 2_000_000 + "'>last", "http://h", CancelToken()) == "first last"
    )
    assert len(chunks) < 15


def test_the_tool_definitions_are_small_and_do_not_import_httpx(project):
    schemas = [
        msgspec.to_builtins(tool.spec) for tool in ShellTools(Workspace(project)).create_tools() + create_web_tools()
    ]
    assert len(json.dumps(schemas, separators=(",", ":"))) <= 1_800
    program = "import sys, workbench.tools.web.tools as web; web.create_web_tools(); sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_an_unclosed_tag_uses_bounded_memory_and_image_data_is_omitted():
    image = f'<img src="data:image/png;base64,{"A" * 2_000_000}">'
    assert convert_html_to_text(f"<p>Before</p>{image}After", "http://h", CancelToken()) == "Before\n\nAfter"
    tracemalloc.start()
    convert_html_to_text("<a " * 600_000, "http://h", CancelToken())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120_000_000
