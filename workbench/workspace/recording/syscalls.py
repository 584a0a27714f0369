"""The system calls that can change a file, and their numbers on each supported architecture."""

from enum import Enum, auto
from typing import NamedTuple


class Operation(Enum):
    OPEN = auto()
    TRUNCATE = auto()
    CHMOD = auto()
    CREATE = auto()  # a symlink or a special file
    MKDIR = auto()
    LINK = auto()
    REMOVE = auto()
    RENAME = auto()


class Syscall(NamedTuple):
    name: str
    operation: Operation
    parameter_indexes: dict[str, int]


class Architecture(NamedTuple):
    audit_id: int
    seccomp_number: int
    compat_open_numbers: tuple[int, ...]  # open and openat in the 32-bit ABI
    syscalls: dict[int, Syscall]


# Name, operation, x86-64 number, ARM64 number, leading parameters. "_" is a parameter that is not read.
_SYSCALL_TABLE = (
    ("open", Operation.OPEN, 2, None, "path flags"),
    ("creat", Operation.OPEN, 85, None, "path"),
    ("openat", Operation.OPEN, 257, 56, "dirfd path flags"),
    ("openat2", Operation.OPEN, 437, 437, "dirfd path how"),
    ("truncate", Operation.TRUNCATE, 76, 45, "path"),
    ("chmod", Operation.CHMOD, 90, None, "path"),
    ("fchmod", Operation.CHMOD, 91, 52, "dirfd"),
    ("fchmodat", Operation.CHMOD, 268, 53, "dirfd path"),
    ("fchmodat2", Operation.CHMOD, 452, 452, "dirfd path _ flags"),
    ("symlink", Operation.CREATE, 88, None, "_ path"),
    ("symlinkat", Operation.CREATE, 266, 36, "_ dirfd path"),
    ("mknod", Operation.CREATE, 133, None, "path"),
    ("mknodat", Operation.CREATE, 259, 33, "dirfd path"),
    ("mkdir", Operation.MKDIR, 83, None, "path"),
    ("mkdirat", Operation.MKDIR, 258, 34, "dirfd path"),
    ("link", Operation.LINK, 86, None, "source_path path"),
    ("linkat", Operation.LINK, 265, 37, "source_dirfd source_path dirfd path flags"),
    ("unlink", Operation.REMOVE, 87, None, "path"),
    ("rmdir", Operation.REMOVE, 84, None, "path"),
    ("unlinkat", Operation.REMOVE, 263, 35, "dirfd path"),
    ("rename", Operation.RENAME, 82, None, "source_path path"),
    ("renameat", Operation.RENAME, 264, 38, "source_dirfd source_path dirfd path"),
    ("renameat2", Operation.RENAME, 316, 276, "source_dirfd source_path dirfd path flags"),
)


def _index_syscalls(column: int) -> dict[int, Syscall]:
    return {
        number: Syscall(name, operation, {parameter: index for index, parameter in enumerate(parameters.split())})
        for name, operation, *numbers, parameters in _SYSCALL_TABLE
        if (number := numbers[column]) is not None
    }


ARCHITECTURES = {
    "x86_64": Architecture(0xC000003E, 317, (5, 295), _index_syscalls(0)),
    "aarch64": Architecture(0xC00000B7, 277, (5, 322), _index_syscalls(1)),
}
