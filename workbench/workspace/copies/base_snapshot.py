"""A snapshot of the workspace, from which each copy is created and with which it is compared."""

import os
import stat
import subprocess
import threading
from collections.abc import Collection
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.system.file_io import translate_os_errors
from workbench.workspace.changes.file_change import FileContent
from workbench.workspace.changes.patch import SYMLINK_MODE, to_git_mode
from workbench.workspace.copies import worker
from workbench.workspace.copies.copy_manifest import CopyManifest, build_manifest
from workbench.workspace.copies.worker_jobs import WorkerJob, prepare_removal, run_jobs, split_paths, start_removal
from workbench.workspace.relocation import relocate_link_target
from workbench.workspace.sandbox.spec import HermeticView

MAX_PACK_BYTES = 4_000_000_000


class BaseSnapshot:
    """The workspace's files at one moment, captured on first use into pack files in `directory`.

    `directory` is removed on `close`, and also if this process is killed.
    """

    def __init__(self, root: Path, directory: Path, excluded_paths: Collection[Path] = ()) -> None:
        self.root, self.directory = root, directory
        self.manifest = CopyManifest()
        self.index: worker.PackIndex = {}
        self.is_captured = False
        self.dependency_root = root  # the directory that has `manifest.shared_paths`
        self.hermetic_view: HermeticView | None = None  # if set, a copy must not see the workspace
        self._excluded_paths = excluded_paths
        self._packs: dict[Path, worker.PackIndex] = {}
        self._lock = threading.Lock()
        self._close_token = CancelToken()
        self._cleanup_process: subprocess.Popen[bytes] | None = None

    def capture_files(self) -> None:
        """Pack the workspace's files, unless that has already been done."""
        with self._lock, translate_os_errors("copy", "the workspace"):
            if not self.is_captured:
                self._close_token.raise_if_cancelled()
                self._write_packs()
                self.is_captured = True

    def create_directory(self) -> None:
        """Create `directory`, and start the process that will remove it. Not thread-safe."""
        self._cleanup_process = self._cleanup_process or prepare_removal(self.directory)
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def unpack_files(self, target: Path, cancel: CancelToken, present_files: Collection[str] = ()) -> None:
        """Extract the snapshot into `target`, except the `present_files` that it already has."""
        self.capture_files()
        target.mkdir(parents=True, exist_ok=True)
        batches = [
            (pack, {name: index[name] for name in names})
            for pack, index in self._packs.items()
            for names in split_paths([name for name in index if name not in present_files], len(self.index))
        ]
        directories = self.manifest.directories
        jobs = [WorkerJob("unpack_files", pack, target, [directories, index], len(index)) for pack, index in batches]
        run_jobs(jobs, cancel)
        for name, (mode, *_) in self.index.items():
            if stat.S_ISLNK(mode) and name not in present_files and (link := self.read_copied_file(name)):
                (target / name).symlink_to(os.fsdecode(link.data))

    def read_original_file(self, name: str) -> FileContent | None:
        """Return the file `name` as it was in the workspace, or None if it was not captured."""
        if name not in self.index:
            return None
        mode, _, offset, size = self.index[name]
        with next(pack for pack, index in self._packs.items() if name in index).open("rb") as pack_file:
            pack_file.seek(offset)
            return FileContent(pack_file.read(size), to_git_mode(mode))

    def read_copied_file(self, name: str) -> FileContent | None:
        """Return the file `name` as it is in a new copy, where a symlink's target is relocated."""
        file = self.read_original_file(name)
        if file and file.mode == SYMLINK_MODE:
            return FileContent(os.fsencode(relocate_link_target(self.root, name, os.fsdecode(file.data))), SYMLINK_MODE)
        return file

    def close(self) -> None:
        self._close_token.cancel()
        with self._lock:
            cleanup_process, self._cleanup_process = self._cleanup_process, None
        if cleanup_process:
            start_removal(cleanup_process, len(self.index))

    def _write_packs(self) -> None:
        self.create_directory()
        self.manifest = build_manifest(self.root, self._excluded_paths, self._close_token)
        self._pack_files(self.root, self.manifest.files + self.manifest.ignored)

    def _pack_files(self, source: Path, paths: list[str]) -> None:
        """Add `paths`, which are relative to the directory `source`, to the snapshot."""
        batches = {
            self.directory / f"pack-{number}": batch
            for number, batch in enumerate(split_paths(paths, len(paths)), len(self._packs))
        }
        jobs = [
            WorkerJob("pack_files", pack, source, [batch, MAX_PACK_BYTES], len(batch))
            for pack, batch in batches.items()
        ]
        self._add_packs(dict(zip(batches, run_jobs(jobs, self._close_token), strict=True)))

    def _add_packs(self, packs: dict[Path, worker.PackIndex]) -> None:
        self._packs |= packs
        self.index = {name: entry for index in self._packs.values() for name, entry in index.items()}
        if sum(size for *_, size in self.index.values()) > MAX_PACK_BYTES:  # each worker knows only its own share
            raise OSError(worker.TOO_LARGE_MESSAGE)
