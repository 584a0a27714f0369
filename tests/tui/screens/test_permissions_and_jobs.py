from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer
from tests.tui.commands.test_undo import FLAGS, confirm_dialog, run_turn
from workbench.config import project_state
from workbench.config.loader import load_settings
from workbench.config.trust import is_trusted, trust_project
from workbench.system.paths import get_config_path, get_project_config_path


def write_file(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


async def remove_rule(harness, rule):
    await harness.click(rule)
    await harness.click("d Remove")
    await confirm_dialog(harness)
    await harness.wait_until(lambda: rule not in harness.get_screen_text())


async def test_rules_are_listed_with_their_origin_and_removed_from_it(project):
    write_file(
        get_config_path(),
        "# mine\npermissions:\n  allow: [run_command(make), run_command(tox)]\n  deny: [http_request]\n",
    )
    write_file(get_project_config_path(project), "permissions:\n  allow: [run_command(npm test)]\nmax_turns: 900\n")
    trust_project(project)
    project_state.add_rule(project, "run_command(ruff *)")
    async with run_app(project, flags={"permissions.allow": ["edit_file(src/**)"]}) as harness:
        await harness.send("/permissions")
        for origin in (str(get_config_path()), ".omd/config.yaml", "for this project", "a flag, for this launch"):
            await harness.wait_for_text(origin)
        for rule in ("(make)", "http_request", "(npm test)", "(ruff *)", "(src/**)"):
            await remove_rule(harness, rule)
        rules = harness.view.controller.session.tool_environment.policy.rules
        assert (rules.allow, rules.deny) == (("run_command(tox)",), ())
    settings = load_settings(project)
    assert (settings.permissions.allow, settings.permissions.deny) == (("run_command(tox)",), ())
    assert settings.max_turns == 900
    assert get_config_path().read_text().startswith("# mine\n")
    assert project_state.list_rules(project) == []


async def test_removing_a_rule_does_not_trust_a_project(project):
    write_file(get_project_config_path(project), "permissions:\n  allow: [run_command]\n  deny: [http_request]\n")
    async with run_app(project) as harness:
        await harness.send("/permissions")
        await harness.wait_for_text("Until you run `omd-tui trust`: permissions.allow")
        await remove_rule(harness, "http_request")
        await harness.wait_for_text("There are no rules")
        await harness.press("shift+tab")
        await harness.wait_for_text("Reads and edits in the workspace run.")
    assert not is_trusted(project)


async def test_claude_code_rules_are_listed_and_cannot_be_removed(project):
    file, content = project / ".claude/settings.json", '{"permissions": {"deny": ["Read(a)", "Agent(Plan)"]}}'
    write_file(file, content)
    async with run_app(project) as harness:
        await harness.send("/permissions")
        await harness.wait_for_text("Claude Code, read-only:")
        await harness.wait_for_text("Not enforced, because it has a specifier")
        await harness.press("d")
        await harness.wait_for_text("This rule is Claude Code's.")
        assert harness.view.controller.session.tool_environment.policy.should_hide_path(project / "a")
    assert file.read_text() == content


async def test_a_rule_that_cannot_be_removed_is_still_enforced(project):
    write_file(get_config_path(), "permissions:\n  deny: [http_request]\n")
    async with run_app(project) as harness:
        await harness.send("/permissions")
        await harness.wait_for_text("http_request")
        write_file(get_config_path(), "permissions: [\n")
        await harness.press("d")
        await confirm_dialog(harness)
        await harness.wait_for_text("YAML")
        assert harness.view.controller.session.tool_environment.policy.rules.deny == ("http_request",)


async def test_jobs_are_listed_read_live_and_stopped(project):
    commands = ["echo bro''ken; exit 3", "until [ -e go ]; do sleep 0.05; done; echo ser''ving; sleep 600"]
    with ModelServer() as server:
        async with run_app(project, server, flags=FLAGS) as harness:
            await harness.send("/jobs")
            await harness.wait_for_text("There are no background jobs")
            await harness.press("escape")
            await run_turn(
                harness, server, "go", *(("run_command", {"command": c, "background": True}) for c in commands)
            )
            await harness.send("/jobs")
            await harness.wait_for_text("No output.")
            (project / "go").touch()
            await harness.wait_for_text("serving")
            await harness.click("s Stop")
            await harness.wait_for_text("stopped")
            await harness.click("exited 3")
            await harness.wait_until(lambda: harness.get_widget_text(harness.app.screen.detail) == "broken")
            await harness.pilot.resize_terminal(1, 1)
