import fcntl
import os
import subprocess
import sys
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from tests.workspace.sandbox import hooks
from tests.workspace.sandbox.support import TIMEOUT_S, create_spec, wait_until, write_files
from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.config import WorkspaceAlias
from workbench.workspace.sandbox.linux.unsandboxed import start_unsandboxed
from workbench.workspace.sandbox.spec import SandboxError

REPOSITORY_ROOT = Path(__file__).parents[3]


@pytest.fixture(params=["live", "unsandboxed"])
def start_command(request, launcher, shell):
    if request.param == "live":
        return lambda spec: shell.sandbox.start_live(spec, network=None)
    return lambda spec: start_unsandboxed(launcher, spec)


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize(
    ("script", "expected_status", "expected_output"),
    [
        ("echo out; echo error >&2; exit 3", 3, b"out\nerror\n"),
        ("kill -KILL $$", 137, b""),
        ("cat; yes | head -1", 0, b"y\n"),
        ("head -c 1000000 /dev/zero", 0, bytes(1_000_000)),
        ("ls /proc/self/fd", 0, b"0\n1\n2\n3\n"),
    ],
    ids=["status", "signal", "stdin-and-sigpipe", "large-output", "no-leaked-descriptor"],
)
def test_exit_status_and_output(start_command, project, script, expected_status, expected_output):
    output = bytearray()
    assert start_command(create_spec(script, project, output)).wait_for_exit(TIMEOUT_S)[:2] == (expected_status, False)
    assert output == expected_output


def test_stop_kills_processes_that_ignore_sigterm(start_command, project):
    output = bytearray()
    process = start_command(create_spec("trap '' TERM; flock lock sh -c 'echo ready; sleep 999'", project, output))
    wait_until(lambda: output)
    assert process.wait_for_exit(0) is None
    process.request_stop()
    assert process.wait_for_exit(TIMEOUT_S).exit_status is None
    assert not is_locked(project / "lock")


def test_orphans_are_terminated_and_reported(start_command, project):
    process = start_command(create_spec("exec 9>lock; flock 9; sleep 999 &", project, bytearray()))
    assert process.wait_for_exit(TIMEOUT_S)[:2] == (0, True)
    assert not is_locked(project / "lock")


def test_hook_runs_in_the_command_process_with_its_descriptors(start_command, project):
    reader, writer = os.pipe()
    output = bytearray()
    spec = create_spec("printf $$", project, output, pre_exec_hook=hooks.report_pid, hook_descriptors=[writer])
    start_command(spec).wait_for_exit(TIMEOUT_S)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == output != b""


def test_failing_hook_prevents_the_command(start_command, project):
    with pytest.raises(SandboxError, match="the hook failed"):
        start_command(create_spec("touch ran", project, bytearray(), pre_exec_hook=hooks.raise_error))
    assert not (project / "ran").exists()


def test_missing_working_directory_is_an_error(start_command, project):
    with pytest.raises(SandboxError, match=r"No such file or directory.*missing"):
        start_command(create_spec("true", project / "missing", bytearray()))


def test_commands_and_tools_share_one_tmp(shell, create_shell):
    (shell.sandbox.temporary_directory / "from-tool").write_text("a")
    shell.run_and_close_trial("printf b > /tmp/from-trial")
    assert shell.run_live("cat /tmp/from-tool /tmp/from-trial").text == "ab"
    assert create_shell().run_live("test -e /tmp/from-tool").exit_status == 1


def test_dev_server_answers_later_commands_and_the_user(shell, project):
    write_files(project, {"page": "first"})
    shell.start_live("python -m http.server 8123 --bind 127.0.0.1")
    wait_until(lambda: shell.sandbox.list_listening_ports() == [8123])
    assert shell.run_live("curl -s localhost:8123/page").text == "first"
    assert shell.run_trial("curl -s localhost:8123/page").exit_status == 7

    write_files(project, {"saved": "second"})
    (project / "saved").replace(project / "page")
    with urllib.request.urlopen(f"http://127.0.0.1:{shell.sandbox.ports.forward_port(8123)}/page") as response:
        assert response.read() == b"second"


def test_killing_the_workbench_ends_commands_and_removes_state(launcher, project, home, tmp_path_factory):
    state_parent = tmp_path_factory.mktemp("state")
    script = """
import sys
from pathlib import Path
from tests.workspace.sandbox.support import SandboxShell
from workbench.workspace.sandbox.linux.client import Launcher
root, home, state_parent = map(Path, sys.argv[1:])
shell = SandboxShell(Launcher(state_parent), root, home)
shell.start_live("setsid flock lock sh -c 'touch ready; sleep 999' & wait").command.wait_for_exit()
"""
    with subprocess.Popen([sys.executable, "-c", script, project, home, state_parent], cwd=REPOSITORY_ROOT) as process:
        wait_until(lambda: (project / "ready").exists() or process.poll())
        assert is_locked(project / "lock")
        process.kill()
    wait_until(lambda: not is_locked(project / "lock") and not any(state_parent.iterdir()))


def test_closed_launcher_is_an_error(project):
    with closing(Launcher()) as launcher:
        pass
    with pytest.raises(SandboxError, match="launcher process has exited"):
        start_unsandboxed(launcher, create_spec("true", project, bytearray()))


@pytest.mark.parametrize("is_sandboxed", [True, False])
def test_copy_is_mounted_at_the_original_path(launcher, create_shell, project, tmp_path, is_sandboxed):
    copy = tmp_path / "copy"
    write_files(project, {"file": "original ", "node_modules/package": "shared "})
    write_files(copy, {"file": "copy "})
    alias = WorkspaceAlias(project, ["node_modules"])
    output = bytearray()
    spec = create_spec(f"cat {project}/file node_modules/package; pwd; touch new node_modules/new", copy, output)
    if is_sandboxed:
        process = create_shell(root=copy, alias=alias).sandbox.start_live(spec, network=None)
    else:
        process = start_unsandboxed(launcher, spec, alias)
    assert process.wait_for_exit(TIMEOUT_S).exit_status == 0
    assert output.decode() == f"copy shared {project}\n"
    assert (copy / "new").exists()
    assert sorted(path.name for path in project.rglob("*")) == ["file", "node_modules", "package"]
