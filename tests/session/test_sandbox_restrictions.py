"""Deny rules and git's settings are enforced for a sandboxed script, whose paths the policy cannot see."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.loop_harness import make_command_call
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.core.approval import Decision

HOOK = "scripts/hooks/pre-commit"


@pytest.fixture
def open_harness(project, server):
    def open_with(*deny):
        write_files(project, {".claude/settings.json": json.dumps({"permissions": {"deny": deny}})})
        harness = SessionHarness(project, server, mode="auto")
        harness.answer = lambda approval: Decision(approved=False, message="No.")
        if not (status := harness.session.tool_environment.shell.get_sandbox_status()).available:
            harness.session.close()
            pytest.skip(status.detail)
        return harness

    return open_with


def run_script(harness, script):
    write_files(harness.session.root, {"script.sh": f"{script}\ntrue\n"})
    harness.run_tool_calls([make_command_call("sh script.sh")])
    return harness.last_request


def configure_git(project, key, value):
    for arguments in (["init", "-q"], ["config", key, value]):
        subprocess.run(["git", *arguments], cwd=project, check=True)


def test_denied_files_are_hidden(project, home, open_harness):
    write_files(project, dict.fromkeys(["exports/unlisted", "a/b.csv", "a/own.txt", "data/x/c"], "classified"))
    write_files(project, {"a/sample.csv": "public sample"})
    write_files(home, {"notes/a": "classified", "docs/deep/a.pdf": "classified"})
    write_settings("permissions: {deny: [read_fragment(own.txt)]}")
    deny = ["Read(/exports/**)", "Read(*.csv)", "Read(!sample.csv)", "Read(/data/x/c)"]
    with open_harness(*deny, "Read(~/notes/**)", "Read(~/docs/**/*.pdf)") as harness:
        run_script(harness, "mv data moved; mv data/x data/y; echo new > data/x/d")
        sent = run_script(harness, "ls exports; grep -r . . ~/notes ~/docs")
    assert "public sample" in sent
    assert "classified" not in sent and "unlisted" not in sent
    assert (project / "data/x/d").read_text() == "new\n"


def test_files_with_an_edit_rule_are_read_only(project, open_harness):
    write_files(project, {"a/uv.lock": "original", "a/b": ""})
    with open_harness("Edit(*.lock)") as harness:
        assert "original" in run_script(harness, "cat a/uv.lock; echo x > a/uv.lock; echo x > a/b; echo x > new.lock")
    assert [(project / name).read_text() for name in ("a/uv.lock", "a/b")] == ["original", "x\n"]
    assert not (project / "new.lock").exists()


def test_a_removed_rule_stops_applying(project, open_harness):
    write_files(project, {"a": "classified"})
    write_settings("permissions: {deny: [read_fragment(a)]}")
    with open_harness() as harness:
        assert "classified" not in run_script(harness, "cat a")
        harness.session.permissions.remove_rule(harness.session.permissions.rules[0])
        assert "classified" in run_script(harness, "cat a")


def test_a_hooks_path_set_during_the_session_is_read_only(project, open_harness):
    write_files(project, {HOOK: "original"})
    with open_harness() as harness:
        run_script(harness, "")
        configure_git(project, "core.hooksPath", "scripts/hooks")
        run_script(harness, f"mv scripts moved; mkdir -p scripts/hooks; echo x > {HOOK}; touch {HOOK}2 scripts/build")
    assert (project / HOOK).read_text() == "original"
    assert sorted(path.name for path in project.glob("scripts/**/*")) == ["build", "hooks", "pre-commit"]


@pytest.mark.parametrize(
    ("key", "value", "script", "path"),
    [
        ("core.hooksPath", "new/hooks", "mkdir -p new/hooks; touch new/hooks/pre-push", "new/hooks/pre-push"),
        ("core.hooksPath", "link", "rm link; mkdir link; touch link/pre-push", "link/pre-push"),
        ("include.path", "../shared.cfg", "touch shared.cfg", "shared.cfg"),
    ],
)
def test_a_file_that_git_would_use_cannot_be_created(project, open_harness, key, value, script, path):
    write_files(project, {HOOK: "original"})
    (project / "link").symlink_to("scripts/hooks")
    configure_git(project, key, value)
    with open_harness() as harness:
        assert "is protected" in run_script(harness, script)
    assert not (project / path).exists()


def test_the_restrictions_apply_in_a_comparison(project, server, open_harness):
    script = f"cat exports/a public; echo x > {HOOK}; touch made\n"
    write_files(project, {HOOK: "original", "exports/a": "classified", "public": "public row", "script.sh": script})
    configure_git(project, "core.hooksPath", "scripts/hooks")
    server.script(Say(calls=[make_command_call("sh script.sh")]), Say("Done."))
    with (
        open_harness("Read(./exports/**)") as harness,
        closing(Comparison(harness.session, resolve_candidates(harness.session, ["openai/mock"], 1))) as comparison,
    ):
        comparison.start("go")
        comparison.wait_for_candidates()
        assert list(comparison.candidates[0].changes) == ["made"]
    assert "public row" in harness.last_request and "classified" not in harness.last_request
