"""Benchmarks the time that a suite adds to a run, in a repository of 5,000 files: `python -m tests.benchmarks.suite`.

The model answers at once and the check is one `grep`, so the harness takes all the time.
"""

import os
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.commit_tasks import write_task_file
from tests.support.comparison_harness import ComparisonHarness, make_command_reply
from tests.support.model_server import ModelServer
from tests.support.terminal_harness import COMMAND
from tests.support.worktree_harness import commit_files, run_git

FILE_COUNT = 5_000
TASK_COUNT = 8


def create_tasks(root):
    """Commit `FILE_COUNT` files and `TASK_COUNT` changes in `root`. Return a task for each change."""
    rng = random.Random(1)
    lines = [" ".join(f"name{rng.randrange(3000)}" for _ in range(6)) + "\n" for _ in range(20_000)]
    commit_files(
        root, {f"p{n // 500}/m{n // 20}/f{n}.py": "".join(rng.choices(lines, k=80)) for n in range(FILE_COUNT)}
    )
    tasks = []
    for number in range(TASK_COUNT):
        commit_files(root, {"code.txt": f"fixed {number}\n", f"tests/{number}.txt": "fixed\n"})
        solution, base = run_git(root, "rev-parse", "HEAD", "HEAD~").split()
        commits = {"base": base, "solution": solution, "tests": [f"tests/{number}.txt"]}
        tasks.append({"name": f"task-{number}", "prompt": "Fix it.", "check": "grep -f {tests} code.txt", **commits})
    run_git(root, "gc", "-q")
    return tasks


def time_suite(root, task_file, *arguments):
    """Return the wall time and the CPU time of a suite with one job at a time, in seconds."""
    command = [*COMMAND, "compare", "--tasks", task_file, "--jobs=1", "--no-stdin", *arguments]
    started_at, usage_before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=root, capture_output=True, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started_at, sum(usage[:2]) - sum(usage_before[:2])


def measure_overhead(harness, directory):
    root, tasks = harness.project, create_tasks(harness.project)
    harness.script(a=[make_command_reply("echo fixed > code.txt")])
    all_tasks, one_task = (
        write_task_file(directory / "all.yaml", *tasks),
        write_task_file(directory / "one.yaml", tasks[0]),
    )
    scenarios = {
        "a model, each run on a new base": (all_tasks, "--with=lab/a"),
        "a model, all runs on one base": (one_task, "--with=lab/a", f"--repeats={TASK_COUNT}"),
        "oracle, each run on a new base": (all_tasks, "--with=oracle"),
    }
    for name, arguments in scenarios.items():
        wall_s, cpu_s = time_suite(root, *arguments)
        print(f"{name}: {wall_s / TASK_COUNT:.2f} s a run, including start-up ({cpu_s / TASK_COUNT:.2f} s of CPU)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ModelServer() as server:
        (project := Path(name, "project").resolve()).mkdir()
        os.environ["OMD_HOME"] = f"{name}/omd"
        measure_overhead(ComparisonHarness(server, project, Path(name)), Path(name))
