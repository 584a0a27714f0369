import keyring
import pytest
from keyring.backends import null
from keyring.errors import KeyringLocked

from workbench.config import keys
from workbench.config.schema import ProviderSettings
from workbench.core.errors import ConfigError
from workbench.core.redaction import mask_credentials

pytest_plugins = ["tests.support.subcommands"]


def test_key_precedence_is_environment_then_command_then_keyring(memory_keyring, monkeypatch):
    keys.save_key("claude", "'from-keyring-7Qx42'\n")
    assert keys.find_key("claude", ProviderSettings()).value == "from-keyring-7Qx42"
    provider = ProviderSettings(api_key_command=r"printf 'from-command-7Qx42\r\nlogin: me\n'")
    assert keys.find_key("claude", provider).value == "from-command-7Qx42"
    monkeypatch.setenv("ANTHROPIC_API_KEY", " from-variable-7Qx42\n")
    assert keys.find_key("claude", provider).value == "from-variable-7Qx42"
    monkeypatch.setenv("OMD_ANTHROPIC_API_KEY", "from-override-7Qx42")
    assert keys.find_key("claude", provider).source == "$OMD_ANTHROPIC_API_KEY"
    assert "from-" not in mask_credentials(
        "from-keyring-7Qx42 from-command-7Qx42 from-variable-7Qx42 from-override-7Qx42"
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [("echo leaked; echo leaked >&2; exit 3", "status 3"), ("true", "empty"), ("echo é", "no key")],
)
def test_key_command_error_identifies_the_command_and_omits_its_output(command, cause):
    with pytest.raises(ConfigError, match=rf"providers\.a\.api_key_command.*{cause}") as caught:
        keys.find_key("a", ProviderSettings(api_key_command=command))
    assert "leaked" not in str(caught.value)


def test_a_key_command_times_out(monkeypatch):
    monkeypatch.setattr(keys, "COMMAND_TIMEOUT_S", 0.05)
    with pytest.raises(ConfigError, match="gave no key within"):
        keys.find_key("a", ProviderSettings(api_key_command="exec sleep 60"))


def test_null_keyring_is_treated_as_unavailable(memory_keyring):
    keyring.set_keyring(null.Keyring())
    assert (keys.is_keyring_available(), keys.load_key("xai"), keys.delete_key("xai")) == (False, None, False)
    with pytest.raises(ConfigError, match="XAI_API_KEY"):
        keys.save_key("xai", "k")


def test_locked_keyring_raises_a_descriptive_error(memory_keyring):
    memory_keyring.error = KeyringLocked("Failed to unlock the collection!")
    with pytest.raises(ConfigError, match="Unlock it"):
        keys.load_key("xai")
