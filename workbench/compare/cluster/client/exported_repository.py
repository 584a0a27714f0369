"""The commits that workers receive: tracked files only, with no secret file and no history."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO

from workbench.compare.cluster.messages import VERBATIM_ATTRIBUTES
from workbench.compare.suites.job import FileChanges
from workbench.core.errors import ConfigError
from workbench.system.repository import find_checkout
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.commit_snapshot import ANONYMOUS_GIT_VARIABLES

_CHUNK_BYTES = 16_000_000


class ExportedRepository:
    """A temporary repository that borrows the objects of the project `root`. It is thread-safe.

    Its commits omit each file for whose absolute path `is_withheld` returns True.
    """

    def __init__(self, root: Path, is_withheld: Callable[[Path], bool]) -> None:
        if not find_checkout(root):
            raise ConfigError(f"--scheduler sends workers the files that git tracks, and {root} has no repository.")
        self._source = CommitRepository(root)
        self._is_withheld = cache(lambda name: is_withheld(root / os.fsdecode(name)))
        self._commits: dict[str, str] = {}
        self._lock = threading.Lock()
        self._directory = tempfile.TemporaryDirectory(prefix="omd-export-")
        self._git_directory = Path(self._directory.name)
        self.object_format = self._source.run_git("rev-parse", "--show-object-format").decode().strip()
        self._run_git("init", "--template=", f"--object-format={self.object_format}")
        objects = self._source.checkout.common_directory / "objects"
        (self._git_directory / "objects/info/alternates").write_bytes(os.fsencode(objects))
        (self._git_directory / "info").mkdir()
        (self._git_directory / "info/attributes").write_text(VERBATIM_ATTRIBUTES)
        self.working_tree_commit = self._export_working_tree()

    def export_commit(self, commit: str) -> str:
        """Return the id of a parentless commit that has the project's files as of `commit`."""
        with self._lock:
            if commit not in self._commits:
                entries = self._run_git("ls-tree", "-r", "-z", "--full-tree", self._source.format_tree_name(commit))
                kept_entries = (e for e in entries.split(b"\0")[:-1] if not self._is_withheld(e.partition(b"\t")[2]))
                self._commits[commit] = self._create_commit(["--index-info"], list(kept_entries))
            return self._commits[commit]

    def filter_changes(self, changes: FileChanges) -> FileChanges:
        return {path: file for path, file in changes.items() if not self._is_withheld(os.fsencode(path))}

    def list_objects(self, commit: str) -> set[bytes]:
        return set(self._run_git("rev-list", "--objects", "--no-object-names", commit).split())

    def iter_pack_chunks(self, object_ids: Collection[bytes]) -> Iterator[bytes]:
        """Yield consecutive parts of a git pack that has exactly `object_ids`."""
        with tempfile.TemporaryFile(dir=self._git_directory) as pack:
            self._run_git("pack-objects", "--stdout", "--quiet", stdin_data=b"\n".join([*object_ids, b""]), stdout=pack)
            pack.seek(0)
            while chunk := pack.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        self._directory.cleanup()

    def _export_working_tree(self) -> str:
        """Commit the tracked files, including their uncommitted changes."""
        root = os.fsencode(self._source.root)
        names = self._source.run_git("ls-files", "-z", "--deduplicate").split(b"\0")[:-1]
        kept_names = [name for name in names if not self._is_withheld(name) and not _is_directory(root + b"/" + name)]
        return self._create_commit(["--add", "--remove", "--stdin"], kept_names)

    def _create_commit(self, update_options: list[str], records: list[bytes]) -> str:
        self._run_git("read-tree", "--empty")
        self._run_git("update-index", "-z", *update_options, stdin_data=b"\0".join([*records, b""]))
        tree = self._run_git("write-tree").decode().strip()
        return self._run_git("commit-tree", "-m", "Base", tree).decode().strip()

    def _run_git(self, *arguments: str, stdin_data: bytes = b"", stdout: BinaryIO | None = None) -> bytes:
        variables = {"GIT_DIR": str(self._git_directory), "GIT_WORK_TREE": str(self._source.root)}
        return self._source.run_git(
            *arguments, stdin_data=stdin_data, variables=ANONYMOUS_GIT_VARIABLES | variables, stdout=stdout
        )


def _is_directory(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
