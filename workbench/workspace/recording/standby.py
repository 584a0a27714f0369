"""A process that keeps recorded processes working if the supervisor dies.

Once the last listener descriptor is closed, every intercepted call fails with ENOSYS. The standby holds a duplicate
of each listener and, after the supervisor's death, lets all calls execute unrecorded.
"""

import select
import socket
from threading import Thread

from workbench.workspace.recording.listener import Listener
from workbench.workspace.recording.protocol import receive_message


def run_standby(channel: socket.socket) -> None:
    """Collect listeners from `channel` until it closes, then serve them until their processes exit."""
    threads = [Thread(target=listener.allow_remaining_calls) for listener in _collect_listeners(channel)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _collect_listeners(channel: socket.socket) -> list[Listener]:
    listeners: dict[int, Listener] = {}
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            if descriptor in listeners:
                poller.unregister(descriptor)
                listeners.pop(descriptor).close()
            elif descriptors := receive_message(channel)[1]:
                listeners[descriptors[0]] = Listener(*descriptors)
                poller.register(descriptors[0], select.POLLHUP)
            else:
                return list(listeners.values())
