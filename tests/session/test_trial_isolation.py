"""A trial neither overwrites the user's concurrent work nor exposes the user's credentials."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.session_harness import SessionHarness, write_files
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallOutput
from workbench.workspace.sandbox.sandbox import probe_sandbox


@pytest.fixture
def harness(project, server):
    if sys.platform != "linux" or not probe_sandbox(project).supports_trials:
        pytest.skip("trials need the Linux sandbox")
    write_files(project, {"src/a.py": "original\n"})
    with SessionHarness(project, server, mode="edits") as harness:
        harness.answer = lambda _: Decision(False)
        yield harness


def run_command(harness, command):
    return harness.run_tool_calls([("run_command", {"command": command})])[-1]


def list_reviewed_paths(harness):
    return [diff.path for event in harness.filter_events(ApprovalRequested) for diff in event.approval.diffs]


@pytest.mark.parametrize(
    ("command", "renames", "expected"),
    [
        ("rm -r src", [("notes", "src/notes")], {"src/notes/a.py": "user\n"}),
        (
            "echo trial >> src/a.py",
            [("src", "old"), ("notes", "src")],
            {"old/a.py": "original\n", "src/a.py": "user\n"},
        ),
        ("echo trial >> src/a.py", [("src/a.py", "b.py")], {"b.py": "original\n", "notes/a.py": "user\n"}),
    ],
)
def test_a_rename_during_a_trial_is_a_conflict(harness, project, command, renames, expected):
    write_files(project, {"notes/a.py": "user\n"})
    signal_path = harness.session.tool_environment.shell.sandbox.open_linux_backend().temporary_directory / "renamed"

    def rename_paths(event):
        if isinstance(event, CallOutput) and not signal_path.exists():
            for source, destination in renames:
                (project / source).rename(project / destination)
            signal_path.touch()

    harness.on_event = rename_paths
    result = run_command(harness, f"{command}; echo ready; until test -e /tmp/renamed; do sleep 0.02; done")
    assert {str(path.relative_to(project)): path.read_text() for path in project.rglob("*.py")} == expected
    assert "Someone else changed these" in result


def test_a_new_pyvenv_cfg_does_not_hide_changes_to_an_existing_directory(harness):
    run_command(harness, "mkdir env; touch env/pyvenv.cfg src/pyvenv.cfg src/.envrc")
    assert list_reviewed_paths(harness) == ["src/.envrc", "env/"]


def test_registry_settings_are_readable_without_their_credentials(harness, project, home):
    settings = {
        ".config/pip/pip.conf": "extra-index-url = https://u:first@a.test/ https://u:second@b.test/\n",
        ".config/uv/uv.toml": 'index-url = "https://u:third@c.test/"\n',
        ".cargo/config.toml": '[registry]\ndefault = "own"\ntoken = "fourth"\n',
    }
    write_files(home, settings)
    run_command(harness, f"cd ~; cp {' '.join(settings)} {project}")
    assert (project / "pip.conf").read_text().split() == ["extra-index-url", "=", "https://a.test/", "https://b.test/"]
    assert tomllib.loads((project / "uv.toml").read_text()) == {"index-url": "https://c.test/"}
    assert tomllib.loads((project / "config.toml").read_text()) == {"registry": {"default": "own"}}


@pytest.mark.usefixtures("harness")
def test_git_works_in_a_subdirectory_of_the_repository(project, server):
    subprocess.run("git init -q && git add .", shell=True, cwd=project, check=True)
    with SessionHarness(project / "src", server, mode="ask") as harness:
        assert run_command(harness, "git status --short") == "A  a.py"


def test_edits_mode_asks_about_changed_permissions(harness, project):
    paths = [project, project / "src", project / "src/a.py"]
    expected_modes = [path.stat().st_mode for path in paths]
    run_command(harness, "chmod 777 . src; chmod 666 src/a.py")
    assert list_reviewed_paths(harness) == [".", "src", "src/a.py"]
    assert [path.stat().st_mode for path in paths] == expected_modes


@pytest.mark.parametrize(
    ("command", "dropped_path", "blocked_path"),
    [
        ("rm src/a.py; mkdir src/a.py; touch src/a.py/b", "src/a.py", "src/a.py/b"),
        ("rm -r src; touch src", "src/a.py", "src"),
    ],
)
def test_a_dropped_change_blocks_only_the_changes_that_depend_on_it(
    harness, project, command, dropped_path, blocked_path
):
    harness.session.tool_environment.policy.mode = "ask"
    harness.answer = lambda _: Decision(True, choices={dropped_path: (False,)})
    result = run_command(harness, f"{command}; touch unrelated")
    assert f"Not applied: {blocked_path}. These depend on a change that was not applied." in result
    assert (project / "src/a.py").read_text() == "original\n"
    assert (project / "unrelated").exists()
