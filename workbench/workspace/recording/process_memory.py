"""Read the arguments of a system call from the memory of the calling thread."""

import ctypes
import errno
import mmap
import os

from workbench.workspace.recording.libc import LIBC, check_result

_PATH_MAX = 4096
_ONE_VECTOR, _NO_FLAGS = ctypes.c_ulong(1), ctypes.c_ulong(0)


class MemoryReader:
    """Reuses one buffer, so each supervisor thread needs its own instance."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PATH_MAX)
        self._view = memoryview(self._buffer)
        self._local_vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _PATH_MAX)
        self._remote_vector = (ctypes.c_size_t * 2)()

    def read_bytes(self, thread_id: int, address: int, size: int) -> bytes:
        self._remote_vector[0], self._remote_vector[1] = address, size
        byte_count = check_result(
            LIBC.process_vm_readv(
                thread_id, self._local_vector, _ONE_VECTOR, self._remote_vector, _ONE_VECTOR, _NO_FLAGS
            )
        )
        return self._view[:byte_count].tobytes()

    def read_path(self, thread_id: int, address: int) -> str:
        """Read the NUL-terminated path at `address`, page by page, since the next page may be unmapped."""
        data = b""
        while (end := data.find(0)) < 0:
            if len(data) >= _PATH_MAX:
                raise OSError(errno.ENAMETOOLONG, f"no path ends within {_PATH_MAX} bytes of address {address:#x}")
            start = address + len(data)
            data += self.read_bytes(thread_id, start, min(_PATH_MAX, mmap.PAGESIZE - start % mmap.PAGESIZE))
        return os.fsdecode(data[:end])
