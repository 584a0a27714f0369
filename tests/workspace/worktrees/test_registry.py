"""Creating a worktree: what it contains, what it never runs, and how it recovers from an interruption."""

import subprocess
import sys
import sysconfig

import pytest

from tests.support.session_harness import write_files
from tests.support.worktree_harness import commit_files, create_worktree, run_git
from workbench.core.errors import ConfigError
from workbench.workspace.worktrees import registry
from workbench.workspace.worktrees.registry import WorktreeRegistry


def test_a_worktree_has_its_own_dependencies_and_the_included_files(project):
    ignore_file = "node_modules/\n.venv\n.env\n*.log\nlocal/\n"
    commit_files(project, {".gitignore": ignore_file, "src/shop.py": "", "web/app.js": ""})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    site_packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    untracked_files = {".env": "A=1", "local/a b.json": "{}", "run.log": "", "draft.txt": ""}
    write_files(project, untracked_files | {".worktreeinclude": "\ufeff.env\r\nlocal/\r\ndraft.txt\r\n"})
    write_files(project, {f"{site_packages}/shop.pth": f"{project}/src\n", "web/node_modules/left/index.js": "1"})
    (project / "web/node_modules/self").symlink_to(project / "web")
    status = run_git(project, "status", "--porcelain")

    root = create_worktree(project)

    assert run_git(root, "status", "--porcelain", "--branch") == "## worktree-task\n"
    assert [name for name in untracked_files if (root / name).exists()] == [".env", "local/a b.json"]
    command = [root / ".venv/bin/python", "-c", "import shop; print(shop.__file__)"]
    assert subprocess.check_output(command, text=True) == f"{root}/src/shop.py\n"
    assert (root / "web/node_modules/self").resolve() == root / "web"
    (root / "web/node_modules/left/index.js").write_text("2")
    assert (project / "web/node_modules/left/index.js").read_text() == "1"
    assert run_git(project, "status", "--porcelain") == status
    assert create_worktree(root) == root
    assert create_worktree(root, "other").parent == root.parent


def test_only_the_users_own_filters_run(project, home):
    commit_files(project, {".gitattributes": "a filter=local\nb filter=own\n", "a": "a\n", "b": "b\n"})
    program = f"touch {home}/ran; cat"
    for key in ("filter.local.smudge", "filter.local.clean", "filter.own.smudge", "core.fsmonitor"):
        run_git(project, "config", key, program)
    run_git(project, "config", "filter.local.required", "true")
    run_git(project, "config", "--global", "filter.own.smudge", "tr b B")
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        write_files(project, {f".git/hooks/{name}": f"#!/bin/sh\n{program}"})
        (project / ".git/hooks" / name).chmod(0o755)
    root = create_worktree(project)
    assert [(root / name).read_text() for name in "ab"] == ["a\n", "B\n"]
    assert not (home / "ran").exists()


def test_an_interrupted_creation_starts_again_and_a_deleted_directory_returns_from_its_branch(project, monkeypatch):
    commit_files(project, {"a": "1"})
    with monkeypatch.context() as patch:  # as after SIGKILL, nothing is cleaned up
        patch.setattr(registry, "populate_worktree", lambda *_: sys.exit())
        patch.setattr(WorktreeRegistry, "delete_worktree", lambda *_: None)
        with pytest.raises(SystemExit):
            create_worktree(project)
    assert WorktreeRegistry(project).list_worktrees() == []
    root = create_worktree(project)
    commit_files(root, {"b": "2"})
    root.rename(root.with_name("moved"))
    assert sorted(path.name for path in create_worktree(project).iterdir()) == [".git", "a", "b"]
    assert WorktreeRegistry(project).suggest_name() == "task-1"


def test_bad_names_and_unusable_directories_are_usage_errors(project):
    with pytest.raises(ConfigError, match="not in a git repository"):
        create_worktree(project)
    run_git(project, "init", "-q")
    with pytest.raises(ConfigError, match="no commit"):
        create_worktree(project)
    for name in ("", "../up", "a/b", "-b", ".a", "a..b", "a b", "a.lock", "a.", "a\n", "x" * 65):
        with pytest.raises(ConfigError, match="cannot name a worktree"):
            create_worktree(project, name)
