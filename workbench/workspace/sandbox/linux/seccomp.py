"""A seccomp filter for what namespaces do not block: a socket file on a read-only mount still accepts connections."""

import errno
import struct

from msgspec import Struct


class _SyscallNumbers(Struct, frozen=True):
    architecture: int
    socket: int
    socketpair: int
    keyring: tuple[int, ...]  # add_key, request_key, keyctl


SYSCALLS_BY_MACHINE = {
    "x86_64": _SyscallNumbers(0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": _SyscallNumbers(0xC00000B7, 198, 199, (217, 218, 219)),
}
_IO_URING_SETUP = 425  # a ring opens sockets without calling `socket`
_X32_SYSCALL_BIT = 0x40000000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_SOCK_STREAM, _SOCK_SEQPACKET, _TYPE_MASK = 1, 5, 0xF

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_SYSCALL_OFFSET, _ARCHITECTURE_OFFSET, _ARG0_OFFSET, _ARG1_OFFSET = 0, 4, 16, 24  # offsets in the kernel's seccomp_data
_ALLOW, _RET_ERRNO = 0x7FFF0000, 0x00050000

_BpfProgram = list[bytes]


def compile_filter(machine: str, unix_sockets: bool) -> bytes:
    """Return a classic BPF program for `machine` that allows only socket families confined by a network namespace."""
    syscalls = SYSCALLS_BY_MACHINE[machine]
    allow, return_enosys = _emit_instruction(_RETURN, _ALLOW), _emit_instruction(_RETURN, _RET_ERRNO | errno.ENOSYS)
    families = [_AF_INET, _AF_INET6, _AF_NETLINK, *([_AF_UNIX] if unix_sockets else [])]
    # One half of a datagram pair can send to any socket file.
    pair = (
        _emit_instruction(_LOAD, _ARG1_OFFSET)
        + _emit_instruction(_AND, _TYPE_MASK)
        + _emit_allowlist([_SOCK_STREAM, _SOCK_SEQPACKET])
    )
    native = [
        *_emit_instruction(_LOAD, _SYSCALL_OFFSET),
        *_emit_branch(_IF_AT_LEAST, _X32_SYSCALL_BIT, return_enosys),
        *(
            step
            for call in (_IO_URING_SETUP, *syscalls.keyring)
            for step in _emit_branch(_IF_EQUAL, call, return_enosys)
        ),
        *_emit_branch(_IF_EQUAL, syscalls.socket, _emit_instruction(_LOAD, _ARG0_OFFSET) + _emit_allowlist(families)),
        *_emit_branch(_IF_EQUAL, syscalls.socketpair, allow if unix_sockets else pair),
        *allow,
    ]
    return b"".join(
        _emit_instruction(_LOAD, _ARCHITECTURE_OFFSET)
        + _emit_branch(_IF_EQUAL, syscalls.architecture, native)
        + return_enosys
    )


def _emit_allowlist(values: list[int]) -> _BpfProgram:
    allowed = [step for value in values for step in _emit_branch(_IF_EQUAL, value, _emit_instruction(_RETURN, _ALLOW))]
    return allowed + _emit_instruction(_RETURN, _RET_ERRNO | errno.EAFNOSUPPORT)


def _emit_branch(test: int, value: int, then: _BpfProgram) -> _BpfProgram:
    return _emit_instruction(test, value, skip_if_false=len(then)) + then


def _emit_instruction(code: int, value: int, skip_if_false: int = 0) -> _BpfProgram:
    return [struct.pack("HBBI", code, 0, skip_if_false, value)]
