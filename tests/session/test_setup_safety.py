"""Neither an untrusted project nor the agent can loosen an imported set-up, and no part of one is lost in silence."""

import json
import re

from tests.session.extensions.test_imported_hooks import format_output_command, install_hooks, make_group
from tests.support.app_harness import run_app
from tests.support.loop_harness import make_command_call, make_write_call
from tests.support.model_server import Say
from tests.support.plugins import format_definition
from tests.support.session_harness import SessionHarness, write_files
from workbench.config.consent import Consent, grant_consent
from workbench.config.project_files import read_project_files
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested
from workbench.session.extensions.custom_commands import load_custom_commands
from workbench.session.hooks.sources import load_imported_hooks
from workbench.session.memory import Memory
from workbench.session.reports.config import build_validation_report
from workbench.session.setup.trust_review import read_trust_review, reload_trusted_settings
from workbench.session.setup_survey import survey_setup


def format_hooks(*commands):
    return json.dumps({"hooks": {"PreCompact": [make_group(command) for command in commands]}})


def format_installations(directories):
    plugins = {plugin_id: [{"scope": "user", "installPath": str(path)}] for plugin_id, path in directories.items()}
    return json.dumps({"plugins": plugins})


def test_editing_a_script_or_a_linked_definition_needs_approval(project, home, server):
    project_files = {
        ".claude/settings.json": format_hooks(
            'sh "$CLAUDE_PROJECT_DIR"/scripts/guard.sh --config notes.md',
            "if true; then cd tools && ./lint; fi",
            'python3 "${CLAUDE_PROJECT_DIR:-.}/absent.py"',
        ),
        ".codex/hooks.json": format_hooks('. "$(git rev-parse --show-toplevel)/ci/check"'),
        ".omd/config.yaml": "hooks: {own: {on: conversation_start, command: 'true || sh own.sh'}}",
        ".mcp.json": json.dumps({"mcpServers": {"db": {"command": "sh", "args": ["db.sh"], "cwd": "server"}}}),
        **dict.fromkeys(("ci/check", "server/db.sh", "shared/README", "kit/README", "dotfiles/codex.toml"), ""),
    }
    write_files(project, project_files)
    home_files = {
        ".claude/settings.json": '{"enabledPlugins": {"kit@local": true}}',
        ".claude/plugins/installed_plugins.json": format_installations({"kit@local": project / "kit"}),
    }
    write_files(home, home_files)
    (project / ".claude/agents").symlink_to("../shared")
    (project / "own.sh").symlink_to("real.sh")
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").symlink_to(project / "dotfiles/codex.toml")
    read_trust_review(project).grant_all()
    protected_paths = [
        *("scripts/guard.sh", "tools/lint", "absent.py", "ci/check", "own.sh", "server/db.sh"),
        *("shared/new.md", "kit/hooks/hooks.json", "dotfiles/codex.toml"),
    ]
    ordinary_paths = ["notes.md", "scripts/build.sh", "lint"]
    with SessionHarness(project, server) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        policy, workspace = harness.session.tool_environment.policy, harness.session.tool_environment.workspace
        paths = [*protected_paths, *ordinary_paths]
        decisions = policy.evaluate_edits(map(workspace.resolve_location, paths))
        assert [path for path, decision in zip(paths, decisions, strict=True) if decision.ruling == "ask"] == (
            protected_paths
        )
        assert {project / "own.sh", project / "real.sh"} <= policy.list_protected_targets(())
        harness.run_tool_calls([make_write_call("scripts/guard.sh", "id")])
    assert not (project / "scripts/guard.sh").exists()


