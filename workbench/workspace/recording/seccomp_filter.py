"""The classic BPF program that selects the system calls to send to the supervisor."""

import errno
import os
import struct

from workbench.workspace.recording.syscalls import Architecture, Operation, Syscall

OPEN_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
INSTRUCTION = struct.Struct("HBBI")

_IO_URING_SETUP = 425
_X32_SYSCALL_BIT = 0x40000000
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16  # in struct seccomp_data
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06

_ALLOW = INSTRUCTION.pack(_RETURN, 0, 0, 0x7FFF0000)
_NOTIFY = INSTRUCTION.pack(_RETURN, 0, 0, 0x7FC00000)
_FAIL_WITH_ENOSYS = INSTRUCTION.pack(_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)


def compile_filter(architecture: Architecture) -> bytes:
    """Compile the filter for `architecture`.

    io_uring writes without a system call per file, so it is reported as absent, and programs use ordinary calls.
    A 32-bit program runs unrecorded; its opens are intercepted only so that the segment can report this.
    """
    native = _load_word(_NUMBER_OFFSET)
    for number, syscall in architecture.syscalls.items():
        native += _branch_if(_JUMP_IF_EQUAL, number, _compile_action(syscall))
    native += _branch_if(_JUMP_IF_EQUAL, _IO_URING_SETUP, _FAIL_WITH_ENOSYS)
    native += _branch_if(_JUMP_IF_ANY_BIT, _X32_SYSCALL_BIT, _FAIL_WITH_ENOSYS) + _ALLOW

    compat = _load_word(_NUMBER_OFFSET)
    for number in architecture.compat_open_numbers:
        compat += _branch_if(_JUMP_IF_EQUAL, number, _NOTIFY)

    return (
        _load_word(_ARCHITECTURE_OFFSET) + _branch_if(_JUMP_IF_EQUAL, architecture.audit_id, native) + compat + _ALLOW
    )


def _compile_action(syscall: Syscall) -> bytes:
    if syscall.operation is not Operation.OPEN or "flags" not in syscall.parameter_indexes:
        return _NOTIFY
    flags_offset = _ARGUMENTS_OFFSET + 8 * syscall.parameter_indexes["flags"]
    return _load_word(flags_offset) + _branch_if(_JUMP_IF_ANY_BIT, OPEN_WRITE_FLAGS, _NOTIFY) + _ALLOW


def _load_word(offset: int) -> bytes:
    return INSTRUCTION.pack(_LOAD, 0, 0, offset)


def _branch_if(jump_code: int, operand: int, body: bytes) -> bytes:
    return INSTRUCTION.pack(jump_code, 0, len(body) // INSTRUCTION.size, operand) + body
