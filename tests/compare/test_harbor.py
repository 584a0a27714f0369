import json
import subprocess
import tomllib

from tests.support.history_harness import add_commit


def run_script(script, directory, logs):
    """Run `script` in `directory`, as Harbor would in its container, with `logs` in place of /logs."""
    script.write_text(script.read_text().replace("/logs/", f"{logs}/"))
    subprocess.run([script], cwd=directory, check=False)


def test_an_exported_task_rewards_only_the_solution_and_holds_no_secret(harness, project, tmp_path):
    test_path = "tests/it's $(odd).sh"
    base_files = {"a.conf": "broken", "old.conf": "", "tests/old.sh": "", ".env": "KEY=1", "tasks.yaml": ""}
    base = add_commit(project, "Start", base_files)
    test = "grep -q fixed a.conf && [ ! -e old.conf ] && [ ! -e tests/old.sh ]"
    files = {"a.conf": "fixed", "old.conf": None, "tests/old.sh": None, test_path: test, ".env": "KEY=2"}
    solution = add_commit(project, "Fix", files)
    task = {
        "prompt": "Fix it",
        "base": base,
        "solution": solution,
        "tests": [test_path],
        "test_support": ["tests/old.sh"],
    }
    tasks = [{"name": "../Fix A", **task}, {"name": "fix a", "prompt": "Any"}]
    (project / "tasks.yaml").write_text(json.dumps({"check": "sh {tests}", "check_timeout_s": 9, "tasks": tasks}))
    arguments = ("tasks", "export", "tasks.yaml", "--harbor", tmp_path / "out")

    status, output = harness.run_cli(*arguments)

    assert (status, sorted(path.name for path in (tmp_path / "out").iterdir())) == (0, ["fix-a", "fix-a-2"])
    assert ".env" in output.out and not list(tmp_path.glob("out/**/.env"))
    directory = tmp_path / "out/fix-a"
    copy, reward = directory / "environment/project", tmp_path / "verifier/reward.txt"
    assert sorted(path.name for path in copy.rglob("*")) == ["a.conf", "old.conf", "old.sh", "tests"]
    assert (directory / "instruction.md").read_text() == "Fix it\n"
    assert tomllib.loads((directory / "task.toml").read_text())["verifier"] == {"timeout_sec": 9}
    run_script(directory / "tests/test.sh", copy, tmp_path)
    assert reward.read_text() == "0\n"
    run_script(directory / "solution/solve.sh", copy, tmp_path)
    run_script(directory / "tests/test.sh", copy, tmp_path)
    assert reward.read_text() == "1\n"
    assert (harness.run_cli(*arguments)[0], (copy / "a.conf").read_text()) == (2, "fixed")
