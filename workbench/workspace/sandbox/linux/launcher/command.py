"""Starts one command, inside or outside the sandbox."""

import os
import signal
import socket
from collections.abc import Sequence
from typing import NoReturn

from workbench.workspace.sandbox.linux.launcher import mounts, namespaces
from workbench.workspace.sandbox.linux.launcher.monitor import FilesystemMonitor
from workbench.workspace.sandbox.linux.launcher.privileges import drop_privileges
from workbench.workspace.sandbox.linux.launcher.protocol import (
    Isolation,
    RunCommand,
    Succeeded,
    TmpfsMount,
    send_message,
)
from workbench.workspace.sandbox.linux.launcher.renames import RenameAssistant
from workbench.workspace.sandbox.linux.launcher.supervisor import Supervisor
from workbench.workspace.sandbox.linux.launcher.syscalls import call_libc

_PR_SET_PDEATHSIG = 1
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_LOOPBACK_HOSTS = "localhost,127.0.0.1,::1"


def run_command(channel: socket.socket, request: RunCommand, descriptors: Sequence[int]) -> None:
    """Start the command, reply, and supervise it until all its processes have exited."""
    output, *other_descriptors = descriptors
    hook_descriptors = other_descriptors[: request.hook_descriptor_count]
    listeners, monitor = [], FilesystemMonitor()
    if isolation := request.isolation:
        _enter_sandbox(channel, request, isolation, descriptors)
        mounts.apply_guards(isolation.guards, monitor)
        monitor.record_initial_entries(mount.target for mount in request.mounts if isinstance(mount, TmpfsMount))
        if isolation.has_proxy:
            listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
            variables = _build_proxy_variables(listener.getsockname()[1])
            request = request._replace(environment={**request.environment, **variables})
            listeners.append(listener.detach())
    elif request.mounts:
        namespaces.unshare_user_and_mounts()
        mounts.apply_mounts(request.mounts)
    supervisor = Supervisor(channel, isolation is not None, monitor)
    assistant = RenameAssistant(isolation.trial_mount_points) if isolation and isolation.trial_mount_points else None
    if assistant:
        request = request._replace(pre_exec_hook=request.pre_exec_hook or assistant.attach_command)
    pid = _spawn_command(request, output, hook_descriptors)
    if assistant:
        assistant.start_serving()
    try:
        send_message(channel, Succeeded(), listeners)
    finally:
        for descriptor in (output, *hook_descriptors, *listeners):
            os.close(descriptor)
        result = supervisor.supervise_command(pid)
    send_message(channel, result)


def _enter_sandbox(
    channel: socket.socket, request: RunCommand, isolation: Isolation, descriptors: Sequence[int]
) -> None:
    """Return as the init process of a new PID namespace. The calling process only waits for it."""
    namespace_index = 1 + request.hook_descriptor_count
    namespaces.enter_namespaces(descriptors[namespace_index:])
    os.unshare(os.CLONE_NEWNS | os.CLONE_NEWIPC | os.CLONE_NEWPID)
    if init_pid := os.fork():
        for descriptor in (channel.detach(), *descriptors[:namespace_index]):
            os.close(descriptor)
        os.waitpid(init_pid, 0)
        os._exit(0)
    call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
    if isolation.has_private_network:
        namespaces.unshare_network()
    mounts.build_sandbox_filesystem(request.mounts)


def _build_proxy_variables(port: int) -> dict[str, str]:
    variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {"no_proxy": _LOOPBACK_HOSTS}
    upper_case_variables = {name.upper(): value for name, value in variables.items()}
    return variables | upper_case_variables | {"NODE_USE_ENV_PROXY": "1"}


def _spawn_command(request: RunCommand, output: int, hook_descriptors: Sequence[int]) -> int:
    """Return the command's process id once `exec` has succeeded."""
    error_reader, error_writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _exec_command(request, output, hook_descriptors)
        except Exception as error:
            os.write(error_writer, os.fsencode(str(error) or repr(error)))
        finally:
            os._exit(127)
    os.close(error_writer)
    with open(error_reader, "rb") as pipe:
        if reason := pipe.read():
            raise ChildProcessError(os.fsdecode(reason))
    return pid


def _exec_command(request: RunCommand, output: int, hook_descriptors: Sequence[int]) -> NoReturn:
    os.setsid()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(request.working_directory)
    if request.isolation:
        drop_privileges(request.isolation.seccomp_filter, request.isolation.use_landlock)
    if request.pre_exec_hook:
        request.pre_exec_hook(*hook_descriptors)
    os.execve(request.arguments[0], list(request.arguments), request.environment)
