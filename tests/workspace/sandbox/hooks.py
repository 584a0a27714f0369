"""Pre-exec hooks, which the launcher imports by name."""

import os


def report_pid(descriptor):
    os.write(descriptor, str(os.getpid()).encode())


def raise_error():
    raise OSError("the hook failed")
