"""JSON messages, with optional descriptors, over Unix sockets that preserve message boundaries."""

import json
import socket
from collections.abc import Sequence
from typing import Any

_MAX_MESSAGE_BYTES = 1 << 18
_MAX_DESCRIPTOR_COUNT = 3


def create_channel() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send_message(channel: socket.socket, message: object, descriptors: Sequence[int] = ()) -> bool:
    """Send `message` and `descriptors`. Return False if the peer has closed `channel`."""
    try:
        socket.send_fds(channel, [json.dumps(message).encode()], descriptors)
    except ConnectionError:
        return False
    return True


def receive_message(channel: socket.socket) -> tuple[Any, list[int]]:
    """Return the next message and its descriptors. The message is None if the peer has closed `channel`."""
    try:
        data, descriptors, _, _ = socket.recv_fds(channel, _MAX_MESSAGE_BYTES, _MAX_DESCRIPTOR_COUNT)
    except ConnectionError:
        return None, []
    return json.loads(data or b"null"), descriptors
