"""Tests of key storage against GNOME Keyring's Secret Service, on a private D-Bus session."""

import shutil
import subprocess
import sys

import pytest

from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(
        not (shutil.which("dbus-daemon") and shutil.which("gnome-keyring-daemon")),
        reason="needs dbus and gnome-keyring",
    ),
]
HAS_OWNER = "--dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets"


@pytest.fixture
def secret_service(monkeypatch, tmp_path_factory):
    runtime = tmp_path_factory.mktemp("bus")
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(runtime))
    bus_command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address=unix:path={runtime}/bus"]
    with subprocess.Popen(bus_command, stdout=subprocess.PIPE, text=True) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
        command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as daemon:
            try:
                daemon.stdin.write(b"password")
                daemon.stdin.close()
                wait_for_service()
                yield
            finally:
                daemon.terminate()
                bus.terminate()


def wait_for_service():
    command = ["dbus-send", "--session", "--print-reply", *HAS_OWNER.split()]
    wait_until(lambda: b"true" in subprocess.check_output(command))


def evaluate_in_subprocess(expression):
    script = f"from workbench.config.keys import *; print({expression})"
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip()


def test_a_key_is_saved_found_by_another_process_and_deleted(secret_service, home):
    assert evaluate_in_subprocess("is_keyring_available(), load_key('claude')") == "True None"
    evaluate_in_subprocess("save_key('claude', 'real-keyring-key')")
    assert evaluate_in_subprocess("load_key('claude'), load_key('openai')") == "real-keyring-key None"
    assert not any(b"real-keyring-key" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert evaluate_in_subprocess("delete_key('claude'), delete_key('claude'), load_key('claude')") == "True False None"
