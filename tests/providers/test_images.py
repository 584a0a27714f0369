import pytest

from tests.support import wire_rules
from tests.support.model_server import Say, Status
from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.core.messages import AssistantMessage, ImageAttachment, ToolCall, ToolResult, UserMessage
from workbench.core.request import ModelRequest
from workbench.providers.errors import ProviderError
from workbench.providers.openai_format import from_dicts, to_dicts
from workbench.providers.pricing.token_estimate import estimate_prompt_tokens

SCREENSHOT = ImageAttachment("shot.png", "image/png", b"\x89PNG\r\n\x1a\nshot")
PHOTO = ImageAttachment("photo.jpg", "image/jpeg", b"\xff\xd8\xffphoto")


def make_history_with_images():
    calls = (ToolCall("call00001", "read_file", "{}"), ToolCall("call00002", "read_file", "{}"))
    return [
        UserMessage("Compare them"),
        UserMessage("", (SCREENSHOT,)),
        AssistantMessage(calls),
        ToolResult("call00001", "photo.jpg is an image", images=(PHOTO,)),
        ToolResult("call00002", "text"),
    ]


@pytest.mark.parametrize("tool_mode", ["native", "text"])
def test_every_request_includes_each_image_once_in_order(connect, server, wire, tool_mode):
    provider = {"ollama": "ollama", "converse": "bedrock"}.get(wire, "custom")
    harness = connect(provider, history=make_history_with_images(), wire=wire, tool_mode=tool_mode)
    server.script(Say("Alike."), Say("Yes."))
    harness.ask(tool_choice="none")
    harness.history.append(UserMessage("And this?", (SCREENSHOT,)))
    harness.ask()
    sent = [wire_rules.extract_images(wire, request) for request in server.requests]
    assert sent == [[SCREENSHOT.data, PHOTO.data], [SCREENSHOT.data, PHOTO.data, SCREENSHOT.data]]


@pytest.mark.parametrize(("provider", "name"), [("mistral", "mock"), ("openrouter", "anthropic/claude-sonnet-5")])
def test_strict_vendors_accept_the_image_message_after_tool_results(connect, server, provider, name):
    server.script(Say("Alike."))
    connect(provider, name, history=make_history_with_images()).ask()
    assert wire_rules.extract_images("chat", server.requests[0]) == [SCREENSHOT.data, PHOTO.data]


@pytest.mark.parametrize(
    ("status", "error_text"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
        (400, "messages[1].content must be a string"),
        (413, ""),
    ],
)
def test_rejected_images_become_placeholders_and_later_images_are_sent(connect, server, status, error_text):
    harness = connect(history=make_history_with_images())
    server.script(
        Status(status, {"error": {"message": error_text}} if error_text else ""), Say("I cannot see."), Say("A GIF.")
    )
    harness.ask()
    later = ImageAttachment("later.gif", "image/gif", b"GIF89a\0")
    harness.history.append(UserMessage("This one?", (later,)))
    harness.ask()
    assert [wire_rules.extract_images("chat", request) for request in server.requests[1:]] == [[], [later.data]]
    assert "You cannot see photo.jpg" in str(server.requests[1])
    assert ["refused an image" in notice.text for notice in harness.filter_events(Notice)] == [True]


def test_ollama_model_without_vision_gets_placeholders_and_a_notice(connect, server):
    server.pages["/api/show"]["capabilities"] = ["completion", "tools"]
    server.script(Say("I cannot see."))
    harness = connect("ollama", history=make_history_with_images(), wire="ollama")
    harness.ask()
    assert "You cannot see shot.png" in str(server.requests)
    assert "takes no images" in harness.filter_events(Notice)[0].text


def test_unrelated_vision_model_error_preserves_images(connect, server):
    harness = connect(name="llama-vision", history=make_history_with_images())
    server.script(Status(404, {"error": "model llama-vision not found"}))
    with pytest.raises(ProviderError, match="found no model"):
        harness.ask()
    assert not harness.filter_events(Notice)


def test_mock_rejects_an_image_with_the_wrong_media_type(connect, sse_wire):
    harness = connect(history=[UserMessage("See", (ImageAttachment("a.png", "image/png", PHOTO.data),))], wire=sse_wire)
    with pytest.raises(ProviderError, match="wrong media type"):
        harness.ask()


def test_images_round_trip_through_dicts():
    dicts = to_dicts(make_history_with_images())
    assert [entry["role"] for entry in dicts] == ["user", "user", "assistant", "tool", "tool", "user"]
    _, messages = from_dicts(dicts)
    assert [(image.media_type, image.data) for image in messages[-1].images] == [("image/jpeg", PHOTO.data)]
    with pytest.raises(ConfigError, match="data:image"):
        from_dicts([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "file:///a.png"}}]}])


def test_image_token_estimate_is_independent_of_byte_size():
    large = ImageAttachment("large.png", "image/png", bytes(3_000_000))
    assert 1000 < estimate_prompt_tokens(ModelRequest("", [UserMessage("See", (large,))])) < 2000