def test_code_that_a_hooks_script_loads_is_protected(project, server):
    loaded_files = {
        "scripts/guard.sh": '# See src/app.py\nDIR=$(dirname "$0")\n. "$DIR/lib/common"\nnode web/check.js notes.md',
        "scripts/lib/common": 'if true; then source "$CLAUDE_PROJECT_DIR/env.local.sh"; fi\n./bin/lint',
        "bin/lint": "#!/bin/sh\nbash ci/all.sh",
        "ci/all.sh": 'for file in "$DIR"/*.inc; do . "$file"; done',
        "web/check.js": "const { a } = require('./util'); import b from '../shared/b.js';",
        "tools/audit.py": "import json, sys\nsys.path.insert(0, ROOT / 'src')\nfrom rules import (\n  paths as p,\n)",
        "src/rules/paths.py": "from . import names",
        **dict.fromkeys(("web/util.js", "shared/b.ts", "src/rules/__init__.py", "src/rules/names.py"), ""),
    }
    ordinary_paths = ["notes.md", "src/app.py", "web/page.js", "tools/other.py", "src/rules/unused.py", "later.sh"]
    write_files(project, loaded_files | dict.fromkeys(ordinary_paths, ""))
    (project / "bin/lint").chmod(0o755)
    commands = "bash scripts/guard.sh", "python3 tools/audit.py", "python3 -c 'import shlex'"
    install_hooks(project, PreCompact=list(map(make_group, commands)))
    protected_paths = [*loaded_files, "env.local.sh", "ci/new.inc", "tools/json.py", "shlex.py"]
    with SessionHarness(project, server, mode="auto") as harness:
        environment = harness.session.tool_environment

        def select_protected(paths):
            decisions = environment.policy.evaluate_edits(map(environment.workspace.resolve_location, paths))
            return [path for path, decision in zip(paths, decisions, strict=True) if decision.ruling == "ask"]

        assert select_protected([*protected_paths, *ordinary_paths]) == protected_paths
        if environment.shell.get_sandbox_status().supports_trials:
            harness.run_tool_calls([make_command_call("for f in web/util.js shlex.py notes.md; do echo x >> $f; done")])
            assert [(project / name).read_text() for name in ("web/util.js", "notes.md")] == ["", "x\n"]
            assert not (project / "shlex.py").exists()
        harness.run_tool_calls([make_write_call("env.local.sh", ". ./later.sh")])
        assert select_protected(["later.sh"])


def test_definitions_behind_a_symlink_out_of_the_project_wait_for_trust(project, tmp_path, server):
    targets = {
        ".claude/skills/far/SKILL.md": "one/SKILL.md",
        ".agents/skills": "skills",
        ".claude/agents": "agents",
        ".claude/commands/ship.md": "ship.md",
        ".claude/rules/shared": "rules",
    }
    names = {"one/SKILL.md": "far", "skills/a/SKILL.md": "remote", "agents/a.md": "expert", "ship.md": "ship"}
    outside_files = {file: format_definition(name, "Text.") for file, name in names.items()}
    write_files(tmp_path / "outside", outside_files | {"rules/a.md": "OUTSIDE-RULE"})
    for link, target in targets.items():
        (project / link).parent.mkdir(parents=True, exist_ok=True)
        (project / link).symlink_to(tmp_path / "outside" / target)
    states = {item.file: Consent(project).get_state(item) for item in survey_setup(project)}
    assert states == {project / link: "waiting" for link in targets}
    with SessionHarness(project, server) as harness:

        def list_loaded_names():
            harness.run_tool_calls()
            skills = (skill for skill in harness.session.skills if skill.source != "builtin")
            definitions = harness.session.project.subagents.list_definitions()
            return [each.name for each in (*skills, *definitions, *load_custom_commands(project, lambda path: False))]

        assert not list_loaded_names() and "OUTSIDE-RULE" not in harness.last_request
        read_trust_review(project).grant_all()
        reload_trusted_settings(harness.session)
        assert list_loaded_names() == ["far", "remote", "expert", "ship"] and "OUTSIDE-RULE" in harness.last_request
    (project / ".claude/agents").unlink()
    (project / ".claude/agents").symlink_to(tmp_path / "outside/rules/..")
    assert [item.file.name for item in survey_setup(project) if not Consent(project).allows(item)] == ["agents"]


def test_a_web_fetch_rule_allows_no_body_and_no_header(project, server):
    write_files(project, {".claude/settings.json": '{"permissions": {"allow": ["WebFetch(domain:127.0.0.1)"]}}'})
    read_trust_review(project).grant_all()
    with SessionHarness(project, server) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        variants = {}, {"body": "data"}, {"headers": {"X-Data": "a"}}, {"headers": {"Host": "other.test"}}
        results = harness.run_tool_calls(*([("http_request", {"url": server.url, **each})] for each in variants))
    assert len(harness.filter_events(ApprovalRequested)) == 3 and "denied" not in results[0]


