"""Measures how soon a worktree of a 5,000-file repository is ready, with and without installed dependencies."""

import os
import random
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.session_harness import write_files
from tests.support.worktree_harness import commit_files, create_worktree, run_git

FILE_COUNT = 5_000
DEPENDENCY_FILE_COUNTS = (0, 2_000)
ROUNDS = 3


def generate_files(directory, count):
    rng = random.Random(1)
    lines = [" ".join(f"name{rng.randrange(3000)}" for _ in range(6)) + "\n" for _ in range(2_000)]
    return {f"{directory}/p{n // 500}/m{n // 20}/f{n}.js": "".join(rng.choices(lines, k=60)) for n in range(count)}


def get_cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def print_timings(label, create):
    wall_times, cpu_times = [], []
    for number in range(ROUNDS):
        wall_start, cpu_start = time.perf_counter(), get_cpu_seconds()
        create(number)
        wall_times.append(time.perf_counter() - wall_start)
        cpu_times.append(get_cpu_seconds() - cpu_start)
    spread = f"{min(wall_times):.2f} to {max(wall_times):.2f}"
    print(f"{label}: median {median(wall_times):.2f} s ({spread}), CPU {median(cpu_times):.2f} s")


def measure_creation(project):
    commit_files(project, generate_files("src", FILE_COUNT) | {".gitignore": "node_modules/\n.env\n"})
    run_git(project, "repack", "-adq", "--window=0")
    write_files(project, {".worktreeinclude": ".env\n", ".env": "PORT=8000\n"})
    print_timings("git worktree add alone", lambda number: run_git(project, "worktree", "add", f"../plain-{number}"))
    for count in DEPENDENCY_FILE_COUNTS:
        write_files(project, generate_files("node_modules", count))
        label = f"{FILE_COUNT:,} tracked files and {count:,} in node_modules"
        print_timings(label, lambda number, count=count: create_worktree(project, f"task-{count}-{number}"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.environ["OMD_HOME"] = f"{directory}/omd"
        measure_creation(Path(directory, "project").resolve())
