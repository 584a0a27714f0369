"""Fixtures for testing CLI subcommands in this process."""

import argparse
import io
import sys
from importlib import import_module

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail


class MemoryKeyring(KeyringBackend):
    priority = 0
    viable = False  # excludes it from keyring's backend discovery

    def __init__(self):
        self.keys = {}
        self.error = None

    def get_password(self, service, username):
        if self.error:
            raise self.error
        return self.keys.get(username)

    def set_password(self, service, username, password):
        self.keys[username] = password

    def delete_password(self, service, username):
        del self.keys[username]


@pytest.fixture
def memory_keyring():
    keyring.set_keyring(backend := MemoryKeyring())
    yield backend
    keyring.set_keyring(fail.Keyring())


@pytest.fixture
def subcommand(project, capsys, monkeypatch):
    """Provide a function that runs a subcommand in this process and returns its exit status and stdout."""

    def run(name, *words, stdin="", terminal=False):
        module = import_module(f"workbench.cli.{name}")
        module.configure_parser(parser := argparse.ArgumentParser())
        monkeypatch.setattr(sys, "stdin", stream := io.StringIO(stdin))
        stream.isatty = lambda: terminal
        return module.run_subcommand(parser.parse_args(words), project), capsys.readouterr().out

    return run
