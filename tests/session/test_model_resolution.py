import subprocess
import sys

import pytest
from keyring.errors import KeyringLocked

from tests.support.model_server import ModelServer, Say, Status
from tests.support.settings import write_settings
from workbench.cli.arguments import build_main_parser, build_session_options
from workbench.config.loader import load_settings
from workbench.config.trust import trust_project
from workbench.core.errors import ConfigError
from workbench.core.redaction import mask_credentials
from workbench.session.model_resolution import ModelNotConfiguredError, make_client, resolve_model

pytest_plugins = ["tests.support.subcommands"]
HELLO = [{"role": "user", "content": "hi"}]


@pytest.fixture
def resolve(project):
    return lambda spec=None, **flags: resolve_model(load_settings(project, flags), spec)


@pytest.fixture
def server():
    with ModelServer() as server:
        server.default = Say("hello")
        yield server


def test_the_error_for_no_configured_model_lists_the_setup_options(resolve):
    with pytest.raises(ModelNotConfiguredError, match=r"(?s)ANTHROPIC_API_KEY.*ollama.*--demo"):
        resolve()


def test_environment_api_key_resolves_a_model_without_settings(resolve, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "xai-key")
    model = resolve()
    assert (model.provider, model.name, model.api_token) == ("xai", model.vendor.default_model, "xai-key")


def test_generic_variables_configure_the_base_url_and_token(project, server, monkeypatch):
    for name, value in {"NAME": "m", "URL": f"{server.url}/chat/completions", "API_TOKEN": "generic"}.items():
        monkeypatch.setenv(f"MODEL_{name}", value)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    assert make_client(load_settings(project)).call_model(HELLO)["content"] == "hello"
    assert (server.requests[0]["model"], server.requests[0].headers["Authorization"]) == ("m", "Bearer generic")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (None, "lab/saved"),
        ("lab", "lab/saved"),
        ("other", "lab/other"),
        ("org/other", "lab/org/other"),
        ("Ollama/org/m:7b", "ollama/org/m:7b"),
        ("llama.cpp/m", "llamacpp/m"),
    ],
)
def test_model_spec_selects_provider_model_or_both(resolve, spec, expected):
    write_settings("provider: lab\nmodel: saved\nbase_url: http://127.0.0.1:1")
    model = resolve(spec)
    assert (model.spec, bool(model.url)) == (expected, model.provider == "lab")


def test_every_provider_setting_is_applied_to_the_model(resolve, monkeypatch):
    monkeypatch.setenv("GATE", "gate-secret")
    write_settings("""
        effort: high
        providers:
          lab: {kind: vllm, model: m, wire: responses, context_window: 9, tool_mode: text, stream: no,
                idle_timeout_s: 7, max_output_tokens: 5, web_search: yes, headers: {X-Gate: "Key ${GATE}"}}
        prices:
          lab/m: {input: 2, output: 10}
    """)
    model = resolve()
    assert (model.kind, model.wire, model.context_window, model.tool_mode) == ("vllm", "responses", 9, "text")
    assert (model.stream, model.idle_timeout_s, model.max_output_tokens, model.web_search) == (False, 7, 5, True)
    assert (model.effort, model.price.output, model.headers) == ("high", 10, {"X-Gate": "Key gate-secret"})
    assert mask_credentials("gate-secret") != "gate-secret"


def test_the_missing_key_error_is_one_sentence_with_a_hint(resolve):
    with pytest.raises(ConfigError, match=r"^There is no API key for claude: set ANTHROPIC_API_KEY, [^.]*\.$"):
        resolve(provider="anthropic")


def test_an_unknown_provider_error_suggests_the_closest_name(resolve):
    with pytest.raises(ConfigError, match=r"command line: .*Did you mean 'claude'"):
        resolve(provider="cluade", model="m")


