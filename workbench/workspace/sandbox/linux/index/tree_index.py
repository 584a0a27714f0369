"""The selected entries of a directory tree, which every user of the same `IndexSpec` in this process shares."""

import marshal
import os
import select
import signal
import stat
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol
lazy import subprocess

from workbench.workspace.sandbox.linux.index import inotify, walker
from workbench.workspace.sandbox.linux.index.walker import IndexSpec, TreeWalker, WalkResult
lazy from workbench.system.child_interpreter import build_interpreter_arguments, get_loader_variables

MAX_INLINE_ENTRIES = 200  # a larger tree is walked in a child process, which does not contend for the GIL
_BATCH_SIZE = 16  # directories walked each time the lock is taken
_BATCH_INTERVAL_S = 0.002  # coalesces a burst of events

_registry_lock = threading.Lock()
_indexes: dict[IndexSpec, TreeIndex] = {}


class IndexListener(Protocol):
    """Its methods are called with the index's lock held."""

    def handle_change(self, path: str, is_relinked: bool) -> None:
        """Handle a possible change at or under `path`. `is_relinked` means that it was renamed or deleted."""

    def handle_entries(self, entry_types: Mapping[str, int]) -> None:
        """Handle the selected entries that were just found, created or replaced."""

    def handle_git_entry(self, name: str) -> None:
        """Handle the creation, replacement or removal of the entry `name` of the git directory."""


def acquire_index(spec: IndexSpec) -> TreeIndex:
    """Return the index for `spec`, starting it if necessary. The caller must call its `release`. Raise `OSError`."""
    with _registry_lock:
        if spec not in _indexes:
            _indexes[spec] = TreeIndex(spec)
        _indexes[spec].reference_count += 1
        return _indexes[spec]


