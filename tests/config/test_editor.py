import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.settings import write_settings
from workbench.config.editor import remove_value, set_value
from workbench.config.loader import load_settings
from workbench.core.errors import ConfigError
from workbench.system.paths import get_config_path

COMMENTED_SETTINGS = """\
# mine
Theme: dark  # easy on the eyes
model: 1.10

permissions:
  deny:
    - "run_command(rm *)"  # never
"""
WRITER_SCRIPT = """
import pathlib, sys
from workbench.config.editor import set_value
print(flush=True)
sys.stdin.read()
for number in range(10):
    set_value(pathlib.Path(sys.argv[1]), f"providers.{sys.argv[2]}{number}.model", "m")
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_set_modifies_only_the_target_value(ending):
    file = write_settings(COMMENTED_SETTINGS.replace("\n", ending).encode())
    set_value(file, "theme", "pale")
    assert file.read_bytes() == COMMENTED_SETTINGS.replace("dark", "pale").replace("\n", ending).encode()


def test_comment_only_file_preserves_its_comments():
    file = write_settings("# soon")
    set_value(file, "mode", "Plan")
    assert file.read_text() == "# soon\nmode: plan\n"


def test_string_input_is_coerced_and_saved_to_a_new_private_file(project):
    for key, text in {
        "prices.openai/gpt-5.4.input": "2",
        "prices.openai/gpt-5.4": "{output: 10}",
        "providers.llama.cpp.stream": "no",
        "tools": "a, b",
        "permissions.allow": '["run_command(ls *)"]',
    }.items():
        set_value(get_config_path(), key, text)
    settings = load_settings(project)
    assert (settings.prices["openai/gpt-5.4"].input, settings.prices["openai/gpt-5.4"].output) == (2, 10)
    assert settings.providers["llamacpp"].stream is False
    assert (settings.tools, settings.permissions.allow) == (("a", "b"), ("run_command(ls *)",))
    assert stat.S_IMODE(get_config_path().stat().st_mode) == 0o600


@given(st.text(min_size=1).map(str.strip).filter(bool) | st.sampled_from(["null", "~", "no", "1e3", "[ a ]", "a: #b"]))
def test_arbitrary_string_value_round_trips(project, text):
    set_value(get_config_path(), "providers.a.api_key_command", text)
    assert load_settings(project).providers["a"].api_key_command == text.replace("\xa0", " ")


def test_changing_provider_moves_the_model_and_url_under_the_old_provider(project):
    file = write_settings("provider: openai\nmodel: mine\nbase_url: http://127.0.0.1:1\n")
    set_value(file, "provider", "claude")
    settings = load_settings(project)
    assert (settings.model, settings.base_url, settings.providers["openai"].model) == (None, None, "mine")


def test_provider_model_is_updated_at_its_effective_key(project):
    file = write_settings("provider: claude\nmodel: old\n")
    set_value(file, "providers.claude.model", "new")
    assert load_settings(project).model == "new"


def test_removing_the_last_value_removes_its_section():
    file = write_settings("theme: dark\nbudget:\n  day_usd: 1\n")
    assert (remove_value(file, "budget.day_usd"), remove_value(file, "budget.day_usd")) == (True, False)
    assert file.read_text() == "theme: dark\n"


def test_the_environment_is_never_saved(monkeypatch):
    monkeypatch.setenv("OMD_DEFAULT_PROVIDER", "openai")
    monkeypatch.setenv("OMD_OPENAI_MODEL", "x")
    set_value(get_config_path(), "theme", "light")
    assert get_config_path().read_text() == "theme: light\n"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("providers.a.api_key", "anything"),
        ("providers.a.api_key_env", "gsk_abcdef"),
        ("providers.a.headers.Authorization", "Bearer abc"),
        ("providers.a.api_key_command", "echo sk-0123456789abcdefghij"),
        ("base_url", "https://me:password@host/v1"),
        ("base_url", "https://host/v1?api-key=abc"),
        ("max_turns", "many"),
        ("theme.colour", "red"),
    ],
)
def test_secret_or_invalid_value_is_not_written(key, value):
    with pytest.raises(ConfigError):
        set_value(get_config_path(), key, value)
    assert not get_config_path().exists()


@pytest.mark.parametrize("text", ["tools: [a\n", "modle: x\n", "providers:\n  a: &x {model: m}\n  b: *x\n"])
def test_a_file_that_cannot_be_edited_safely_is_not_modified(text):
    file = write_settings(text)
    with pytest.raises(ConfigError, match=r"config\.yaml"):
        set_value(file, "providers.a.model", "n")
    assert file.read_text() == text


def test_save_preserves_a_symlinked_settings_file(tmp_path):
    (real := tmp_path / "dotfiles.yaml").write_text("theme: dark\n")
    (link := tmp_path / "config.yaml").symlink_to(real)
    set_value(link, "theme", "light")
    assert (link.is_symlink(), real.read_text()) == (True, "theme: light\n")


def test_concurrent_saves_from_threads_are_all_stored(project):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: set_value(get_config_path(), f"providers.p{number}.model", "m"), range(12)))
    assert len(load_settings(project).providers) == 12


def test_concurrent_saves_from_processes_are_all_stored(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, get_config_path(), name], **pipes) for name in "ab"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait(60) == 0
    assert len(load_settings(project).providers) == 20


def test_a_save_is_atomic_for_an_open_reader():
    file = write_settings(COMMENTED_SETTINGS)
    with file.open("rb", buffering=0) as reader:
        start = reader.read(3)
        set_value(file, "theme", "light")
        assert (start + reader.read()).decode() == COMMENTED_SETTINGS != file.read_text()


def test_a_file_with_an_unparsable_value_is_not_modified():
    file = write_settings("model: 0x_")
    with pytest.raises(ConfigError, match="by hand"):
        set_value(file, "mode", "plan")
    assert file.read_text().strip() == "model: 0x_"