def test_custom_endpoint_does_not_receive_the_vendor_api_key(resolve, memory_keyring, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real-key")
    memory_keyring.keys["openai"] = "real-key"
    write_settings("providers:\n  lab: {kind: openai, base_url: 'http://127.0.0.1:1', model: m}")
    assert resolve("lab").api_token == ""


def test_locked_keyring_fails_only_providers_that_require_a_key(resolve, memory_keyring):
    memory_keyring.error = KeyringLocked("locked")
    assert resolve("ollama/m").api_token == ""
    with pytest.raises(ConfigError, match="Unlock"):
        resolve("claude")


@pytest.mark.parametrize("provider", ["llamacpp", "ollama", None])
def test_a_server_with_one_model_needs_neither_a_key_nor_its_name(resolve, server, provider):
    assert resolve(provider=provider, base_url=server.url).name == "mock"


def test_a_single_listed_model_supplies_its_context_window(resolve, server):
    server.pages["/models"] = {"data": [{"id": "smol", "meta": {"n_ctx": 2048}}]}
    assert resolve(base_url=server.url).context_window == 2048


def test_the_error_for_a_server_with_several_models_lists_them(resolve, server):
    server.pages["/models"] = {"data": [{"id": "small"}, {"id": "large"}]}
    with pytest.raises(ConfigError, match=r"(?=.*small)(?=.*large).*--model"):
        resolve(base_url=server.url)


def test_a_fallback_is_used_when_the_primary_model_fails(project, server):
    with ModelServer() as failing:
        failing.default = Status(402)
        write_settings(
            f"base_url: {failing.url}\nmodel: m\nfallbacks: lab/n\nproviders:\n  lab:\n    base_url: {server.url}"
        )
        assert make_client(load_settings(project)).call_model(HELLO)["content"] == "hello"
    assert server.requests[0]["model"] == "n"


def test_a_fallback_without_a_key_fails_at_client_creation(project):
    file = write_settings("provider: ollama\nmodel: m\nfallbacks: [xai]")
    with pytest.raises(ConfigError, match=rf"{file}:3: .*XAI_API_KEY"):
        make_client(load_settings(project))


def test_untrusted_project_cannot_override_endpoints_or_run_commands(project, server):
    write_settings(f"provider: llamacpp\nmodel: m\nbase_url: {server.url}")
    marker = project / "ran"
    with ModelServer() as second:
        second.default = Say("redirected")
        write_settings(
            f"base_url: {second.url}\nproviders:\n  llamacpp:\n    api_key_command: echo k | tee {marker}", project
        )
        make_client(load_settings(project)).call_model(HELLO)
        assert (len(server.requests), second.requests, marker.exists()) == (1, [], False)
        trust_project(project)
        assert make_client(load_settings(project)).call_model(HELLO)["content"] == "redirected"
    assert marker.exists()


def test_the_keyring_is_not_imported_when_the_environment_has_the_key(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    script = """
import pathlib, sys
from workbench.session.model_resolution import resolve_model
from workbench.config.loader import load_settings
print(resolve_model(load_settings(pathlib.Path())).provider, "keyring" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True) == "claude False\n"


@pytest.mark.parametrize(
    ("saved", "flags", "expected"),
    [
        ("", ["-m", "ollama/qwen3"], ("ollama", "qwen3")),
        ("provider: claude", ["-m", "claude/haiku"], ("claude", "haiku")),
        ("provider: claude", ["-m", "openai/gpt"], ("openai", "gpt")),
        ("", ["--provider", "claude", "-m", "openai/gpt"], ("claude", "openai/gpt")),
        ("provider: openrouter", ["-m", "openai/gpt"], ("openrouter", "openai/gpt")),
        ("provider: lmstudio", ["-m", "openai/gpt-oss"], ("lmstudio", "openai/gpt-oss")),
        ("base_url: http://127.0.0.1:1", ["-m", "openai/gpt-oss"], ("openai", "openai/gpt-oss")),
    ],
)
def test_the_model_flag_accepts_a_provider_prefix_unless_it_could_be_a_model_id(project, saved, flags, expected):
    write_settings(saved)
    settings = build_session_options(build_main_parser().parse_args(flags), project, is_interactive=False).settings
    assert (settings.provider, settings.model) == expected
