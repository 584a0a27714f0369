import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say

HERE = Path(__file__).parent
COMMAND = "from workbench.cli.main import main; main()"
WORKBENCH = f"""
import asyncio, pathlib, types
sys.path.append({str(HERE.parents[1])!r})
from tests.support.app_harness import run_app

async def review_an_edit():
    async with run_app(pathlib.Path.cwd(), types.SimpleNamespace(url=sys.argv[1])) as harness:
        await harness.send("go")
        await harness.answer("y")
        await harness.wait_for_text("Done.")

asyncio.run(review_an_edit())
"""
EVERY_MODULE = """
import importlib, pkgutil, workbench
LINUX_ONLY = ("recording.", "sandbox.linux.")
LINUX_ONLY += ("checkpoints.observed_recording", "checkpoints.recovery", "checkpoints.segment_import")
for module in pkgutil.walk_packages(workbench.__path__, "workbench."):
    is_linux_only = module.name.removeprefix("workbench.workspace.").startswith(LINUX_ONLY)
    if module.name != "workbench.__main__" and not is_linux_only:
        importlib.import_module(module.name)
"""


@pytest.fixture
def run_python(project):
    (project / "a.py").write_bytes(b"x = 1\r\n")

    def run_python(*arguments):
        command = [sys.executable, HERE / "without_posix.py", *arguments]
        process = subprocess.run(command, cwd=project, input="", capture_output=True, text=True, timeout=120)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_python


def test_every_module_that_is_not_specific_to_linux_can_be_imported(run_python):
    assert run_python(EVERY_MODULE) == ""


def test_file_tools_and_undo_work_and_run_command_reports_that_it_needs_wsl(run_python, project, server):
    read_calls = [make_read_call("a.py"), ("find_files", {"pattern": "*.py"}), ("search_text", {"pattern": "x"})]
    server.script(
        Say(
            calls=[
                *read_calls,
                make_edit_call("a.py", "1", "2"),
                make_write_call("b/c.sh", "c"),
                make_command_call("ls"),
            ]
        ),
        Say("Done."),
    )
    flags = ["--base-url", server.url, "--model", "mock", "--mode", "auto", "--output-format", "json"]
    *others, command = json.loads(run_python(COMMAND, "-p", "go", *flags))["tool_calls"]
    assert [call["error"] for call in others] == [None] * 5
    assert "WSL" in command["error"]
    assert (project / "a.py").read_bytes() == b"x = 2\r\n"
    run_python(COMMAND, "undo", "--yes")
    assert [(file.name, file.read_bytes()) for file in project.iterdir()] == [("a.py", b"x = 1\r\n")]


def test_app_runs_a_turn_and_reviews_an_edit(run_python, project, server):
    server.script(Say(calls=[make_edit_call("a.py", "1", "2")]), Say("Done."))
    run_python(WORKBENCH, server.url)
    assert (project / "a.py").read_bytes() == b"x = 2\r\n"
