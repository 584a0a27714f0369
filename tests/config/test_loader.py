import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.settings import write_settings
from workbench.config.loader import Settings, load_settings
from workbench.config.schema import ModelSettings
from workbench.config.trust import trust_project
from workbench.config.values import get_field_types, iter_setting_keys
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError

CANONICAL_SETTINGS = """\
provider: claude
model: "1.10"
web_search: true
max_turns: 1000
mode: plan
tools: [read_lines, search_text]
budget:
  day_usd: 2.5
permissions:
  deny: ["run_command(echo a, é)"]
"""
NONCANONICAL_SETTINGS = """\
---
Provider: Anthropic   # an alias
model: 1.10
web-search: Yes
maxTurns: '1_000'
MODE: Plan
tools: read_lines, search_text
theme:
budget: {day_usd: $2.50}
skills:
permissions:
    deny: run_command(echo a, é)
---
"""


def test_defaults_apply_without_settings_and_nothing_is_written(project, home):
    assert load_settings(project) == Settings()
    assert list(home.iterdir()) == []


def test_each_layer_overrides_lower_layers_and_reports_its_origin(project, monkeypatch):
    user = write_settings("provider: claude\nmodel: from-user\n")
    assert load_settings(project).find_origin("model") == f"{user}:2"
    local = write_settings("model: from-project\n", project)
    trust_project(project)
    assert (load_settings(project).model, load_settings(project).find_origin("model")) == ("from-project", f"{local}:1")
    monkeypatch.setenv("OMD_CLAUDE_MODEL", "from-env")
    assert (load_settings(project).model, load_settings(project).find_origin("model")) == (
        "from-env",
        "$OMD_CLAUDE_MODEL",
    )
    assert load_settings(project, {"model": "from-flag", "provider": None}).model == "from-flag"


def test_rules_accumulate_across_layers(project):
    write_settings("permissions: {allow: [a], deny: [b]}")
    write_settings("permissions: {deny: [c]}", project)
    permissions = load_settings(project, {"permissions.allow": ["d"]}).permissions
    assert (permissions.allow, permissions.deny) == (("a", "d"), ("b", "c"))


@pytest.mark.parametrize("named", ["provider: openai\n", ""])
def test_a_saved_model_and_url_are_scoped_to_their_provider(project, named):
    write_settings(named + "model: mine\nbase_url: http://127.0.0.1:1/v1\nwire: chat\n")
    settings = load_settings(project, {"provider": "claude"})
    assert (settings.model, settings.base_url, settings.wire) == (None, None, None)
    assert settings.get_provider_settings("openai").model == "mine"
    assert load_settings(project, {"provider": "OpenAI"}).base_url == "http://127.0.0.1:1/v1"


