"""Keeps values on disk that take a slow import to compute."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from workbench.system.file_io import write_file
from workbench.system.paths import get_cache_directory


def get_cache_file(category: str, key: object, suffix: str) -> Path:
    return get_cache_directory() / category / (hashlib.sha256(ascii(key).encode()).hexdigest()[:24] + suffix)


def load_cached[Value](
    category: str,
    key: object,
    value_type: type[Value],
    compute: Callable[[], Value],
    is_expired: Callable[[Value], bool] = lambda _: False,
) -> Value:
    """Return the value stored in `category` for `key`, or else call `compute` and store its result.

    `key` must include all that the value depends on, and have the same `repr` in every process.
    """
    path = get_cache_file(category, key, ".json")
    with suppress(OSError, ValueError):
        if not is_expired(cached := msgspec.json.decode(path.read_bytes(), type=value_type)):
            return cached
    value = compute()
    with suppress(OSError):  # the cache is optional, so the directory may be read-only
        write_file(path, msgspec.json.encode(value))
    return value
