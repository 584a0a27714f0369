"""Stores parsed skills and subagents on disk, so that a launch parses only the files that have changed."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from workbench.system.disk_cache import get_cache_file
from workbench.system.file_io import get_file_version, get_stable_ctime, read_file_or_empty, write_file

MIN_FILE_COUNT = 20  # fewer are parsed in less time than a cache saves


type _Entries = dict[bytes, tuple[tuple[int, ...], msgspec.Raw]]  # the version and the encoded value, by path


class ParseCache[ValueT]:
    """The values of type `value_type` that one scan of the workspace `root` needs. Call `save` after the scan."""

    def __init__(self, root: Path, value_type: type[ValueT], parse_file: Callable[[Path], ValueT]) -> None:
        self._file = get_cache_file("definitions", (str(root), value_type.__name__), ".msgpack")
        self._parse_file = parse_file
        self._decoder = msgspec.msgpack.Decoder(value_type, dec_hook=lambda _, path: Path(os.fsdecode(path)))
        self._parser_version = get_file_version(Path(parse_file.__code__.co_filename).stat())  # an upgrade changes it
        self._stored_entries: _Entries = {}
        self._used_entries: _Entries = {}
        with suppress(msgspec.DecodeError):
            self._stored_entries = msgspec.msgpack.decode(read_file_or_empty(self._file), type=_Entries)

    def load_value(self, path: Path, status: os.stat_result) -> ValueT:
        """Return the parsed content of `path`, whose current `status` decides whether the stored value is valid."""
        key, version = os.fsencode(path), (*self._parser_version, *get_file_version(status))
        if (entry := self._stored_entries.get(key)) and entry[0] == version:
            with suppress(msgspec.DecodeError):
                value = self._decoder.decode(entry[1])
                self._used_entries[key] = entry
                return value
        value = self._parse_file(path)
        if get_stable_ctime(status):
            with suppress(UnicodeError, OverflowError):
                self._used_entries[key] = version, msgspec.Raw(msgspec.msgpack.encode(value, enc_hook=os.fsencode))
        return value

    def save(self) -> None:
        if len(self._used_entries) >= MIN_FILE_COUNT and self._used_entries != self._stored_entries:
            with suppress(OSError, OverflowError):  # the cache is optional, so its directory may be read-only
                write_file(self._file, msgspec.msgpack.encode(self._used_entries), 0o600)
