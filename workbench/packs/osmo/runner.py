"""Argument validation, execution and output handling for the `osmo` command."""

import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
lazy import termios

from msgspec import Struct

from workbench.core.actions import ActionResult, CallContext
from workbench.core.errors import ToolError
from workbench.core.redaction import redact_secrets
from workbench.core.text import apply_carriage_returns, truncate_line, truncate_output
from workbench.system.command_output import OutputSanitizer, OutputThrottle
from workbench.system.jobs import wait_for_process
from workbench.system.process import ChildProcess, ProcessSpec
from workbench.system.process_environment import build_command_environment, find_executable

BINARY_VARIABLE = "OMD_OSMO_BIN"
JSON_FLAG = "--format-type=json"
COMMAND_TIMEOUT_S = 60.0
MAX_OUTPUT_CHARS = 16_000  # The limit on a result that is sent to the model.
_MAX_ERROR_CHARS = 2_000
_MAX_BUFFER_CHARS = 8_000_000
_NAME_PATTERN = re.compile(r"\w[\w.:-]*", re.ASCII)
_STORAGE_URL_PATTERN = re.compile(r"[a-z][a-z0-9]*://[^\0]+")
_TOKEN_PATTERN = re.compile(
    r"""eyJ[\w-]{8,}\.[\w-]+\.[\w-]*
    | (?P<kept> Bearer\ | (?:token|secret|password|cookie|access_key)["']?\s?[:=]\s?["']? ) [\w.+/~=-]{16,}""",
    re.VERBOSE | re.IGNORECASE,
)


class OsmoResult(Struct, frozen=True):
    """The result of one `osmo` command. `return_code` is None after a timeout."""

    status: Literal["success", "error", "timeout"]
    text: str
    command: list[str]
    return_code: int | None
    data: Any = None  # The parsed output, if the command was run with `JSON_FLAG`.

    @property
    def action_result(self) -> ActionResult:
        return ActionResult(self.text, is_error=self.status != "success")


def validate_name(value: str) -> str:
    """Return `value`, or raise `ToolError` if it is not a valid name or id.

    `osmo` parses a leading dash as a flag, and inserts names into URLs without escaping them.
    """
    if not _NAME_PATTERN.fullmatch(value):
        raise ToolError(f"{truncate_line(value, 80)!r} is not a valid OSMO name or id.")
    return value


def validate_storage_url(value: str) -> str:
    if not _STORAGE_URL_PATTERN.fullmatch(value):
        raise ToolError(f"{truncate_line(value, 80)!r} is not a storage URL such as s3://bucket/prefix.")
    return value


def format_flags(**values: str | int | bool | None) -> list[str]:
    """Return a flag for each truthy item of `values`, as `--key=value` so that no value is parsed as a flag."""
    flag_values = {key.replace("_", "-"): value for key, value in values.items() if value}
    if any("\0" in str(value) for value in flag_values.values()):
        raise ToolError("An argument cannot contain a NUL character.")
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in flag_values.items()]


def format_command(arguments: list[str]) -> str:
    return shlex.join(["osmo", *(argument for argument in arguments if argument != JSON_FLAG)])


class OsmoRunner:
    """A runner for `osmo` commands in `root`, with `key_variables` removed from their environment."""

    def __init__(self, root: Path, key_variables: Collection[str] = ()) -> None:
        self._root = root
        self._key_variables = key_variables

    def find_executable(self) -> str:
        if sys.platform == "win32":
            raise ToolError("The osmo command needs Linux or macOS. On Windows, run the workbench in WSL.")
        requested = os.environ.get(BINARY_VARIABLE) or "osmo"
        if program := find_executable(os.path.expanduser(requested), self._root):
            return str(Path(program).absolute())
        raise ToolError(
            f"The program {requested} was not found. Install the OSMO client from "
            f"https://github.com/NVIDIA/OSMO/releases, or put its path in {BINARY_VARIABLE}."
        )

    def run(
        self, arguments: list[str], context: CallContext, timeout_s: float = COMMAND_TIMEOUT_S, use_tty: bool = False
    ) -> OsmoResult:
        """Run `osmo` with `arguments` for at most `timeout_s`. With `use_tty`, its stdin is a pseudo-terminal."""
        collector = _OutputCollector(context, is_streaming=JSON_FLAG not in arguments)
        with _open_stdin_tty(use_tty) as prefix:
            process_spec = ProcessSpec(
                [*prefix, self.find_executable(), *arguments],
                self._root,
                build_command_environment(self._key_variables),
            )
            context.cancel.raise_if_cancelled()
            process = ChildProcess(process_spec, collector.append_bytes)
            return_code = wait_for_process(process, timeout_s, context.cancel)
        if return_code is None:
            context.cancel.raise_if_cancelled()
        return _build_result(arguments, return_code, collector.finish_output(), timeout_s)


