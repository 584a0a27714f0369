import os
import re
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from workbench.core.actions import ActionResult, CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.output_limit import DEFAULT_OUTPUT_CHARS
from workbench.core.redaction import format_placeholder, register_credential
from workbench.system import command_output, jobs, process
from workbench.tools.shell import ShellTools
from workbench.workspace.workspace import Workspace

SIGTERM_IGNORING_COMMAND = "(trap '' TERM; echo $BASHPID > pid; echo part; exec sleep 60) & wait"


@pytest.fixture
def shell(project, monkeypatch):
    monkeypatch.setattr(process, "_TERMINATION_GRACE_S", 0.2)
    shell = ShellTools(Workspace(project), hidden_variables=["MY_GATEWAY_KEY"])
    yield shell
    shell.close()


def call_tool(shell, name, cancel=None, emit_output=lambda text: None, **arguments):
    tool = next(tool for tool in shell.create_tools() if tool.name == name)
    result = tool.prepare(arguments).run(
        CallContext(cancel or CancelToken(), emit_output, offered_tool_names=frozenset(["read_output"]))
    )
    return ActionResult(result) if isinstance(result, str) else result


def run_command(shell, command, **options):
    return call_tool(shell, "run_command", command=command, **options)


def read_pid_file(project):
    file = project / "pid"
    wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
    return int(file.read_text())


def is_process_alive(pid):
    if Path("/proc/self").exists():
        try:
            return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return False
    return subprocess.run(["ps", "-p", str(pid)], capture_output=True).returncode == 0


def test_runs_under_bash_in_the_root_with_both_streams_in_order(shell, project):
    assert run_command(shell, "[[ 1 ]] && pwd; echo err >&2; echo out") == ActionResult(f"{project}\nerr\nout")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("true", ActionResult("(no output)")),
        (r"printf 'a\xff\xfeb'; exit 3", ActionResult("a\ufffd\ufffdb\n[Exit status 3]", True)),
        ("kill -9 $$", ActionResult("[Exit status 137]", True)),
        (r"printf '1%%\r50%%\r\033[32mdone\033[0m\na\r\n'", ActionResult("done\na")),
        ("echo late > >(cat)", ActionResult("late")),
    ],
)
def test_the_result_is_plain_text_with_the_status(shell, command, expected):
    assert run_command(shell, command) == expected


def test_no_command_blocks_on_interactive_input(shell, monkeypatch):
    for name in ("EDITOR", "GIT_EDITOR", "GIT_PAGER"):
        monkeypatch.setenv(name, "sleep 60;")
    git = "git -c user.name=a -c user.email=a@example.com"
    result = run_command(
        shell, f"cat; read x < /dev/tty || echo no-tty; git init -q; {git} commit --allow-empty", timeout_s=20
    )
    assert "no-tty" in result.text
    assert "-m" in result.text
    assert result.text.endswith("[Exit status 1]")


@pytest.mark.parametrize("prefix", ["", "set -m; "] if sys.platform == "linux" else [""])
def test_orphaned_processes_are_terminated(shell, project, prefix):
    result = run_command(shell, prefix + "sleep 60 & echo $! > pid; echo up", timeout_s=20)
    assert result.text.startswith("up\n[The processes that it left running were ended")
    assert not result.is_error
    assert not is_process_alive(read_pid_file(project))


def test_a_daemon_that_keeps_the_pipe_open_does_not_block_the_call(shell, project):
    daemon = "import os, time; os.setsid(); print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(60)"
    result = run_command(shell, f'{sys.executable} -c "{daemon}" & until [ -s pid ]; do sleep 0.01; done; echo up')
    os.kill(read_pid_file(project), 9)
    assert result.text == "up"


def test_timeout_kills_a_process_that_ignores_sigterm(shell, project):
    result = run_command(shell, SIGTERM_IGNORING_COMMAND, timeout_s=1)
    assert result.is_error
    assert result.text.startswith("part\n[Timed out after 1 s")
    assert not is_process_alive(read_pid_file(project))


def test_cancellation_returns_partial_output(shell, project):
    cancel = CancelToken()
    result = run_command(shell, SIGTERM_IGNORING_COMMAND, cancel=cancel, emit_output=lambda text: cancel.cancel())
    assert result == ActionResult("part\n[Cancelled by the user]", True)
    assert not is_process_alive(read_pid_file(project))


def test_close_terminates_running_commands_and_rejects_new_commands(shell, project):
    live_output = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_command, shell, SIGTERM_IGNORING_COMMAND, emit_output=live_output.append)
        wait_until(lambda: live_output)
        shell.close()
    assert running.result() == ActionResult("part\n[Stopped before it finished]", True)
    assert not is_process_alive(read_pid_file(project))
    with pytest.raises(ToolError, match="closing"):
        run_command(shell, "true")


