import pytest

from tests.support.model_server import RawStream, Say, Status
from tests.support.wire_replies import encode_sse
from workbench.core.events import Notice, TextDelta
from workbench.core.messages import AssistantMessage, ImageAttachment, ToolCall, ToolResult, UserMessage
from workbench.core.request import ToolSpec
from workbench.providers.endpoint import locate
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model
from workbench.providers.pricing.prices import get_price_record

SOURCE = {"url": "https://example.com/a (b)", "title": "A [title]\nhere"}
SOURCES = "\n\nSources:\n\n- [A \\[title\\] here](https://example.com/a%20%28b%29)"


@pytest.fixture
def send_request(server, connect):
    def send_request(*model, options=None, **fields):
        server.script(Say("hi"))
        connect(*model, **fields).ask(**options or {})
        return server.requests[-1]

    return send_request


def test_claude_caches_the_prompt_and_the_history(send_request):
    body = send_request("claude")
    assert body["system"][0]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"]


@pytest.mark.parametrize(
    ("name", "thinking"),
    [
        ("claude-sonnet-5-6", {"type", "display", "block_binding"}),
        ("claude-fable-5-1", {"type", "display", "block_binding"}),
        ("claude-opus-4-8", {"type", "display"}),
        ("claude-haiku-4-5-20251001", {"type", "budget_tokens"}),
    ],
)
def test_thinking_fields_depend_on_the_claude_generation(send_request, name, thinking):
    assert send_request("claude", name, effort="high")["thinking"].keys() == thinking


def test_openai_request_disables_storage_and_sets_a_cache_key(send_request):
    body = send_request("openai", "gpt-6.2-sol", wire="responses", options={"cache_key": "k"})
    assert (body["store"], body["prompt_cache_key"], body["reasoning"]) == (False, "k", {"summary": "auto"})


def test_xai_request_includes_encrypted_reasoning(send_request):
    assert send_request("xai")["include"] == ["reasoning.encrypted_content"]


def test_perplexity_request_omits_tools_when_tool_calls_are_disabled(send_request):
    assert "tools" not in send_request("perplexity", options={"tool_choice": "none"})


@pytest.mark.parametrize(("name", "expected_count"), [("anthropic/claude-sonnet-5.6", 2), ("openai/gpt-6-luna", 0)])
def test_openrouter_sets_cache_control_only_for_claude(send_request, name, expected_count):
    assert str(send_request("openrouter", name)).count("cache_control") == expected_count


def test_vertex_uses_each_publishers_model_name_format(send_request):
    assert send_request("vertex", "gemini-3.8-flash")["model"] == "google/gemini-3.8-flash"
    assert (
        send_request("vertex", "claude-opus-5-6").path
        == "/publishers/anthropic/models/claude-opus-5-6:streamRawPredict"
    )


def test_message_phase_is_preserved(server, connect):
    item = {"type": "message", "phase": "commentary", "content": [{"text": "Looking"}]}
    server.script(Status(200, {"status": "completed", "output": [item]}), Say("Done"))
    harness = connect("xai")
    harness.ask()
    harness.ask()

    assert server.requests[1]["input"][1]["phase"] == "commentary"


@pytest.mark.parametrize("wire", ["messages", "responses"])
def test_sdk_environment_headers_are_not_sent_to_other_vendors(send_request, monkeypatch, wire):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: private")

    headers = send_request(wire=wire, api_token="", headers={"X-Team": "blue"}).headers

    assert "private" not in str(headers)
    assert (headers["Authorization"], headers["X-Team"]) == (None, "blue")


