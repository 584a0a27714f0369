import socket
import threading

import pytest

from tests.support.model_server import Disconnect, Metered, ModelServer, RawStream, Say, Stall, Status
from tests.support.wire_replies import encode_aws_frame, encode_sse
from workbench.core.events import Notice, RequestFinished, RequestStarted, Retrying, TextDelta
from workbench.core.messages import UserMessage
from workbench.providers import retry_policy
from workbench.providers.client import Client
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model

PRODUCT_RETRY_DELAY_S = retry_policy.INITIAL_RETRY_DELAY_S
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
SOME_TEXT = {
    "chat": {"choices": [{"delta": {"content": "Hel"}}]},
    "messages": {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hel"}},
    "responses": {"type": "response.output_text.delta", "delta": "Hel"},
}


def make_error_response(status, message="", **fields):
    return Status(status, {"error": {"message": message, **fields}})


def capture_provider_error(harness):
    with pytest.raises(ProviderError) as raised:
        harness.ask()
    return raised.value


@pytest.mark.parametrize("after_text", [False, True])
def test_mid_stream_error_is_retried_without_duplicating_text(server, connect, sse_wire, after_text):
    server.script(RawStream(b"".join(encode_sse(*[SOME_TEXT[sse_wire]] * after_text, OVERLOADED))), Say("Hello"))
    harness = connect(wire=sse_wire)

    assert harness.ask().message.text == "Hello"
    assert [(event.stop, event.message is None) for event in harness.filter_events(RequestFinished)] == [
        ("error", True),
        ("end_turn", False),
    ]
    assert "Overloaded" in harness.filter_events(Retrying)[0].reason


@pytest.mark.parametrize(
    ("wire", "step"),
    [
        ("responses", RawStream(b'data: {"type": "error", "code": "server_error", "message": "oops"}\n\n')),
        ("responses", RawStream(b'data: {"type": "response.failed", "response": {"error": {"message": "x"}}}\n\n')),
        ("chat", RawStream(b'data: {"error": {"code": 502, "message": "upstream"}}\n\n')),
        (
            "converse",
            RawStream(
                encode_aws_frame("throttlingException", {"message": "slow"}, ":exception-type"),
                5,
                "application/vnd.amazon.eventstream",
            ),
        ),
    ],
)
def test_protocol_specific_stream_errors_are_retried(server, connect, wire, step):
    server.script(step, Say("Hello"))
    assert connect(wire=wire).ask().message.text == "Hello"


@pytest.mark.parametrize("clean", [False, True])
def test_unterminated_stream_is_an_error(server, connect, wire, clean):
    server.default = Disconnect(Say("Half", [("read_file", {"path": "a"})]), clean)

    assert capture_provider_error(connect(wire=wire)).kind == "interrupted"
    assert len(server.requests) == 3


@pytest.mark.parametrize("step", [Stall(), Stall(Say("Half")), Stall(Say("Half"), pings=True)])
def test_idle_timeout_aborts_a_stalled_stream(server, connect, sse_wire, step):
    server.default = step
    error = capture_provider_error(connect(wire=sse_wire, idle_timeout_s=0.03))

    assert error.kind == "stalled"
    assert "idle_timeout_s" in str(error)


@pytest.mark.parametrize(
    "step", [make_error_response(429), make_error_response(529), Status(502, "<html>Bad Gateway</html>"), Disconnect()]
)
def test_transient_failures_are_retried(server, connect, sse_wire, step):
    server.script(step, step, Say("Hello"))
    harness = connect(wire=sse_wire)

    assert harness.ask().message.text == "Hello"
    assert harness.filter_events(Retrying)[0].attempt == 2
    assert "html" not in harness.filter_events(Retrying)[0].reason


def test_retry_delay_increases_with_each_attempt(server, connect):
    server.script(*[RawStream(*encode_sse(OVERLOADED))] * 3, Say("Hello"))
    harness = connect()
    harness.ask()
    first, second, third = (event.delay_s for event in harness.filter_events(Retrying))
    assert 0 < first < second < third


@pytest.mark.parametrize(
    ("step", "kind", "attempt_count"),
    [
        (make_error_response(503, "The content filter is unavailable"), "overloaded", 9),
        (make_error_response(429), "rate_limit", 9),
        (make_error_response(500), "overloaded", 5),
        (make_error_response(400, "No", code="tool_use_failed", failed_generation="rate_limit()"), "invalid_call", 3),
    ],
)
def test_retries_stop_at_the_attempt_limit(server, connect, step, kind, attempt_count):
    server.default = step
    assert (capture_provider_error(connect()).kind, len(server.requests)) == (kind, attempt_count)


def test_interactive_retries_last_for_minutes(monkeypatch):
    monkeypatch.setattr(retry_policy, "INITIAL_RETRY_DELAY_S", PRODUCT_RETRY_DELAY_S)
    delays = [retry_policy.compute_backoff_s(number) for number in range(1, retry_policy.INTERACTIVE_MAX_ATTEMPTS)]
    assert sum(delays) > 240
    assert max(delays) <= 36


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (make_error_response(429, "You exceeded your current quota", code="insufficient_quota"), "quota"),
        (make_error_response(400, "Your credit balance is too low"), "quota"),
        (make_error_response(400, "You have reached your specified API usage limits"), "quota"),
        (
            make_error_response(429, "Request too large for mock on tokens per min", code="rate_limit_exceeded"),
            "context_overflow",
        ),
        (
            make_error_response(
                413, "Request too large for `mock` on tokens per minute (TPM)", code="rate_limit_exceeded"
            ),
            "context_overflow",
        ),
        (make_error_response(400, "`max_tokens` is too low. See https://docs.invalid/#context-window"), "bad_request"),
        (make_error_response(429, "Rate limit reached. Please try again in 5m3.2s."), "rate_limit"),
        (
            make_error_response(429, "Quota exceeded", details=[{"quotaId": "GenerateRequestsPerDayPerProject"}]),
            "quota",
        ),
        (make_error_response(429, "Quota exceeded. Please retry in 3600.5s."), "rate_limit"),
        (make_error_response(403, "Refused", metadata={"flagged_input": "a"}), "bad_request"),
        (RawStream(b'data: {"error": {"code": "bio_policy", "message": "Refused"}}\n\n'), "bad_request"),
        (make_error_response(402, "Pay"), "quota"),
        (make_error_response(413, "Request too large for the context window"), "context_overflow"),
        (make_error_response(401, "Unavailable key"), "auth"),
        (Status(400, [{"error": {"message": "API key not valid"}}]), "auth"),
        (make_error_response(404, "model: mock", type="not_found_error"), "unknown_model"),
        (make_error_response(400, "prompt is too long: 250000 tokens > 200000 maximum"), "context_overflow"),
        (make_error_response(400, "Prompt exceeds max length"), "context_overflow"),
        (make_error_response(400, "Number of input tokens exceeds maximum length"), "context_overflow"),
        (make_error_response(400, "Your request exceeded model token limit: 9"), "context_overflow"),
        (make_error_response(400, "too big", code="context_length_exceeded"), "context_overflow"),
        (
            make_error_response(400, "request (3010 tokens) exceeds the available context size (2048 tokens)"),
            "context_overflow",
        ),
        (make_error_response(400, "This feature is unavailable"), "bad_request"),
        (Status(422, {"detail": [{"msg": "Extra inputs"}]}), "bad_request"),
        (Status(429, {}, {"Retry-After": "86400"}), "rate_limit"),
        (Status(200, "<html>Log in</html>"), "bad_reply"),
        (Status(307, "", {"Location": "/elsewhere"}), "bad_reply"),
    ],
)
def test_permanent_failures_raise_a_one_line_error_without_retry(server, connect, sse_wire, step, kind):
    server.script(step)
    error = capture_provider_error(connect(wire=sse_wire))

    assert (error.kind, len(server.requests)) == (kind, 1)
    assert "\n" not in str(error)


