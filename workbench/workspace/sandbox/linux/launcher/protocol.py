"""The messages between the workbench and the launcher. Each request has its own socket, called its channel."""

import os
import pickle
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_HEADER_BYTES = 4
_MAX_DESCRIPTORS = 16

type PreExecHook = Callable[..., None]  # takes one argument for each of its descriptors


class BindMount(NamedTuple):
    target: str
    source: str
    is_writable: bool = False


class OverlayMount(NamedTuple):
    target: str
    lower_directories: Sequence[str]  # topmost first
    upper_directory: str
    work_directory: str


class TmpfsMount(NamedTuple):
    target: str


class Mask(NamedTuple):
    """Replaces `target` with a read-only entry of the same type. It is unreadable if `content` is None."""

    target: str
    content: bytes | None = None
    children: Sequence[Mask] = ()  # the only files in a readable directory


class Pin(NamedTuple):
    """Makes `target` a mount point, which cannot be renamed, replaced or removed."""

    target: str
    is_read_only: bool = True


type Mount = BindMount | OverlayMount | TmpfsMount
type Guard = Mask | Pin


class Isolation(NamedTuple):
    guards: Sequence[Guard]
    seccomp_filter: bytes
    use_landlock: bool
    has_private_network: bool
    has_proxy: bool
    trial_mount_points: Sequence[str] = ()  # of the overlays whose writes are reviewed


class CreateNamespaces(NamedTuple):
    """The reply carries descriptors for a user, a network and a mount namespace, in that order."""

    mounts: Sequence[Mount]


class OpenSocket(NamedTuple):
    """Carries the namespaces. The reply carries an unconnected TCP socket in them."""

    family: int


class OpenSocketTables(NamedTuple):
    """Carries the namespaces. The reply carries their `/proc/net/tcp` and `/proc/net/tcp6`."""


class RunCommand(NamedTuple):
    """Carries the output pipe, then the hook's descriptors, then the namespaces if `isolation` is set."""

    arguments: Sequence[str]
    working_directory: str
    environment: Mapping[str, str]
    mounts: Sequence[Mount]
    isolation: Isolation | None
    pre_exec_hook: PreExecHook | None
    hook_descriptor_count: int


class AddGuards(NamedTuple):
    guards: Sequence[Guard]


class Succeeded(NamedTuple):
    """In reply to `RunCommand`, carries the proxy's listening socket if one was requested."""


class Failed(NamedTuple):
    reason: str


class Exited(NamedTuple):
    exit_status: int | None  # None if the command was stopped
    had_orphans: bool  # whether it exited and left processes, which were then terminated
    opened_masks: Sequence[str] = ()  # the blank ones
    discarded_paths: Sequence[str] = ()  # created in a `TmpfsMount`


def send_message(channel: socket.socket, message: object, descriptors: Sequence[int] = ()) -> None:
    payload = pickle.dumps(message)
    socket.send_fds(channel, [len(payload).to_bytes(_HEADER_BYTES)], descriptors)
    channel.sendall(payload)


def receive_message(channel: socket.socket) -> tuple[object, list[int]]:
    """Return the next message and its descriptors. The message is None once the peer has closed `channel`."""
    try:
        header, descriptors, _, _ = socket.recv_fds(channel, _HEADER_BYTES, _MAX_DESCRIPTORS)
        payload, size = b"", int.from_bytes(header)
        while len(payload) < size and (chunk := channel.recv(size - len(payload))):
            payload += chunk
    except ConnectionResetError:
        return None, []
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return pickle.loads(payload) if header and len(payload) == size else None, descriptors
