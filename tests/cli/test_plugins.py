import json

from tests.support.loop_harness import make_read_call
from tests.support.model_server import Say
from tests.support.plugins import format_definition, write_marketplace, write_plugin
from tests.support.session_harness import SessionHarness, write_files
from tests.support.worktree_harness import cli, commit_files, run_git
from workbench.config.consent import grant_consent
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.plugin import get_plugins_directory
from workbench.session.setup_survey import survey_setup

__all__ = ["cli"]


def list_plugin_names(project):
    return [plugin.name for plugin in list_enabled_plugins(project)]


def test_every_part_of_an_added_plugin_works_and_its_programs_wait_for_trust(cli, project, server, tmp_path):
    source = write_plugin(tmp_path / "source")
    status, output = cli("plugins", "add", str(source))
    assert (status, output.count("would run")) == (0, 2)
    assert "kit: 1 skill, 1 command, 1 subagent, 1 hook, 1 MCP server" in output
    root = get_plugins_directory() / "kit"
    with SessionHarness(project, server) as harness:
        server.script(Say("Shipped."), Say(calls=[("Task", {"subagent_type": "kit:auditor", "prompt": "audit"})]))
        server.script(Say(calls=[make_read_call(str(root / "notes.txt"))]), Say("Audited."), Say("Done."))
        harness.answer = None  # reading a plugin's file needs no approval
        harness.send("/kit:ship v2")
        assert f"Ship v2 with {root}/notes.txt." in harness.last_request
        harness.send()
    expected_texts = ("AUDITOR-PROMPT", 'skill name="kit:greet"', f"Read {root}/notes.txt", "THE-NOTES")
    assert all(text in str(server.requests[-2]) for text in expected_texts)
    assert not (root / "ran").exists() and not (source / "ran").exists()
    assert "omd-tui trust" in cli("plugins", "list")[1] and "/ran" in cli("trust", "--yes")[1]
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls()
    assert (root / "ran").exists()
    cli("plugins", "disable", "kit")
    assert "kit:greet" not in cli("skills", "list")[1]
    assert cli("plugins", "remove", "kit")[0] == 0 and not root.exists()
    assert cli("plugins", "remove", "kit") == (1, "omd-tui: No plugin is named 'kit'. Installed: none.\n")


def test_a_marketplace_installs_what_it_can_and_nothing_outside_a_plugin(cli, project, tmp_path):
    remote = write_plugin(tmp_path / "remote/nested", "pinned").parent
    commit_files(remote, {})
    commit = run_git(remote, "rev-parse", "HEAD").strip()
    commit_files(remote, {"nested/notes.txt": "LATER"})
    write_files(tmp_path, {"outside/private.md": format_definition("private")})
    market = tmp_path / "market"
    plugin = write_plugin(market / "kit", commands=["./commands", "../../outside"], lspServers={"go": {}})
    (plugin / "agents/link.md").symlink_to(tmp_path / "outside/private.md")
    (plugin / "alias.txt").symlink_to(plugin / "notes.txt")
    write_files(market, {"bad/.claude-plugin/plugin.json": "{"})
    sources = {
        "kit": "./kit",
        "pinned": {"source": "git-subdir", "url": remote.as_uri(), "path": "nested", "sha": commit},
        "escape": "../outside",
        "../name": "./kit",
        "bad": "./bad",
        "scripted": {"source": "command", "command": "touch ran"},
    }
    write_marketplace(market, sources)
    assert cli("plugins", "add", str(market), typed="n\n")[0] == 1 and not list_plugin_names(project)
    status, output = cli("plugins", "add", str(market))
    assert (status, list_plugin_names(project), output.count("Skipped ")) == (0, ["kit", "pinned"], 4)
    assert all(text in output for text in ("'../../outside' is missing or outside", "agents/link.md", "lspServers"))
    installed = get_plugins_directory()
    assert not (installed / "kit/agents/link.md").exists()
    assert (installed / "kit/alias.txt").resolve() == installed / "kit/notes.txt"
    assert (installed / "pinned/notes.txt").read_text() == "THE-NOTES"
    write_files(plugin, {"notes.txt": "UPDATED"})
    assert "(update)" in cli("plugins", "add", "kit@market")[1]
    assert (installed / "kit/notes.txt").read_text() == "UPDATED"
    assert "another source" in cli("plugins", "add", str(write_plugin(tmp_path / "other")))[1]


def test_plugins_of_claude_code_and_codex_are_read_in_place(cli, project, home):
    cache = home / ".claude/plugins/cache/market"
    installations = {
        f"{name}@market": [{"scope": "user", "installPath": str(write_plugin(cache / name / "1.0.0", name))}]
        for name in ("on", "off")
    }
    for version in ("1.9.0", "1.10.0"):
        write_plugin(home / ".codex/plugins/cache/market/cx" / version, "cx")
    switches = {"on@market": True, "off@market": False, "absent@market": True}
    files = {
        ".claude/plugins/installed_plugins.json": json.dumps({"version": 2, "plugins": installations}),
        ".claude/settings.json": json.dumps({"enabledPlugins": switches}).encode("utf-8-sig"),
        ".codex/config.toml": '[plugins."cx@market"]\r\nenabled = true\r\n',
    }
    write_files(home, files)
    roots = [(plugin.name, plugin.root.name, plugin.scope) for plugin in list_enabled_plugins(project)]
    assert roots == [("cx", "1.10.0", "user"), ("on", "1.0.0", "user")]
    assert "absent: it is enabled but not installed" in cli("plugins", "list")[1]
    assert "belongs to Claude Code" in cli("plugins", "remove", "on")[1] and (cache / "on/1.0.0").exists()
    project_switches = {"on@market": False, "off@market": True}
    write_files(project, {".claude/settings.json": json.dumps({"enabledPlugins": project_switches})})
    scopes = {plugin.name: plugin.scope for plugin in list_enabled_plugins(project)}
    assert scopes == {"cx": "user", "on": "user"}
    assert "off: this project turns it on after" in cli("plugins", "list")[1]
    grant_consent(project, survey_setup(project))
    assert list_plugin_names(project) == ["cx", "off"]


def test_codexs_empty_hooks_and_a_local_marketplaces_entry_apply(project, home):
    codex_root = write_plugin(home / ".codex/plugins/cache/market/cx/1.0.0", "cx")
    write_files(codex_root, {".codex-plugin/plugin.json": '{"name": "cx", "hooks": {}}'})
    files = {
        ".codex/config.toml": '[plugins."cx@market"]\nenabled = true\n',
        ".claude/settings.json": '{"enabledPlugins": {"bare@market": true}}',
        ".claude/plugins/installed_plugins.json": json.dumps({"plugins": {"bare@market": [{"installPath": "~/bare"}]}}),
        ".claude/plugins/known_marketplaces.json": json.dumps({"market": {"installLocation": str(home / "market")}}),
        "bare/README": "",
    }
    write_files(home, files)
    write_marketplace(home / "market", {"bare": "./bare"})
    bare_plugin, codex_plugin = list_enabled_plugins(project)
    assert bare_plugin.get_text("source") == "./bare" and not codex_plugin.read_documents("hooks")


def test_skills_add_names_the_parts_of_a_plugin_that_it_skips(cli, tmp_path):
    status, output = cli("skills", "add", str(write_plugin(tmp_path / "source")))
    assert status == 0 and "commands, agents, hooks/hooks.json, .mcp.json" in output and "plugins add" in output