def test_unexpected_json_structure_raises_a_descriptive_error(server, connect):
    server.script(RawStream(b'data: {"choices": [3]}\n\n'))
    assert capture_provider_error(connect()).kind == "bad_reply"


def test_an_empty_answer_from_converse_is_an_error(server, connect):
    server.default = Status(200, {})
    assert capture_provider_error(connect(wire="converse")).kind == "interrupted"


def test_unreachable_server_error_includes_the_host(connect, sse_wire):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        error = capture_provider_error(connect(wire=sse_wire, url=f"http://user:hunter2@{host}/v1"))

    assert error.kind == "unreachable"
    assert f"at {host} " in str(error)
    assert "hunter2" not in str(error)


def test_missing_api_key_raises_before_any_request():
    with pytest.raises(ProviderError, match="no key for claude; put a valid key in ANTHROPIC_API_KEY"):
        Client(Model.parse("claude")).call_model([{"role": "user", "content": "hi"}])


def test_a_connection_that_the_server_dropped_is_replaced_silently(server, connect, sse_wire):
    server.script(Say("One"), Disconnect(), Say("Two"))
    harness = connect(wire=sse_wire)
    harness.ask()
    reused = harness.ask().message.text == "Two" and server.requests[0].client_port == server.requests[1].client_port

    # On a loaded machine the first body may end too late for its connection to be kept.
    assert len(harness.filter_events(RequestStarted)) == (2 if reused else 3)


