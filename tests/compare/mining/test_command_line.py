import json
import signal

import pytest

from tests.support.history_harness import add_commit, build_fix
from tests.support.model_server import Say
from tests.support.secrets import GITHUB_TOKEN
from tests.support.session_harness import write_files
from tests.support.worktree_harness import run_git
from workbench.cli import tasks as tasks_module
from workbench.compare.check import CheckResult, CheckRunner
from workbench.compare.mining import miner, validation
from workbench.compare.tasks import read_task_file

# It imitates the report of pytest and its --deselect. With no argument, it runs every test.
RUNNER = """\
[ $# = 0 ] && set -- tests/test_*
fail() { case "$arguments" in *"=$file::$1 "*) ;; *) echo "FAILED $file::$1"; status=1 ;; esac; }
arguments="$*"
for file; do [ -f "$file" ] && . "./$file"; done
exit ${status:-0}
"""
CHECK = "sh pytest.sh {tests}"


@pytest.fixture
def run_mining(harness, tmp_path):
    def run_mine(*arguments, check=CHECK):
        options = ("--output", tmp_path / "tasks.yaml", "--check", check, "--json", "--repeats", 1)
        status, output = harness.run_cli("tasks", "mine", *options, *arguments)
        return status, json.loads(output.out or "null"), output.err

    return run_mine


def build_test(name, *lines):
    """Return a change to `name`.conf, and a test that checks it and then runs `lines`."""
    text = "\n".join([f"grep -qs fixed {name}.conf || fail new", *lines, ""])
    return {f"{name}.conf": "fixed\n", f"tests/test_{name}.py": text}


