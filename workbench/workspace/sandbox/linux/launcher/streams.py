"""A pre-exec hook for a command that needs a stdin, and a stdout that is separate from its stderr."""

import os


def attach_streams(stdin_descriptor: int, stdout_descriptor: int) -> None:
    os.dup2(stdin_descriptor, 0)
    os.dup2(stdout_descriptor, 1)
