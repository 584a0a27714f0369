"""A real git history to mine."""

from tests.support.session_harness import write_files
from tests.support.worktree_harness import run_git


def add_commit(directory, message, files):
    """Write `files`, where None deletes a path, and commit them with `message`. Return the commit's id."""
    write_files(directory, {path: content for path, content in files.items() if content is not None})
    for path in (path for path, content in files.items() if content is None):
        (directory / path).unlink()
    if not (directory / ".git").exists():
        run_git(directory, "init", "-q", "-b", "main")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-q", "--allow-empty-message", "-m", message)
    return get_head(directory)


def add_merge(directory, branch, message):
    """Merge `branch` into the current branch with `message`, and return the merge's id."""
    run_git(directory, "merge", "-q", "--no-ff", "-m", message, branch)
    return get_head(directory)


def get_head(directory):
    return run_git(directory, "rev-parse", "HEAD").strip()


def build_fix(name):
    """Return the files of a change whose shell test fails without it."""
    return {f"{name}.conf": "fixed\n", f"tests/test_{name}.sh": f"grep -qs fixed {name}.conf\n"}
