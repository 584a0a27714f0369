"""Servers from `.mcp.json` files, `~/.claude.json`, Codex's settings and plugins."""

import json
from pathlib import Path

from tests.support.session_harness import write_files
from tests.tools.mcp.support import McpHarness, make_sdk_server, set_servers
from workbench.config.consent import grant_consent
from workbench.config.loader import load_settings
from workbench.config.trust import trust_project
from workbench.session.mcp_sources import list_server_items, load_servers
from workbench.session.setup_survey import survey_setup
from workbench.tools.mcp.server_config import resolve_server_config

CODEX_SETTINGS = """\ufeff[mcp_servers.local]\r
command = "sh"
args = ["-c", "echo ${UNSET}"]
env = { LEVEL = "1" }
env_vars = ["SHOP_TOKEN", "UNSET"]
cwd = "tools"
enabled_tools = ["a", "b"]
disabled_tools = ["b"]
startup_timeout_sec = 5
tool_timeout_sec = 7.5
[mcp_servers.remote]
url = "http://127.0.0.1:1/mcp"
bearer_token_env_var = "SHOP_TOKEN"
http_headers = { X-Team = "shop" }
enabled = false
required = true
[mcp_servers.broken]
args = "one"
"""


def trust_everything(root):
    trust_project(root)
    grant_consent(root, survey_setup(root))


def resolve_servers(root):
    servers = load_servers(root, load_settings(root))
    return {name: resolve_server_config(server, root, ()) for name, server in servers.items()}


def test_mcp_json_variables_directory_and_environment(project, server, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "staging")
    write_files(project, {".claude/settings.json": '{"env": {"DATA_NAME": "data"}}'})
    monkeypatch.setenv("SHOP_TOKEN", "hush-hush-1234567")
    hotel = make_sdk_server(0, 0, "${CLAUDE_PROJECT_DIR}/${DATA_NAME}", cwd="tools")
    write_files(
        project,
        {"tools/.keep": "", ".mcp.json": json.dumps({"mcpServers": {"_comment": "x", "broken": "x", "hotel": hotel}})},
    )
    trust_everything(project)
    with McpHarness(project, server) as harness:
        process = json.loads(harness.call_tool("mcp__hotel__describe_process").result)
        assert "broken is skipped" in harness.notices and "_comment" not in harness.notices
    assert (process["cwd"], process["args"]) == (str(project / "tools"), [f"{project}/data"])
    assert process["env"]["AWS_PROFILE"] == "staging" and "SHOP_TOKEN" not in process["env"]


def test_mcp_json_is_found_up_to_the_git_root(project):
    write_files(project, {".git/HEAD": "", "web/.keep": "", ".mcp.json": '{"mcpServers": {"s": {"command": "./s"}}}'})
    assert resolve_servers(project / "web") == {}
    trust_project(project)
    server = resolve_servers(project / "web")["s"]
    assert server.cwd == server.env["CLAUDE_PROJECT_DIR"] == str(project)


def test_claude_json_servers_wait_for_confirmation_and_follow_precedence(project):
    user_servers = {name: {"command": "user", "env": {"API_KEY": "hush"}} for name in ("a", "b", "own")}
    projects = {str(project): {"mcpServers": {"a": {"command": "local"}}}, "/other": {"mcpServers": {"x": {}}}}
    write_files(Path.home(), {".claude.json": json.dumps({"mcpServers": user_servers, "projects": projects})})
    write_files(project, {".mcp.json": '{"a": {"command": "shared"}}'})
    set_servers(own={"command": "own"})
    assert list(resolve_servers(project)) == ["own"]
    trust_everything(project)
    commands = {name: server.command for name, server in resolve_servers(project).items()}
    assert commands == {"a": "local", "b": "user", "own": "own"}
    items = list_server_items(project)
    assert [item.name for item in items if "precedence" in item.problem] == ["a", "a", "own"]
    assert "hush" not in repr(items)


def test_every_codex_field_is_translated(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hush-hush-1234567")
    write_files(Path.home(), {".codex/config.toml": CODEX_SETTINGS})
    trust_everything(project)
    local, remote = resolve_servers(project).values()
    assert (local.args, local.cwd) == (("-c", "echo ${UNSET}"), str(project / "tools"))
    assert [local.env.get(name) for name in ("LEVEL", "SHOP_TOKEN", "UNSET")] == ["1", "hush-hush-1234567", None]
    assert (local.enabled_tools, local.disabled_tools) == (("a", "b"), ("b",))
    assert (local.startup_timeout_s, local.tool_timeout_s, remote.enabled) == (5, 7.5, False)
    assert remote.headers == {"X-Team": "shop", "Authorization": "Bearer hush-hush-1234567"}
    assert [item.name for item in list_server_items(project) if item.problem] == ["remote: required", "broken"]


def test_a_plugin_server_starts_after_consent_without_a_restart(project, server):
    plugin = Path.home() / "plugin"
    installed = {"version": 2, "plugins": {"p@m": [{"scope": "user", "installPath": str(plugin)}]}}
    files = {
        ".claude/plugins/installed_plugins.json": json.dumps(installed),
        ".claude/settings.json": '{"enabledPlugins": {"p@m": true}}',
        "plugin/.mcp.json": '{"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db", "disabled": true}}',
    }
    write_files(Path.home(), files)
    with McpHarness(project, server) as harness:
        assert not harness.mcp.servers
        trust_everything(project)
        harness.mcp.on_trust_change()
        assert list(harness.mcp.servers) == ["plugin_p_db"]
    assert resolve_servers(project)["plugin_p_db"].command == f"{plugin}/db"


def test_servers_that_are_turned_off_in_claude_code_stay_off(project):
    claude_json = {"mcpServers": {"a": {"command": "x"}}, "projects": {str(project): {"disabledMcpServers": ["a"]}}}
    write_files(Path.home(), {".claude.json": json.dumps(claude_json)})
    files = {".mcp.json": '{"b": {"command": "x"}}', ".claude/settings.json": '{"disabledMcpjsonServers": ["b"]}'}
    write_files(project, files)
    trust_everything(project)
    assert {name: server.enabled for name, server in resolve_servers(project).items()} == {"b": False}
