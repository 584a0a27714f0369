import os
import sys
import threading

import pytest

from tests.support.model_server import Say


@pytest.fixture
def stdin_writer(harness, monkeypatch):
    harness.script(a=[Say("A")], b=[Say("B")])
    monkeypatch.setattr("workbench.cli.compare.STDIN_TIMEOUT_S", 0)
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as reader, os.fdopen(write_descriptor, "w") as writer:
        monkeypatch.setattr(sys, "stdin", reader)
        yield writer


def write_and_close(writer):
    with writer:
        writer.write("+added line\n")


def run_compare(harness, *arguments):
    status, output = harness.run_cli("compare", *arguments, "--with", "lab/a", "--with", "lab/b")
    assert status == 0
    return {harness.get_requests(name)[0]["messages"][-1]["content"] for name in "ab"}, output.err


@pytest.mark.parametrize(
    ("arguments", "expected_prompt"),
    [(["Review"], "Review\n\n+added line"), ([], "+added line"), (["Review", "--no-stdin"], "Review")],
)
def test_piped_input_is_appended_to_the_prompt(harness, stdin_writer, arguments, expected_prompt):
    write_and_close(stdin_writer)
    prompts, stderr = run_compare(harness, *arguments)
    assert prompts == {expected_prompt}
    assert "stdin" not in stderr


def test_an_idle_pipe_is_ignored_with_a_warning(harness, stdin_writer):
    prompts, stderr = run_compare(harness, "Review")
    assert prompts == {"Review"}
    assert "stdin is ignored" in stderr


def test_the_stdin_flag_disables_the_timeout(harness, stdin_writer):
    threading.Timer(0.5, write_and_close, [stdin_writer]).start()
    assert run_compare(harness, "Review", "--stdin")[0] == {"Review\n\n+added line"}


def test_a_suite_reports_that_stdin_is_not_read(harness, project, stdin_writer):
    _, output = harness.run_cli("compare", "--tasks", project / "missing.yaml", "--with", "lab/a")
    assert "stdin is not read with --tasks" in output.err
