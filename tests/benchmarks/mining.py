"""Measures mining against the time of the tests that it runs.

Usage: python -m tests.benchmarks.mining [REPOSITORY [TASK_COUNT]]

REPOSITORY is a checkout with its test dependencies, such as pallets/click. Without it, a small history is generated.
"""

import os
import re
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from tests.support.history_harness import add_commit
from workbench.compare.check import CheckRunner
from workbench.compare.mining.miner import MiningOptions, mine_tasks
from workbench.compare.mining.runners import propose_check
from workbench.config.loader import load_settings
from workbench.core.cancellation import CancelToken
from workbench.session.session import Session
from workbench.session.session_options import SessionOptions

GENERATED_TASK_COUNT = 5
# The shell's own timer, which runs inside the sandbox, measures the tests without the copy and the sandbox.
TIMED_CHECK = "TIMEFORMAT='test seconds: %R'; time {check}"
TIME_PATTERN = re.compile(r"^test seconds: ([\d.]+)$", re.MULTILINE)


def generate_history(project):
    add_commit(project, "Start", {"pyproject.toml": "[tool.pytest]\n"})
    for number in range(GENERATED_TASK_COUNT):
        test = f"from module{number} import VALUE\n\ndef test_value():\n    assert VALUE == {number}\n"
        files = {f"module{number}.py": f"VALUE = {number}\n", f"tests/test_{number}.py": test}
        add_commit(project, f"Add module{number}.VALUE", files)


def measure_mining(project, output_file, task_count):
    test_seconds, run_check = [], CheckRunner.run_check

    def run_and_record(runner, files):
        result = run_check(runner, files)
        test_seconds.extend(map(float, TIME_PATTERN.findall(result.output)))
        return result

    options = MiningOptions(TIMED_CHECK.format(check=propose_check(project)), task_count)
    started_at = time.perf_counter()
    with (
        closing(Session(SessionOptions(project, load_settings(project), is_interactive=False), print)) as session,
        patch.object(CheckRunner, "run_check", run_and_record),
    ):
        result = mine_tasks(session, output_file, options, lambda _: None, CancelToken())
    seconds, total_test_seconds = time.perf_counter() - started_at, sum(test_seconds)
    print(f"{len(result.tasks)} tasks from {len(result.tasks) + len(result.rejections)} commits in {seconds:.1f} s")
    print(f"{len(test_seconds)} runs of the tests took {total_test_seconds:.1f} s, with {options.repeats} repeats")
    print(f"mining / tests, with {options.jobs} jobs: {seconds / total_test_seconds:.2f} (target: at most 1.3)")
    print(f"the same for each job: {seconds * options.jobs / total_test_seconds:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.environ["OMD_HOME"] = f"{directory}/omd"
        project = Path(sys.argv[1] if len(sys.argv) > 1 else f"{directory}/project").resolve()
        if len(sys.argv) == 1:
            os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            generate_history(project)
        measure_mining(project, Path(directory, "tasks.yaml"), int(sys.argv[2]) if len(sys.argv) > 2 else 20)
