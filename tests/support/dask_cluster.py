"""A real Dask scheduler and worker processes on loopback, each worker with its own home directory."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.session_harness import write_files
from tests.support.waiting import wait_until


class DaskCluster:
    """Keeps its files in `directory`. With the TLS `variables`, the scheduler accepts only TLS."""

    def __init__(self, directory, **variables):
        self.directory, self._processes = directory, []
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self._variables = {
            "PATH": path,
            "LANG": "C.UTF-8",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            **variables,
        }
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.address = f"{'tls' if variables else 'tcp'}://127.0.0.1:{listener.getsockname()[1]}"
        self.scheduler = self._start_process("scheduler", ["dask_scheduler", "--host", self.address])

    def start_worker(self, name, settings, thread_count=1, wrapper=(), **variables):
        """Start a worker with the omd-tui `settings`, through the command `wrapper`, and return its process."""
        write_files(self.directory / name / "omd", {"config.yaml": json.dumps(settings)})
        arguments = ["dask_worker", self.address, "--no-nanny", "--nthreads", str(thread_count), "--host", "127.0.0.1"]
        return self._start_process(name, arguments, wrapper, variables)

    def wait_for_workers(self, *names):
        for name in names:
            wait_until(lambda: "Registered to" in self.read_log(name), describe_state=lambda: self.read_log(name))  # noqa: B023

    def read_log(self, name):
        return (self.directory / name / "log").read_text()

    def list_checkouts(self):
        return list(self.directory.glob("*/tmp/omd-suite-*"))

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start_process(self, name, arguments, wrapper=(), variables=None):
        home = self.directory / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        module, *options = arguments
        options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        own_variables = {"HOME": str(home), "OMD_HOME": str(home / "omd"), "TMPDIR": str(home / "tmp")}
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [*wrapper, sys.executable, "-m", f"distributed.cli.{module}", *options],
                cwd=home,
                env=self._variables | own_variables | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process
