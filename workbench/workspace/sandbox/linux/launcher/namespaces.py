"""Creates and enters namespaces."""

import fcntl
import os
import socket
import struct
from collections.abc import Sequence

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_NAMESPACE_NAMES = ("user", "net", "mnt")


def unshare_user_and_mounts() -> None:
    """Gain the capabilities to mount in a new user namespace, keeping the same user and group ids."""
    id_maps = {
        "setgroups": "deny",
        "uid_map": f"{os.geteuid()} {os.geteuid()} 1",
        "gid_map": f"{os.getegid()} {os.getegid()} 1",
    }
    try:
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
    except OSError as error:
        raise OSError(error.errno, error.strerror, "create a user namespace") from None
    for name, content in id_maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(content.encode())


def unshare_network() -> None:
    """Move to a new network namespace, which has a loopback interface and no route out."""
    os.unshare(os.CLONE_NEWNET)
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def open_namespaces() -> list[int]:
    """Return descriptors that keep the current namespaces alive, in the order in which they must be entered."""
    return [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in _NAMESPACE_NAMES]


def enter_namespaces(descriptors: Sequence[int]) -> None:
    if len(descriptors) != len(_NAMESPACE_NAMES):
        raise ValueError("The sandbox is closed.")
    for descriptor in descriptors:
        os.setns(descriptor)
        os.close(descriptor)
