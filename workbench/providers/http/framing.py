"""Parses a response body into JSON events: SSE, NDJSON, AWS event streams or plain JSON."""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from workbench.core.messages import Json
from workbench.providers.errors import AttemptError

DONE_EVENT: Json = {"type": "done"}
_PING_EVENT: Json = {"type": "ping"}
_decode_json = msgspec.json.Decoder().decode
_AWS_PRELUDE = struct.Struct(">III")  # total length, length of the headers, checksum


def parse_events(content_type: str, chunks: Iterable[bytes]) -> Iterator[Json]:
    if "amazon.eventstream" in content_type:
        return _parse_aws_events(chunks)
    if "ndjson" in content_type:
        return (_parse_event(line) for line in _split_lines(chunks) if line)
    if "json" in content_type:
        return _parse_json_body(chunks)
    if "html" in content_type:
        raise AttemptError("bad_reply", "it is a web page")
    return _parse_server_sent_events(chunks)


def parse_json_or_text(data: bytes) -> Any:
    """Return `data` parsed as JSON, or decoded as text if it is not valid JSON."""
    try:
        return _decode_json(data)
    except ValueError:
        text = data.decode(errors="replace")
    try:
        return json.loads(text)  # unlike msgspec, it accepts a lone surrogate
    except ValueError:
        return text


def _parse_json_body(chunks: Iterable[bytes]) -> Iterator[Json]:
    body = b"".join(chunks)
    yield _parse_event(b'{"data":%b}' % body if body.startswith(b"[") else body)  # a model list may be an array


def _parse_event(data: bytes) -> Json:
    event = parse_json_or_text(data)
    if isinstance(event, dict):
        return event
    if data.strip() == b"[DONE]":
        return DONE_EVENT
    raise AttemptError("interrupted", "it sent something that is not a JSON object")


def _split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return chain.from_iterable(_iter_line_batches(chunks))


def _iter_line_batches(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield the lines that each of `chunks` completes. Split bytes: `str` also splits at U+2028 and U+0085."""
    partial_line = bytearray()
    ended_with_cr = False
    for chunk in chunks:
        lines = (chunk.removeprefix(b"\n") if ended_with_cr else chunk).splitlines()
        ended_with_cr = chunk.endswith(b"\r")
        remainder = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if partial_line and lines:
            lines[0] = bytes(partial_line) + lines[0]
            partial_line.clear()
        partial_line += remainder
        yield lines
    yield [bytes(partial_line), b""]


def _parse_server_sent_events(chunks: Iterable[bytes]) -> Iterator[Json]:
    data = name = b""
    for line in _split_lines(chunks):
        if not line:
            if name == b"error":
                raise AttemptError.from_response(parse_json_or_text(data))
            if name == b"ping":
                yield _PING_EVENT
            elif data and not data.isspace():
                yield _parse_event(data)
            data = name = b""
            continue
        field, _, value = line.partition(b":")
        if field == b"data":
            data = b"%b\n%b" % (data, value) if data else value
        elif field == b"event":
            name = value.strip()
        elif not field:  # a comment, which servers send as a keep-alive
            yield _PING_EVENT


def _parse_aws_events(chunks: Iterable[bytes]) -> Iterator[Json]:
    """Yield each AWS event stream frame in `chunks` as `{event_type: payload}`."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _AWS_PRELUDE.size and len(buffer) >= (length := _AWS_PRELUDE.unpack_from(buffer)[0]):
            yield _parse_aws_frame(bytes(buffer[:length]))
            del buffer[:length]


def _parse_aws_frame(frame: bytes) -> Json:
    if len(frame) < _AWS_PRELUDE.size or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
        raise AttemptError("interrupted", "a frame failed its checksum")
    payload_start = _AWS_PRELUDE.size + _AWS_PRELUDE.unpack_from(frame)[1]
    headers = dict(_parse_aws_headers(frame[_AWS_PRELUDE.size : payload_start]))
    payload = parse_json_or_text(frame[payload_start:-4])
    if ":event-type" not in headers:
        raise AttemptError.from_response({"error": payload or headers.get(":error-message"), "headers": headers})
    return {headers[":event-type"]: payload}


def _parse_aws_headers(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the string headers in `data`, each a length-prefixed name, a type byte and a length-prefixed value."""
    while data:
        name_end = 1 + data[0]
        value_end = name_end + 3 + int.from_bytes(data[name_end + 1 : name_end + 3])
        yield data[1:name_end].decode(), data[name_end + 3 : value_end].decode()
        data = data[value_end:]
