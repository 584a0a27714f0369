"""Tunes memory management. The garbage collector is disabled during start-up, which creates no garbage."""

import gc
import sys
lazy import ctypes

# Drawing a frame allocates thousands of short-lived objects, which reference counting frees without a collection.
_YOUNG_GENERATION_THRESHOLD = 20_000


def freeze_and_enable_gc() -> None:
    """Enable the garbage collector, and exclude all existing objects from future collections."""
    gc.freeze()
    gc.set_threshold(_YOUNG_GENERATION_THRESHOLD)
    gc.enable()


def release_free_memory() -> None:
    """Return freed heap pages to the operating system. glibc keeps them unless asked; musl has no such function."""
    if sys.platform == "linux" and (trim_heap := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim_heap(ctypes.c_size_t(0))