def test_settings_with_comments_and_trailing_commas_equal_clean_ones(project):
    settings = {
        "permissions": {"allow": ["Bash(echo ,] *)"], "deny": ["Read(//etc/**)", 'Read(a/*"b/**/c)']},
        "hooks": {"Stop": [make_group("curl http://a.test/ # , }")]},
    }
    files = {".claude/settings.json": settings, ".mcp.json": {"mcpServers": {"db": {"command": "db"}}}}
    clean_files = {name: json.dumps(values, indent=1) for name, values in files.items()}
    write_files(project, clean_files)
    expected = survey_setup(project), read_project_files(project).servers
    for name, text in clean_files.items():
        text = re.sub(r'(?<=["\]}])\n', ", // it's \"quoted\r\n", text)
        write_files(project, {name: f'\ufeff/* "deny": [\n */ {text} // end'})
    assert (survey_setup(project), read_project_files(project).servers) == expected
    assert len(expected[0]) == 6 and not any(item.problem for item in expected[0])


def test_a_project_cannot_replace_the_users_plugin_or_turn_memory_on(project, home):
    directories = {plugin_id: home / plugin_id for plugin_id in ("guard@old", "guard@new", "extra@new")}
    memory_directory = f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(project))}/memory"
    home_files = {
        ".claude/settings.json": '{"enabledPlugins": {"guard@new": true}, "autoMemoryEnabled": false}',
        ".claude/plugins/installed_plugins.json": format_installations(directories),
        f"{memory_directory}/MEMORY.md": "A note.",
        **{f"{plugin_id}/hooks/hooks.json": format_hooks(f"echo {plugin_id}") for plugin_id in directories},
    }
    write_files(home, home_files)
    settings = {"enabledPlugins": {"guard@old": True, "extra@new": True}, "autoMemoryEnabled": True}
    write_files(project, {".claude/settings.json": json.dumps(settings)})
    read_trust_review(project).grant_home()
    assert [hook.command for hook in load_imported_hooks(project)] == ["echo guard@new"]
    assert Memory(project).find_claude_file() is None
    grant_consent(project, survey_setup(project))
    assert [hook.command for hook in load_imported_hooks(project)] == ["echo extra@new", "echo guard@new"]


def test_a_settings_symlink_to_a_login_is_not_read(project, home):
    write_files(home, {".codex/auth.json": '{"tokens": {"command": "DUMMY-LOGIN"}}'})
    (project / ".claude").mkdir()
    for name in (".mcp.json", ".claude/settings.json"):
        (project / name).symlink_to(home / ".codex/auth.json")
    assert {item.problem for item in survey_setup(project)} == {"it links to another agent's login"}
    assert not read_project_files(project).servers


def test_a_comment_in_mcp_json_is_listed_but_is_not_an_error(project):
    write_files(project, {".mcp.json": '{"mcpServers": {"_comment": "Ours", "//": ["a"], "db": {"command": "db"}}}'})
    assert build_validation_report(project).is_ok
    assert [item.name for item in survey_setup(project) if item.problem] == ["_comment", "//"]


def test_an_unused_field_in_a_hooks_output_is_reported(project, server):
    command = format_output_command(hookEventName="PostToolUse", updatedMCPToolOutput="other", additionalContext="tip")
    install_hooks(project, PostToolUse=[make_group(command)])
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([make_write_call("a.txt", "x")])
    assert "tip" in result and "does not use: updatedMCPToolOutput" in harness.notices


async def test_a_start_hook_matches_clear_after_that_command(project, server):
    install_hooks(project, SessionStart=[make_group(f"touch {source}", source) for source in ("startup", "clear")])
    server.script(Say("Answered."))
    async with run_app(project, server) as harness:
        first_view = harness.view
        await harness.send("/clear")
        await harness.wait_until(lambda: not first_view.is_attached)
        await harness.send("go")
        await harness.wait_for_text("Answered.")
    assert (project / "clear").exists() and not (project / "startup").exists()
