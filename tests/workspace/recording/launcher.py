"""A minimal launcher: for each request, fork a process that attaches to its recording and executes the command."""

import os
import signal
import socket
import sys

from workbench.workspace.recording.attach import attach_recorder
from workbench.workspace.recording.protocol import receive_message


def run_launcher(channel):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (request := receive_message(channel))[0]:
        (argv, working_directory), (attach_descriptor, stdio_descriptor) = request
        if os.fork() == 0:
            channel.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in range(3):
                os.dup2(stdio_descriptor, descriptor)
            os.close(stdio_descriptor)
            os.chdir(working_directory)
            attach_recorder(attach_descriptor)
            os.execvp(argv[0], argv)
        os.close(attach_descriptor)
        os.close(stdio_descriptor)


if __name__ == "__main__":
    run_launcher(socket.socket(fileno=int(sys.argv[1])))
