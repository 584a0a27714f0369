import json
import os
import time

import pytest
from ruff import find_ruff_bin

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench.agent import edit_batch
from workbench.config.trust import trust_project
from workbench.session.extensions.diagnostics import DiagnosticsExtension

RUFF = f"{find_ruff_bin()} server"


@pytest.fixture(autouse=True)
def only_the_projects_servers(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setattr(edit_batch, "DIAGNOSTICS_TIMEOUT_S", 30)


def configure_language_server(project, command):
    write_settings(json.dumps({"language_servers": {"ruff": {"command": command}, "pyright": {"command": "none"}}}))
    trust_project(project)


def test_syntax_is_checked_after_all_edits_of_a_reply_are_applied(project, server):
    write_files(project, {"a.py": "x = 1\ny = 2\n".encode("utf-16")})
    with SessionHarness(project, server) as harness:
        balanced = harness.run_tool_calls([make_edit_call("a.py", "1", "(1"), make_edit_call("a.py", "y = 2", ")")])
        *_, broken = harness.run_tool_calls([make_edit_call("a.py", ")", "]"), make_write_call("b.json", "{")])
    assert "error" not in "".join(balanced)
    assert "a.py:2: closing parenthesis" in broken
    assert "b.json:1: " in broken


def test_diagnostics_skip_private_files_and_can_be_disabled(project, server):
    with SessionHarness(project, server) as harness:
        assert "error" not in harness.run_tool_calls([make_write_call("secrets.yaml", "a: [")])[0]
    with SessionHarness(project, server, diagnostics=False) as harness:
        assert "error" not in harness.run_tool_calls([make_write_call("a.py", "(")])[0]


def test_project_language_server_is_detected_but_requires_trust(project, server):
    write_files(project, {".venv/bin/ruff": f"#!/bin/sh\necho $$ > pid; exec {RUFF}"})
    (project / ".venv/bin/ruff").chmod(0o755)
    with SessionHarness(project, server) as harness:
        assert "missing" not in harness.run_tool_calls([make_write_call("a.py", "missing\n")])[0]
        assert not (project / "pid").exists()
        trust_project(project)
        assert (
            "né e.py:1: Undefined name `missing`"
            in harness.run_tool_calls([make_write_call("né e.py", "missing\n")])[0]
        )
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


def test_only_new_errors_are_reported_without_duplicates(project, server):
    write_files(project, {"a.py": "import os\r\nx = 1\r\nold\r\n"})
    configure_language_server(project, RUFF)
    with SessionHarness(project, server) as harness:
        steps = [("x = 1", "x = 1\ny = new"), ("x = 1", "x = 2"), ("new", "0"), ("y = 0", "y = new")]
        results = harness.run_tool_calls(*([make_edit_call("a.py", *step)] for step in steps))
        write_files(project, {"a.py": "x = theirs\n"})
        results += harness.run_tool_calls([make_read_call("a.py")], [make_edit_call("a.py", "x", "z")])
    new = ["a.py:3: Undefined name `new`"]
    assert [[line for line in text.splitlines() if line.startswith("a.py:")] for text in results] == [
        new,
        [],
        [],
        new,
        [],
        [],
    ]


def test_delayed_diagnostics_are_appended_to_a_later_result(project, server, monkeypatch):
    monkeypatch.setattr(edit_batch, "DIAGNOSTICS_TIMEOUT_S", 0.05)
    configure_language_server(project, f"until [ -e go ]; do sleep 0.02; done; exec {RUFF}")
    with SessionHarness(project, server) as harness:
        assert "missing" not in harness.run_tool_calls([make_write_call("a.py", "missing\n")])[0]
        write_files(project, {"go": ""})
        deadline = time.monotonic() + 30
        while "a.py:1: Undefined name" not in harness.run_tool_calls([make_read_call("go")])[0]:
            assert time.monotonic() < deadline


def test_one_timeout_applies_to_all_edits_of_a_reply(project, server, monkeypatch):
    monkeypatch.setattr(edit_batch, "DIAGNOSTICS_TIMEOUT_S", 0.2)
    configure_language_server(project, "sleep 600")
    left, inspect = [], DiagnosticsExtension.after_edits

    def record_remaining_time(self, turn, changes, deadline):
        left.append(deadline - time.monotonic())
        return inspect(self, turn, changes, deadline)

    monkeypatch.setattr(DiagnosticsExtension, "after_edits", record_remaining_time)
    with SessionHarness(project, server) as harness:
        *_, last = harness.run_tool_calls(
            [
                make_write_call("a.py", "x\n" * 100_000),
                make_write_call("b.py", ""),
                make_command_call("true"),
                make_write_call("c.py", "("),
            ]
        )
    assert len(left) == 2
    assert left[1] <= 0
    assert "c.py:1" in last


@pytest.mark.parametrize(
    "command", ["no-such-server", r"printf 'Content-Length: 2\r\n\r\n[]Content-Length: 1\r\n\r\n{'"]
)
def test_server_failure_is_reported_once_and_edits_continue(project, server, command):
    configure_language_server(project, command)
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([make_write_call("a.py", "")], [make_write_call("b.py", "")])
    assert harness.notices.count("has stopped") == 1
    assert (project / "b.py").exists()
