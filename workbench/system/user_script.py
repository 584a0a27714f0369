"""Runs user-configured commands, such as hooks and language servers, with stdin and separate stdout and stderr."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.system.jobs import JobProcess, wait_for_process
from workbench.system.process import ChildProcess, ProcessSpec
from workbench.system.process_environment import find_executable

MAX_OUTPUT_BYTES = 10_000

type ProcessStarter = Callable[[ProcessSpec, Callable[[bytes], None]], JobProcess]  # takes a callback for the output


class ScriptResult(NamedTuple):
    exit_status: int | None  # None after a timeout
    stdout: str
    stderr: str


class UserScript(NamedTuple):
    command: str
    working_directory: Path
    environment: Mapping[str, str]

    def start(self, stdin_fd: int, stderr_fd: int, on_output: Callable[[bytes], None]) -> ChildProcess:
        """Start the command with bash. The caller remains responsible for closing `stdin_fd` and `stderr_fd`."""
        redirections = f"<&{stdin_fd} 2>&{stderr_fd} {stdin_fd}<&- {stderr_fd}>&-"
        return ChildProcess(self._build_spec(redirections, [stdin_fd, stderr_fd]), on_output)

    def run(
        self,
        stdin_data: bytes,
        timeout_s: float,
        cancel: CancelToken,
        start_process: ProcessStarter = ChildProcess,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
    ) -> ScriptResult:
        """Run the command with `stdin_data` as input, until it exits, `timeout_s` passes or `cancel` fires.

        The input is a temporary file, so a command that never reads it does not block.
        """
        cancel.raise_if_cancelled()
        output = bytearray()
        with NamedTemporaryFile() as stdin_file, NamedTemporaryFile() as stderr_file:
            stdin_file.write(stdin_data)
            stdin_file.flush()
            process = start_process(
                self._build_spec(f"<{shlex.quote(stdin_file.name)} 2>{shlex.quote(stderr_file.name)}"),
                lambda data: output.extend(data[: max_output_bytes + 1 - len(output)]),
            )
            status = wait_for_process(process, timeout_s, cancel)
            cancel.raise_if_cancelled()
            return ScriptResult(
                status,
                _decode_output(bytes(output), max_output_bytes),
                _decode_output(stderr_file.read(max_output_bytes + 1), max_output_bytes),
            )

    def _build_spec(self, redirections: str, descriptors: Sequence[int] = ()) -> ProcessSpec:
        if os.name != "posix" or not (bash := find_executable("bash", self.working_directory)):
            raise ToolError("It needs bash, on Linux or macOS.")
        script = f"exec {redirections}\n{self.command}"
        return ProcessSpec([bash, "-c", script], self.working_directory, self.environment, descriptors)


def _decode_output(data: bytes, max_bytes: int) -> str:
    text = data[:max_bytes].decode(errors="replace").strip()
    return f"{text}\n[The rest was left out.]" if len(data) > max_bytes else text
