"""The process and all its children exit when its terminal closes or it receives a signal."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress

import pytest
from ruff import find_ruff_bin

from tests.support.app_harness import make_unsandboxed_call
from tests.support.loop_harness import make_write_call
from tests.support.model_server import Say, Stall
from tests.support.settings import write_settings
from tests.support.terminal_harness import COMMAND, TerminalHarness
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until
from tests.tools.mcp.support import NONCONFORMING_SERVER_PATH
from tests.tools.test_shell import is_process_alive
from workbench.config.trust import trust_project

NO_FORCED_EXIT = "from workbench.tui import shutdown; shutdown.SHUTDOWN_TIMEOUT_S = 1000"
CHILD_NAMES = ("job", "mcp", "lsp")


def build_arguments(server):
    return ["--base-url", server.url, "--model", "mock"]


def close_terminal(terminal):
    """Close `terminal`. No SIGHUP is sent, because it is not the program's controlling terminal."""
    with open(os.devnull, "rb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), terminal._fd)


def read_pid(project, name):
    pid_file = project / f"{name}.pid"
    wait_until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
    return int(pid_file.read_text())


def configure_children(project, server):
    """Configure an MCP server, and a first turn that starts a job and a language server.

    None of the three exits when its stdin closes.
    """
    script = project / "child.sh"
    script.write_text(f'#!/bin/sh\necho $$ > "{project}/$1.pid"; shift; "$@"; exec sleep 600\n')
    script.chmod(0o755)
    settings = {
        "mode": "edits",
        "permissions": {"allow": ["run_command"]},
        "mcp_servers": {
            "odd": {"command": str(script), "args": ["mcp", sys.executable, NONCONFORMING_SERVER_PATH, "usual"]}
        },
        "language_servers": {
            "ruff": {"command": f"{script} lsp {find_ruff_bin()} server"},
            "pyright": {"command": "none"},
        },
    }
    write_settings(json.dumps(settings))
    trust_project(project)
    job = "run_command", {"command": "./child.sh job true", "background": True}
    server.script(Say(calls=[job, make_write_call("a.py", "x = 1\n")]), Stall(Say("Half a reply")))


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("state", ["idle", "streaming", "approval"])
def test_closing_the_terminal_without_sighup_ends_the_process(project, server, state, unbuffered):
    server.script(Stall(Say("Half a reply")) if state == "streaming" else Say(calls=[make_unsandboxed_call("touch a")]))
    options = {"cwd": project, "env": {"PYTHONUNBUFFERED": unbuffered}}
    with TerminalHarness(*build_arguments(server), before=NO_FORCED_EXIT, **options) as terminal:
        terminal.wait_for_text("Give a task")
        if state != "idle":
            terminal.type("remember me\r")
            terminal.wait_for_text("Half a reply" if state == "streaming" else "Run this command?")
        close_terminal(terminal)
        assert terminal.process.wait(30) == 128 + signal.SIGHUP
    assert not (project / "a").exists()
    if state != "idle":
        with TerminalHarness(*build_arguments(server), "--continue", **options) as terminal:
            terminal.wait_for_text("Cancelled.")
            assert "remember me" in terminal.screen


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_jobs_and_servers(project, server, signal_number):
    configure_children(project, server)
    with TerminalHarness(*build_arguments(server), cwd=project) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Half a reply")
        child_pids = [read_pid(project, name) for name in CHILD_NAMES]
        terminal.process.send_signal(signal_number)
        assert terminal.wait_for_exit() == (-signal_number if signal_number == signal.SIGKILL else 128 + signal_number)
    wait_until(lambda: not any(map(is_process_alive, child_pids)), 30)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_killing_tmux_ends_the_process_and_its_jobs_and_servers(project, server, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    configure_children(project, server)
    with Tmux([*COMMAND, *build_arguments(server)], project) as tmux:
        tmux.wait_for_text("Give a task")
        tmux.run("send-keys", "go", "Enter")
        tmux.wait_for_text("Half a reply")
        pids = [tmux.pane_pid, *(read_pid(project, name) for name in CHILD_NAMES)]
    try:
        wait_until(lambda: not any(map(is_process_alive, pids)), 30)
    finally:
        if is_process_alive(tmux.pane_pid):
            os.kill(tmux.pane_pid, signal.SIGKILL)


def test_sigterm_ends_a_process_whose_event_loop_is_blocked(project, server):
    editor = f"sh -c 'echo $$ > {project}/editor.pid; exec sleep 600'"
    with TerminalHarness(*build_arguments(server), cwd=project, env={"EDITOR": editor}) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("\x07")
        terminal.wait_until((project / "editor.pid").exists)
        editor_pid = read_pid(project, "editor")
        try:
            terminal.process.terminate()
            assert terminal.process.wait(30) == 128 + signal.SIGTERM
        finally:
            with suppress(ProcessLookupError):
                os.kill(editor_pid, signal.SIGKILL)
