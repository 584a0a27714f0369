"""Walks and watches directories. A large tree is walked in a child process, so this imports only the stdlib."""

import errno
import marshal
import os
import re
import sys
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from workbench.workspace.sandbox.linux.index.inotify import Inotify

FILE, DIRECTORY, UNREADABLE = range(3)  # the entry types; plain integers, because `marshal` takes no enum
SHALLOW_DIRECTORY_COUNT = 500  # the child process reports these first
_MAX_PROCESS_COUNT = 4


class IndexSpec(NamedTuple):
    """What an index covers. It keeps the entries of `directories` themselves, and those that the filters select."""

    directories: tuple[str, ...]
    git_directory: str  # watched but not walked; "" if there is none
    name_pattern: str  # selects an entry whose case-folded name it matches in full
    path_keywords: tuple[str, ...]  # each selects the paths that contain it, ignoring case


class WalkResult(NamedTuple):
    entry_types: dict[str, int]  # of the selected paths
    watched_directories: dict[int, str]  # by watch descriptor
    unwatched_directories: list[str]  # beyond the user's inotify limit


class TreeWalker:
    def __init__(self, spec: IndexSpec, inotify: Inotify) -> None:
        self._spec, self._inotify = spec, inotify
        match_name = re.compile(spec.name_pattern, re.VERBOSE | re.DOTALL).fullmatch
        self._matches_name = lru_cache(1024)(lambda name: match_name(name.casefold()) is not None)
        self._keyword_pattern = re.compile("|".join(re.escape(word.casefold()) for word in spec.path_keywords))

    def is_selected(self, directory: str, name: str) -> bool:
        if self._matches_name(name) or directory in self._spec.directories:
            return True
        return bool(self._spec.path_keywords and self._keyword_pattern.search(f"{directory}/{name}".casefold()))

    def walk_directories(
        self, queue: deque[str], max_directories: int = sys.maxsize, max_entries: int = sys.maxsize
    ) -> WalkResult:
        """Walk `queue` breadth first until it is empty or a limit is reached. What is not complete stays in it."""
        result = WalkResult({}, {}, [])
        while queue and max_directories:
            directory, subdirectories = queue[0], []
            try:
                self._watch_directory(directory, result)  # first, so that no change after the listing is missed
                with os.scandir(f"{directory}/.") as entries:  # the dot fails if the directory cannot be entered
                    for entry in entries:
                        if (max_entries := max_entries - 1) < 0:
                            return result
                        name, entry_type = entry.name, FILE
                        if entry.is_dir(follow_symlinks=False):
                            entry_type = DIRECTORY
                            if (path := f"{directory}/{name}") != self._spec.git_directory:
                                subdirectories.append(path)
                        if self.is_selected(directory, name):
                            result.entry_types[f"{directory}/{name}"] = entry_type
            except FileNotFoundError, NotADirectoryError:
                pass
            except OSError:
                result.entry_types[directory] = UNREADABLE
            queue.popleft()
            queue += subdirectories
            max_directories -= 1
        return result

    def _watch_directory(self, directory: str, result: WalkResult) -> None:
        try:
            result.watched_directories[self._inotify.add_watch(directory)] = directory
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            result.unwatched_directories.append(directory)


def run_walk(inotify_descriptor: str, encoded_spec: str) -> None:
    """Write a marshalled `WalkResult` for the shallowest directories to stdout, then one for each share of the rest."""
    spec = IndexSpec(*marshal.loads(bytes.fromhex(encoded_spec)))
    walker, queue = TreeWalker(spec, Inotify(int(inotify_descriptor))), deque(spec.directories)
    _write_result(walker.walk_directories(queue, SHALLOW_DIRECTORY_COUNT), sys.stdout.fileno())
    process_count = min(os.process_cpu_count() or 1, _MAX_PROCESS_COUNT, len(queue))
    readers = []
    for index in range(process_count):
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.close(reader)
            _write_result(walker.walk_directories(deque(list(queue)[index::process_count])), writer)
            os._exit(0)
        os.close(writer)
        readers.append(reader)
    for reader in readers:
        with os.fdopen(reader, "rb") as pipe:
            sys.stdout.buffer.write(pipe.read())
    sys.exit(any(os.wait()[1] for _ in readers))


def _write_result(result: WalkResult, descriptor: int) -> None:
    with os.fdopen(descriptor, "wb", closefd=False) as pipe:
        pipe.write(marshal.dumps(marshal.dumps(tuple(result))))  # the outer bytes object is read in one call
