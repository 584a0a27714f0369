import shlex

import pytest

from workbench.compare.check import CheckSpec
from workbench.compare.tasks import expand_tests, read_tasks
from workbench.core.errors import ConfigError

BASE, SOLUTION = "a" * 40, "1" * 40
COMMITS = f"base: {BASE}, solution: {SOLUTION}"


def read_task(tmp_path, fields):
    (file := tmp_path / "tasks.yaml").write_text(f"setup: make\ntasks: [{{prompt: Fix it, {fields}}}]")
    [task], _ = read_tasks(file, CheckSpec("pytest {tests}"))
    return task


def test_a_task_with_commits_lists_its_hidden_files_and_expands_its_check(tmp_path):
    task = read_task(tmp_path, f"{COMMITS}, tests: [t/a b.py, t/c.py], test_support: [t/data.json]")

    assert (task.base, task.solution, task.setup) == (BASE, SOLUTION, "make")
    assert task.hidden_files == ("t/a b.py", "t/c.py", "t/data.json")
    assert task.check.command == "pytest 't/a b.py' t/c.py"


def test_the_check_of_a_task_without_commits_is_not_expanded(tmp_path):
    assert read_task(tmp_path, "name: plain").check.command == "pytest {tests}"


def test_test_paths_stay_single_arguments():
    command = expand_tests("run ${tests} {tests}", ["-x.py", "$(id)'; \\1.py"])

    assert shlex.split(command) == ["run", "${tests}", "./-x.py", "$(id)'; \\1.py"]
    assert expand_tests("sh -c 'run {tests}'", ["a.py"]) == "sh -c 'run a.py'"
    with pytest.raises(ValueError, match="inside quotes"):
        expand_tests('sh -c "run {tests}"', ["$(id).py"])


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ("base: HEAD", "`base` that is not a full commit id"),
        (f"solution: {SOLUTION}", "no `base`"),
        (f"base: {BASE}, tests: [a.py]", "no `solution`"),
        (f"{COMMITS}, tests: [../a.py]", "relative to the project"),
        (f"{COMMITS}, test_support: [/etc/passwd]", "relative to the project"),
        ("flags: [easy]", "easy"),
    ],
)
def test_invalid_commits_and_paths_are_reported(tmp_path, fields, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        read_task(tmp_path, fields)
