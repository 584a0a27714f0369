"""Compares the readers with the vendors' SDKs, on streams that were captured from real servers."""

import json
from pathlib import Path

import pytest

from tests.support.model_server import RawStream

CAPTURES_DIRECTORY = Path(__file__).parents[1] / "captures"
MESSAGES = [{"role": "user", "content": "hi"}]
BLOCK_MESSAGES = [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]


def parse_messages_stream(url):
    from anthropic import Anthropic

    with (
        Anthropic(base_url=url.removesuffix("/v1"), api_key="dummy") as client,
        client.messages.stream(model="mock", max_tokens=9, messages=BLOCK_MESSAGES) as stream,
    ):
        message = stream.get_final_message()
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    return text, calls, message.usage.output_tokens


def parse_responses_stream(url):
    from openai import OpenAI

    with OpenAI(base_url=url, api_key="dummy") as client:
        *_, last_event = client.responses.create(model="mock", input=[{"type": "message", **MESSAGES[0]}], stream=True)
    response = last_event.response
    calls = [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"]
    return response.output_text, calls, response.usage.output_tokens


def parse_chat_stream(url):
    from openai import OpenAI

    with (
        OpenAI(base_url=url, api_key="dummy") as client,
        client.chat.completions.stream(model="mock", messages=MESSAGES) as stream,
    ):
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    return message.content or "", calls, completion.usage.completion_tokens


@pytest.mark.parametrize("server_name", ["llama-server", "ollama"])
def test_reader_agrees_with_the_sdk(server, connect, sse_wire, server_name):
    parsers = {"chat": parse_chat_stream, "messages": parse_messages_stream, "responses": parse_responses_stream}
    server.default = RawStream((CAPTURES_DIRECTORY / f"{server_name}-{sse_wire}-tool.sse").read_bytes())
    expected = parsers[sse_wire](server.url)

    reply = connect(wire=sse_wire).ask()

    calls = [(call.name, json.loads(call.arguments)) for call in reply.message.calls]
    assert (reply.message.text, calls, reply.meter.usage.output_tokens) == expected