class TreeIndex:
    """Hold `lock` to use `entry_types` or `listeners`."""

    def __init__(self, spec: IndexSpec) -> None:
        self.spec = spec
        self.lock = threading.RLock()
        self.listeners: list[IndexListener] = []
        self.entry_types: dict[str, int] = {}
        self.version = 0  # incremented when `entry_types` changes
        self.reference_count = 0
        self.shallow_walk_done, self.walk_done = threading.Event(), threading.Event()
        self._inotify = inotify.Inotify()
        self._walker = TreeWalker(spec, self._inotify)
        self._watched_directories: dict[int, str] = {}
        self._unwatched_directories: set[str] = set()
        self._queue = deque(spec.directories)
        self._is_closed = False
        self._wakeup = os.eventfd(0)
        with suppress(OSError):
            self._watched_directories[self._inotify.add_watch(spec.git_directory)] = spec.git_directory
        self._add_result(self._walker.walk_directories(self._queue, max_entries=MAX_INLINE_ENTRIES))
        self._process = self._start_walk_process() if self._queue else None
        if not self._process:
            self.shallow_walk_done.set()
        self._thread = threading.Thread(target=self._run_updates, name="tree-index", daemon=True)
        self._thread.start()

    def refresh_entries(self, walks_unwatched: bool = True) -> None:
        """Bring `entry_types` up to date, unless the first walk is still running."""
        with self.lock:
            if self.walk_done.is_set() and not self._is_closed:
                self._process_events()
                if walks_unwatched:
                    self._queue += self._unwatched_directories
                    self._unwatched_directories.clear()
                while self._queue:
                    self._walk_batch()

    def flush_events(self) -> None:
        """Pass every queued change to the listeners before returning."""
        with self.lock:
            if self.walk_done.is_set() and not self._is_closed:
                self._process_events()
                if self._queue:
                    os.eventfd_write(self._wakeup, 1)

    def release(self) -> None:
        with _registry_lock:
            self.reference_count -= 1
            if self.reference_count:
                return
            del _indexes[self.spec]
        with self.lock:
            self._is_closed = True
            os.eventfd_write(self._wakeup, 1)
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._thread.join()  # a daemon thread that is still reading a pipe at exit aborts the interpreter

    def _start_walk_process(self) -> subprocess.Popen[bytes] | None:
        descriptor, encoded_spec = self._inotify.fileno(), marshal.dumps(tuple(self.spec)).hex()
        with suppress(OSError):
            return subprocess.Popen(
                build_interpreter_arguments(walker.__name__, "run_walk", str(descriptor), encoded_spec),
                cwd="/",
                env=get_loader_variables(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            )
        return None

    def _receive_results(self, process: subprocess.Popen[bytes]) -> None:
        """Add the results of `process`. If it fails, the queue is kept, so that this thread does the walk."""
        assert process.stdout
        with process, suppress(EOFError):
            while not self._is_closed:
                result = WalkResult(*marshal.loads(marshal.load(process.stdout)))
                with self.lock:
                    self._add_result(result)
                self.shallow_walk_done.set()
        if process.returncode == 0:
            self._queue.clear()

    def _run_updates(self) -> None:
        if self._process:
            self._receive_results(self._process)  # meanwhile the events stay queued: their watches are not known yet
        poller = select.poll()
        poller.register(self._inotify, select.POLLIN)
        poller.register(self._wakeup, select.POLLIN)
        while not self._is_closed:
            with self.lock:
                self._process_events()
                self._walk_batch()
            if not self._queue:
                self.walk_done.set()
                self.shallow_walk_done.set()
                if any(descriptor == self._wakeup for descriptor, _ in poller.poll()):
                    os.eventfd_read(self._wakeup)
            time.sleep(0 if self._queue else _BATCH_INTERVAL_S)  # lets a waiting thread take the lock
        self.shallow_walk_done.set()
        with self.lock:
            self._inotify.close()
            os.close(self._wakeup)

    def _process_events(self) -> None:
        for event in self._inotify.read_events():
            if event.mask & inotify.IN_Q_OVERFLOW:
                self._queue += self.spec.directories
            elif event.mask & inotify.IN_IGNORED:
                self._watched_directories.pop(event.watch, None)
            elif event.name and (directory := self._watched_directories.get(event.watch)):
                self._handle_event(directory, event)

    def _handle_event(self, directory: str, event: inotify.InotifyEvent) -> None:
        path, is_entry_event = f"{directory}/{event.name}", bool(event.mask & inotify.ENTRY_EVENTS)
        if directory == self.spec.git_directory:
            for listener in self.listeners if is_entry_event else ():
                listener.handle_git_entry(event.name)
            return
        self._report_change(path, bool(event.mask & inotify.RELINK_EVENTS))
        is_directory = bool(event.mask & inotify.IN_ISDIR)
        if is_directory and event.mask & inotify.IN_MOVED_FROM:
            self._remove_entries([known for known in self.entry_types if known.startswith(f"{path}/")])
        if is_entry_event or self.entry_types.get(path) == walker.UNREADABLE:  # a new mode may make it readable
            self._remove_entries([path])
            is_selected = self._walker.is_selected(directory, event.name)
            if is_selected or is_directory:
                self._read_entry(path, is_selected)

    def _read_entry(self, path: str, is_selected: bool) -> None:
        with suppress(OSError):
            is_directory = stat.S_ISDIR(os.lstat(path).st_mode)
            if is_selected:
                self._add_entries({path: walker.DIRECTORY if is_directory else walker.FILE})
            if is_directory and path != self.spec.git_directory:
                self._queue.append(path)

    def _walk_batch(self) -> None:
        result = self._walker.walk_directories(self._queue, _BATCH_SIZE)
        for directory in (*result.watched_directories.values(), *result.unwatched_directories):
            self._report_change(directory, False)  # what happened before the watch is unknown
        self._add_result(result)

    def _add_result(self, result: WalkResult) -> None:
        self._watched_directories |= result.watched_directories
        self._unwatched_directories.update(result.unwatched_directories)
        self._add_entries(result.entry_types)

    def _add_entries(self, entry_types: Mapping[str, int]) -> None:
        if entry_types:
            self.entry_types |= entry_types
            self.version += 1
            for listener in self.listeners:
                listener.handle_entries(entry_types)

    def _remove_entries(self, paths: list[str]) -> None:
        for path in paths:
            if self.entry_types.pop(path, None) is not None:
                self.version += 1

    def _report_change(self, path: str, is_relinked: bool) -> None:
        for listener in self.listeners:
            listener.handle_change(path, is_relinked)
