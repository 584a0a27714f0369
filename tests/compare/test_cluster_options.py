import socket

import pytest

from tests.support.session_harness import write_files
from workbench.compare.cluster.client import connection
from workbench.compare.cluster.client.addresses import parse_scheduler_address
from workbench.core import extras


@pytest.fixture
def get_error(harness, project):
    write_files(project, {"tasks.yaml": "- {prompt: Fix it, check: 'true'}"})
    harness.script(a=[])

    def get_error(address, *arguments):
        status, report = harness.compare("--scheduler", address, *(arguments or ["--tasks", "tasks.yaml"]))
        assert status == 2, report
        return report["error"]

    return get_error


@pytest.mark.parametrize(
    ("text", "expected_address"),
    [
        ("localhost", "tcp://localhost:8786"),
        (" TCP://127.0.0.2:1/ ", "tcp://127.0.0.2:1"),
        ("[::1]:9", "tcp://[::1]:9"),
        ("tls://dask.invalid:1", "tls://dask.invalid:1"),
    ],
)
def test_loopback_and_tls_addresses_are_accepted(text, expected_address):
    assert parse_scheduler_address(text) == expected_address


def test_bad_options_are_refused_before_any_name_lookup(get_error, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: pytest.fail(f"Resolved {arguments}"))

    for address in ("dask.invalid:8786", "tcp://127.0.0.1.invalid:1", "localhost.invalid", "tcp://192.0.2.1:1"):
        assert "needs TLS" in get_error(address)
    for address in ("", "ws://localhost:1", "localhost:99999", "tcp://localhost@dask.invalid:1"):
        assert "--scheduler must be" in get_error(address)
    assert "needs TLS certificates" in get_error("tls://dask.invalid:1")
    assert "--scheduler needs --tasks" in get_error("localhost", "A prompt")
    monkeypatch.setattr(extras, "is_installed", lambda _: False)
    assert "needs the cluster extra" in get_error("localhost")


def test_an_unreachable_scheduler_is_reported(get_error, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 0.1)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))

        assert "Cannot reach the Dask scheduler" in get_error(f"127.0.0.1:{unused_socket.getsockname()[1]}")
