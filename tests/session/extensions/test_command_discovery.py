from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files


def test_commands_and_skills_are_found_up_to_the_git_root(project, home, server, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))
    skill = "---\nname: {}\ndescription: d\n---\nbody"
    write_files(home, {"claude/commands/own.md": "own $1 costs $0.50", "claude/skills/b/SKILL.md": skill.format("b")})
    files = {
        ".git/HEAD": "",
        ".claude/commands/ship.md": "ship $0 to $1",
        ".claude/commands/lint.md": "outer",
        ".agents/skills/a/SKILL.md": skill.format("a"),
        "packages/web/.claude/commands/lint.md": "inner $2",
    }
    write_files(project, files)
    server.default = Say("Done.")
    with SessionHarness(project / "packages/web", server) as harness:
        for command, expected in {"ship": "ship x to y", "lint": "inner y", "own": "own x costs $0.50"}.items():
            harness.send(f"/{command} x y")
            assert expected in harness.last_request
        assert "a" in harness.session.skills and "b" in harness.session.skills
