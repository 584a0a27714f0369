"""Fuzz tests: any server response yields a reply that can be stored and replayed, or a `ProviderError`."""

import json
import os
import random
from contextlib import suppress

import msgspec
import pytest

from tests.support.model_server import Metered, RawStream, Say
from tests.support.wire_replies import encode_aws_frame, get_protocol
from workbench.core.events import Event
from workbench.providers.errors import ProviderError

ROUNDS = int(os.environ.get("OMD_TEST_ROUNDS", "60"))
ANSWER = Metered(Say("Hi é.", [("read_file", {"path": "a"})], "Hm."))
INVALID_VALUES = [
    None,
    True,
    -1,
    7,
    10**30,
    1.5,
    float("inf"),
    float("nan"),
    "",
    "x",
    "\ud83d",
    [],
    ["x"],
    [{}],
    {},
    {"x": 1},
]
MARKUP = ["<tool_call>", "</tool_call>", '{"name": "ls", "arguments": ', '{"name": ', "\\ud83d", "\ud83d", '"ls"']


def corrupt_json(value, rng):
    """Return the JSON `value` with one randomly chosen nested value replaced."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.15:
        return rng.choice(INVALID_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = corrupt_json(value[key], rng)
    return value


def corrupt_frame(frame, rng):
    if frame.startswith(b"\0"):
        start = 12 + int.from_bytes(frame[4:8])
        kind = frame[27 : 27 + frame[26]].decode()
        return encode_aws_frame(kind, corrupt_json(json.loads(frame[start:-4]), rng))
    before, brace, rest = frame.partition(b"{")
    ending = rest[len(rest.rstrip()) :]
    return before + json.dumps(corrupt_json(json.loads(brace + rest), rng)).encode() + ending if brace else b""


def make_corrupt_stream(request, rng):
    protocol = get_protocol(request.path)
    body, ending = protocol.encode_stream(ANSWER, 1, request)
    frames = [*body, *ending]
    for index in rng.sample(range(len(frames)), 2):
        frame, offset = frames[index], rng.randrange(len(frames[index]))
        flipped = frame[:offset] + rng.randbytes(1) + frame[offset + 1 :]
        frames[index] = rng.choice([b"", frame * 2, flipped]) if rng.random() < 0.3 else corrupt_frame(frame, rng)
    return RawStream(b"".join(frames), rng.choice([None, 61]), protocol.content_type)


def assert_events_are_serializable(harness):
    for _ in range(ROUNDS):
        del harness.history[1:], harness.events[:]
        with suppress(ProviderError):
            harness.ask()
            harness.ask()
        assert msgspec.json.decode(msgspec.json.encode(harness.events), type=list[Event])


def test_corrupt_stream_yields_serializable_events(server, connect, wire):
    rng = random.Random(wire)
    server.default = lambda request: make_corrupt_stream(request, rng)
    assert_events_are_serializable(connect(wire=wire))


@pytest.mark.parametrize("wire", ["messages", "responses", "ollama"])
def test_raw_line_separators_are_preserved_with_single_byte_chunks(server, connect, wire):
    text = "a\u2028b\u0085c😀"

    def make_unescaped_stream(request):
        protocol = get_protocol(request.path)
        body, ending = protocol.encode_stream(Metered(Say("@")), 1, request)
        return RawStream(b"".join([*body, *ending]).replace(b"@", text.encode()), 1, protocol.content_type)

    server.script(make_unescaped_stream)
    assert connect(wire=wire).ask().message.text == text


def test_corrupt_tool_call_tags_yield_serializable_events(server, connect):
    rng = random.Random(0)
    server.default = lambda request: Say("".join(rng.choices([*MARKUP * 2, *'{}[]"\\`\n 1'], k=rng.randrange(14))))
    assert_events_are_serializable(connect(tool_mode="text"))
