import pytest

from workbench.core.errors import ConfigError
from workbench.core.redaction import mask_credentials
from workbench.providers.endpoint import locate
from workbench.providers.pydantic_model import Model
from workbench.providers.vendors import find_vendor

VERTEX = "aiplatform.googleapis.com/v1/projects/p/locations"


def test_vendors_are_found_by_alias_in_any_case():
    assert find_vendor(" Anthropic").name == "claude"
    with pytest.raises(ConfigError, match="Did you mean 'openrouter'"):
        find_vendor("openruoter")


def test_api_key_is_never_displayed():
    model = Model(name="m", api_token=" sk-very-secret\n", headers={"api-key": "sk-very-secret"})
    assert "secret" not in f"{model} {model!r} {model.model_dump_json()} {mask_credentials('sk-very-secret')}"


def test_omd_variables_override_vendor_variables(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "usual")
    assert Model.parse("openrouter/a/b").api_token == "usual"
    monkeypatch.setenv("OMD_OPENROUTER_API_KEY", "ours")
    monkeypatch.setenv("OMD_OPENROUTER_MODEL", "c/d")
    assert (Model.parse("openrouter").api_token, Model.parse("openrouter").spec) == ("ours", "openrouter/c/d")


def test_environment_variables_configure_a_server_or_api_key(monkeypatch):
    with pytest.raises(ConfigError, match="names no model"):
        Model.from_env()
    monkeypatch.setenv("GEMINI_API_KEY", "gemini")
    assert Model.from_env().provider == "gemini"
    monkeypatch.setenv("MODEL_NAME", "m")
    monkeypatch.setenv("MODEL_URL", "http://localhost:1/v1")
    assert Model.from_env() == Model(name="m", url="http://localhost:1/v1")


@pytest.mark.parametrize(
    ("spec", "url", "wire", "base_url"),
    [
        ("openai", "", "responses", "https://api.openai.com/v1"),
        ("openai", "https://api.openai.com/v1/", "responses", "https://api.openai.com/v1"),
        ("openai", "https://api.openai.com.example/v1", "chat", "https://api.openai.com.example/v1"),
        ("openai", "localhost:8080", "chat", "http://localhost:8080/v1"),
        ("openai", "https://h/chat/completions", "chat", "https://h"),
        ("claude", "https://h/v1", "messages", "https://h/v1"),
        ("claude", "https://h/anthropic", "messages", "https://h/anthropic/v1"),
        ("ollama/m", "http://h:11434/v1", "ollama", "http://h:11434"),
        ("azure/m", "https://r.openai.azure.com/", "responses", "https://r.openai.azure.com/openai/v1"),
        ("azure/m", "https://r.openai.azure.com/openai/v1", "responses", "https://r.openai.azure.com/openai/v1"),
        ("bedrock", "", "converse", "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("bedrock/openai.gpt-5.5", "", "responses", "https://bedrock-mantle.us-east-1.api.aws/openai/v1"),
        ("bedrock/openai.gpt-oss-120b", "", "chat", "https://bedrock-mantle.us-east-1.api.aws/v1"),
        ("bedrock/us.amazon.nova-pro-v1:0", "", "converse", "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("bedrock/us-gov.anthropic.claude-opus-5", "", "converse", "https://bedrock-runtime.us-east-1.amazonaws.com"),
        (
            "vertex/claude",
            "https://eu-aiplatform.g/v1",
            "messages",
            "https://aiplatform.eu.rep.g/publishers/anthropic/models",
        ),
        ("vertex", "", "chat", f"https://{VERTEX}/global/endpoints/openapi"),
    ],
)
def test_url_variants_resolve_to_the_wire_and_base_url(monkeypatch, spec, url, wire, base_url):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    endpoint = locate(Model.parse(spec, url=url))
    assert (endpoint.wire, endpoint.base_url) == (wire, base_url)


def test_query_string_is_preserved_at_the_end_of_the_url():
    endpoint = locate(Model(name="m", url="https://h/d/chat/completions?api-version=1"))
    assert endpoint.build_url("/chat/completions") == "https://h/d/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"provider": "azure"}, "AZURE_OPENAI_ENDPOINT"),
        ({"provider": "vertex"}, "GOOGLE_CLOUD_PROJECT"),
        ({"url": "ftp://h"}, "not a valid URL"),
        ({"url": "http://h:port"}, "not a valid URL"),
        ({"api_token": "sk-…abc"}, "key of openai contains a character"),
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, "header 'X-A'"),
    ],
)
def test_invalid_settings_error_includes_the_cause(fields, cause):
    with pytest.raises(ConfigError, match=cause):
        locate(Model(name="m", **fields))
