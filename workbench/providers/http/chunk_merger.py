"""Merges the HTTP/1.1 chunks that arrive in one socket read.

Servers send one chunk for each token, and h11, httpcore and httpx spend more time on a chunk than it takes to parse its
event. They still parse and validate the response: input that is not a plain, complete chunk passes through unchanged.
"""

import re
from collections.abc import Callable

_HEAD_END = b"\r\n\r\n"
_CHUNKED_HEAD_PATTERN = re.compile(rb"HTTP/1\.1 200 .*\r\ntransfer-encoding: *chunked\r\n", re.IGNORECASE | re.DOTALL)
_SIZE_LINE_PATTERN = re.compile(rb"([0-9a-fA-F]{1,8})\r\n")
_PARTIAL_SIZE_LINE_PATTERN = re.compile(rb"[0-9a-fA-F]{0,8}\r?")


class ChunkMerger:
    """Rewrites the reads of one response to an equivalent byte stream with fewer chunks. It never delays a byte."""

    def __init__(self) -> None:
        self._process: Callable[[bytes], bytes] = self._process_head
        self._partial = b""  # the start of the head or of a size line, which an earlier call has already returned
        self._remaining_length = 0  # of a chunk that began in an earlier read, including its final CRLF

    def merge_chunks(self, data: bytes) -> bytes:
        """Return `data`, the next read of the response, with its run of complete chunks replaced by one chunk."""
        return self._process(data)

    def _process_head(self, data: bytes) -> bytes:
        head, separator, body = (self._partial + data).partition(_HEAD_END)
        if not separator:
            self._partial = head
            return data
        self._partial = b""
        self._process = self._process_body if _CHUNKED_HEAD_PATTERN.match(head + separator) else bytes
        return data[: len(data) - len(body)] + self._process(body)

    def _process_body(self, data: bytes) -> bytes:
        if self._partial:
            self._start_chunk(self._partial + data, returned_length=len(self._partial))
            return self._process(data) if self._remaining_length else data
        start = position = self._remaining_length
        if start >= len(data):
            self._remaining_length -= len(data)
            return data
        payloads = []
        while (line := _SIZE_LINE_PATTERN.match(data, position)) and (size := int(line[1], 16)):
            end = line.end() + size
            if not data.startswith(b"\r\n", end):
                break
            payloads.append(data[line.end() : end])
            position = end + 2
        self._start_chunk(data[position:], returned_length=len(data) - position)
        if len(payloads) < 2:
            return data
        payload = b"".join(payloads)
        return b"%b%x\r\n%b\r\n%b" % (data[:start], len(payload), payload, data[position:])

    def _start_chunk(self, data: bytes, returned_length: int) -> None:
        """Track the chunk at the start of `data`. Stop merging at the last chunk, an extension or a syntax error."""
        self._partial, self._remaining_length = b"", 0
        line = _SIZE_LINE_PATTERN.match(data)
        if line and (size := int(line[1], 16)) and (length := line.end() + size + 2) > returned_length:
            self._remaining_length = length - returned_length
        elif _PARTIAL_SIZE_LINE_PATTERN.fullmatch(data):
            self._partial = data
        else:
            self._process = bytes