def test_environment_headers_are_sent_to_their_own_vendor(send_request, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: a:b\r\nnot a header\nX-Team:blue")

    claude_headers, openai_headers = send_request("claude").headers, send_request("openai", wire="responses").headers

    assert (claude_headers["X-Gateway"], claude_headers["X-Team"]) == ("a:b", "blue")
    assert claude_headers["anthropic-version"] == "2026-10-21"
    assert (openai_headers["OpenAI-Organization"], openai_headers["OpenAI-Project"]) == ("org-1", None)


def test_proxy_is_bypassed_for_localhost(send_request, monkeypatch, server):
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    assert send_request().path == "/v1/chat/completions"


@pytest.mark.parametrize(("words", "window"), [(10, 8192), (9600, 32768), (200_000, 131072)])
def test_ollama_request_sets_a_sufficient_window_and_disables_truncation(send_request, words, window):
    body = send_request("ollama", history=[UserMessage("word " * words)])
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (window, False, False)


def test_ollama_context_window_increases_to_the_model_limit_then_overflows(server, connect):
    server.pages["/api/show"] = {"model_info": {"qwen.context_length": 20_000}}
    server.default = Status(400, {"error": "the input length exceeds the context length"})

    with pytest.raises(ProviderError, match="does not fit"):
        connect("ollama").ask()
    assert [body["options"]["num_ctx"] for body in server.requests] == [8192, 16384, 20_000]


def test_converse_encodes_previous_calls_as_text_without_tools(server, connect):
    server.script(Say(calls=[("read_file", {})]), Say("A summary"))
    harness = connect("bedrock", "amazon.nova-pro-v1:0")
    harness.ask()

    assert harness.ask(tools=()).message.text == "A summary"


def test_claudes_search_resumes_after_a_pause_and_lists_and_bills_its_sources(server, connect):
    use = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    usage = {"input_tokens": 1000, "server_tool_use": {"web_search_requests": 1}}
    paused = encode_sse(
        {"type": "content_block_start", "index": 0, "content_block": use},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"q": 1}'}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": usage},
        {"type": "message_stop"},
    )
    cited = {"type": "text", "text": "Found.", "citations": [SOURCE, SOURCE, {"url": "javascript:x"}]}
    server.script(RawStream(b"".join(paused)), Status(200, {"type": "message", "content": [cited], "usage": usage}))

    reply = connect("claude", "claude-sonnet-5-6", web_search=True).ask()

    assert {"type": "web_search_20250305", "name": "web_search"} in server.requests[0]["tools"]
    assert server.requests[1]["messages"][-1]["content"] == [use | {"input": {"q": 1}}]
    assert (reply.message.text, reply.meter.cost_usd) == ("Found." + SOURCES, pytest.approx(0.024))


@pytest.mark.parametrize(
    ("provider", "search", "annotations"),
    [
        ("openai", {"type": "web_search_call"}, [SOURCE]),
        ("perplexity", {"type": "search_results", "results": [SOURCE]}, []),
    ],
)
def test_a_responses_search_lists_its_sources(server, connect, provider, search, annotations):
    message = {"type": "message", "content": [{"text": "Found.", "annotations": annotations}]}
    server.script(Status(200, {"status": "completed", "output": [search, message]}))
    harness = connect(provider, wire="responses", web_search=True)

    assert (
        harness.ask().message.text
        == "".join(event.text for event in harness.filter_events(TextDelta))
        == "Found." + SOURCES
    )
    assert server.requests[0]["tools"][-1] == {"type": "web_search"}


def test_router_request_has_no_search_tool(send_request):
    assert "tools" not in send_request("claude", web_search=True, options={"tools": (), "purpose": "router"})


def test_unsupported_search_emits_one_notice(server, connect):
    server.default = Say("hi")
    harness = connect("groq", web_search=True)
    harness.ask()
    harness.ask()

    assert ["no web search" in notice.text for notice in harness.filter_events(Notice)] == [True]


def test_vertex_api_version_matches_the_anthropic_sdk(send_request, server):
    from anthropic import AnthropicVertex

    body = send_request("vertex", "claude-opus-5-6")
    server.script(Say("hi"))
    with AnthropicVertex(base_url=server.url, region="global", project_id="p", access_token="dummy") as sdk_client:
        sdk_client.messages.create(model="claude-opus-5-6", max_tokens=9, messages=body["messages"])

    assert body["anthropic_version"] == server.requests[-1]["anthropic_version"]


@pytest.mark.parametrize(("name", "version"), [("haiku-4-5", "2023-06-01"), ("opus-4-7", "2026-10-21")])
def test_bedrock_request_uses_the_supported_version_for_each_claude_model(send_request, name, version):
    assert send_request("bedrock", f"anthropic.claude-{name}").headers["anthropic-version"] == version


def test_converse_sends_claude_an_output_limit_and_a_valid_effort(send_request):
    body = send_request("bedrock", "us.anthropic.claude-opus-5-6", effort="minimal")
    assert (body["inferenceConfig"], body["outputConfig"]) == ({"maxTokens": 64_000}, {"effort": "low"})


def test_effort_none_becomes_low_if_claude_thinks_by_default(send_request):
    assert send_request("claude", "claude-sonnet-5", effort="none")["output_config"] == {"effort": "low"}


@pytest.mark.parametrize(
    "model",
    [("deepseek",), ("perplexity",), ("ollama",), ("claude", "claude-opus-5-6"), ("bedrock", "us.claude-opus-5-6")],
)
def test_unsupported_tool_choice_becomes_a_prompt_instruction(send_request, model):
    body = str(send_request(*model, options={"tool_choice": "read_file"}))

    assert "Answer by calling the read_file tool." in body
    assert "toolChoice" not in body


