"""Records a command by its system calls, on Linux."""

import os
import shlex
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import msgpack

from workbench.core.cancellation import CancelToken
from workbench.core.commands import LossConfirmer, RecordedWrites, RecordingRequest
from workbench.core.errors import Cancelled
from workbench.core.text import format_count, generate_id, replace_lone_surrogates
from workbench.system.bash.programs import iter_program_names
from workbench.workspace.changes.file_change import FileChange, FileState
from workbench.workspace.checkpoints import diffs
from workbench.workspace.checkpoints.git_objects import GitObjectReader
from workbench.workspace.checkpoints.liveness_lock import acquire_liveness_lock
from workbench.workspace.checkpoints.new_trees import is_within_any
from workbench.workspace.checkpoints.recovery import OWNER_NAME, SEGMENTS_NAME, remove_if_imported
from workbench.workspace.checkpoints.store import CheckpointStore
from workbench.workspace.checkpoints.turn_change_set import TurnChangeSet
from workbench.workspace.generated_paths import BUILD_NAMES, CACHE_NAMES, DEPENDENCY_NAMES
from workbench.workspace.recording.client import Recorder, RecorderError
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.probe import gains_privileges
from workbench.workspace.recording.segment import Segment, iter_logged_paths
from workbench.workspace.sandbox.linux.git_repository import find_repository

_UNRECORDED_NAMES = CACHE_NAMES | BUILD_NAMES | {".git"}
_MAX_NAMED_PATHS = 5


def starts_privileged_program(command: str) -> bool:
    """Return whether `command` names a program such as sudo, which loses its privileges if it is recorded."""
    programs = map(shutil.which, set(iter_program_names(command)))
    return any(program and gains_privileges(Path(program)) for program in programs)