class _OutputCollector:
    """A buffer for stdout and stderr. It redacts complete lines, so that tokens split across chunks are found."""

    def __init__(self, context: CallContext, is_streaming: bool) -> None:
        self._emit_output = context.emit_output if is_streaming else None
        self._sanitizer, self._throttle = OutputSanitizer(), OutputThrottle()
        self._text = self._partial_line = ""

    def append_bytes(self, data: bytes) -> None:
        text = self._partial_line + self._sanitizer.sanitize_chunk(data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        lines, self._partial_line = _redact_tokens(text[:end]), text[end:][-_MAX_BUFFER_CHARS:]
        self._text = (self._text + lines)[-_MAX_BUFFER_CHARS:]
        self._throttle.write(lines)
        if self._emit_output and (live_text := self._throttle.drain_text()):
            self._emit_output(live_text)

    def finish_output(self) -> str:
        text = self._text + _redact_tokens(self._partial_line + self._sanitizer.sanitize_chunk(b"", final=True))
        return "\n".join(map(apply_carriage_returns, text.split("\n"))).strip()


@contextmanager
def _open_stdin_tty(use_tty: bool) -> Iterator[list[str]]:
    """Yield a command prefix that redirects stdin from a pseudo-terminal, or [] if `use_tty` is false.

    `osmo workflow exec` queries the terminal size, even when it targets a group.
    """
    if not use_tty:
        yield []
        return
    master_fd, slave_fd = os.openpty()
    try:
        termios.tcsetwinsize(slave_fd, (50, 200))
        yield ["/bin/sh", "-c", 'exec "$@" <"$0"', os.ttyname(slave_fd)]
    finally:
        os.close(master_fd)
        os.close(slave_fd)


def _redact_tokens(text: str) -> str:
    return _TOKEN_PATTERN.sub(lambda match: f"{match['kept'] or ''}[hidden token]", text)


def _build_result(arguments: list[str], return_code: int | None, output: str, timeout_s: float) -> OsmoResult:
    command, data = ["osmo", *arguments], _extract_json(output) if JSON_FLAG in arguments else None
    if return_code is None:
        return OsmoResult(
            "timeout", f"{_truncate_to_tail(output)}\n[Stopped after {timeout_s:g} s]".strip(), command, None
        )
    if return_code:
        text = (
            f"`osmo {' '.join(arguments[:2])}` failed with status "
            f"{return_code}.\n{_truncate_to_tail(output, _MAX_ERROR_CHARS)}"
        )
        return OsmoResult("error", text, command, return_code, data)
    if data is None:
        return OsmoResult("success", _truncate_to_tail(output) or "Done.", command, 0)
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return OsmoResult("success", truncate_output(text, MAX_OUTPUT_CHARS, ". Ask for less."), command, 0, data)


def _extract_json(output: str) -> Any:
    """Return the first JSON value that starts a line of `output`, or None. Warnings can precede or follow it."""
    for start in re.finditer(r"^[{\[]", output, re.MULTILINE):
        with suppress(ValueError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    return None


def _truncate_to_tail(text: str, max_chars: int = MAX_OUTPUT_CHARS) -> str:
    return (
        text if len(text) <= max_chars else f"[Earlier output left out]\n{redact_secrets(text, len(text) - max_chars)}"
    )
