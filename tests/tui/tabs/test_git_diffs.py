import json

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say
from tests.workspace.test_git_diff import commit_files
from workbench.session.session_options import RESUME_LATEST

FLAGS = {"mode": "auto", "skills.router": False}
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
FINDINGS = [
    {"path": "b/cart.py", "line": 2, "severity": "high", "message": "Divides by zero."},
    {"path": "cart.py", "line": 90, "message": "Wrong line."},
    {"path": "other.py", "line": 1, "severity": "low", "message": "Wrong file."},
]


@pytest.fixture
def server(project):
    commit_files(project, {"cart.py": "def total():\n    return 1\n"}, "Add the cart")
    (project / "cart.py").write_text("def total():\n    return 1 / 0\n")
    with ModelServer() as server:
        yield server


async def test_review_is_read_only_and_redacted_and_its_findings_survive_a_resume(project, server):
    (project / ".env").write_text("PLAIN=environment content\n")
    (project / "denied.txt").write_text("denied content\n")
    (project / "token.py").write_text(f"value = '{TOKEN}'\n")
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(denied.txt)"]}}')
    calls = [("write_file", {"path": "made.txt", "content": "x"}), ("report_findings", {"findings": FINDINGS})]
    server.script(Say(calls=calls), Say("One crash."), Say("Fixed."))
    async with run_app(project, server, flags=FLAGS) as harness:
        await harness.send("/review")
        await harness.wait_for_text("shows the 3 findings")
        assert "Not sent for review (secret or denied): .env, denied.txt." in harness.get_screen_text()
        await harness.wait_until_idle()
    request_text = json.dumps(server.requests)
    assert "+ 2|    return 1 / 0" in request_text
    assert not any(text in request_text for text in (TOKEN, "environment content", "denied content"))
    assert not (project / "made.txt").exists()

    (project / "cart.py").write_text("import os\ndef total():\n    return 1 / 0\n")
    async with run_app(project, server, flags=FLAGS, resume=RESUME_LATEST) as harness:
        await harness.wait_for_text("One crash.")
        await harness.send("/diff")
        await harness.wait_for_text("┃ [ ] low Wrong file.")
        lines = harness.get_screen_text().split("\n")
        assert "3 +     return 1 / 0" in lines[next(i for i, line in enumerate(lines) if "┃ [ ] high" in line) - 1]
        assert "Line 90 is not in the diff." in harness.get_screen_text()
        await harness.press("n", "n", "space", "s")
        await harness.wait_for_text("Send 1 comment?")
        await harness.press("y")
        await harness.wait_for_text("Fixed.")
    expected = "cart.py:3 (diff: uncommitted)\n>     return 1 / 0\nReview finding (high): Divides by zero."
    assert any(message["content"].endswith(expected) for message in server.requests[-1]["messages"])


async def test_a_commit_is_picked_and_commented_on_and_errors_are_shown(project, server):
    server.script(Say("Noted."))
    async with run_app(project, server, size=(80, 24), flags=FLAGS) as harness:
        await harness.send("/diff missing")
        await harness.wait_for_text("There is no branch or commit 'missing'.")
        await harness.press("d")
        await harness.click("Add the cart")
        await harness.wait_for_text("1 + def total():")
        await harness.press("down", "down", "c", "x", "enter", "s")
        await harness.wait_for_text("Send 1 comment?")
        await harness.press("y")
        await harness.wait_for_text("Noted.")
        assert "cart.py:1 (diff: commit " in json.dumps(server.requests)
        await harness.wait_until_idle()
        await harness.send("/review staged")
        await harness.wait_for_text("Staged changes: there is nothing to review.")


@pytest.mark.parametrize("name", ["review", "build"])
async def test_a_custom_command_replaces_the_built_in_one(project, server, name):
    (project / ".claude/commands").mkdir(parents=True)
    (project / f".claude/commands/{name}.md").write_text("Check the spelling of $ARGUMENTS")
    server.script(Say("Spelled well."))
    async with run_app(project, server, flags=FLAGS) as harness:
        await harness.send(f"/{name} cart")
        await harness.wait_for_text("Spelled well.")
    assert "Check the spelling of cart" in json.dumps(server.requests)
