"""Replies recorded from llama-server and Ollama, and, with `-m real`, the servers themselves."""

import json
import os
from pathlib import Path

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import RawStream
from workbench.core.messages import UserMessage
from workbench.providers.catalog import check_connection
from workbench.providers.client import Client
from workbench.providers.errors import ProviderError
from workbench.providers.pydantic_model import Model

CAPTURES = Path(__file__).with_name("captures")


@pytest.mark.parametrize("source", ["llama-server", "ollama"])
def test_a_recorded_call_decodes(server, connect, source, sse_wire):
    server.script(RawStream((CAPTURES / f"{source}-{sse_wire}-tool.sse").read_bytes(), 50))
    reply = connect(wire=sse_wire).ask()

    assert [(call.name, list(json.loads(call.arguments))) for call in reply.message.calls] == [("read_file", ["path"])]
    assert reply.meter.usage.input_tokens == {"llama-server": 179, "ollama": 150}[source]


def test_recorded_truncated_call_is_unchanged(server, connect):
    server.script(RawStream((CAPTURES / "llama-server-responses-cutoff.sse").read_bytes()))
    assert connect(wire="responses").ask().message.calls[0].arguments == '{"path": "READ'


@pytest.fixture(params=[("llamacpp", "chat"), ("llamacpp", "messages"), ("llamacpp", "responses"), ("ollama", None)])
def real_model(request):
    provider, wire = request.param
    variable = f"OMD_TEST_{provider.upper()}_URL"
    url = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
    return Model(name="smol", provider=provider, url=url, api_token="test-key", wire=wire, max_output_tokens=60)


@pytest.mark.real
def test_a_real_server_completes_a_tool_round(real_model):
    check_connection(real_model)
    with Client(real_model) as client:
        # Each server's template has worked examples in one phrasing, and the tiny model follows no other.
        prompt = "Read the file README.md." if real_model.provider == "ollama" else 'Call read_file path="a.txt"'
        harness = ClientHarness(client, [UserMessage(prompt)])
        first, second = harness.ask(system=""), harness.ask(system="", tool_choice="none")

    assert first.message.calls[0].name == "read_file"
    assert second.message.text
    assert not second.meter.estimated


@pytest.mark.real
def test_real_server_never_truncates_a_prompt_silently(real_model, monkeypatch):
    monkeypatch.setattr("workbench.providers.server_models.WINDOW_LOOKUP_WAIT_S", 30)
    with Client(real_model.model_copy(update={"max_output_tokens": 4})) as client:
        window = ClientHarness(client).ask().meter.context_window
        with pytest.raises(ProviderError, match="does not fit"):
            ClientHarness(client, [UserMessage("word " * (window + 500))]).ask()
