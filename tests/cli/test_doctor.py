import threading

from tests.support.model_server import ModelServer
from tests.support.settings import write_settings
from workbench.system.paths import ensure_data_directory

pytest_plugins = ["tests.support.subcommands"]


def parse_states(output):
    return {words[0]: words[1] for line in output.splitlines() if len(words := line.split()) > 1}


def test_providers_are_checked_concurrently(subcommand):
    barrier = threading.Barrier(2, timeout=30)
    with ModelServer() as server:
        server.pages["/models"] = lambda _: {"data": [{"id": str(barrier.wait())}]}
        write_settings(f"providers:\n  a: {{base_url: '{server.url}'}}\n  b: {{base_url: '{server.url}'}}")
        status, output = subcommand("doctor")
    assert status == 0
    assert parse_states(output).items() >= {"a": "ok", "b": "ok", "database": "ok", "keyring": "warning"}.items()


def test_invalid_api_key_fails_and_is_not_printed(subcommand, monkeypatch):
    monkeypatch.setenv("OMD_LAB_API_KEY", "fake-456-wrong")
    with ModelServer(key="right") as server:
        write_settings(f"providers:\n  lab: {{base_url: '{server.url}'}}")
        status, output = subcommand("doctor")
    assert (status, parse_states(output)["lab"]) == (1, "error")
    assert "fake-456" not in output


def test_invalid_settings_and_corrupt_database_are_both_reported(subcommand):
    file = write_settings("mode: x")
    (ensure_data_directory() / "omd.db").write_text("garbage " * 100)
    status, output = subcommand("doctor")
    assert (status, parse_states(output)["database"], f"{file}:1" in output) == (1, "error", True)


def test_missing_provider_prints_setup_instructions(subcommand):
    status, output = subcommand("doctor")
    assert (status, "--demo" in output) == (1, True)
    assert subcommand("doctor", "--offline")[0] == 0
