"""Compares the throughput of one and two Dask workers: `python -m tests.benchmarks.cluster`.

Each worker has one thread. A run makes three requests to a mock model that answers after `MODEL_LATENCY_S`, edits a
file, and is checked by a hidden test.
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.comparison_harness import ComparisonHarness, make_read_reply, make_write_reply
from tests.support.dask_cluster import DaskCluster
from tests.support.model_server import ModelServer
from tests.support.session_harness import write_files
from tests.support.terminal_harness import COMMAND
from tests.support.worktree_harness import commit_files, run_git

MODEL_LATENCY_S = 0.4
RUN_COUNT = 16
FILE_COUNT = 200


def create_project(project):
    project.mkdir()
    commit_files(project, {f"source/{index}.txt": f"{index}\n" for index in range(FILE_COUNT)} | {"code.txt": "old\n"})
    commit_files(project, {"code.txt": "new\n", "tests/check.sh": "grep -q new code.txt\n"})
    base, solution = run_git(project, "rev-parse", "HEAD~", "HEAD").split()
    task = {"prompt": "Fix it", "base": base, "solution": solution, "tests": ["tests/check.sh"], "check": "sh {tests}"}
    write_files(project, {"tasks.yaml": json.dumps([task])})


def time_suite(project, address, run_count):
    """Return the seconds of the whole command, and of the part after start-up, which ends with the cost estimate."""
    arguments = ["--tasks", "tasks.yaml", "--with", "lab/a", "--repeats", str(run_count), "--scheduler", address]
    command = [*COMMAND, "compare", *arguments, "--no-stdin", "--output-format", "json"]
    launched_at = time.perf_counter()
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout]
    (started_at, _), (reported_at, report) = lines[0], lines[-1]
    assert not process.returncode, lines
    assert json.loads(report)["contestants"][0]["passed"] == run_count, lines
    return time.perf_counter() - launched_at, reported_at - started_at


def main():
    with tempfile.TemporaryDirectory() as name, ModelServer() as server, closing(DaskCluster(Path(name))) as cluster:
        project, home = Path(name, "project"), Path(name, "client")
        os.environ.update(HOME=str(home), OMD_HOME=str(home / "omd"))
        create_project(project)
        harness = ComparisonHarness(server, project, home)
        harness.script(a=[make_read_reply("code.txt"), make_write_reply("code.txt", "new\n")])
        get_next_step, times = server.default, []
        for worker_name in ("one", "two"):
            cluster.start_worker(worker_name, {"providers": {"lab": {"base_url": server.url}}})
            cluster.wait_for_workers(worker_name)
            server.default = get_next_step
            time_suite(project, cluster.address, 2)  # a long-lived worker has already imported its modules
            server.default = lambda request: time.sleep(MODEL_LATENCY_S) or get_next_step(request)
            times.append(time_suite(project, cluster.address, RUN_COUNT))
            print(f"{len(times)} worker(s): {RUN_COUNT} runs in {times[-1][0]:.1f} s", flush=True)
        whole_ratio, steady_ratio = (one / two for one, two in zip(*times, strict=True))
        print(f"Throughput of two workers over one (target 1.7): {whole_ratio:.2f}; after start-up {steady_ratio:.2f}")


if __name__ == "__main__":
    main()
