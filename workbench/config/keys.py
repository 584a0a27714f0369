"""Resolves API keys from the environment, a command or the system keyring. No key is ever written to a file.

The keyring may block until the user unlocks it, so do not call these functions on the UI thread.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
lazy import subprocess
lazy from pathlib import Path

from msgspec import Struct
lazy import keyring
lazy from keyring.backend import KeyringBackend

from workbench.config.environment import find_set_variable, list_key_variables
from workbench.config.schema import ProviderSettings
from workbench.core.errors import ConfigError
from workbench.core.redaction import register_credential
from workbench.providers.vendors import read_first_variable
from workbench.system.paths import APP_NAME

COMMAND_TIMEOUT_S = 120  # a password manager may ask for a fingerprint
_UNSAFE_BACKENDS = ("keyrings.alt", "keyring.backends.null", "keyring.backends.fail")  # plain text, or no storage


class KeyringError(ConfigError):
    """The system keyring is unavailable, locked or denies access."""


class ResolvedApiKey(Struct, frozen=True):
    value: str
    source: str

    def __repr__(self) -> str:
        return f"ResolvedApiKey(source={self.source!r})"


def find_key(name: str, provider: ProviderSettings) -> ResolvedApiKey | None:
    """Return the key of provider `name` from the environment, its `api_key_command` or the keyring, in that order."""
    if variable := find_set_variable(list_key_variables(name, provider)):
        return ResolvedApiKey(validate_key(read_first_variable([variable]), f"The key in {variable}"), f"${variable}")
    if provider.api_key_command:
        return ResolvedApiKey(_run_key_command(name, provider.api_key_command), "api_key_command")
    return ResolvedApiKey(key, "keyring") if (key := load_key(name)) else None


def find_key_sources(providers: Mapping[str, ProviderSettings]) -> dict[str, str | None]:
    """Return the source of each provider's key, or None, without running any `api_key_command`."""
    sources: dict[str, str | None] = {}
    for name, provider in providers.items():
        variable = find_set_variable(list_key_variables(name, provider))
        command_source = "api_key_command" if provider.api_key_command else None
        sources[name] = f"${variable}" if variable else command_source
    with suppress(KeyringError):  # a user who declines to unlock it is asked only once
        sources |= {name: "keyring" for name, source in sources.items() if not source and load_key(name)}
    return sources


def validate_key(text: str, label: str = "That key") -> str:
    """Strip whitespace and quotes from `text`, register it for redaction and return it.

    Raises ConfigError, naming `label`, unless it is printable ASCII.
    """
    key = text.strip().strip("'\"")
    register_credential(key)
    if not re.fullmatch(r"[ -~]+", key):
        raise ConfigError(f"{label} is empty or contains a character that no key has. Copy it again.")
    return key


def is_keyring_available() -> bool:
    return _find_keyring_backend() is not None


def save_key(name: str, key: str) -> None:
    backend = _find_keyring_backend()
    if backend is None:
        raise KeyringError(
            f"There is no system keyring here, so the key was not saved. {describe_keyring_alternatives(name)}"
        )
    key = validate_key(key)
    with _translate_keyring_errors(name):
        backend.set_password(APP_NAME, name, key)


def load_key(name: str) -> str | None:
    backend = _find_keyring_backend()
    with _translate_keyring_errors(name):
        key = backend.get_password(APP_NAME, name) if backend else None
    register_credential(key or "")
    return key


def delete_key(name: str) -> bool:
    """Delete the key of provider `name` from the keyring, and return whether it existed."""
    backend = _find_keyring_backend()
    if backend is None or load_key(name) is None:
        return False
    with _translate_keyring_errors(name):
        backend.delete_password(APP_NAME, name)
    return True


def get_conventional_variable(name: str, provider: ProviderSettings) -> str:
    variables = list_key_variables(name, provider)
    return next((variable for variable in variables if not variable.startswith("OMD_")), variables[0])


def describe_keyring_alternatives(name: str) -> str:
    variable = get_conventional_variable(name, ProviderSettings())
    return f"Set {variable}, or set providers.{name}.api_key_command to a command that prints the key."


def _find_keyring_backend() -> KeyringBackend | None:
    try:
        configured_backend = keyring.get_keyring()
    except Exception as error:
        raise KeyringError(f"The keyring that is configured cannot be loaded: {error}.") from None
    candidates = getattr(configured_backend, "backends", [configured_backend])
    return next((backend for backend in candidates if not backend.__module__.startswith(_UNSAFE_BACKENDS)), None)


@contextmanager
def _translate_keyring_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each backend propagates its own library's exceptions
        cause = str(error).rstrip(".!") or type(error).__name__
        raise KeyringError(
            f"The system keyring did not answer: {cause}. Unlock "
            f"it and try again. {describe_keyring_alternatives(name)}"
        ) from None


def _run_key_command(name: str, command: str) -> str:
    setting_name = f"providers.{name}.api_key_command"
    try:
        # Run in the home directory, so that a relative path never resolves to a file in the open project.
        result = subprocess.run(
            command,
            shell=True,
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"{setting_name} gave no key within {COMMAND_TIMEOUT_S} seconds.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{setting_name} cannot be run: {error}.") from None
    if result.returncode:
        raise ConfigError(f"{setting_name} ended with status {result.returncode}. Run it in a shell to see why.")
    first_line = result.stdout.decode(errors="replace").strip().partition("\n")[0]
    return validate_key(first_line, f"The output of {setting_name}")
