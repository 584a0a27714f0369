"""Checks request bodies against the types in each vendor's SDK, because tests cannot call hosted APIs."""

import importlib
import types
import typing
from collections.abc import Iterable, Mapping
from functools import cache
from typing import get_type_hints

import pytest
from typing_extensions import is_typeddict

from tests.support.model_server import Say
from workbench.core.messages import ImageAttachment, UserMessage

REQUEST_TYPES = {
    "messages": ("anthropic.types.beta.message_create_params", "MessageCreateParamsStreaming"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
}
get_cached_hints = cache(get_type_hints)


def matches_type(value, expected_type):
    origin, arguments = typing.get_origin(expected_type), typing.get_args(expected_type)
    if origin in (typing.Union, types.UnionType):
        return any(matches_type(value, member_type) for member_type in arguments)
    if origin is typing.Literal:
        return value in arguments
    if is_typeddict(expected_type):
        fields = get_cached_hints(expected_type)
        required = {
            name
            for name, hint in get_cached_hints(expected_type, include_extras=True).items()
            if "Required[" in str(hint)[:30]
        }
        has_fields = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return has_fields and all(matches_type(value[name], fields[name]) for name in value)
    if origin and issubclass(origin, Mapping):
        return isinstance(value, dict)
    if origin and issubclass(origin, Iterable):
        return isinstance(value, list) and all(matches_type(item, arguments[0]) for item in value)
    return isinstance(value, expected_type)


@pytest.mark.parametrize(
    ("provider", "name", "wire"),
    [
        ("claude", "claude-sonnet-5-6", "messages"),
        ("claude", "claude-haiku-4-5", "messages"),
        ("openai", "gpt-6.2-sol", "responses"),
        ("azure", "deployment", "chat"),
    ],
)
def test_every_request_field_is_declared_by_the_sdk(server, connect, provider, name, wire):
    thought = "" if wire == "chat" else "Hm."  # Chat Completions has no standard field for it
    server.script(Say("Looking.", [("read_file", {"path": "a.py"})], thought), Say("Done."), Say("Yes."))
    history = [UserMessage("See this", (ImageAttachment("a.png", "image/png", b"\x89PNG"),))]
    harness = connect(provider, name, history, wire=wire, effort="high", max_output_tokens=9000, web_search=True)
    harness.ask(tool_choice="read_file", parallel_tool_calls=False, cache_key="k")
    harness.ask()
    harness.ask(tool_choice="none")

    module, type_name = REQUEST_TYPES[wire]
    fields = get_cached_hints(getattr(importlib.import_module(module), type_name))
    for body in server.requests:
        assert {field: value for field, value in body.items() if not matches_type(value, fields[field])} == {}