@pytest.mark.parametrize(
    "command", [SIGTERM_IGNORING_COMMAND, "set -m; sleep 600 & echo $! > pid; wait"], ids=["leader", "own group"]
)
def test_commands_are_terminated_when_the_parent_is_killed(project, command):
    if "set -m" in command and sys.platform != "linux":
        pytest.skip("other process groups are found through /proc")
    program = f"""
from pathlib import Path
from workbench.system.process import ProcessSpec, ChildProcess
process = ChildProcess(ProcessSpec(["bash", "-c", {command!r}], Path({str(project)!r}), {dict(os.environ)!r}), len)
print(flush=True)
process.wait_for_exit(60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        pid = read_pid_file(project)
        parent.kill()
    wait_until(lambda: not is_process_alive(pid))


@pytest.mark.parametrize("command", ["yes", "head -c 5000000 /dev/zero | tr '\\0' x", "seq 200000 >&2"])
def test_large_output_is_bounded_for_the_model_and_the_screen(shell, command):
    live_output = []
    result = run_command(shell, command, timeout_s=1 if command == "yes" else 60, emit_output=live_output.append)
    assert len(result.text) < DEFAULT_OUTPUT_CHARS + 300
    assert re.search(r"\[… [\d,]+ bytes left out", result.text)
    assert ("[Timed out" in result.text) == (command == "yes")
    assert 0 < len("".join(live_output)) < 2 * command_output.LIVE_BURST_CHARS


@pytest.mark.parametrize("filler", ["x", r"\n"])
def test_large_output_uses_bounded_memory_and_retains_head_and_tail(shell, filler):
    tracemalloc.start()
    text = run_command(shell, rf"printf first; head -c 30000000 /dev/zero | tr '\0' '{filler}'; echo last").text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("first") and text.endswith("last")
    assert peak < 10_000_000


def test_omitted_output_can_be_read_in_pages(shell):
    head, job, offset = re.match(
        r"(?s)(.*)\n\[….*job=(-\d+), offset=(\d+)", run_command(shell, "seq 20000").text
    ).groups()
    pages = [head]
    while offset:
        page, _, footer = call_tool(shell, "read_output", job=int(job), offset=int(offset)).text.rpartition("\n")
        pages.append(page)
        offset = "".join(re.findall(r"offset=(\d+)", footer))
    assert "\n".join(pages).split("\n") == [str(n) for n in range(1, 20001)]


def test_only_api_keys_are_removed_from_the_environment(shell, monkeypatch):
    register_credential("fake-keyring-key-0123456789")
    register_credential("lm-studio")
    keys = ["ANTHROPIC_API_KEY", "OMD_WORK_API_KEY", "MODEL_API_TOKEN", "MY_GATEWAY_KEY"]
    removed = {name: f"fake-456-{name}" for name in keys} | {"COPY": "fake-456-MODEL_API_TOKEN", "DUMMY": "lm-studio"}
    removed["HEADER"] = "Bearer fake-keyring-key-0123456789"
    kept = {"STRIPE_API_KEY": "the-projects-own", "TOOLS": "/opt/lm-studio/bin"}
    for name, value in (removed | kept).items():
        monkeypatch.setenv(name, value)
    names = {line.partition("=")[0] for line in run_command(shell, "env").text.split("\n")}
    assert names >= kept.keys()
    assert not names & removed.keys()


def test_a_key_in_a_file_is_masked_in_the_result_and_on_screen(shell, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "fake-456-key")
    (project / "notes").write_text("k=fake-456-key\n")
    live_output = []
    expected = f"k={format_placeholder('fake-456-key')}"
    assert run_command(shell, "grep --color=always 456 notes", emit_output=live_output.append).text == expected
    assert "".join(live_output) == f"{expected}\n"


def test_deleted_workspace_error_includes_the_path(shell, project):
    shutil.rmtree(project)
    with pytest.raises(ToolError, match="no longer exists"):
        run_command(shell, "true")


@pytest.mark.parametrize(
    "arguments", [{"command": " "}, {"command": "a\0b"}, {"command": "x" * 200_000}, {"command": "ls", "timeout_s": 0}]
)
def test_invalid_arguments_are_rejected_before_approval(shell, arguments):
    with pytest.raises(ToolError):
        shell.run_command(**arguments)


def test_a_job_is_listed_read_and_stopped(shell, project):
    command = "echo one; until [ -e go ]; do sleep 0.01; done; echo two; sleep 60 & echo $! > pid"
    initial_output = run_command(shell, command, background=True, timeout_s=0.01).text
    assert initial_output.endswith("[Job 1: running]")
    (project / "go").touch()
    pid = read_pid_file(project)
    wait_until(lambda: shell.jobs.read_output(1) == "one\ntwo\n")
    later_output = call_tool(shell, "read_output", job=1).text
    assert re.findall("one|two", initial_output + later_output) == ["one", "two"]
    assert call_tool(shell, "list_jobs").text == f"[Job 1: running] {command}"
    assert call_tool(shell, "stop_job", job=1).text == "[Job 1: stopped]"
    assert not is_process_alive(pid)


def test_the_model_can_wait_for_a_job_and_the_user_can_stop_one(shell, project, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_BACKGROUND_JOBS", 2)
    run_command(shell, "until [ -e go ]; do sleep 0.01; done; echo built; exit 4", background=True)
    run_command(shell, "sleep 60", background=True)
    with pytest.raises(ToolError, match="Stop one first"):
        run_command(shell, "sleep 60", background=True)
    (project / "go").touch()
    assert call_tool(shell, "read_output", job=1, wait_s=20).text == "built\n[Job 1: exited with status 4]"
    shell.jobs.stop_job(2)
    wait_until(
        lambda: [(job.state, job.exit_status) for job in shell.jobs.list_jobs()] == [("exited", 4), ("stopped", None)]
    )


def test_old_output_is_discarded_and_its_files_are_deleted(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_FINISHED_JOBS", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for _ in range(3):
        run_command(shell, "seq 50000")
    assert [path.name for path in tmp_path.iterdir()] == ["project"]
    with pytest.raises(ToolError, match="no job -1"):
        call_tool(shell, "read_output", job=-1)


def test_job_ids_are_independent_of_foreground_commands(shell):
    run_command(shell, "true")
    assert run_command(shell, "sleep 60", background=True).text == "[Job 1: running]"


def test_job_tools_have_no_path_for_the_policy_to_check(shell):
    run_command(shell, "true")
    assert [action.location for action in (shell.list_jobs(), shell.read_output(-1), shell.stop_job(-1))] == [None] * 3