class ObservedRecording:
    """The `CommandRecording` of a command whose writes are observed. They belong to `turn`, which started it."""

    def __init__(
        self,
        store: CheckpointStore,
        turn: TurnChangeSet,
        recorder: Recorder,
        request: RecordingRequest,
        confirm_loss: LossConfirmer,
    ) -> None:
        """Raise `OSError` or `RecorderError` if the recording cannot start."""
        self.is_waiting_for_user = False
        self._store, self._turn, self._confirm_loss = store, turn, confirm_loss
        self._directory = store.recordings_directory / generate_id()
        self._lock = threading.Lock()
        self._finished = CancelToken()
        self._discards_history = request.discards_history
        self._loss_decisions: dict[str, bool] = {}  # by the type of loss
        self._deltas: list[FileChange[FileState]] = []
        self._written_paths: dict[str, bool] = {}  # whether each is a new tree
        self._refused_paths: dict[str, str] = {}
        self._gaps: list[str] = []
        roots = [root for root in store.scope.list_roots() if root.is_dir()]
        git_directories = [str(repository.common_directory) for repository in filter(None, map(find_repository, roots))]
        options = RecordingOptions(
            roots=list(map(str, roots)),
            git_directories=git_directories if request.discards_history else None,
            output_directory=str(self._directory / SEGMENTS_NAME),
            excluded_directories=sorted(store.scope.data_directories),
            cache_names=sorted(CACHE_NAMES),
            build_output_names=sorted(BUILD_NAMES),
            dependency_names=sorted(DEPENDENCY_NAMES),
            protected_patterns=list(request.protected_patterns),
            max_preserved_bytes=store.scope.limits.max_preserved_bytes,
            max_after_bytes=store.scope.limits.max_file_bytes,
        )
        with ExitStack() as cleanup:
            for directory in (store.directory, store.recordings_directory, self._directory):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            cleanup.callback(remove_if_imported, self._directory)
            owner_file = acquire_liveness_lock(self._directory / OWNER_NAME)
            assert owner_file
            cleanup.enter_context(owner_file).write(msgpack.encode(turn.key))
            owner_file.flush()
            self._recording = recorder.start_recording(
                options, self._approve_loss, self._is_tracked, self._approve_history_loss
            )
            self._cleanup = cleanup.pop_all()
        store.flush_callbacks.add(self.flush_changes)

    @property
    def attach_descriptor(self) -> int:
        return self._recording.attach_descriptor

    def was_written(self, path: Path) -> bool:
        if any(root in path.parents and _is_unrecorded(path, root) for root in self._store.scope.list_roots()):
            return True
        # The logs are read first: a segment's paths are added to `_written_paths` before its log is deleted.
        paths = dict(iter_logged_paths(self._directory / SEGMENTS_NAME)) | self._written_paths
        return str(path) in paths or is_within_any(str(path), {name for name, is_tree in paths.items() if is_tree})

    def flush_changes(self) -> None:
        """Add the writes so far to the journal, and continue recording."""
        with self._lock, suppress(RecorderError, OSError):  # `finish_recording` reports a supervisor that has died
            if not (self._finished.is_cancelled or self.is_waiting_for_user):
                self._store_segment(self._recording.cut_segment())

    def finish_recording(self) -> RecordedWrites:
        self._finished.cancel()
        self._store.flush_callbacks.discard(self.flush_changes)
        with self._lock, self._cleanup:
            try:
                self._store_segment(self._recording.finish_recording())
            except OSError as error:
                self._gaps.append(f"its record cannot be read: {error.strerror}")
        if self._gaps:
            self._turn.warning = f"Undo may miss some of a command's changes, because {self._gaps[0]}."
        notes = tuple(self._describe_refusals())
        if self._deltas:
            with self._turn.capture_journal_errors(), self._store.open_transaction() as transaction:
                return RecordedWrites(
                    diffs.build_net_diffs(transaction, diffs.collapse_dependencies(self._deltas), is_excerpt=True),
                    notes,
                )
        return RecordedWrites(notes=notes)

    def _store_segment(self, segment: Segment) -> None:
        """Import `segment`. If that fails, its files remain for `recover_recordings`."""
        self._written_paths = self._written_paths | {change.path: change.is_new_tree for change in segment.changes}
        self._refused_paths |= segment.refused_paths
        self._gaps += segment.gaps
        with self._turn.capture_journal_errors():
            if segment.changes:
                with self._store.open_transaction() as transaction:
                    self._deltas += transaction.import_segment(self._turn.open_change_set(transaction), segment)
            segment.delete_files()

    def _approve_loss(self, path: str, reason: str) -> bool:
        question = (
            f"The command is about to change {self._format_path(path)}, and {reason}. "
            "Undo cannot restore this file, or any other that it cannot keep."
        )
        return self._request_decision("content", question)

    def _approve_history_loss(self, path: str, *git_arguments: str) -> bool:
        assert self._discards_history
        if not git_arguments:
            operation = f"delete or overwrite {self._format_path(path)}"
        elif self._discards_history(git_arguments):
            operation = f"run `{replace_lone_surrogates(shlex.join(['git', *git_arguments[1:]]))}`"
        else:
            return True
        question = f"The command is about to {operation}. That discards git history, which undo cannot restore."
        return self._request_decision("history", question)

    def _request_decision(self, loss_type: str, question: str) -> bool:
        """Ask `question`, unless the user has already decided about `loss_type` for this command."""
        if loss_type not in self._loss_decisions:
            self._loss_decisions[loss_type], self.is_waiting_for_user = False, True
            try:
                with suppress(Cancelled):
                    self._loss_decisions[loss_type] = self._confirm_loss(question, self._finished)
            finally:
                self.is_waiting_for_user = False
        return self._loss_decisions[loss_type]

    def _is_tracked(self, directory: str) -> bool:
        with GitObjectReader(Path(directory).parent) as git:
            return git.tracks_path(Path(directory))

    def _describe_refusals(self) -> Iterator[str]:
        for path, reason in list(self._refused_paths.items())[:_MAX_NAMED_PATHS]:
            yield f"A write to {self._format_path(path)} was refused: {reason}"
        if (omitted_count := len(self._refused_paths) - _MAX_NAMED_PATHS) > 0:
            yield f"Writes to {format_count(omitted_count, 'more path')} were refused"

    def _format_path(self, path: str) -> str:
        return replace_lone_surrogates(self._store.scope.to_relative_path(Path(path)))


def _is_unrecorded(path: Path, root: Path) -> bool:
    directories = [parent for parent in path.parents if root in parent.parents]
    return any(parent.name in _UNRECORDED_NAMES or os.path.exists(parent / "CACHEDIR.TAG") for parent in directories)
