"""Runs the functions of `worker`, in child processes if they handle many files."""

import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

from workbench.core.cancellation import CancelToken
from workbench.system.threads import run_in_daemon_thread
from workbench.workspace.copies import worker

REMOVAL_TIMEOUT_S = 5
_MAX_WORKERS = 4
_FILES_PER_WORKER = 2_000
_MAX_INLINE_FILES = 500  # starting a process takes longer than handling this many
_removal_slots = threading.BoundedSemaphore(_MAX_WORKERS)


@dataclass(eq=False)
class WorkerJob:
    """A call of the function `operation` in `worker`, which handles `file_count` files."""

    operation: str
    pack: Path
    directory: Path
    arguments: list[Any]
    file_count: int

    def run_inline(self) -> Any:
        return getattr(worker, self.operation)(str(self.pack), str(self.directory), *self.arguments)


def split_paths(paths: list[str], total_count: int) -> list[tuple[str, ...]]:
    """Split `paths`, a part of `total_count` files, into a batch for each worker. There is at least one batch."""
    worker_count = min(os.cpu_count() or 1, _MAX_WORKERS, total_count // _FILES_PER_WORKER + 1)
    return list(batched(paths, total_count // worker_count + 1, strict=False)) or [()]


def run_jobs(jobs: Sequence[WorkerJob], cancel: CancelToken) -> list[Any]:
    """Run the large `jobs` in parallel processes and the others in this one, and return their results."""
    cancel.raise_if_cancelled()
    with ExitStack() as stack:
        processes = {}
        for job in (job for job in jobs if job.file_count > _MAX_INLINE_FILES):
            process = processes[job] = stack.enter_context(_start_worker(job.operation, job.pack, job.directory))
            stack.callback(process.kill)
            stack.enter_context(cancel.register_callback(process.kill))
        for job, process in processes.items():
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin as request:
                request.write(marshal.dumps(job.arguments))
        return [_read_worker_result(processes[job], cancel) if job in processes else job.run_inline() for job in jobs]


def remove_copies(directory: Path, file_count: int) -> None:
    """Delete `directory`, whose copies have about `file_count` files. If that is many, do so in the background."""
    if file_count <= _MAX_INLINE_FILES:
        worker.remove_tree(str(directory))
        return
    _removal_slots.acquire()  # so that copies are not created faster than they are deleted
    removal = run_in_daemon_thread(lambda: prepare_removal(directory).communicate())
    removal.add_done_callback(lambda _: _removal_slots.release())


def prepare_removal(directory: Path) -> subprocess.Popen[bytes]:
    """Start a process that removes `directory` after `start_removal`, or as soon as this process ends."""
    return _start_worker("remove_tree", directory)


def start_removal(process: subprocess.Popen[bytes], file_count: int = 0) -> None:
    """Wait for `process` for at most `REMOVAL_TIMEOUT_S`, or not at all for a large `file_count`. It then runs on."""
    (wait_thread := threading.Thread(target=process.communicate, name="remover", daemon=True)).start()
    wait_thread.join(REMOVAL_TIMEOUT_S if file_count <= _FILES_PER_WORKER else 0)


def _start_worker(operation: str, *paths: Path) -> subprocess.Popen[bytes]:
    command: list[str | Path] = [sys.executable, "-I", "-S", worker.__file__, operation, *paths]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)


def _read_worker_result(process: subprocess.Popen[bytes], cancel: CancelToken) -> Any:
    assert process.stdout and process.stderr
    stdout, stderr = process.stdout.read(), process.stderr.read().decode(errors="replace")
    cancel.raise_if_cancelled()
    if process.wait():
        raise OSError(stderr.strip() or "the copy process was terminated")
    return marshal.loads(stdout)
