"""The outcome of an undo or redo: the paths that were restored, that conflict and that were skipped."""

from msgspec import Struct

from workbench.core.diffs import FileDiff


class RestoreConflict(Struct, frozen=True):
    """A path that cannot be restored without overwriting someone else's change."""

    path: str
    reason: str
    diff: FileDiff  # removed lines are the file as it is now; added ones are what overwriting would put back
    is_uncertain: bool = False  # the change can be reverted cleanly, but it may not be the agent's


class SkippedPath(Struct, frozen=True):
    """A path that cannot be restored, and the reason."""

    path: str
    reason: str


class RestoreResult(Struct, frozen=True):
    """The outcome, or the preview, of an undo or redo."""

    restored: tuple[FileDiff, ...] = ()
    conflicts: tuple[RestoreConflict, ...] = ()
    skipped: tuple[SkippedPath, ...] = ()

    @property
    def uncertain_changes(self) -> list[RestoreConflict]:
        return [conflict for conflict in self.conflicts if conflict.is_uncertain]

    @property
    def merge_conflicts(self) -> list[RestoreConflict]:
        return [conflict for conflict in self.conflicts if not conflict.is_uncertain]
