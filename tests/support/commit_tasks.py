"""Builds a history with one bug fix, and the task file for it."""

import json

from tests.support.worktree_harness import commit_files, run_git

BUGGY_CODE, FIXED_CODE = "ANSWER = 41\n", "ANSWER = 42  # FUTURE\n"


def commit_task(repository, base_files, solution_files, **fields):
    """Commit `base_files` and then `solution_files`, and return the task for that change, with `fields`."""
    commit_files(repository, base_files)
    commit_files(repository, solution_files)
    solution, base = run_git(repository, "rev-parse", "HEAD", "HEAD~").split()
    return {"name": "answer", "prompt": "Fix the answer.", "base": base, "solution": solution, **fields}


def write_task_file(file, *tasks):
    file.write_text(json.dumps({"tasks": tasks}))
    return file