def test_model_saved_for_the_detected_provider_is_ignored_for_a_provider_flag(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    write_settings("model: opus")
    assert (load_settings(project).provider, load_settings(project).model) == ("claude", "opus")
    assert load_settings(project, {"provider": "openai"}).model is None


def test_a_base_url_alone_implies_the_openai_provider(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    assert load_settings(project, {"base_url": "http://127.0.0.1:1"}).provider == "openai"


@pytest.mark.parametrize(
    "content",
    [
        NONCANONICAL_SETTINGS.encode(),
        CANONICAL_SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"),
        CANONICAL_SETTINGS.encode("utf-16"),
        CANONICAL_SETTINGS.replace(" ", "\xa0").encode(),
        CANONICAL_SETTINGS.replace(": ", ":\t").replace("\n", "\t\n").encode(),
    ],
    ids=["loose", "notepad", "powershell", "pasted", "tabs"],
)
def test_encoding_and_whitespace_variants_load_identically(project, content):
    write_settings(CANONICAL_SETTINGS)
    clean = load_settings(project)
    write_settings(content)
    assert replace(load_settings(project), origins={}) == replace(clean, origins={})
    assert (clean.model, clean.mode, clean.budget.day_usd) == ("1.10", PermissionMode.PLAN, 2.5)


def test_a_provider_can_inherit_through_a_yaml_anchor(project):
    write_settings("providers:\n  a: &shared {base_url: 'http://a', model: m}\n  b: {<<: *shared, model: n}")
    provider = load_settings(project).providers["b"]
    assert (provider.base_url, provider.model) == ("http://a", "n")


@pytest.mark.parametrize(
    ("text", "line", "expected_error"),
    [
        ("theme: dark\nmodle: x", 2, "nearest valid key is model."),
        ("budget:\n  day: 1", 2, "nearest valid key is budget.day_usd"),
        ("day_usd: 1", 1, "nearest valid key is budget.day_usd"),
        ("providers:\n  a:\n    baseurl: x", 3, "nearest valid key is providers.a.base_url"),
        ("provider: claude.", 1, "a name such as"),
        ("mode: yolo", 1, "one of plan, ask, edits, auto"),
        ("max_turns: 0", 1, "above 0"),
        ("budget: {run_usd: nan}", 1, "dollars"),
        ("budget:\n  run_usd: 1,50", 2, "dollars"),
        ("budget: 5", 1, "budget must hold"),
        ("base_url: example.com/v1", 1, "starts with http"),
        ("prices:\n  gpt: {input: 1}", 2, "provider/model"),
        ("model: a\ntheme: b\nmodel: c", 3, "set twice"),
        ("providers:\n  claude: {}\n  anthropic: {}", 3, "set twice"),
        ("budget:\n\tday_usd: 1", 2, "not tabs"),
        ("theme: dark\ntools: [a, b\nmode: ask", 2, "not valid YAML"),
        ("- a", 1, "must hold"),
        ("providers:\n  a:\n    api_key: sk-secret", 3, "Keys are not kept"),
        ("providers:\n  a:\n    api_key_env: sk-secret", 3, "not a key"),
        ("model: 'sk-secret", 1, "not valid YAML"),
    ],
)
def test_error_includes_file_line_and_hint(project, text, line, expected_error):
    file = write_settings(text)
    with pytest.raises(ConfigError, match=re.escape(expected_error)) as caught:
        load_settings(project)
    assert str(caught.value).startswith(f"{file}:{line}: ")
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("theme: café".encode("latin-1"), "UTF-8"),
        (b"#" * 2_000_000, "at most"),
        (b"[" * 5000, "nests deeper"),
        (b"tools: &a [*a]", "nests deeper"),
        (b"tools: [" + b"a," * 50_001, "over"),  # it never reads as far as the missing bracket
        (rb'theme: "\U99999999"', "names no character"),
        (rb'theme: "\U00110000"', "names no character"),
        (b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(8)), "over"),
    ],
    ids=["latin-1", "huge", "deep", "cycle", "many", "overflow", "past Unicode", "aliases"],
)
def test_file_exceeding_the_limits_is_rejected(project, content, expected_error):
    write_settings(content, project)
    with pytest.raises(ConfigError, match=expected_error):
        load_settings(project)


def test_a_fifo_is_rejected_without_blocking(project):
    (project / ".omd").mkdir()
    os.mkfifo(project / ".omd/config.yaml")
    with pytest.raises(ConfigError, match="regular file"):
        load_settings(project)


def test_invalid_flag_is_a_usage_error(project):
    with pytest.raises(ConfigError, match=r"command line: budget\.run_usd must be"):
        load_settings(project, {"budget": {"run_usd": -1}})


def test_loading_settings_imports_no_slow_modules(project):
    write_settings(CANONICAL_SETTINGS)
    script = "import pathlib, sys, workbench.config.loader as s; s.load_settings(pathlib.Path()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=project, capture_output=True, text=True, check=True)
    assert not {"pydantic", "keyring", "ruamel", "httpx", "sqlite3"} & set(loaded.stdout.split())


def test_manual_documents_every_key_and_its_example_loads(project):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for key in iter_setting_keys():
        shared = key[0] == "providers" and key[-1] in get_field_types(ModelSettings)
        assert re.search(rf"`{re.escape(key[-1] if shared else '.'.join(key))}[`.]", manual), key
    write_settings(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert load_settings(project).providers["lab"].model == "coder-32b"
