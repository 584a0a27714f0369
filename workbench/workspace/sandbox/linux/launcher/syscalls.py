"""The system calls that `os` lacks. Those called by number have the same number on x86-64 and ARM64."""

import ctypes
import os
import struct

AT_FDCWD = -100

_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _MOUNT_SETATTR = 428, 429, 430, 431, 432, 442
_OPENAT2 = 437
_RESOLVE_NO_SYMLINKS = 4
_AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH, _AT_RECURSIVE = 0x100, 0x1000, 0x8000
_OPEN_TREE_CLONE = _FSOPEN_CLOEXEC = _FSMOUNT_CLOEXEC = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_FSCONFIG_SET_FLAG, _FSCONFIG_SET_STRING, _FSCONFIG_CMD_CREATE = 0, 1, 6
_MOUNT_ATTR_RDONLY, _MOUNT_ATTR_NOSUID, _MOUNT_ATTR_NODEV = 1, 2, 4
_MS_PRIVATE = 1 << 18

_libc = ctypes.CDLL(None, use_errno=True)


def call_libc(function: str, *arguments: int | str | bytes | None, context: str = "") -> int:
    """Call `function`. On failure, raise an `OSError` whose file name is `context` or `function`."""
    encoded = [os.fsencode(value) if isinstance(value, str) else value for value in arguments]
    result: int = getattr(_libc, function)(*(ctypes.c_long(v) if isinstance(v, int) else v for v in encoded))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), context or function)
    return result


def reject_symlinks(path: str) -> None:
    """Raise `OSError` if any component of `path` is a symlink."""
    options = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    os.close(call_libc("syscall", _OPENAT2, AT_FDCWD, path, options, len(options), context=f"mount point {path}"))


def clone_mount(path: str) -> int:
    """Return a detached recursive bind mount of `path`, without following a final symlink."""
    flags = _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_RECURSIVE | _AT_SYMLINK_NOFOLLOW
    return call_libc("syscall", _OPEN_TREE, AT_FDCWD, path, flags, context=f"bind {path}")


def create_mount(filesystem: str, **options: str | None) -> int:
    """Return a detached mount of a new `filesystem`. An option whose value is None is a flag."""
    context = f"mount {filesystem}"
    descriptor = call_libc("syscall", _FSOPEN, filesystem, _FSOPEN_CLOEXEC, context=context)
    try:
        for name, value in options.items():
            command = _FSCONFIG_SET_FLAG if value is None else _FSCONFIG_SET_STRING
            call_libc("syscall", _FSCONFIG, descriptor, command, name, value, 0, context=f"{context} -o {name}")
        call_libc("syscall", _FSCONFIG, descriptor, _FSCONFIG_CMD_CREATE, None, None, 0, context=context)
        return call_libc("syscall", _FSMOUNT, descriptor, _FSMOUNT_CLOEXEC, _MOUNT_ATTR_NOSUID, context=context)
    finally:
        os.close(descriptor)


def attach_mount(mount: int, target: str) -> None:
    """Attach the detached `mount` at `target`, without following a final symlink, and close it."""
    try:
        call_libc(
            "syscall", _MOVE_MOUNT, mount, "", AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH, context=f"mount {target}"
        )
    finally:
        os.close(mount)


def set_read_only(mount: int, path: str = "") -> None:
    """Forbid writes and device access in a mount and its submounts."""
    _set_attributes(mount, path, _MOUNT_ATTR_RDONLY | _MOUNT_ATTR_NOSUID | _MOUNT_ATTR_NODEV, 0)


def disable_propagation() -> None:
    """Keep mounts that the host makes later, which would be writable, out of this mount namespace."""
    _set_attributes(AT_FDCWD, "/", 0, _MS_PRIVATE)


def _set_attributes(mount: int, path: str, flags: int, propagation: int) -> None:
    attributes = struct.pack("4Q", flags, 0, propagation, 0)
    lookup_flags = _AT_EMPTY_PATH | _AT_RECURSIVE
    call_libc(
        "syscall", _MOUNT_SETATTR, mount, path, lookup_flags, attributes, len(attributes), context="mount_setattr"
    )
