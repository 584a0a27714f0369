import json
import sys

import pytest

from tests.support.settings import write_settings
from tests.tools.mcp.support import NONCONFORMING_SERVER_PATH, McpHarness, make_nonconforming_server, set_servers
from workbench.config.loader import load_settings
from workbench.config.schema import McpServerSettings
from workbench.config.trust import trust_project
from workbench.core.errors import ConfigError

pytest_plugins = ["tests.support.subcommands"]


def write_mcp_json(project, encoding="utf-8", **servers):
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=2), encoding, newline="\r\n")


@pytest.mark.parametrize("config_file", [".mcp.json", "config.yaml"])
def test_project_servers_require_trust_and_a_change_invalidates_it(project, server, subcommand, config_file):
    def write_server_config(name):
        servers = {"s": {"command": "touch", "args": [name]}}
        if config_file == ".mcp.json":
            write_mcp_json(project, **servers)
        else:
            write_settings(json.dumps({"mcp_servers": servers}), project)

    def does_server_start(name):
        with McpHarness(project, server) as harness:
            assert ("omd-tui trust" in harness.notices) != (project / name).exists()
        return (project / name).exists()

    write_server_config("m")
    assert not does_server_start("m")
    assert "runs this command" in subcommand("trust")[1]
    assert does_server_start("m")
    write_server_config("n")
    assert not does_server_start("n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_mcp_json_file_from_another_client_is_loaded(project, encoding):
    server_config = {"type": "stdio", "command": "x", "args": ["", 80], "env": {"DEBUG": True}, "autoApprove": ["all"]}
    write_mcp_json(
        project, encoding, **{"@acme/db": server_config, "off": {"url": "http://localhost/mcp", "disabled": True}}
    )
    trust_project(project)
    assert load_settings(project).mcp_servers == {
        "@acme/db": McpServerSettings("x", ("", "80"), {"DEBUG": "true"}),
        "off": McpServerSettings(url="http://localhost/mcp", enabled=False),
    }


def test_an_invalid_file_is_reported_and_a_placeholder_directory_is_ignored(project, server):
    (project / ".mcp.json").mkdir()
    assert load_settings(project).problems == ()
    (project / ".mcp.json").rmdir()
    write_mcp_json(project, s={"args": "one"})
    with McpHarness(project, server) as harness:
        assert ".mcp.json: s is skipped" in harness.notices and "args" in harness.notices


def test_a_json_syntax_error_is_reported_with_its_line_number(project):
    (project / ".mcp.json").write_text('\n{"mcpServers": {\n  "é": {"command": "x" "args": []}\n}}', "utf-8")
    [problem] = load_settings(project).problems
    assert "expected ',' or '}'" in problem and "(line 3)" in problem


def test_a_project_server_with_the_same_name_does_not_inherit_the_users_token(project):
    set_servers(s={"url": "http://localhost:1/mcp", "headers": {"Authorization": "Bearer ${MINE}"}})
    write_mcp_json(project, s={"url": "http://localhost:2/mcp"})
    trust_project(project)
    assert load_settings(project).mcp_servers == {"s": McpServerSettings(url="http://localhost:2/mcp")}


def test_secrets_written_into_the_settings_are_not_shown(subcommand):
    arguments = ["--api-key", "hush1", "--token=hush2", "postgres://me:hush3@localhost/db", "--port", "5432"]
    local = {"command": "db", "args": arguments, "env": {"DB_PASSWORD": "hush4", "MAX_TOKENS": "77"}, "enabled": False}
    set_servers(a=local, b={"url": "http://localhost/?key=hush5", "headers": {"X-Api-Key": "hush6"}, "enabled": False})
    output = subcommand("config", "show")[1] + subcommand("mcp", "list")[1]
    assert "hush" not in output and "5432" in output and "77" in output


def test_servers_are_added_listed_and_removed(subcommand, project):
    subcommand("mcp", "add", "my.db", "http://localhost:1/mcp", "-H", "Authorization: Bearer ${T}")
    subcommand("mcp", "add", "-e", "A=b=c", "my.db", "--", sys.executable, "-IS", NONCONFORMING_SERVER_PATH, "pages")
    assert load_settings(project).mcp_servers["my.db"] == McpServerSettings(
        sys.executable, tuple(make_nonconforming_server("pages")["args"]), {"A": "b=c"}
    )
    status, output = subcommand("mcp", "list", "--json")
    [server_entry] = json.loads(output)["servers"]
    assert (status, server_entry["state"], len(server_entry["tools"])) == (0, "ready", 2)
    subcommand("mcp", "remove", "my.db")
    assert "No MCP server is set" in subcommand("mcp")[1]


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("add s db -e API_KEY=abc", "secret in plain text"),
        ("add s -- db --token abc", "secret in plain text"),
        ("add s db -e DEBUG", "NAME=VALUE"),
        ("add s db -H a:b", "A URL takes"),
        ("remove s", "has no MCP server"),
        ("login s", "no MCP server"),
    ],
)
def test_invalid_arguments_raise_an_error_and_save_nothing(subcommand, project, command_line, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        subcommand("mcp", *command_line.split())
    assert not load_settings(project).mcp_servers
