"""One trial's overlays, from mounting to review."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from workbench.core.commands import WriteSet
from workbench.workspace.sandbox.linux.config import SandboxConfig
from workbench.workspace.sandbox.linux.git_repository import find_repository
from workbench.workspace.sandbox.linux.home import create_overlay
from workbench.workspace.sandbox.linux.trial.cache_layer import CacheLayer
from workbench.workspace.sandbox.linux.trial.changes import create_root_node
from workbench.workspace.sandbox.linux.trial.pending_writes import PendingWrites
from workbench.workspace.sandbox.linux.trial.write_set import WriteClassifier
from workbench.workspace.sandbox.spec import SandboxError


class TrialOverlay(PendingWrites):
    """Use it only after the trial's processes have exited, and always close it."""

    def __init__(
        self,
        config: SandboxConfig,
        cache_layers: Sequence[CacheLayer],
        directory: Path,
        flush_events: Callable[[], None],
        on_close: Callable[[PendingWrites], None],
    ) -> None:
        super().__init__(directory, flush_events, on_close)
        self.mounts = [
            create_overlay(config.to_mounted_path(layer.root), [layer.directory, layer.root], directory / str(index))
            for index, layer in enumerate(cache_layers)
        ]
        self._layers = {
            layer: Path(mount.upper_directory) for layer, mount in zip(cache_layers, self.mounts, strict=True)
        }
        self._known_caches = {path for layer in cache_layers for path in layer.list_entries()}
        self._write_set: WriteSet | None = None

    def read_write_set(self) -> WriteSet:
        if self._write_set is None:
            write_set = WriteSet()
            try:
                for layer, upper_directory in self._layers.items():
                    root = create_root_node(layer.root, upper_directory)
                    WriteClassifier(root, find_repository(layer.root), self._known_caches, write_set).classify_writes()
            except OSError as error:
                raise SandboxError(f"The command's changes could not be read: {error}") from None
            self._write_set = write_set
        return self._write_set

    def _update_cache_layers(self) -> None:
        """Keep the trial's caches if they match the real files."""
        write_set, self._write_set = self._write_set, None
        if write_set and self._are_sources_real(write_set):
            self._keep_caches(write_set.caches)

    def _are_sources_real(self, write_set: WriteSet) -> bool:
        """A build from rejected or reverted edits is newer than the real sources, so it would pass as up to date."""
        is_applied = all(change.path in self._applied_paths for change in write_set.list_changes())
        return is_applied and not write_set.touched_paths

    def _keep_caches(self, paths: Sequence[Path]) -> None:
        foreign_changes = self._changed_real_paths - set(map(str, self._applied_paths))
        for layer, upper_directory in self._layers.items():
            # An entry evicted during the trial is incomplete: the upper directory holds only its updates.
            evicted_paths = self._known_caches - layer.list_entries()
            for path in paths:
                is_written = layer.root in path.parents and os.path.lexists(
                    upper_directory / path.relative_to(layer.root)
                )
                if is_written and path not in evicted_paths:
                    layer.add_entry(path, upper_directory)
            for changed_path in foreign_changes:
                layer.evict_entries(changed_path)
