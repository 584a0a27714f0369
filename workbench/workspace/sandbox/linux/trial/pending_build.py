"""A private build, as changes to review."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from workbench.core.commands import FileType, PathChange, WriteSet
from workbench.workspace.sandbox.linux.trial.cache_layer import CacheLayer
from workbench.workspace.sandbox.linux.trial.pending_writes import PendingWrites
from workbench.workspace.sandbox.spec import SandboxError


class PendingBuild(PendingWrites):
    """The entry `path` of `layer`. Its files are hard-linked into `directory`, since the first write evicts it."""

    def __init__(
        self,
        layer: CacheLayer,
        path: Path,
        directory: Path,
        flush_events: Callable[[], None],
        on_close: Callable[[PendingWrites], None],
    ) -> None:
        super().__init__(directory, flush_events, on_close)
        self._layer, self._path = layer, path
        try:
            directory.mkdir()
            changes = [self._link_content(change, index) for index, change in enumerate(layer.list_changes(path))]
        except OSError as error:
            raise SandboxError(f"The build in {path} could not be read: {error}") from None
        self._write_set = WriteSet(changes)

    def read_write_set(self) -> WriteSet:
        return self._write_set

    def _update_cache_layers(self) -> None:
        if not self._write_set.changes:  # the real directory is already the same
            self._layer.evict_entries(str(self._path))

    def _link_content(self, change: PathChange, index: int) -> PathChange:
        if not change.after:
            return change
        content_path = self._directory / str(index)
        if change.after.type == FileType.DIRECTORY:
            content_path.mkdir()
        else:
            os.link(change.after.content_path, content_path, follow_symlinks=False)
        return replace(change, after=replace(change.after, content_path=content_path))
