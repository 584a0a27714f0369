"""End-to-end tests on a pseudo-terminal with a real model in llama-server, which `tests/real/run` starts."""

import os

import pytest

from tests.support.terminal_harness import TerminalHarness

pytestmark = pytest.mark.real


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_submitted_task_opens_a_review_and_creates_the_file(project, wire):
    model = ["--provider", "llamacpp", "--base-url", os.environ["OMD_TEST_LLAMACPP_URL"], "--wire", wire]
    with TerminalHarness(
        *model, "--tools", "write_file", "--max-turns", "2", "--no-skill-router", cwd=project
    ) as terminal:
        terminal.wait_for_text("llamacpp/smol")
        terminal.type('Call write_file path="a.txt" content="hello"\r')
        terminal.wait_for_text("Apply this change?", timeout_s=180)
        assert not (project / "a.txt").exists()
        terminal.type("y")
        terminal.wait_for_text("✓ write")
    assert (project / "a.txt").read_text().strip() == "hello"
