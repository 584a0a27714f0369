"""The C library, for the Linux interfaces that the standard library does not wrap."""

import ctypes
import os

LIBC = ctypes.CDLL(None, use_errno=True)


def check_result(result: int) -> int:
    """Return the `result` of a `LIBC` function, or raise `OSError` for errno if it is negative."""
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
    return result


def enable_process_option(option: int) -> None:
    """Set the boolean prctl(2) `option` for the calling process."""
    check_result(LIBC.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))
