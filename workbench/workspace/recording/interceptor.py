"""Decide the outcome of each intercepted call, and pass its effects to the tracker of the current segment."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

from workbench.workspace.recording.calls import AllowedCall
from workbench.workspace.recording.effects import Effect, predict_effects
from workbench.workspace.recording.fast_path import SYMLINK_OPERATIONS, NewTreeIndex
from workbench.workspace.recording.file_state import read_status
from workbench.workspace.recording.git_history import GitHistoryGuard, HistoryLossConfirmer
from workbench.workspace.recording.listener import Notification
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.path_resolver import Location
from workbench.workspace.recording.scope import CACHE_TAG_NAME, Category, RecordingScope
from workbench.workspace.recording.segment import SegmentLog, get_segment_directory
from workbench.workspace.recording.syscalls import ARCHITECTURES, Operation
from workbench.workspace.recording.tracker import ChangeTracker
from workbench.workspace.recording.watcher import FileEvent, Watcher
from workbench.workspace.recording.write_request import RequestDecoder, WriteRequest

# If decoding fails with one of these, the kernel will fail the call too, or the caller is already dead.
_CALLER_ERRORS = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.ENAMETOOLONG, errno.ESRCH}


class _WriteRefusedError(Exception):
    """The arguments are the path and the reason."""


class WriteInterceptor:
    def __init__(
        self,
        options: RecordingOptions,
        confirm_loss: Callable[[str, str], bool],
        is_tracked: Callable[[str], bool],
        confirm_history_loss: HistoryLossConfirmer,
    ) -> None:
        """`confirm_loss(path, reason)` decides whether a call may change a path whose content cannot be kept."""
        self._options = options
        self._confirm_loss = confirm_loss
        self._architecture = ARCHITECTURES[os.uname().machine]
        self._decoder = RequestDecoder(options.roots)
        self._scope = RecordingScope(options, is_tracked)
        self._history_guard: GitHistoryGuard | None = None
        if options.git_directories is not None:
            self._history_guard = GitHistoryGuard(
                options.git_directories, self._is_project_directory, confirm_history_loss
            )
        self._watcher = Watcher()
        self._last_calls: dict[int, AllowedCall] = {}  # by thread id
        self._link_sources: dict[tuple[int, int], str] = {}  # host paths, by device and inode
        self._tree_index = NewTreeIndex()
        self._segment_count = 0
        Path(options.output_directory).mkdir(mode=0o700, parents=True)
        self.tracker = self._create_tracker()

    def handle_call(self, notification: Notification) -> int:
        """Record the call in `notification`. Return the errno to fail it with, or 0 to let it execute."""
        if previous_call := self._last_calls.pop(notification.thread_id, None):
            previous_call.has_returned = True
        if notification.audit_id != self._architecture.audit_id:
            self.tracker.log.write_gap("a 32-bit program ran, and its writes are not recorded")
            return 0
        syscall = self._architecture.syscalls[notification.syscall_number]
        try:
            path = self._decoder.read_path(syscall, notification)
            if syscall.operation not in SYMLINK_OPERATIONS and self._tree_index.contains_path(path):
                return 0
            if request := self._decoder.decode_request(syscall, notification, path):
                self._record_request(request, notification)
        except _WriteRefusedError as refusal:
            self.tracker.log.write_refusal(*refusal.args)
            return errno.EPERM
        except OSError as error:
            if error.errno not in _CALLER_ERRORS:
                self.tracker.log.write_gap(f"a call to {syscall.name} could not be inspected: {error.strerror}")
        return 0

    def cut_segment(self) -> None:
        """Close the current segment and start the next one."""
        successor = self._create_tracker()
        self.tracker.close_segment(successor)
        self.tracker = successor
        self._tree_index = NewTreeIndex()

    def close(self) -> None:
        self._watcher.close()

    def _create_tracker(self) -> ChangeTracker:
        log = SegmentLog(get_segment_directory(Path(self._options.output_directory), self._segment_count))
        self._segment_count += 1
        return ChangeTracker(log, self._watcher, self._options)

    def _record_request(self, request: WriteRequest, notification: Notification) -> None:
        if self._history_guard and (refused := self._history_guard.find_refused_path(request, notification.thread_id)):
            raise _WriteRefusedError(refused, "it would destroy git history, which undo cannot restore")
        self._index_possible_symlinks(request)
        effects = self._find_link_effects(request)
        if self._is_relevant(request.target) or (request.source and self._is_relevant(request.source)):
            effects = predict_effects(request, self._should_descend) + effects
        if request.operation is Operation.RENAME and request.source and not self._is_recorded(request.source):
            effects = [effect._replace(is_moved_in=True) for effect in effects]
        affected_paths = [(effect.location.host_path, effect) for effect in effects if effect.location.host_path]
        for path, effect in affected_paths:
            may_be_symlink = request.operation in SYMLINK_OPERATIONS and not effect.is_directory
            if self._scope.is_protected(path) or (may_be_symlink and self._scope.is_protected_ancestor(path)):
                raise _WriteRefusedError(path, "the path is protected")
        call = self._last_calls[notification.thread_id] = AllowedCall(
            notification.thread_id, notification.syscall_number
        )
        for path, effect in affected_paths:
            self._detect_new_cache(path)
            category = self._scope.classify_path(path, effect.is_directory)
            if category is not Category.IGNORED and not self.tracker.is_in_new_tree(path):
                is_new_tree = category is Category.DEPENDENCY and effect.is_directory and effect.is_created
                self.tracker.track_effect(path, effect, call, is_new_tree, self._handle_loss)
                if is_new_tree:
                    self._tree_index.tree_paths.add(effect.location.caller_path)

    def _index_possible_symlinks(self, request: WriteRequest) -> None:
        if request.operation in SYMLINK_OPERATIONS:
            locations = filter(None, (request.target, request.source))  # an exchange also replaces the source
            self._tree_index.possible_symlink_paths.update(location.caller_path for location in locations)

    def _is_relevant(self, location: Location) -> bool:
        return location.host_path is not None and not self.tracker.is_in_new_tree(location.host_path)

    def _is_recorded(self, location: Location) -> bool:
        if location.host_path is None:
            return False
        return (
            self._scope.classify_path(location.host_path, os.path.isdir(location.access_path)) is not Category.IGNORED
        )

    def _is_project_directory(self, directory: str) -> bool:
        return self._scope.classify_path(directory, is_directory=True) is Category.PROJECT

    def _should_descend(self, directory: Location) -> bool:
        return (
            directory.host_path is not None
            and self._scope.classify_path(directory.host_path, is_directory=True) is not Category.IGNORED
            and not self.tracker.is_in_new_tree(f"{directory.host_path}/")
        )

    def _find_link_effects(self, request: WriteRequest) -> list[Effect]:
        """Remember each file that is hard-linked, and return the effect on it of a write through the new name."""
        if request.operation is Operation.LINK and request.source and request.source.host_path:
            if status := read_status(request.source.access_path):
                self._link_sources[status.st_dev, status.st_ino] = request.source.host_path
        elif self._link_sources and request.operation in {Operation.OPEN, Operation.TRUNCATE, Operation.CHMOD}:
            status = read_status(request.target.access_path)
            path = self._link_sources.get((status.st_dev, status.st_ino)) if status and status.st_nlink > 1 else None
            if path and path != request.target.host_path:
                return [Effect(Location(path, path), path, (FileEvent.CLOSE_WRITE,))]
        return []

    def _detect_new_cache(self, path: str) -> None:
        """Ignore a directory that this segment created, once it receives a CACHEDIR.TAG."""
        directory, _, name = path.rpartition("/")
        is_tagged = name == CACHE_TAG_NAME and self._is_project_directory(directory)
        if is_tagged and self.tracker.retract_new_directory(directory):
            self._scope.ignore_directory(directory)

    def _handle_loss(self, path: str, error: OSError) -> None:
        reason = f"its previous content cannot be kept: {error.strerror or error}"
        if not self._confirm_loss(path, reason):
            raise _WriteRefusedError(path, reason)
