"""Predict which paths a write request will change, and which inotify events it will cause."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.workspace.recording.file_state import read_status
from workbench.workspace.recording.path_resolver import Location
from workbench.workspace.recording.syscalls import Operation
from workbench.workspace.recording.watcher import FileEvent
from workbench.workspace.recording.write_request import WriteRequest

_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2


class Effect(NamedTuple):
    location: Location
    watch_path: str | None  # the present path of the directory entry that will be at `location`, if any will be
    events: tuple[FileEvent, ...] = ()
    is_directory: bool = False
    is_created: bool = False
    is_unlinked: bool = False  # the present inode loses this name and gains no other
    moved_from: str | None = None  # host path
    is_moved_in: bool = False  # renamed from a path that is not recorded


def predict_effects(request: WriteRequest, should_descend: Callable[[Location], bool]) -> list[Effect]:
    """Return the effects of `request`; none if it is bound to fail.

    A directory rename also affects the descendants, which are listed if `should_descend` accepts either directory.
    """
    target = request.target
    status = read_status(target.access_path)
    is_directory = status is not None and stat.S_ISDIR(status.st_mode)
    match request.operation:
        case Operation.OPEN:
            return _predict_open(target, request.flags, status)
        case Operation.RENAME if request.source:
            return _predict_rename(request.source, target, request.flags, status, should_descend)
        case Operation.TRUNCATE if status:
            return [_affect_entry(target, FileEvent.MODIFY)]
        case Operation.CHMOD if status:
            return [_affect_entry(target, is_directory=is_directory)]
        case Operation.REMOVE if status:
            return [_affect_entry(target, FileEvent.DELETE, is_directory=is_directory, is_unlinked=True)]
        case Operation.CREATE | Operation.LINK | Operation.MKDIR if not status:
            is_mkdir = request.operation is Operation.MKDIR
            return [_affect_entry(target, FileEvent.CREATE, is_directory=is_mkdir, is_created=True)]
    return []


def _affect_entry(
    location: Location,
    *events: FileEvent,
    is_directory: bool = False,
    is_created: bool = False,
    is_unlinked: bool = False,
) -> Effect:
    return Effect(location, location.access_path, events, is_directory, is_created, is_unlinked)


def _predict_open(target: Location, flags: int, status: os.stat_result | None) -> list[Effect]:
    is_writable = bool(flags & (os.O_WRONLY | os.O_RDWR))
    events = [FileEvent.CLOSE_WRITE] if is_writable else []
    if status is None:
        return [_affect_entry(target, FileEvent.CREATE, *events, is_created=True)] if flags & os.O_CREAT else []
    if not stat.S_ISREG(status.st_mode) or (flags & os.O_CREAT and flags & os.O_EXCL):
        return []
    if flags & os.O_TRUNC and not is_writable:
        events = [FileEvent.MODIFY]
    return [_affect_entry(target, *events)] if events else []


def _predict_rename(
    source: Location,
    target: Location,
    flags: int,
    target_status: os.stat_result | None,
    should_descend: Callable[[Location], bool],
) -> list[Effect]:
    source_status = read_status(source.access_path)
    is_exchange = bool(flags & _RENAME_EXCHANGE)
    if source_status is None or (is_exchange and not target_status):
        return []
    if target_status and (flags & _RENAME_NOREPLACE or os.path.samestat(source_status, target_status)):
        return []
    moves = [(source, target, source_status)]
    if is_exchange and target_status:
        moves.append((target, source, target_status))

    departures, arrivals = [], []
    for old, new, status in moves:
        is_directory = stat.S_ISDIR(status.st_mode)
        departures.append(_affect_entry(old, FileEvent.MOVED_FROM, is_directory=is_directory))
        arrival = _affect_entry(
            new,
            FileEvent.MOVED_TO,
            is_directory=is_directory,
            is_created=not target_status,
            is_unlinked=not is_exchange,
        )
        arrivals.append(arrival._replace(moved_from=old.host_path))
        if is_directory:
            for old_child, new_child, is_child_directory in _walk_moved_directory(old, new, should_descend):
                departures.append(Effect(old_child, None, is_directory=is_child_directory))
                arrivals.append(Effect(new_child, old_child.access_path, is_directory=is_child_directory))
    return departures + arrivals


def _walk_moved_directory(
    old: Location, new: Location, should_descend: Callable[[Location], bool]
) -> Iterator[tuple[Location, Location, bool]]:
    pending = [(old, new)]
    while pending:
        old, new = pending.pop()
        if should_descend(old) or should_descend(new):
            for entry in list(os.scandir(old.access_path)):
                children = old.join_path(entry.name), new.join_path(entry.name)
                is_directory = entry.is_dir(follow_symlinks=False)
                yield *children, is_directory
                if is_directory:
                    pending.append(children)
