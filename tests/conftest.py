import os
import re
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model_server import ModelServer
from workbench.core import redaction
from workbench.providers import rate_limits
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

KEPT_VARIABLES = {"PATH", "TMPDIR", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER"}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Provide an empty home directory and a minimal environment, so that no test reads the developer's keys or
    settings.
    """
    directory = tmp_path_factory.mktemp("home")
    for name in os.environ.keys() - KEPT_VARIABLES:
        if not name.startswith(("OMD_TEST_", "TEXTUAL_SNAPSHOT")):
            monkeypatch.delenv(name)
    # Put the virtual environment on the PATH: under /tmp, the sandbox exposes only directories on the PATH.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("OMD_HOME", str(directory / "omd"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    return directory


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Make DNS resolution fail for every host except loopback, so that no test can reach a real provider."""
    resolve = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **options):
        name = os.fsdecode("localhost" if host is None else host)  # anyio passes bytes
        if not re.fullmatch(r"localhost|::1|127(\.\d+){1,3}", name):
            raise socket.gaierror(socket.EAI_NONAME, f"tests may not reach {name}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_registry", redaction._Registry())


@pytest.fixture
def project(tmp_path):
    directory = tmp_path.resolve() / "project"
    directory.mkdir()
    return directory


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(rate_limits, "_retry_times", {})  # an earlier server may have had the same port
    with ModelServer() as server:
        yield server


@pytest.fixture
def database():
    with closing(ConversationDatabase()) as database:
        yield database


@pytest.fixture
def store(database):
    return ConversationStore(database)
