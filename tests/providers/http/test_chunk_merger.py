"""Merging chunks never changes what an HTTP parser reads from a response."""

from itertools import pairwise

import h11
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.providers.http.chunk_merger import ChunkMerger

CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HEADS = [CHUNKED_HEAD, b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 100 Continue\r\n\r\n" + CHUNKED_HEAD]
PAYLOADS = [b"a", b"data: {}\n\n", b"1\r\nx\r\n1\r\ny\r\n", b"0\r\n\r\n", b"z" * 40]
UNUSUAL_CHUNKS = [b"1;name=value\r\nq\r\n", b"2\r\nabc\r\n", b"no size\r\n", b"0\r\nTrailer: 1\r\n\r\n"]


def encode_chunk(payload):
    return b"%x\r\n%b\r\n" % (len(payload), payload)


def parse_response(data):
    """Return the body that h11 reads from `data`, and whether the response is complete, incomplete or invalid."""
    connection, body = h11.Connection(h11.CLIENT), b""
    connection.send(h11.Request(method="GET", target="/", headers=[("Host", "localhost")]))
    connection.receive_data(data)
    try:
        while (event := connection.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.EndOfMessage):
                return body, "complete"
            body += getattr(event, "data", b"")
    except h11.RemoteProtocolError:
        return body, "invalid"
    return body, "incomplete"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(HEADS),
    st.lists(st.sampled_from([*map(encode_chunk, PAYLOADS * 4), *UNUSUAL_CHUNKS]), min_size=3, max_size=12),
    st.sets(st.integers(1, 200), max_size=30),
)
def test_the_parsed_response_is_the_same_after_every_read(head, chunks, read_offsets):
    response = head + b"".join(chunks) + encode_chunk(b"")
    merger, merged = ChunkMerger(), b""
    for start, end in pairwise([0, *sorted(read_offsets), 10_000]):
        merged += merger.merge_chunks(response[start:end])
        assert parse_response(merged) == parse_response(response[:end])


def test_merging_continues_after_a_read_that_ends_at_any_offset():
    response = CHUNKED_HEAD + encode_chunk(b"first") + encode_chunk(b"a") * 3
    for offset in range(1, len(CHUNKED_HEAD + encode_chunk(b"first")) + 1):
        merger = ChunkMerger()
        merged = merger.merge_chunks(response[:offset]) + merger.merge_chunks(response[offset:])
        assert merged.endswith(b"aaa\r\n")
