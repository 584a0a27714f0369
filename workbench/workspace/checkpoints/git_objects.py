"""Read-only access to the blobs in the project's git repository, which the blob store need not copy."""

import os
import re
import subprocess
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from workbench.system.git import start_git
from workbench.system.process_environment import find_executable


class GitObjectReader(ExitStack):
    """A reader of the repository at `root`. Leaving its context ends the git processes that it started."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    @cached_property
    def tracked_blob_ids(self) -> set[str]:
        git = self._start_git("ls-files", "--stage")
        return set(re.findall(r" ([0-9a-f]{40}) 0\t", git.communicate()[0].decode("latin-1"))) if git else set()

    @cached_property
    def tracked_ignored_paths(self) -> set[str]:
        """The absolute paths of files that are both tracked and ignored, and of their parent directories."""
        git = self._start_git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        files = [self._root / name for name in os.fsdecode(git.communicate()[0]).split("\0")[:-1]] if git else []
        return {
            *map(str, files),
            *(
                str(parent)
                for directory in {file.parent for file in files}
                for parent in (directory, *directory.parents)
            ),
        }

    def tracks_path(self, path: Path) -> bool:
        """Return whether git tracks `path` or a file under it."""
        git = self._start_git("--literal-pathspecs", "ls-files", "--", str(path))
        return bool(git and git.communicate()[0])

    def read_blob(self, object_id: str) -> bytes | None:
        if (git := self._cat_file_process) and git.stdin and git.stdout and git.poll() is None:
            with suppress(OSError):
                os.write(git.stdin.fileno(), f"{object_id}\n".encode())
                if len(header := git.stdout.readline().split()) == 3:
                    return git.stdout.read(int(header[2]) + 1)[:-1]
        return None

    @cached_property
    def _cat_file_process(self) -> subprocess.Popen[bytes] | None:
        return self._start_git("cat-file", "--batch")

    def _start_git(self, *arguments: str) -> subprocess.Popen[bytes] | None:
        if not (git := find_executable("git", self._root)):
            return None
        environment = {name: os.environ[name] for name in ("HOME", "SYSTEMROOT") if name in os.environ}
        return self.enter_context(
            start_git(git, self._root, "--no-replace-objects", *arguments, environment=environment)
        )