def test_fallback_is_announced_and_used_for_later_requests(server, connect):
    server.default = make_error_response(529)
    with ModelServer() as fallback_server:
        fallback_server.default = Say("Hello")
        harness = connect(fallbacks=[fallback_server.model("claude", "spare")])
        reply = harness.ask()
        harness.ask()

    assert (reply.message.origin, reply.meter.provider, len(server.requests)) == ("claude/spare", "claude", 2)
    assert [notice.text.split(".")[0] for notice in harness.filter_events(Notice)] == ["claude/spare takes over"]


def test_fallback_does_not_suppress_an_authentication_error(server, connect):
    server.script(make_error_response(401))
    assert capture_provider_error(connect(fallbacks=[server.model(name="spare")])).kind == "auth"


def test_silently_truncated_prompt_is_a_context_overflow(server, connect):
    server.script(Metered(Say("Nonsense"), input_tokens=4096))
    harness = connect("lmstudio", history=[UserMessage("word " * 9600)])

    error = capture_provider_error(harness)

    assert error.kind == "context_overflow"
    assert "read 4,096 of about 12," in str(error)
    assert harness.filter_events(RequestFinished)[0].meter.context_window == 4096


def test_server_that_drops_old_messages_is_detected(server, connect):
    server.script(Metered(Say("Fine"), input_tokens=3900), Metered(Say("Nonsense"), input_tokens=3500))
    harness = connect(history=[UserMessage("word " * 3100)])
    harness.ask()
    harness.history.append(UserMessage("more " * 1000))

    assert capture_provider_error(harness).kind == "context_overflow"


def test_power_of_two_token_count_alone_is_not_truncation(server, connect):
    server.script(Metered(Say("Fine"), input_tokens=4096))
    assert connect("lmstudio", history=[UserMessage("word " * 3300)]).ask().stop == "end_turn"


@pytest.mark.parametrize(
    ("error_text", "is_disabled"),
    [
        ("Unknown parameter: stream_options", lambda body: "stream_options" not in body),
        ("Streaming is not supported for this model", lambda body: not body["stream"]),
        ("reasoning_effort is not enabled for this model", lambda body: "reasoning_effort" not in body),
        ("mock does not support tools", lambda body: "tools" not in body),
    ],
)
def test_unsupported_feature_is_disabled_for_later_requests(server, connect, error_text, is_disabled):
    server.default = lambda body: Say("Hello") if is_disabled(body) else make_error_response(400, error_text)
    harness = connect(effort="low")

    assert [harness.ask().message.text for _ in range(2)] == ["Hello"] * 2
    assert (len(server.requests), harness.filter_events(Retrying)) == (3, [])


