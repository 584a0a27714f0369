"""The supervisor process. Arguments: the control descriptor, the launcher's descriptors as JSON, and its argv.

Yama lets a process read only its descendants' memory. The supervisor therefore starts the launcher, which starts the
commands, and it adopts the processes that they orphan.
"""

import json
import os
import signal
import socket
import subprocess
from threading import Thread

from workbench.workspace.recording.libc import enable_process_option
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.protocol import create_channel, receive_message
from workbench.workspace.recording.standby import run_standby
lazy from workbench.workspace.recording.worker import RecordingWorker

_PR_SET_CHILD_SUBREAPER = 36


def run_supervisor(control_descriptor: str, encoded_descriptors: str, *launcher_argv: str) -> None:
    control, launcher_descriptors = socket.socket(fileno=int(control_descriptor)), json.loads(encoded_descriptors)
    enable_process_option(_PR_SET_CHILD_SUBREAPER)
    if launcher_argv:
        subprocess.Popen(launcher_argv, pass_fds=launcher_descriptors)
    for descriptor in launcher_descriptors:
        os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the children
    signal.signal(signal.SIGIO, signal.SIG_IGN)  # see is_open_for_writing
    standby_channel = _start_standby(control)
    create_worker = RecordingWorker  # resolves the lazy import now, while the launcher starts
    while True:
        options, descriptors = receive_message(control)
        if options is None:
            return  # the interpreter waits for the workers
        worker = create_worker(descriptors, standby_channel)
        Thread(target=worker.run_recording, args=[RecordingOptions(*options)]).start()


def _start_standby(control: socket.socket) -> socket.socket:
    supervisor_end, standby_end = create_channel()
    if os.fork() == 0:
        control.close()
        supervisor_end.close()
        os.setsid()
        run_standby(standby_end)
        os._exit(0)
    standby_end.close()
    return supervisor_end
