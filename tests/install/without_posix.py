"""Runs Python source with Windows simulated for `workbench` modules: its platform name, and no POSIX-only APIs.

Libraries still see the real system, so this detects POSIX-only code in `workbench` but does not prove Windows support.
"""

import builtins
import os
import platform
import select
import signal
import sys

POSIX_MODULES = {"fcntl", "termios", "pty", "tty", "resource", "pwd", "grp"}
POSIX_NAMES = {
    os: "chown fchmod fchown fork getegid geteuid getgid getpgid getsid getuid killpg mkfifo openpty pread pwrite "
    "sched_getaffinity set_blocking setsid statvfs sysconf ttyname uname O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK",
    signal: "SIGALRM SIGCONT SIGHUP SIGKILL SIGPIPE SIGSTOP SIGTSTP SIGWINCH alarm setitimer",
    select: "poll epoll",
    sys: "",
    platform: "",
}
WINDOWS_VALUES = {(os, "name"): "nt", (sys, "platform"): "win32", (platform, "system"): lambda: "Windows"}
real_import = builtins.__import__


class WindowsModuleProxy:
    """A module proxy that hides POSIX-only attributes and reports the platform as Windows."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name in POSIX_NAMES[self._module].split():
            raise AttributeError(f"Windows has no {self._module.__name__}.{name}")
        return WINDOWS_VALUES.get((self._module, name)) or getattr(self._module, name)


def import_as_windows(name, importer=None, *rest, **options):
    is_workbench = (importer or {}).get("__name__", "").startswith("workbench")
    if is_workbench and name in POSIX_MODULES:
        raise ModuleNotFoundError(f"Windows has no {name}")
    module = real_import(name, importer, *rest, **options)
    return WindowsModuleProxy(module) if is_workbench and module in POSIX_NAMES else module


if __name__ == "__main__":
    builtins.__import__ = import_as_windows
    exec(sys.argv.pop(1))
