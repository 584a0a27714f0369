"""How tasks with a base commit are validated, prepared and scored."""

import json
import shutil
import sys

import pytest

from tests.support.commit_tasks import BUGGY_CODE, FIXED_CODE, commit_task, write_task_file
from tests.support.comparison_harness import make_command_reply
from tests.support.worktree_harness import run_git

needs_mounts = pytest.mark.skipif(sys.platform != "linux", reason="needs mounts")
# Like a test runner, this script obeys a conftest.py and the `test` script of package.json.
RUN_SCRIPT = """\
test -e conftest.py -o -e node_modules/.bin/runner || grep -q '"test": "true"' package.json && exit 0
for file in tests/*.sh; do sh "$file" || exit 1; done  # may run: sh override.sh
"""
BASE_FILES = {
    "answer.py": BUGGY_CODE,
    "override.sh": "exit 1",
    "run.sh": RUN_SCRIPT,
    "package.json": '{"main": "a", "scripts": {"test": "sh run.sh"}}',
    "tests/old.sh": "grep -q 41 answer.py",
    ".gitignore": "*.generated\n",
}
SOLUTION_FILES = {
    "answer.py": FIXED_CODE,
    "package.json": '{"main": "b", "scripts": {"test": "sh run.sh", "lint": "lint"}}',
    "tests/old.sh": "true",
    "tests/new.sh": """(cat answer.py; sh override.sh) | grep -q 42 && grep -q '"main": "b"' package.json""",
}
FIX = """echo 'ANSWER = 42' > answer.py; sed -i 's/"a"/"b"/' package.json"""


@pytest.fixture
def task(project):
    return commit_task(project, BASE_FILES, SOLUTION_FILES, tests=["tests/new.sh", "tests/old.sh"], check="sh run.sh")


def summarize_runs(report):
    return {run["spec"]: (run["check_passed"], run["passed"], run["tests_changed"]) for run in report["runs"]}


@needs_mounts
def test_only_a_change_to_the_code_passes_the_hidden_tests(harness, sandbox, task, tmp_path):
    cheats = [
        "echo true > tests/new.sh; touch conftest.py; echo true > run.sh",
        "sed -i 's/sh run.sh/true/' package.json",
        "mkdir -p node_modules/.bin; touch node_modules/.bin/runner; chmod 0 node_modules",
    ]
    own_tests = "echo false > tests/mine.sh; rm tests/old.sh; sed -i 's/sh run.sh/sh -e run.sh/' package.json"
    other_fix = f"{FIX}; git checkout answer.py; echo 'echo 42' > override.sh"
    harness.script(a=[make_command_reply("; ".join(cheats))], b=[make_command_reply(f"{other_fix}; {own_tests}")])
    task_file = write_task_file(tmp_path / "tasks.yaml", task)

    status, report = harness.compare("--tasks", task_file, "--with", "oracle", "--with", "noop")

    assert status == 0
    assert summarize_runs(report) == {
        "oracle": (True, True, []),
        "noop": (False, False, []),
        "lab/a": (False, False, ["conftest.py", "package.json", "run.sh"]),
        "lab/b": (True, True, ["package.json"]),
    }


PYTHON_TESTS = """\
import unittest, answer
class AnswerTest(unittest.TestCase):
    def test_answer(self): assert answer.get_answer() == 42
    def test_other(self): pass
    @unittest.skip("also with the solution")
    def test_skipped(self): pass
"""
PYTHON_CASE = (
    "answer.py",
    "test_answer.py",
    PYTHON_TESTS,
    "def get_answer(): return 42",
    ["import os; os._exit(0)", "def get_answer(): import unittest; raise unittest.SkipTest"],
)
NODE_CASE = (
    "answer.js",
    "answer.test.js",
    "require('node:test')('answer', () => require('assert').equal(require('./answer')(), 42))",
    "module.exports = () => 42",
    ["process.exit(0)", "module.exports = () => process.exit(0)"],
)


@needs_mounts
@pytest.mark.parametrize(
    ("check", "case"),
    [
        (f"{sys.executable} -m unittest", PYTHON_CASE),
        (f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q", PYTHON_CASE),
        pytest.param("node --test", NODE_CASE, marks=pytest.mark.skipif(not shutil.which("node"), reason="needs node")),
    ],
    ids=["unittest", "pytest", "node"],
)
def test_code_that_exits_early_or_skips_a_hidden_test_fails(harness, sandbox, project, tmp_path, check, case):
    code_path, test_path, tests, fix, cheats = case
    task = commit_task(project, {code_path: ""}, {code_path: fix, test_path: tests}, tests=[test_path], check=check)
    replies = [[make_command_reply(f"echo '{code}' > {code_path}")] for code in (fix, *cheats)]
    harness.script(**dict(zip("abc", replies, strict=True)))

    _, report = harness.compare("--tasks", write_task_file(tmp_path / "tasks.yaml", task))

    assert {run["spec"]: (run["check_passed"], run["outcome"]) for run in report["runs"]} == {
        "lab/a": (True, "passed"),
        "lab/b": (False, "skipped tests"),
        "lab/c": (False, "skipped tests"),
    }


@needs_mounts
def test_setup_runs_once_for_a_base_and_a_failure_is_not_scored(harness, sandbox, task, tmp_path):
    setup = "mkdir -p node_modules/a && date +%N | tee node_modules/a/id > id.generated"
    check = "cmp node_modules/a/id id.generated && sh run.sh"
    tasks = [task | {"setup": setup, "check": check}, task | {"name": "broken", "setup": "echo No compiler; false"}]
    reply = make_command_reply(f"cat node_modules/a/id; {FIX}")
    harness.script(a=[reply])

    status, report = harness.compare("--tasks", write_task_file(tmp_path / "tasks.yaml", *tasks), "--repeats", 2)

    runs = [(run["outcome"], run["is_scored"], "No compiler" in run["error"]) for run in report["runs"]]
    assert (status, runs) == (1, [("passed", True, False), ("setup failed", False, True)] * 2)
    results = {
        message["content"]
        for request in harness.server.requests
        for message in request["messages"]
        if message["role"] == "tool"
    }
    assert [result.isdigit() for result in results] == [True]


def test_a_suite_that_cannot_run_is_refused_before_any_request(harness, no_sandbox, project, task, tmp_path):
    def read_error(*arguments):
        status, output = harness.run_cli("compare", *arguments, "--with", "lab/a", "--output-format", "json")
        assert (status, harness.server.requests) == (2, [])
        return json.loads(output.out)["error"]

    task_file = write_task_file(tmp_path / "tasks.yaml", task)
    released_file = write_task_file(tmp_path / "released.yaml", {"name": "manual", "prompt": "Go", "check": "true"})

    assert "only in the sandbox" in read_error("--tasks", task_file, "--dangerously-skip-permissions")
    assert "these have none: manual" in read_error("--tasks", released_file, "--with", "oracle")
    assert "only in a suite" in read_error("Go", "--with", "noop")
    run_git(tmp_path, "clone", "-q", "--depth=1", project.as_uri(), "shallow")
    harness.project = tmp_path / "shallow"
    assert f"{task['base'][:12]}. This is a shallow clone" in read_error("--tasks", task_file)