@pytest.mark.parametrize(
    ("error_text", "efforts"),
    [
        ("This model does not support effort level 'xhigh'. Supported levels: high, low, max.", ["xhigh", "high"]),
        ("reasoning_effort does not support 'minimal'. Supported values are: 'none', 'low'.", ["minimal", "low"]),
        ("reasoning_effort must be one of none, high", ["low", "high"]),
        ("Thinking level MINIMAL is not supported for this model.", ["minimal", "low"]),
        ("Reasoning is mandatory for this endpoint and cannot be disabled.", ["none", "minimal"]),
        ("effort must be low or high", ["max", "high", "low", None]),
        ('think value "high" is not supported for this model', ["high", "medium"]),
    ],
)
def test_rejected_effort_falls_back_to_the_nearest_level(server, connect, error_text, efforts):
    server.script(*[make_error_response(400, error_text)] * (len(efforts) - 1), Say("Hello"))
    harness = connect(effort=efforts[0])
    harness.ask()

    assert [body.get("reasoning_effort") for body in server.requests] == efforts
    assert (efforts[-1] or "default") in harness.filter_events(Notice)[-1].text


def test_upstream_error_from_openrouter_is_used(server, connect):
    raw = '{"error": {"message": "tool_choice: any is not supported"}}'
    server.script(make_error_response(400, "Provider returned error", metadata={"raw": raw}), Say("Hello"))

    assert connect("openrouter").ask(tool_choice="required").message.text == "Hello"


@pytest.mark.parametrize("error_text", ["bad stream_options", "does not support tools", "Use /v1/responses"])
def test_ineffective_workaround_is_attempted_once(server, connect, error_text):
    server.default = make_error_response(400, error_text)
    capture_provider_error(connect())
    assert len(server.requests) == 2


def test_a_key_in_a_header_is_masked_too(server, connect):
    server.script(lambda body: make_error_response(401, f"bad key {body.headers['api-key']}"))
    assert "header-secret" not in str(capture_provider_error(connect(headers={"api-key": "header-secret"})))


def test_missing_certificate_file_raises_a_descriptive_error(server, connect, monkeypatch, home):
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "gone.pem"))
    assert "certificate settings" in str(capture_provider_error(connect(url=server.url.replace("http", "https"))))


def test_listener_exception_is_not_classified_as_a_network_error(server, connect):
    def raise_on_text(event):
        if isinstance(event, TextDelta):
            raise BrokenPipeError

    server.script(Stall(Say("Hello")))
    harness = connect()
    harness.on_event = raise_on_text

    with pytest.raises(BrokenPipeError):
        harness.ask()


@pytest.mark.parametrize("status", [403, 404, 405])
def test_html_error_page_is_reported_as_a_wrong_url(server, connect, status):
    server.script(Status(status, "<!doctype html><p>No"))
    assert f"a web page, with HTTP {status}); check the address" in str(capture_provider_error(connect()))


def test_unreachable_proxy_is_reported_as_the_cause(connect, monkeypatch, sse_wire):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{unused_socket.getsockname()[1]}")
        assert "through the proxy" in str(capture_provider_error(connect(url="http://model.invalid/v1", wire=sse_wire)))


def test_invalid_proxy_is_not_retried(connect, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://127.0.0.1:1")
    harness = connect(url="http://model.invalid/v1")

    assert "ALL_PROXY" in str(capture_provider_error(harness))
    assert not harness.filter_events(Retrying)


def test_https_to_an_http_server_fails_without_retry(connect, sse_wire):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def send_http_response():
            with listener.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=send_http_response, daemon=True).start()
        harness = connect(url=f"https://127.0.0.1:{listener.getsockname()[1]}", wire=sse_wire)

        assert "use http://" in str(capture_provider_error(harness))
    assert not harness.filter_events(Retrying)


def test_auth_error_includes_the_api_key_variable_name(server, connect, monkeypatch):
    monkeypatch.setenv("OMD_CLAUDE_API_KEY", "test-key-123")
    server.key = "another"
    assert "OMD_CLAUDE_API_KEY" in str(capture_provider_error(connect("claude")))
