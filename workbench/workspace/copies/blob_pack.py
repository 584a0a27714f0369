"""A file of git blobs that the snapshots of neighbouring commits share, since most of their files are the same."""

import threading
from collections.abc import Mapping
from pathlib import Path

from workbench.workspace.copies.commit_repository import CommitRepository

_MAX_GROWTH_FACTOR = 2  # times the size of the latest commit


class BlobPack:
    """Appends blobs of `repository` to the file `path`, which it replaces when it has grown too large. Thread-safe."""

    def __init__(self, repository: CommitRepository, path: Path) -> None:
        self.repository, self._path = repository, path
        self._offsets: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def link_blobs(self, sizes: Mapping[bytes, int], link: Path) -> dict[bytes, int]:
        """Make `link` a hard link to a pack that has the blobs in `sizes`, and return the offset of each blob."""
        with self._lock:
            if self._path.exists() and self._path.stat().st_size > _MAX_GROWTH_FACTOR * sum(sizes.values()):
                self._path.unlink()
                self._offsets.clear()
            self._append_blobs([object_id for object_id in sizes if object_id not in self._offsets], sizes)
            link.hardlink_to(self._path)
            return {object_id: self._offsets[object_id] for object_id in sizes}

    def _append_blobs(self, object_ids: list[bytes], sizes: Mapping[bytes, int]) -> None:
        with self._path.open("ab") as pack_file:
            offset, request = pack_file.tell(), b"\n".join(object_ids)
            self.repository.run_git("cat-file", "--batch=", "--buffer", stdin_data=request, stdout=pack_file)
        for object_id in object_ids:  # git writes a newline before and after each blob
            self._offsets[object_id] = offset + 1
            offset += sizes[object_id] + 2
