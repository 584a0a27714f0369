import getpass
import re

import pytest

from tests.support.settings import write_settings
from workbench.config.loader import load_settings
from workbench.core.errors import ConfigError
from workbench.system.paths import get_config_path

pytest_plugins = ["tests.support.subcommands"]


def test_show_prints_the_source_of_each_value(subcommand, monkeypatch, project):
    file = write_settings("provider: claude\ntheme: light")
    write_settings("mode: auto", project)
    monkeypatch.setenv("OMD_CLAUDE_MODEL", "opus")
    status, output = subcommand("config", "show")
    rows = [line.split() for line in output.splitlines()]
    assert status == 0
    for row in (["theme", "light", f"{file}:2"], ["model", "opus", "$OMD_CLAUDE_MODEL"], ["mode", "ask", "default"]):
        assert row in rows
    assert "`omd-tui trust`: mode" in output


@pytest.mark.parametrize("words", [["show"], ["get", "providers"]])
def test_secrets_are_masked(subcommand, monkeypatch, words):
    monkeypatch.setenv("OMD_MINE_API_KEY", "hunter2-env")
    write_settings("""
        providers:
          mine:
            base_url: https://me:hunter2@host/v1?api-key=hunter2&version=7
            api_key_command: echo sk-hunter2-0123456789abcdef
            headers: {Authorization: Bearer hunter2, X-Team: red}
    """)
    _, output = subcommand("config", *words)
    assert "hunter2" not in output
    assert all(kept in output for kept in ("@host/v1", "version=7", "red"))


def test_set_get_and_unset_round_trip(subcommand):
    assert subcommand("config", "get", "budget.day_usd") == (1, "")
    subcommand("config", "set", "budget.day_usd", "2.5")
    assert subcommand("config", "get", "budget.day_usd") == (0, "2.5\n")
    assert subcommand("config", "get", "budget") == (0, "budget.day_usd: 2.5\n")
    subcommand("config", "unset", "budget")
    assert subcommand("config", "get", "budget") == (1, "")


def test_set_warns_when_the_value_is_overridden_or_untrusted(subcommand, monkeypatch):
    monkeypatch.setenv("OMD_DEFAULT_PROVIDER", "xai")
    assert "overridden by $OMD_DEFAULT_PROVIDER" in subcommand("config", "set", "provider", "claude")[1]
    assert "omd-tui trust" in subcommand("config", "set", "--project", "mode", "auto")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["get", "thme"], "nearest valid key is theme"),
        (["set", "provider", "cluade"], "Did you mean 'claude'"),
        (["set", "permissions.deny", "run_command(ls"], "run_command(ls"),
        (["set-provider", "mine", "--model", "m"], "--base-url"),
        (["set-provider", "mine", "--kind", "olama"], "Did you mean 'ollama'"),
        (["remove-provider", "claude"], "No provider named"),
    ],
)
def test_invalid_input_raises_and_saves_nothing(subcommand, words, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        subcommand("config", *words)
    assert not get_config_path().exists()


def test_piped_key_is_stored_only_in_the_keyring(subcommand, memory_keyring, project, home):
    _, output = subcommand("config", "set-provider", "Anthropic", "--model", "opus", stdin=" piped-key-123\r\n")
    assert memory_keyring.keys == {"claude": "piped-key-123"}
    assert (load_settings(project).provider, load_settings(project).model) == ("claude", "opus")
    assert "piped-key" not in output
    assert not any(b"piped-key" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_terminal_key_prompt_hides_input(subcommand, memory_keyring, monkeypatch):
    monkeypatch.setattr(getpass, "getpass", lambda prompt: "typed-key-123")
    subcommand("config", "set-provider", "xai", terminal=True)
    assert memory_keyring.keys == {"xai": "typed-key-123"}


def test_missing_keyring_lists_alternatives(subcommand):
    with pytest.raises(ConfigError, match=r"no system keyring.*ANTHROPIC_API_KEY.*api_key_command"):
        subcommand("config", "set-provider", "claude", stdin="piped-key-123")
    assert not get_config_path().exists()
    assert "ANTHROPIC_API_KEY" in subcommand("config", "set-provider", "claude", terminal=True)[1]


def test_second_provider_becomes_default_only_with_the_flag(subcommand, project):
    subcommand("config", "set-provider", "ollama")
    subcommand("config", "set-provider", "lab", "--base-url", "http://127.0.0.1:1/v1")
    assert load_settings(project).provider == "ollama"
    subcommand("config", "set-provider", "lab", "--default")
    assert (load_settings(project).provider, load_settings(project).base_url) == ("lab", "http://127.0.0.1:1/v1")


def test_remove_provider_deletes_its_settings_and_key(subcommand, memory_keyring):
    file = write_settings("provider: lab\nmodel: m\nfallbacks: [lab/n, xai]\nproviders:\n  lab: {base_url: 'http://a'}")
    memory_keyring.keys["lab"] = "k"
    subcommand("config", "remove-provider", "lab")
    assert (file.read_text(), memory_keyring.keys) == ("fallbacks:\n  - xai\n", {})


def test_validate_reports_each_file(subcommand, project):
    assert subcommand("config", "validate")[0] == 0
    user, local = write_settings("mode: x"), write_settings("\n\ntheme: a\nthem: b", project)
    status, output = subcommand("config", "validate")
    assert (status, f"{user}:1" in output, f"{local}:2" in output) == (1, True, True)


def test_validate_reports_errors_across_values(subcommand):
    file = write_settings("provider: opnai\nprices:\n  xai/m: {input: 1}")
    status, output = subcommand("config", "validate")
    assert status == 1
    assert f"{file}:1: There is no provider named 'opnai'" in output
    assert f"{file}:3: prices.xai/m needs both" in output


@pytest.mark.parametrize("invalid_setting", ["packs: omso", "hooks: {guard: {command: x}}"])
def test_validate_reports_errors_that_prevent_startup(subcommand, invalid_setting):
    file = write_settings(f"mode: ask\n{invalid_setting}")
    status, output = subcommand("config", "validate")
    assert (status, f"{file}:2" in output) == (1, True)


def test_unknown_theme_is_not_saved(subcommand):
    with pytest.raises(ConfigError, match="no theme"):
        subcommand("config", "set", "theme", "solarised")
    assert not get_config_path().exists()


def test_setting_rules_prints_the_replaced_rules(subcommand):
    write_settings("permissions: {deny: http_request}")
    assert "which was [http_request]" in subcommand("config", "set", "permissions.deny", "delegate")[1]


@pytest.mark.parametrize(("key", "status"), [("McpServers", 0), ("mcp_servers", 0), ("mcpSevers", 1)])
def test_alternative_mcp_servers_key_is_accepted_or_reported(subcommand, project, key, status):
    (project / ".mcp.json").write_text(f'{{"{key}": {{"docs": {{"command": "x"}}}}}}')
    actual_status, output = subcommand("config", "validate")
    assert (actual_status, "mcp_servers.docs.command" in output) == (status, not status)
