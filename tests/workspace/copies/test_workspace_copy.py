import signal
import subprocess
from contextlib import closing

import pytest

from tests.support.waiting import wait_until
from tests.support.worktree_harness import commit_files, run_git
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.workspace.copies import base_snapshot, worker_jobs, workspace_copy
from workbench.workspace.copies.blob_pack import BlobPack
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.commit_snapshot import CommitSnapshot
from workbench.workspace.copies.workspace_copy import WorkspaceCopy


def test_changes_over_the_size_limit_are_rejected(project, monkeypatch):
    monkeypatch.setattr(workspace_copy, "MAX_CHANGED_BYTES", 1_000_000)
    (project / "old").write_bytes(bytes(600_000))
    with closing(base_snapshot.BaseSnapshot(project, project.with_name("copies"))) as snapshot:
        (copy := workspace_copy.WorkspaceCopy(snapshot)).create_directory(CancelToken())
        (copy.directory / "new").write_bytes(bytes(600_000))
        assert list(copy.collect_changes()) == ["new"]
        (copy.directory / "old").unlink()
        with pytest.raises(ToolError, match="over 1 MB"):
            copy.collect_changes()


def test_closing_does_not_wait_for_a_slow_removal(project, monkeypatch):
    monkeypatch.setattr(worker_jobs, "REMOVAL_TIMEOUT_S", 0)
    (snapshot := base_snapshot.BaseSnapshot(project, project.with_name("copies"))).capture_files()
    (cleanup_process := snapshot._cleanup_process).send_signal(signal.SIGSTOP)
    snapshot.close()
    cleanup_process.send_signal(signal.SIGCONT)
    wait_until(lambda: not snapshot.directory.exists())


def test_the_workspace_size_limit_applies_across_workers(project, monkeypatch):
    monkeypatch.setattr(base_snapshot, "MAX_PACK_BYTES", 350)
    monkeypatch.setattr(worker_jobs, "_FILES_PER_WORKER", 1)
    for name in "abcd":
        (project / name).write_bytes(bytes(100))
    with (
        closing(base_snapshot.BaseSnapshot(project, project.with_name("copies"))) as snapshot,
        pytest.raises(ToolError, match="giga"),
    ):
        snapshot.capture_files()


def test_a_copy_that_takes_over_a_used_one_equals_its_commit(project, monkeypatch):
    monkeypatch.setattr(worker_jobs, "_MAX_INLINE_FILES", 2)
    commit_files(project, {"a/f": "1", "b/f": "2", "c/f": "3", "kept": "old"})
    commit_files(project, {"kept": "new"})
    blobs = BlobPack(CommitRepository(project), project.with_name("blobs"))
    commits = run_git(project, "rev-parse", "HEAD~", "HEAD").split()
    previous, snapshot = (CommitSnapshot(blobs, commit, project.with_name(commit)) for commit in commits)
    previous.capture_files()
    (used := WorkspaceCopy(snapshot)).create_directory(CancelToken())
    script = "mv a x; mv b a; mv x b; rm -r c; ln -s a c; mkdir -p d/e; touch d/e/f g; chmod 0 d; rm .git/HEAD"
    subprocess.run(["sh", "-ec", script], cwd=used.directory, check=True)

    (copy := WorkspaceCopy(snapshot)).create_directory(CancelToken(), used)

    assert sorted(path.name for path in copy.directory.iterdir()) == [".git", "a", "b", "c", "kept"]
    assert [(copy.directory / name).read_text() for name in ("a/f", "b/f", "c/f", "kept")] == ["1", "2", "3", "new"]
    assert run_git(copy.directory, "status", "--short") == ""
    assert previous.read_original_file("kept").data == b"old"
