"""The types that connect a shell command to the review of its changes and to the undo journal."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.diffs import FileDiff

# Takes a host, a port and a token that is cancelled when the command ends. May block; returns whether to connect.
type HostAuthorizer = Callable[[str, int, CancelToken], bool]
# Takes the reason for asking and the same token. May block; returns whether to destroy content that undo cannot keep.
type LossConfirmer = Callable[[str, CancelToken], bool]


class FileType(StrEnum):
    FILE = "file"
    DIRECTORY = "directory"
    SYMLINK = "symlink"


class PathState(Struct, frozen=True):
    type: FileType
    mode: int  # the permission bits
    content_path: Path  # holds the file's bytes, or is the symlink


class PathChange(Struct, frozen=True):
    """A trial's change to one absolute path. A rename appears as a deletion and an addition."""

    path: Path
    before: PathState | None  # None if the path was added
    after: PathState | None  # None if the path was deleted


class DependencyChange(Struct, frozen=True):
    """A directory of installed packages, which is reviewed and applied as a whole."""

    path: Path
    changes: list[PathChange]


class WriteSet(Struct, frozen=True):
    """Everything that a trial wrote, by category."""

    changes: list[PathChange] = []
    dependencies: list[DependencyChange] = []
    caches: list[Path] = []  # caches and build output, which stay private
    git_directories: list[Path] = []  # written beyond an index refresh, as by a commit; never applied
    touched_paths: list[Path] = []  # files that were written, but ended with their original content

    def list_changes(self) -> list[PathChange]:
        """Return everything that can be applied."""
        return [*self.changes, *(change for dependency in self.dependencies for change in dependency.changes)]


class PendingChanges(Protocol):
    """The changes of a finished trial, which have not reached the real files. The receiver must close it."""

    def read_write_set(self) -> WriteSet: ...

    def find_conflicts(self, changes: Iterable[PathChange]) -> list[Path]:
        """Return the paths of `changes` that someone else has written or deleted since the trial started."""

    def apply_changes(self, changes: Sequence[PathChange]) -> None:
        """Write `changes` to the real files. Raise `ToolError` on a conflict or a failed write."""

    def close(self) -> None:
        """Discard whatever was not applied."""


class RecordingRequest(Struct, frozen=True):
    """A command that is about to run on the real files."""

    command: str
    sandboxed: bool
    background: bool
    protected_patterns: Sequence[str] = ()  # globs, relative to each workspace directory, for writes that must fail
    # Says whether git discards history when run with an argv. If set, the user is asked before history is destroyed.
    discards_history: Callable[[Sequence[str]], bool] | None = None


class RecordedWrites(Struct, frozen=True):
    diffs: tuple[FileDiff, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the model, such as which writes were refused


class CommandRecording(Protocol):
    """Records one command's writes for undo."""

    @property
    def attach_descriptor(self) -> int | None:
        """The argument for `attach_recorder`, or None if the command's system calls are not observed."""

    @property
    def is_waiting_for_user(self) -> bool:
        """Whether the command's writes are suspended until the user answers a `LossConfirmer`."""

    def was_written(self, path: Path) -> bool:
        """Return whether the command has written `path`, or True if that is unknown."""

    def finish_recording(self) -> RecordedWrites:
        """Store the changes. Called once, on any thread, when the processes have exited or could not start."""


type RecordingStarter = Callable[[RecordingRequest], CommandRecording]
