"""Runs bash scripts in a real sandbox."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from workbench.policy.secrets import GUARDED_NAME_PATTERN, SECRET_HOME_PATHS, is_protected, is_secret
from workbench.workspace.sandbox.linux.config import SandboxConfig
from workbench.workspace.sandbox.linux.process import CommandSpec
from workbench.workspace.sandbox.linux.sandbox import LinuxSandbox

TIMEOUT_S = 120
GIT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}


class SandboxShell:
    def __init__(self, launcher, root, home, **options):
        defaults = {
            "is_hidden": is_secret,
            "is_protected": is_protected,
            "hidden_paths": [home / name for name in SECRET_HOME_PATHS],
        }
        if "is_hidden" not in options and "is_protected" not in options:
            defaults["name_pattern"] = GUARDED_NAME_PATTERN
        self.root = root
        self.sandbox = LinuxSandbox(launcher, SandboxConfig(root=root, home=home, **defaults | options))

    def start_live(self, script, network=None, **options):
        output = bytearray()
        command = self.sandbox.start_live(create_spec(script, self.root, output), network, **options)
        return SimpleNamespace(command=command, output=output)

    def start_trial(self, script, network=None):
        output = bytearray()
        command, overlay = self.sandbox.start_trial(create_spec(script, self.root, output), network)
        return SimpleNamespace(command=command, output=output, overlay=overlay)

    def run_live(self, script, network=None, **options):
        return wait_for_result(self.start_live(script, network, **options))

    def run_trial(self, script, network=None):
        result = wait_for_result(self.start_trial(script, network))
        result.write_set = result.overlay.read_write_set()
        return result

    def run_and_close_trial(self, script):
        result = self.run_trial(script)
        result.overlay.close()
        return result

    def close(self):
        self.sandbox.close()


def create_spec(script, directory, output, **options):
    return CommandSpec(["/bin/bash", "-c", script], directory, os.environ | GIT_IDENTITY, output.extend, **options)


def wait_for_result(job):
    job.exit_status = job.command.wait_for_exit(TIMEOUT_S).exit_status
    job.text = job.output.decode()
    return job


def run_on_host(script, directory):
    arguments = ["bash", "-ec", script]
    return subprocess.check_output(arguments, cwd=directory, env=os.environ | GIT_IDENTITY, text=True)


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def commit_files(directory, contents):
    write_files(directory, contents)
    run_on_host("git init -qb main; git add -Af; git commit -qm initial", directory)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


@contextmanager
def serve_directory(directory, host="127.0.0.2", tls_context=None):
    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def __init__(self, *arguments):
            super().__init__(*arguments, directory=directory)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_CONNECT(self):
            """Act as a proxy whose tunnel ends at this server, over TLS."""
            self.send_response(200)
            self.end_headers()
            with suppress(OSError), tls_context.wrap_socket(self.connection.dup(), server_side=True) as connection:
                Handler(connection, self.client_address, self.server)
            self.close_connection = True

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{host}:{server.server_port}"
        server.shutdown()