def test_only_commits_whose_tests_prove_the_change_are_kept(sandbox, run_mining, project, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_REGRESSION_ROUNDS", 1)
    legacy_tests = {"tests/test_legacy.py": "fail old\n", "tests/test_broken.py": "[ -f broken.conf ] || fail new\n"}
    steps = [
        ("no-parent", {"pytest.sh": RUNNER, "tests/test_limit.py": "[ ! -f limit.conf ] || fail old\n"} | legacy_tests),
        ("passes-on-base", {"idle.conf": "", "tests/test_idle.py": "true\n"}),
        ("fails-with-solution", build_test("partial", "fail another")),
        ("missing-dependency", build_test("import", "echo \"No module named 'six'\"; status=2")),
        ("base-broken", build_test("broken")),
        ("regression", {"limit.conf": ""} | build_test("greedy")),
        (None, build_test("legacy", "fail old") | {"tests/fixtures/a b.txt": "", "tests/test_idle.py": None}),
    ]
    commits = [add_commit(project, f"CommitChange {index}", files) for index, (_, files) in enumerate(steps)]
    write_files(project, {"legacy.conf": "edited", "untracked": ""})
    git_state = run_git(project, "status", "--porcelain"), (project / ".git/index").read_bytes()

    status, report, error = run_mining()

    assert (status, [(task["base"], task["solution"]) for task in report["tasks"]]) == (0, [tuple(commits[-2:])])
    assert [(item["commit"], item["reason"]) for item in reversed(report["rejected"])] == [
        (commit, reason) for commit, (reason, _) in zip(commits, steps, strict=True) if reason
    ]
    [task] = read_task_file(tmp_path / "tasks.yaml").tasks
    assert (task.tests, task.test_support) == (
        ["tests/test_legacy.py"],
        ["tests/fixtures/a b.txt", "tests/test_idle.py"],
    )
    assert "Older commits need six" in error
    assert task.check == "sh pytest.sh --deselect=tests/test_legacy.py::old {tests}"
    assert git_state == (run_git(project, "status", "--porcelain"), (project / ".git/index").read_bytes())


@pytest.mark.parametrize(
    ("exit_statuses", "expected_reason"),
    [
        ([0, 1, 1], "flaky"),
        ([0, 1, 0, 0], "flaky"),
        ([1, 0], "flaky"),
        ([0, 0, 1], "flaky"),
        ([1, 1], "fails-with-solution"),
        ([0, 0, 0], "passes-on-base"),
        ([0, 127], "environment"),
        ([0, 1, 0, 1, 1, 0, 1, 0, 0], "no-parent"),  # accepted, because the suite's failure does not persist
    ],
)
def test_every_run_must_give_the_same_result(sandbox, run_mining, project, monkeypatch, exit_statuses, expected_reason):
    """The runs alternate between the solution and the base, first of the task's tests and then of the suite."""
    add_commit(project, "Start", {"a": ""})
    add_commit(project, "Fix", build_fix("a"))
    results = (CheckResult(not status, "", exit_status=status) for status in exit_statuses)
    monkeypatch.setattr(CheckRunner, "run_check", lambda *_: next(results))

    _, report, _ = run_mining("--repeats", 2, check="sh {tests}")

    assert (report["rejected"][0]["reason"], list(results)) == (expected_reason, [])


def test_an_interrupted_run_keeps_its_tasks_and_the_next_continues(
    sandbox, run_mining, harness, project, monkeypatch, tmp_path
):
    add_commit(project, "Start", {"pytest.sh": RUNNER})
    add_commit(project, "Beyond the limit", build_test("a"))
    older = add_commit(
        project, "Write mode = fast(2)", build_test("b") | {"b.py": f"mode = fast(2)\nkey = '{GITHUB_TOKEN}'\n"}
    )
    newer = add_commit(project, "Fix c", build_test("c"))
    with monkeypatch.context() as patch:
        patch.setattr(tasks_module, "_print_progress", lambda _: signal.raise_signal(signal.SIGINT))
        assert run_mining("--jobs", 1, "--no-regression-check")[0] == 130
    file = tmp_path / "tasks.yaml"
    file.write_text(edited := file.read_text().replace("Fix c", "Fix c, please"))
    harness.script(b=[Say("Make b fast.")])

    status, report, _ = run_mining(
        "--limit", 2, "--rewrite", "lab/b", "--rewrite-all", "--jobs", 1, "--no-regression-check"
    )

    assert (status, [task["solution"] for task in report["tasks"]], report["total_cost_usd"]) == (
        0,
        [newer, older],
        0.02,
    )
    assert file.read_text().startswith(edited)
    task = read_task_file(file).tasks[1]
    assert (task.prompt, task.prompt_source, task.prompt_model, task.flags) == ("Make b fast.\n", "model", "lab/b", [])
    [request] = harness.server.requests
    assert b"mode = fast(2)" in request.body and GITHUB_TOKEN.encode() not in request.body
    assert list(harness.copies.iterdir()) == []


def test_a_check_that_cannot_work_stops_the_walk(sandbox, run_mining, project, monkeypatch, tmp_path):
    monkeypatch.setattr(miner, "MAX_CONSECUTIVE_FAILURES", 1)
    for name in "abc":
        add_commit(project, "Fix", build_fix(name))

    status, _, error = run_mining("--jobs", 1, check="missing-runner {tests}")
    assert (status, "missing-runner: command not found" in error) == (2, True)

    status, report, error = run_mining("--jobs", 1, "--check-timeout", 0.1, check="sleep 60")
    assert (status, [item["reason"] for item in report["rejected"]], "Stopped" in error) == (1, ["timeout"], True)
    assert not (tmp_path / "tasks.yaml").exists()


def test_mining_needs_a_repository_a_check_and_a_sandbox(no_sandbox, run_mining, harness, project):
    assert "not in a git repository" in run_mining()[2]
    add_commit(project, "Start", {"a": ""})
    assert "--check" in harness.run_cli("tasks", "mine", "-o", "x.yaml")[1].err
    assert "--limit must be above 0" in run_mining("--limit", 0)[2]
    status, _, error = run_mining()
    assert (status, "User namespaces are disabled" in error) == (2, True)