def test_rejected_tool_choice_becomes_a_prompt_instruction(server, connect):
    server.script(Status(400, {"error": {"message": "Thinking mode does not support this tool_choice"}}), Say("hi"))
    connect("together").ask(tool_choice="required")

    assert "tool_choice" not in server.requests[1]
    assert server.requests[1]["messages"][-1]["content"] == "Read a.py\n\nAnswer by calling one of the tools."


def test_effort_rejected_only_in_the_param_field_falls_back(server, connect):
    refusal = {"message": "Unsupported value: 'none' is not supported with this model.", "param": "reasoning.effort"}
    server.script(Status(400, {"error": refusal}), Say("hi"))
    connect("openai", "gpt-6.2-sol", wire="responses", effort="none").ask()

    assert server.requests[1]["reasoning"] == {"summary": "auto", "effort": "minimal"}


@pytest.mark.parametrize("path", ["", "/v1", "/api", "/api/chat"])
def test_ollama_base_url_may_include_the_api_path(send_request, server, path):
    assert send_request("ollama", url=server.url.removesuffix("/v1") + path).path == "/api/chat"


def test_claude_uses_eager_streaming_unless_the_server_rejects_it(server, connect, send_request):
    assert send_request("bedrock", "us.anthropic.claude-sonnet-5-6")["additionalModelRequestFields"]["anthropic_beta"]
    server.script(Status(400, {"error": "tools.0.eager_input_streaming: Extra inputs are not permitted"}))
    assert "eager_input_streaming" not in send_request("claude", "claude-sonnet-5-6")["tools"][0]
    assert server.requests[-2]["tools"][0]["eager_input_streaming"]


def test_claude_accepts_an_error_result_containing_an_image(send_request):
    failed = ToolResult("a", "No such button", True, (ImageAttachment("a.png", "image/png", b"\x89PNG"),))
    history = [UserMessage("go"), AssistantMessage((ToolCall("a", "click", "{}"),)), failed]
    assert len(send_request("claude", history=history)["messages"][-1]["content"][0]["content"]) == 2


def test_azure_requests_replayable_reasoning_only_for_reasoning_models(server, send_request):
    server.script(Status(400, {"error": {"message": "Encrypted content is not supported with this model."}}))
    assert "include" not in send_request("azure")
    assert server.requests[0]["include"] == ["reasoning.encrypted_content"]


def test_a_reply_that_gemini_filters_is_a_refusal(server, connect):
    server.script(RawStream(b"".join(encode_sse({"choices": [{"finish_reason": "content_filter: RECITATION"}]}))))
    assert connect("gemini").ask().stop == "refusal"


def test_bedrock_default_model_thinks_on_the_runtime_api(send_request):
    body = send_request("bedrock", Model.parse("bedrock").name, effort="high")
    fields = body["additionalModelRequestFields"]

    assert body.path == "/model/global.anthropic.claude-sonnet-5-6/converse-stream"
    assert fields["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert "thinking-binding-controls-2026-08-01" in fields["anthropic_beta"]
    assert body["outputConfig"] == {"effort": "high"}


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("0.0.0.0:11500", "http://localhost:11500"),
        (":11500", "http://localhost:11500"),
        ("[::]:11500", "http://localhost:11500"),
        ("gpu-box", "http://gpu-box:11434"),
        ("https://gpu-box/ollama", "https://gpu-box/ollama"),
    ],
)
def test_ollama_host_is_the_default_address(monkeypatch, address, url):
    monkeypatch.setenv("OLLAMA_HOST", address)
    assert locate(Model.parse("ollama/a")).base_url == url
    assert locate(Model.parse("ollama/a", url="http://other:1")).base_url == "http://other:1"


def test_moving_model_name_has_the_price_of_its_current_model():
    latest, current = (get_price_record(Model.parse(f"mistral/mistral-large-{name}")) for name in ("latest", "4"))
    assert latest.tiers == current.tiers != ()


@pytest.mark.parametrize(
    ("provider", "name", "search_type"),
    [
        ("claude", "mock", "web_search_20250305"),
        ("vertex", "claude-sonnet-5-6", "web_search_20250305"),
        ("xai", "mock", "web_search"),
        ("azure", "mock", "web_search"),
        ("openrouter", "mock", "openrouter:web_search"),
        ("vertex", "gemini", "function"),
    ],
)
def test_providers_own_search_replaces_the_search_tool(send_request, provider, name, search_type):
    tools = [ToolSpec("web_search", "Search", {"type": "object", "properties": {}})]
    body = send_request(provider, name, options={"tools": tools}, web_search=True)
    assert [tool["type"] for tool in body["tools"]] == [search_type]
