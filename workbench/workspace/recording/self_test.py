"""A program that intercepts one call of a child process and reads its path. On failure it prints the reason."""

import os
import select
import sys
from contextlib import suppress

from workbench.workspace.recording.attach import attach_recorder
from workbench.workspace.recording.listener import Listener
from workbench.workspace.recording.process_memory import MemoryReader
from workbench.workspace.recording.protocol import create_channel, receive_message
from workbench.workspace.recording.syscalls import ARCHITECTURES


def run_self_test() -> None:
    parent_end, child_end = create_channel()
    if os.fork() == 0:
        try:
            attach_recorder(child_end.detach())
        except OSError as error:
            sys.exit(f"seccomp user notification (Linux 5.19 or later) is unavailable: {error.strerror}")
        with suppress(OSError):
            os.open(os.devnull, os.O_WRONLY)
        os._exit(0)
    child_end.close()
    if not (descriptors := receive_message(parent_end)[1]):
        sys.exit(1)
    listener = Listener(descriptors[0])
    select.select([listener.descriptor], [], [])
    if (notification := listener.receive_call()) is None:
        sys.exit("the intercepted call could not be received")
    syscall = ARCHITECTURES[os.uname().machine].syscalls[notification.syscall_number]
    try:
        MemoryReader().read_path(notification.thread_id, notification.arguments[syscall.parameter_indexes["path"]])
    except OSError as error:
        sys.exit(f"the memory of a child process cannot be read: {error.strerror}")
