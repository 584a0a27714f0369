"""The temporary repository in which a worker keeps the commits that it has received."""

import os
import tempfile
from pathlib import Path

from workbench.compare.cluster.messages import VERBATIM_ATTRIBUTES
from workbench.core.text import generate_id
from workbench.system.git import run_git
from workbench.system.paths import get_project_state_path
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.worker import remove_tree
from workbench.workspace.copies.worker_jobs import prepare_removal, start_removal
lazy from workbench.workspace.copies.hermetic_view import LINKED_DEPENDENCY_NAMES

_INIT_TIMEOUT_S = 30


class WorkerCheckout:
    """A repository at `root`, which is removed on `close`, and also if this process is killed."""

    def __init__(self, object_format: str) -> None:
        directory = Path(tempfile.mkdtemp(prefix="omd-suite-")).resolve()
        self._cleanup_process = prepare_removal(directory)
        self.root, self._pack = directory / "project", directory / "incoming.pack"
        self.root.mkdir()
        command = ["init", "--template=", "--initial-branch=main", f"--object-format={object_format}"]
        run_git("git", self.root, *command, environment={"PATH": os.environ["PATH"]}, timeout_s=_INIT_TIMEOUT_S)
        self._repository = CommitRepository(self.root)
        (self.root / ".git/info").mkdir()
        (self.root / ".git/info/attributes").write_text(VERBATIM_ATTRIBUTES)

    def append_pack_chunk(self, chunk: bytes) -> None:
        with self._pack.open("ab") as pack_file:
            pack_file.write(chunk)

    def import_pack(self) -> None:
        """Add the objects of the chunks that were appended since the last call."""
        pack = self._pack.rename(self.root / f".git/objects/pack/pack-{generate_id()}.pack")
        self._repository.run_git("index-pack", str(pack))

    def check_out_commit(self, commit: str) -> None:
        """Write the files of `commit`, and link the dependencies that are in the worker's working directory."""
        self._repository.run_git("reset", "--hard", "--quiet", commit)
        for name in LINKED_DEPENDENCY_NAMES:
            if os.path.isdir(name) and not os.path.lexists(self.root / name):
                (self.root / name).symlink_to(Path(name).resolve())

    def close(self) -> None:
        remove_tree(str(get_project_state_path(self.root).parent))
        start_removal(self._cleanup_process)
