import datetime
import sys

import pytest

from tests.support.model_server import Say
from workbench.providers.endpoint import locate
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model


@pytest.mark.parametrize(
    ("name", "service"),
    [
        ("anthropic.claude-sonnet-5-6", "bedrock-mantle"),
        ("openai.gpt-6.2-sol", "bedrock-mantle"),
        ("amazon.nova-pro-v1:0", "bedrock"),
    ],
)
def test_without_a_key_bedrock_signs_with_the_aws_chain(server, connect, home, monkeypatch, name, service):
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text("[default]\naws_access_key_id=DUMMY\naws_secret_access_key=dummy\n")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    server.script(Say("hi"))

    connect("bedrock", name, api_token="").ask()

    signature = server.requests[0].headers["Authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=DUMMY/")
    assert f"/eu-west-1/{service}/aws4_request" in signature


@pytest.mark.parametrize(
    ("variables", "key", "region"),
    [
        ({}, "", "eu-north-1"),
        ({"AWS_PROFILE": "work"}, "", "ap-south-1"),
        ({"AWS_REGION": "us-west-2"}, "", "us-west-2"),
        ({"AWS_PROFILE": "missing"}, "", "us-east-1"),
        ({}, "dummy-key", "us-east-1"),
    ],
)
def test_bedrock_uses_the_region_of_the_signing_profile(home, monkeypatch, variables, key, region):
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text("[default]\nregion=eu-north-1\n[profile work]\nregion=ap-south-1\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    model = Model(provider="bedrock", name="anthropic.claude-sonnet-5-6", api_token=key)
    assert locate(model).host == f"bedrock-mantle.{region}.api.aws"


def test_without_a_token_vertex_uses_googles_default_credentials(server, connect, monkeypatch):
    from google.oauth2.credentials import Credentials

    credentials = Credentials("dummy-token", expiry=datetime.datetime.max)
    monkeypatch.setattr(
        "google.auth.default", lambda scopes: (credentials, "project")
    )  # the real one probes the network
    server.script(Say("hi"))

    connect("vertex", "claude-sonnet-5-6", api_token="").ask()

    assert server.requests[0].headers["Authorization"] == "Bearer dummy-token"


@pytest.mark.parametrize(
    ("provider", "name", "module"),
    [("bedrock", "anthropic.claude-sonnet-5-6", "botocore.auth"), ("vertex", "gemini", "google.auth.exceptions")],
)
def test_missing_extra_error_includes_the_extra_name(connect, monkeypatch, provider, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProviderError, match=f"the `{provider}` extra"):
        connect(provider, name, api_token="").ask()


def test_an_empty_aws_chain_is_an_auth_error(connect):
    with pytest.raises(ProviderError, match=r"Unable to locate credentials.*AWS_BEARER_TOKEN_BEDROCK"):
        connect("bedrock", "openai.gpt-6.2-sol", api_token="").ask()
