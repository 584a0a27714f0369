"""The step that a command's process performs between fork and exec in order to be recorded."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Collection

from workbench.workspace.recording.libc import LIBC, check_result, enable_process_option
from workbench.workspace.recording.seccomp_filter import INSTRUCTION, compile_filter
from workbench.workspace.recording.syscalls import ARCHITECTURES, Operation

_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_FLAG_SPEC_ALLOW = 1 << 2  # older kernels otherwise slow the process with speculation mitigations
_FLAG_NEW_LISTENER = 1 << 3
_FLAG_WAIT_KILLABLE_RECV = 1 << 5  # a signal cannot interrupt a call that the supervisor has received


def attach_recorder(descriptor: int, operations: Collection[Operation] | None = None) -> None:
    """Install the filter, send its listener over the socket `descriptor`, and close both.

    Every later write call of this process and its descendants waits for the supervisor. Raises `OSError` on failure.
    With `operations`, only the calls that perform those do.
    """
    with socket.socket(fileno=descriptor) as channel:
        listener = _install_filter(operations)
        try:
            socket.send_fds(channel, [b"true"], [listener])  # a JSON message, as in protocol.py
        finally:
            os.close(listener)


def _install_filter(operations: Collection[Operation] | None) -> int:
    machine = os.uname().machine
    if machine not in ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"the {machine} architecture is not supported")
    architecture = ARCHITECTURES[machine]
    if operations:
        syscalls = {number: call for number, call in architecture.syscalls.items() if call.operation in operations}
        architecture = architecture._replace(syscalls=syscalls, compat_open_numbers=())
    program = compile_filter(architecture)
    instructions = ctypes.create_string_buffer(program)
    sock_fprog = struct.pack("HP", len(program) // INSTRUCTION.size, ctypes.addressof(instructions))
    flags = _FLAG_SPEC_ALLOW | _FLAG_NEW_LISTENER | _FLAG_WAIT_KILLABLE_RECV
    enable_process_option(_PR_SET_NO_NEW_PRIVS)
    arguments = map(ctypes.c_long, (architecture.seccomp_number, _SET_MODE_FILTER, flags))
    return check_result(LIBC.syscall(*arguments, sock_fprog))
