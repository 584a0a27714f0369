"""The irreversible restrictions that a sandboxed command gets just before `exec`."""

import ctypes
import os
import struct

from workbench.workspace.sandbox.linux.launcher.syscalls import call_libc

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8
_CAPABILITY_VERSION_3 = 0x20080522

_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_GET_VERSION = _LANDLOCK_RULE_PATH_BENEATH = 1
_LANDLOCK_MIN_SOCKET_FILE_ABI = 9
_ACCESS_RESOLVE_UNIX = 1 << 16
_ACCESS_REFER = 1 << 13  # renames between directories, which any ruleset forbids unless a rule allows them


def can_restrict_socket_files() -> bool:
    """Return whether Landlock can tell a command's own Unix socket files from the host's."""
    try:
        return call_libc("syscall", _LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_GET_VERSION) >= (
            _LANDLOCK_MIN_SOCKET_FILE_ABI
        )
    except OSError:
        return False


def drop_privileges(seccomp_filter: bytes, use_landlock: bool) -> None:
    call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # also keeps root from regaining capabilities on `exec`
    call_libc("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    if use_landlock:
        _restrict_socket_files()
    instructions = ctypes.create_string_buffer(seccomp_filter)
    program = struct.pack("HP", len(seccomp_filter) // _BPF_INSTRUCTION_BYTES, ctypes.addressof(instructions))
    call_libc("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, context="seccomp")


def _restrict_socket_files() -> None:
    handled_access = struct.pack("Q", _ACCESS_RESOLVE_UNIX | _ACCESS_REFER)
    ruleset = call_libc("syscall", _LANDLOCK_CREATE_RULESET, handled_access, len(handled_access), 0, context="landlock")
    rule = struct.pack("=Qi", _ACCESS_REFER, os.open("/", os.O_PATH))
    call_libc("syscall", _LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_RULE_PATH_BENEATH, rule, 0, context="landlock")
    call_libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0, context="landlock")
