"""The launcher's main loop: receives a channel, and forks a process to serve the request on it."""

import importlib
import os
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from workbench.workspace.sandbox.linux.launcher import namespaces, protocol
from workbench.workspace.sandbox.linux.launcher.command import run_command
from workbench.workspace.sandbox.linux.launcher.mounts import apply_mounts
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree


def serve_requests(control_descriptor: str, state_directory: str, *preloaded_modules: str) -> None:
    """Serve until the control socket closes, as it does even if the workbench is killed. Then clean up."""
    for module in preloaded_modules:
        importlib.import_module(module)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the children
    control_socket = socket.socket(fileno=int(control_descriptor))
    while descriptors := socket.recv_fds(control_socket, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            if os.fork() == 0:
                try:
                    control_socket.close()
                    _serve_channel(channel)
                finally:
                    os._exit(0)

    with suppress(ChildProcessError):
        os.wait()  # with SIGCHLD ignored, this waits for all children
    remove_tree(state_directory)


def _serve_channel(channel: socket.socket) -> None:
    channel.set_inheritable(False)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        request, descriptors = protocol.receive_message(channel)
        if isinstance(request, protocol.RunCommand):
            run_command(channel, request, descriptors)
        else:
            protocol.send_message(channel, protocol.Succeeded(), _open_descriptors(request, descriptors))
    except Exception as error:
        protocol.send_message(channel, protocol.Failed(str(error)))


def _open_descriptors(request: object, namespace_descriptors: Sequence[int]) -> list[int]:
    match request:
        case protocol.CreateNamespaces(mounts):
            namespaces.unshare_user_and_mounts()
            namespaces.unshare_network()
            apply_mounts(mounts)
            return namespaces.open_namespaces()
        case protocol.OpenSocket(family):
            namespaces.enter_namespaces(namespace_descriptors)
            return [socket.socket(family).detach()]
        case protocol.OpenSocketTables():
            namespaces.enter_namespaces(namespace_descriptors)
            return [os.open(path, os.O_RDONLY) for path in ("/proc/net/tcp", "/proc/net/tcp6") if os.path.exists(path)]
    raise ValueError(f"Unknown request: {request!r}")
