import threading

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.config.loader import load_settings
from workbench.config.redaction import register_keys_in_text
from workbench.session.provider_selection import ProviderSelection, derive_provider_name
from workbench.system.paths import get_config_path

pytest_plugins = ["tests.support.subcommands"]
KEY = "sk-right-0123456789abcdef"


@pytest.fixture(autouse=True)
def locked_server(server):
    server.key, server.default = KEY, Say("Hello there.")


async def answer_prompt(harness, question, text=""):
    await harness.wait_for_text(question)
    if text:
        harness.app.screen.input.replace(text, 0, len(harness.app.screen.input.value))
        await harness.pilot.pause()
    await harness.press("enter")


async def advance_to_key_prompt(harness, server):
    await answer_prompt(harness, "Where does your model run?", "another")
    await answer_prompt(harness, "The server's address", server.url)


async def select_model(harness):
    await answer_prompt(harness, "/mock")


def find_files_containing(home, text):
    return [file for file in home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


async def test_setup_on_first_launch_configures_a_working_model(project, server, memory_keyring, home):
    async with run_app(project, size=(80, 24)) as harness:
        await harness.wait_for_text("enter Set up a model")
        await harness.press("enter")
        await advance_to_key_prompt(harness, server)
        await answer_prompt(harness, "Paste your API key", "wrong-key-4321")
        await harness.wait_for_text("refused the credentials")
        assert "wrong-key" not in harness.get_screen_text()
        await answer_prompt(harness, "Paste another key", KEY)
        await select_model(harness)
        await harness.wait_for_text("Now using")
        await harness.press("h", "i", "enter")
        await harness.wait_for_text("Hello there.")
    settings = load_settings(project)
    assert (settings.base_url, settings.model) == (server.url, "mock")
    assert memory_keyring.keys == {settings.provider: KEY} and not find_files_containing(home, KEY)


@pytest.mark.parametrize(("choice", "is_saved"), [("w", False), ("e", True), ("c", True)])
async def test_other_key_sources_are_offered_without_a_keyring(project, server, home, choice, is_saved):
    (project / "vault").write_text(KEY)
    async with run_app(project) as harness:
        harness.view.work_tab.prompt.insert("my draft")
        await harness.press("ctrl+l")
        await advance_to_key_prompt(harness, server)
        await answer_prompt(harness, "Paste your API key", KEY)
        await select_model(harness)
        await harness.wait_for_text("There is no system keyring here")
        await harness.press(choice)
        if choice == "c":
            await answer_prompt(harness, "first line of output", f"cat {project}/vault")
        await harness.wait_for_text("Now using")
        assert harness.draft == "my draft"
        await harness.press("enter")
        await harness.wait_for_text("Hello there.")
    assert bool(load_settings(project).provider) == is_saved
    assert not find_files_containing(home, KEY)


async def test_escape_cancels_setup_while_a_server_is_being_checked(project, server):
    server.key, may_respond = None, threading.Event()
    server.pages["/models"] = lambda _: may_respond.wait(30) and {"data": [{"id": "mock"}]}
    async with run_app(project) as harness:
        await harness.send("/setup llamacpp")
        await answer_prompt(harness, "http://localhost:8080/v1", server.url)
        await harness.wait_for_text("Checking…")
        await harness.press("escape")
        await harness.wait_until(lambda: len(harness.app.screen_stack) == 1)
        may_respond.set()
    assert not get_config_path().exists()


async def test_a_local_server_needs_no_key_and_an_invalid_url_can_be_corrected(project, server):
    server.key = None
    async with run_app(project) as harness:
        await harness.send("/setup ollama")
        await answer_prompt(harness, "The server's address", "my box")
        await answer_prompt(harness, "An address starts with", server.url.replace("//", "//me:pw@"))
        await answer_prompt(harness, "contains a password", server.url)
        await select_model(harness)
        await harness.wait_for_text("Now using ollama/mock.")


async def test_azure_prompts_for_an_endpoint_and_accepts_any_deployment_name(project, server, memory_keyring):
    async with run_app(project) as harness:
        await harness.send(f"/setup azure {KEY}")
        await answer_prompt(harness, "Your resource's endpoint", server.url)
        await answer_prompt(harness, "•" * len(KEY))
        await answer_prompt(harness, "azure/mock", "my-deployment")
        await harness.wait_for_text("Now using azure/my-deployment.")
        await harness.press("ctrl+z")
        assert not harness.draft


async def test_vertex_prompts_only_for_values_missing_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    async with run_app(project) as harness:
        await harness.send("/setup vertex")
        await answer_prompt(harness, "Your cloud project", "evil.example/")
        await answer_prompt(harness, "only letters, digits", "shop-1")
        await harness.wait_for_text("your cloud's own credentials")


async def test_a_key_typed_into_a_command_is_neither_shown_nor_saved(project, server, home):
    commands = [
        f"/{name} {KEY}" for name in ("switch", "models", "effort", "config set model", "mode", "no-such-command")
    ]
    async with run_app(project, server) as harness:
        unmarked = [f"/{name} {name[0]}{'a1' * 16}" for name in ("key", "rename")]
        for command in [*commands, *unmarked, "/config set providers.lab.api_key hunter2-hunter2"]:
            before = len(harness.view.transcript.blocks)
            await harness.send(command)
            await harness.wait_until(lambda before=before: len(harness.view.transcript.blocks) > before)
            await harness.press("ctrl+z")
            assert not harness.draft and command.split()[-1] not in harness.get_screen_text()
    assert not find_files_containing(home, KEY) and not find_files_containing(home, "hunter2")


async def test_checksum_in_a_command_is_sent_to_the_model(project, server):
    write_files(project, {".omd/commands/check.md": "Check $ARGUMENTS"})
    server.key = None
    async with run_app(project, server, flags={"skills.router": False}) as harness:
        await harness.send(f"/check {'ab12' * 16}")
        await harness.wait_for_text("Hello there.")
    assert f"Check {'ab12' * 16}" in str(server.requests[0])


@pytest.mark.parametrize(
    "text",
    [
        "bedrock/us.anthropic.claude-sonnet-5-6-20260101-v1:0",
        "task-force-of-many-long-words",
        "xai-org/grok-2-instruct",
        "ab12" * 10,
    ],
)
def test_names_and_commit_hashes_are_not_detected_as_keys(text):
    assert not register_keys_in_text(text)


def test_a_base_url_from_the_environment_is_not_saved(project, monkeypatch):
    monkeypatch.setenv("OMD_OLLAMA_BASE_URL", "http://127.0.0.1:1")
    ProviderSelection(project, "ollama", load_settings(project)).with_values(model="m").save_as_default()
    assert get_config_path().read_text() == "provider: ollama\nproviders:\n  ollama:\n    model: m\n"


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("localhost:8000/v1", "local-8000"),
        ("https://LLM.example.com/v1", "llm-example-com"),
        ("http://groq", "groq-server"),
    ],
)
def test_provider_name_is_derived_from_the_host(address, name):
    assert derive_provider_name(address) == name
