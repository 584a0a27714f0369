from pathlib import Path

import pytest

from workbench.policy.secrets import SECRET_HOME_PATHS, is_protected, is_secret

SECRET = """.env .ENV .env.local sub/.Env.Production prod.env .env.bak .env~ .envrc id_rsa keys/id_ed25519_work
server.key tls.PEM a.p12 .npmrc .aws/credentials .ssh/config .docker/config.json credentials.json
terraform.tfstate.backup /proc/1/environ"""
ORDINARY = """.env.example .env.Sample .env.local.template example.env id_rsa.pub env.py environment.yml secrets.py
cacert.pem keys.py .environment/a.py .docker/Dockerfile .env/lib/site.py"""


@pytest.mark.parametrize("name", SECRET.split())
def test_credentials_are_secret(name):
    assert is_secret(Path("/work") / name)


@pytest.mark.parametrize("name", ORDINARY.split())
def test_templates_and_similar_names_are_not_secret(name):
    assert not is_secret(Path("/work") / name)


def test_every_path_hidden_by_the_sandbox_is_secret(home):
    assert all(is_secret(home / path) for path in SECRET_HOME_PATHS)


def test_settings_and_hooks_are_protected_at_any_depth_and_in_any_case():
    assert all(map(is_protected, [".omd/config.yaml", ".MCP.json", "a/b/.git/config", ".GIT./hooks/x", "sub/.git"]))
    assert not any(map(is_protected, [".gitignore", ".github/ci.yml", "omd/config.yaml", "a.git/x"]))
