"""Runs every benchmark, in a network namespace that has only loopback. See docs/performance.md."""

import subprocess
import sys

from tests.benchmarks.race.__main__ import isolate_network

BENCHMARKS = [
    "race --runs 3",
    "race omd --events flood,tools,long --scale 10",
    "screen",
    "parallel",
    "conversations",
    "imports",
    "workspace",
    "interfaces",
    "secrets",
    "skills",
    "subagents",
    "compare",
    "suite",
    "cluster",
    "mining",
    "worktrees",
    "startup",
]

isolate_network()
for benchmark in BENCHMARKS:
    name, *arguments = benchmark.split()
    print(f"\n## {benchmark}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}", *arguments], check=True)
