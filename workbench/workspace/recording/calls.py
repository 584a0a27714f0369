"""Determine when a system call that the supervisor allowed has returned, which seccomp does not report."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(slots=True)
class AllowedCall:
    thread_id: int
    syscall_number: int
    has_returned: bool = False  # set by the worker when the thread makes its next intercepted call

    def poll_return(self) -> bool:
        """Update and return `has_returned`. A running thread may still be in the call, so it counts as not returned."""
        if not self.has_returned:
            try:
                current_call = Path(f"/proc/{self.thread_id}/syscall").read_bytes().split()[0]
            except OSError:  # the thread has since exited, or made itself non-dumpable
                self.has_returned = True
            else:
                self.has_returned = current_call not in {b"running", b"%d" % self.syscall_number}
        return self.has_returned
