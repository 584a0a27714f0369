"""Reads the rows of a JSON Lines transcript, which may be compressed with Zstandard."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from io import BufferedIOBase
from pathlib import Path
lazy from compression import zstd

from workbench.core.messages import Json
from workbench.system.file_io import open_regular_file, translate_os_errors

MAX_TRANSCRIPT_BYTES = 500_000_000  # after decompression
_TAIL_BYTES = 65_536


class RowReader:
    """Iterates over the JSON objects in `file`, and counts the other lines. Raises ToolError if it is unreadable."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.malformed_count = 0

    def __iter__(self) -> Iterator[Json]:
        with _open_transcript(self._file) as stream:
            yield from self._parse_lines(stream)

    def read_tail(self) -> list[Json]:
        """Return the rows in the last `_TAIL_BYTES` of the file, or all rows if it is compressed."""
        with _open_transcript(self._file) as stream:
            if self._file.suffix != ".zst":
                stream.seek(max(stream.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return list(self._parse_lines(stream))

    def _parse_lines(self, stream: BufferedIOBase) -> Iterator[Json]:
        remaining_bytes = MAX_TRANSCRIPT_BYTES
        try:
            while line := stream.readline(remaining_bytes + 1):
                if (remaining_bytes := remaining_bytes - len(line)) < 0:
                    raise OSError(f"it is larger than {MAX_TRANSCRIPT_BYTES // 10**6} MB")
                if row := parse_object(line.decode("utf-8-sig", "replace")):
                    yield row
                else:
                    self.malformed_count += bool(line.strip())
        except EOFError, zstd.ZstdError:  # the rest of a compressed file is missing or corrupt
            self.malformed_count += 1


def parse_object(text: str) -> Json | None:
    """Return the JSON object in `text`, or None if it is anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def get_object(row: Json, key: str) -> Json:
    """Return `row[key]` if it is an object, and otherwise an empty one."""
    return value if isinstance(value := row.get(key), dict) else {}


def get_objects(row: Json, key: str) -> list[Json]:
    """Return the objects in the array `row[key]`."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value := row.get(key), list) else []


def get_string(row: Json, key: str) -> str:
    """Return `row[key]` if it is a string, and otherwise an empty one."""
    return value if isinstance(value := row.get(key), str) else ""


def parse_timestamp(row: Json) -> float:
    """Return the `timestamp` of `row` in Unix seconds, or 0 if it is invalid."""
    with suppress(ValueError, OverflowError, OSError):
        return max(datetime.fromisoformat(get_string(row, "timestamp")).timestamp(), 0.0)
    return 0.0


@contextmanager
def _open_transcript(file: Path) -> Iterator[BufferedIOBase]:
    with translate_os_errors("read", str(file)), open_regular_file(file) as stream:
        yield zstd.ZstdFile(stream) if file.suffix == ".zst" else stream
