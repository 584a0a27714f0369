"""A snapshot of the project at one commit, whose repository has only that commit."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.workspace.copies import worker
from workbench.workspace.copies.base_snapshot import MAX_PACK_BYTES, BaseSnapshot
from workbench.workspace.copies.blob_pack import BlobPack
from workbench.workspace.copies.commit_repository import SUBMODULE_MODE
from workbench.workspace.copies.copy_manifest import CopyManifest, build_manifest
from workbench.workspace.copies.worker_jobs import remove_copies

_AUTHOR = {"NAME": "omd-tui", "EMAIL": "omd-tui@localhost", "DATE": "2000-01-01T00:00:00Z"}
ANONYMOUS_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in _AUTHOR.items()},
}
_SHA256_LENGTH = 64


class CommitSnapshot(BaseSnapshot):
    """The files at `commit` in the repository of `blobs`, except `excluded_paths`. `commit` is a full object id.

    Nothing comes from the working tree, apart from the dependencies that the caller adds.
    """

    def __init__(self, blobs: BlobPack, commit: str, directory: Path, excluded_paths: Collection[Path] = ()) -> None:
        super().__init__(blobs.repository.root, directory, excluded_paths)
        self._blobs, self._repository, self._commit = blobs, blobs.repository, commit
        self._work_tree = directory / "repository"

    def add_dependencies(self, names: Collection[str]) -> None:
        """Share those of the directories `names` in `dependency_root` that fit into the commit's tree."""
        directories = {"", *self.manifest.directories}
        self.manifest.dependencies += [
            name
            for name in names
            if name.rpartition("/")[0] in directories and name not in directories and name not in self.index
        ]

    def add_generated_files(self, directory: Path, cancel: CancelToken) -> None:
        """Add what a command created in `directory`, a copy of this snapshot that must outlive it."""
        found = build_manifest(directory, (), cancel)
        known_paths = {*self.index, *self.manifest.directories}
        files = [name for name in (*found.files, *found.ignored) if name not in known_paths]
        self.manifest.directories += [name for name in found.directories if name not in known_paths]
        self.manifest.ignored += files
        self._pack_files(directory, files)
        self.dependency_root = directory
        self.add_dependencies([*found.dependencies, *found.oversized])

    def close(self) -> None:
        remove_copies(self.directory, len(self.index))

    def _write_packs(self) -> None:
        """Write the tracked files and `.git` to packs. Git streams the blobs, so no file is created for each."""
        self._work_tree.mkdir(parents=True)
        self._create_repository()
        self.manifest = CopyManifest()
        files, sizes = [], {}
        for path, mode, object_id, size in self._iter_tree_entries():
            if stat.S_ISDIR(mode) or mode == SUBMODULE_MODE:
                self.manifest.directories.append(path)
            else:
                files.append((path, mode, object_id))
                sizes[object_id] = int(size)
        if sum(sizes.values()) > MAX_PACK_BYTES:
            raise OSError(worker.TOO_LARGE_MESSAGE)
        offsets = self._blobs.link_blobs(sizes, pack := self.directory / "blobs")
        index = {  # distinct mtimes reveal a file that a renamed directory has put at another's path
            path: (mode, mtime_ns, offsets[object_id], sizes[object_id])
            for mtime_ns, (path, mode, object_id) in enumerate(files, time.time_ns())
        }
        self.manifest.files = list(index)
        self._add_packs({pack: index})
        self._pack_repository()

    def _create_repository(self) -> None:
        """Create a repository with one commit, which borrows the real one's objects only to copy that commit's."""
        git_directory = self._work_tree / ".git"
        object_format = "sha256" if len(self._commit) == _SHA256_LENGTH else "sha1"
        self._run_git("init", "--template=", "--initial-branch=main", f"--object-format={object_format}")
        alternates = git_directory / "objects/info/alternates"
        alternates.write_bytes(os.fsencode(self._repository.checkout.common_directory / "objects"))
        self._run_git("read-tree", self._repository.format_tree_name(self._commit))
        if names := [str(path.relative_to(self.root)) for path in self._excluded_paths if self.root in path.parents]:
            self._run_git("update-index", "--force-remove", "--", *names)
        tree = self._run_git("write-tree").decode().strip()
        commit_line = self._run_git("commit-tree", "-m", "Base", tree)
        (git_directory / "refs/heads/main").write_bytes(commit_line)
        options = ("--revs", "--quiet", "--window=0", "--compression=0", "--delta-base-offset")
        self._run_git("pack-objects", *options, ".git/objects/pack/pack", stdin_data=commit_line)
        alternates.unlink()

    def _iter_tree_entries(self) -> Iterator[tuple[str, int, bytes, bytes]]:
        for entry in self._run_git("ls-tree", "-r", "-t", "-l", "-z", "HEAD").split(b"\0")[:-1]:
            header, _, path = entry.partition(b"\t")
            mode, _, object_id, size = header.split()
            yield os.fsdecode(path), int(mode, 8), object_id, size

    def _pack_repository(self) -> None:
        files = []
        for directory, _, names in (self._work_tree / ".git").walk():
            self.manifest.directories.append(name := directory.relative_to(self._work_tree).as_posix())
            files += [f"{name}/{file_name}" for file_name in names]
        self._pack_files(self._work_tree, files)
        worker.remove_tree(str(self._work_tree))

    def _run_git(self, *arguments: str, stdin_data: bytes = b"") -> bytes:
        return self._repository.run_git(
            *arguments, stdin_data=stdin_data, directory=self._work_tree, variables=ANONYMOUS_GIT_VARIABLES
        )
