import json

from tests.support.app_harness import run_app
from tests.support.session_harness import write_files
from workbench.session.setup.summary import build_launch_summary

pytest_plugins = ["tests.support.subcommands"]

SETTINGS = {"permissions": {"allow": ["Bash(make:*)"], "defaultMode": "acceptEdits"}, "statusLine": {}}
FILES = {
    "CLAUDE.md": "text",
    "web/AGENTS.md": "nested",
    ".claude/settings.json": json.dumps(SETTINGS),
    ".claude/commands/ship.md": "ship",
    ".codex/config.toml": "= broken",
}
HOME_FILES = {".claude/settings.json": json.dumps({"env": {"GITHUB_TOKEN": "0123456789abcdefghij"}})}


def test_doctor_trust_and_launch_summary_report_each_file(subcommand, project, home):
    write_files(project, FILES)
    write_files(home, HOME_FILES)
    assert build_launch_summary(project, "headless").splitlines()[:4] == [
        "Using from your set-up: 1 instruction file, 1 command.",
        "Waiting for trust: 1 allow rule, 1 permission mode.",
        "Waiting in your home settings: 1 variable.",
        "Unsupported: 1 setting, 1 settings file.",
    ]
    assert build_launch_summary(project, "headless").startswith("Waiting for trust")
    lines = [" ".join(line.split()) for line in subcommand("doctor", "--offline")[1].splitlines()]
    assert {
        "used web/AGENTS.md instruction file: for its directory",
        "waiting for trust .claude/settings.json allow rule Bash(make:*)",
        "unsupported .claude/settings.json setting statusLine: omd-tui does not read it",
        "waiting for trust ~/.claude/settings.json variable GITHUB_TOKEN",
    } <= set(lines)
    output = subcommand("trust")[1]
    assert "Bash(make:*)" in output and "GITHUB_TOKEN" in output and "0123456789" not in output
    assert build_launch_summary(project, "headless") == ""
    subcommand("trust", "--home", "--revoke")
    assert build_launch_summary(project, "headless").startswith("Waiting in your home settings")


async def test_trust_command_applies_to_the_open_conversation(project, server):
    write_files(project, FILES)
    async with run_app(project, server) as harness:
        await harness.wait_for_text("Waiting for trust")
        await harness.send("/trust")
        await harness.wait_for_text("Bash(make:*)")
        await harness.pilot.press("y")
        await harness.wait_for_text("Trusted.")
        policy = harness.view.controller.session.permissions.policy
        assert (policy.mode, [rule.text for rule in policy.rules.allow_rules]) == ("edits", ["Bash(make:*)"])
