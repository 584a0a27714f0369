"""Runs an agent's program in the sandbox, and exchanges JSON lines with it."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from workbench.compare.agents.access import AgentAccess
from workbench.compare.agents.builtin import DIRECTORY_VARIABLES
from workbench.compare.agents.home import encode_settings_file
from workbench.config.schema import AgentSettings
from workbench.core.errors import WorkbenchError
from workbench.core.messages import Json
from workbench.core.text import sanitize_text, transform_strings
from workbench.session.copy_environment import CopyEnvironment
from workbench.session.imports.rows import parse_object
from workbench.system.process import ProcessSpec
from workbench.workspace.sandbox.proxy.destination import is_own_loopback
from workbench.workspace.sandbox.spec import CommandRequest, ProgramSetup

MAX_LINE_BYTES = 32_000_000
MAX_OUTPUT_BYTES = 1_000_000_000
_MAX_DIAGNOSTIC_BYTES = 8_000
# These would make an agent use directories outside its scratch home.
_DROPPED_VARIABLES = (*DIRECTORY_VARIABLES, "OMD_HOME")
_CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE")


class AgentProgram(NamedTuple):
    """An installed agent, with its model, files and access."""

    name: str
    definition: AgentSettings
    path: Path
    model: str  # empty for the agent's default, like `effort`
    effort: str
    login_files: Mapping[str, Path]  # by path relative to the scratch home, like `settings_documents`
    settings_documents: Mapping[str, Json]
    access: AgentAccess

    def build_arguments(self, balance_usd: float | None, is_hermetic: bool, is_resumed: bool) -> list[str]:
        definition = self.definition
        options = (
            ("{model}", self.model, definition.model_args),
            ("{effort}", self.effort, definition.effort_args),
            ("{usd}", f"{balance_usd:f}" if balance_usd else "", definition.budget_args),
        )
        return [
            str(self.path),
            *map(os.path.expanduser, definition.args),
            *(word.replace(placeholder, value) for placeholder, value, words in options if value for word in words),
            *(definition.no_search_args if is_hermetic else ()),
            *(definition.resume_args if is_resumed else ()),
        ]

    def build_environment(self, command_variables: Mapping[str, str]) -> dict[str, str]:
        variables = {**command_variables, **self.access.variables}
        return {name: value for name, value in variables.items() if name not in _DROPPED_VARIABLES}

    def list_readable_paths(self) -> list[str]:
        certificate_files = (os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES)
        paths = map(os.path.expanduser, (*self.definition.readable_paths, *self.definition.args, *certificate_files))
        return list(filter(os.path.isabs, paths))


class AgentProcess:
    """The process tree of one turn of `program`, in the sandbox of `environment`."""

    def __init__(self, program: AgentProgram, spec: ProcessSpec, environment: CopyEnvironment) -> None:
        self._diagnostics = deque[int](maxlen=_MAX_DIAGNOSTIC_BYTES)
        self._writer = ThreadPoolExecutor(1, "agent-input")  # a full pipe must not block the reading of the output

        def is_host_allowed(host: str, port: int) -> bool:
            is_denied = environment.policy.evaluate_connection(host, port, is_trial=False).ruling == "refuse"
            return program.access.allows_host(host, port) and not is_denied

        with ExitStack() as child_ends, ExitStack() as on_failure:
            stdin_reader, stdin_writer = os.pipe()
            stdout_reader, stdout_writer = os.pipe()
            for descriptor in (stdin_reader, stdout_writer):
                child_ends.callback(os.close, descriptor)
            self._stdin = on_failure.enter_context(os.fdopen(stdin_writer, "wb"))
            self._stdout = on_failure.enter_context(os.fdopen(stdout_reader, "rb"))
            setup = ProgramSetup(
                initial_files={
                    name: encode_settings_file(name, values) for name, values in program.settings_documents.items()
                },
                mounted_files=program.login_files,
                readable_paths=program.list_readable_paths(),
                loopback_servers=[
                    (server.host, server.port) for server in program.access.endpoints if is_own_loopback(server.host)
                ],
                stream_descriptors=(stdin_reader, stdout_writer),
            )
            request = CommandRequest(spec, self._diagnostics.extend, is_host_allowed=is_host_allowed, program=setup)
            self._command = environment.shell.sandbox.start_sandboxed(request)
            on_failure.pop_all()

    @property
    def diagnostics(self) -> str:
        """The end of stderr, and of the lines on stdout that were not JSON objects. Read it after `close`."""
        return sanitize_text(bytes(self._diagnostics).decode(errors="replace")).strip()

    def list_refused_hosts(self) -> Sequence[str]:
        return self._command.list_refused_hosts()

    def write_text(self, text: str) -> None:
        """Queue `text` for stdin. It is discarded if the program has closed that."""
        self._writer.submit(self._stdin.write, text.encode())
        self._writer.submit(self._stdin.flush)

    def close_input(self) -> None:
        self._writer.submit(self._stdin.close)

    def read_rows(self) -> Iterator[Json]:
        """Yield the JSON objects on stdout, with secrets redacted. Raise WorkbenchError if a limit is exceeded."""
        remaining_bytes = MAX_OUTPUT_BYTES
        while line := self._stdout.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise WorkbenchError(f"The agent printed a line of more than {MAX_LINE_BYTES // 10**6} MB.")
            if (remaining_bytes := remaining_bytes - len(line)) < 0:
                raise WorkbenchError(f"The agent printed more than {MAX_OUTPUT_BYTES // 10**6:,} MB.")
            if row := _parse_row(line):
                yield row
            else:
                self._diagnostics.extend(line[-_MAX_DIAGNOSTIC_BYTES:])

    def request_stop(self) -> None:
        self._command.process.request_stop()

    def wait_for_exit(self) -> int | None:
        """Return the exit status once every process has ended, or None if they were stopped."""
        return self._command.process.wait_for_exit(None)

    def close(self) -> None:
        self.request_stop()
        self._stdout.close()
        self.wait_for_exit()
        self.close_input()
        self._writer.shutdown()


def _parse_row(line: bytes) -> Json | None:
    with suppress(RecursionError):
        row: Json | None = transform_strings(parse_object(line.decode(errors="replace")), sanitize_text)
        return row
    return None
