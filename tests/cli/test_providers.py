import json

from tests.support.settings import write_settings
from workbench.providers.vendors import load_builtin_vendors

pytest_plugins = ["tests.support.subcommands"]


def test_key_sources_are_listed_without_printing_or_fetching_keys(subcommand, memory_keyring, monkeypatch, project):
    monkeypatch.setenv("XAI_API_KEY", "hunter2-env")
    memory_keyring.keys["claude"] = "hunter2-ring"
    write_settings(f"providers:\n  lab: {{base_url: 'http://me:hunter2@lab', api_key_command: touch {project}/ran}}")
    _, output = subcommand("providers", "--json")
    providers = json.loads(output)["providers"]
    assert [
        (provider["name"], provider["current"], provider["key_source"])
        for provider in providers
        if provider["configured"]
    ] == [
        ("xai", True, "$XAI_API_KEY"),
        ("claude", False, "keyring"),
        ("lab", False, "api_key_command"),
    ]
    assert "hunter2" not in output + subcommand("providers")[1]
    assert not (project / "ran").exists()


def test_unconfigured_providers_are_listed_with_their_key_variables(subcommand):
    status, output = subcommand("providers")
    assert status == 0
    assert set(load_builtin_vendors()) <= {line.partition(" ")[0] for line in output.splitlines()}
    assert "none (MISTRAL_API_KEY)" in output
