"""Output of a headless run, as text, JSON or streamed JSON."""

import argparse
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TextIO

from workbench.core import events
from workbench.core.errors import report_error
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import format_retry
from workbench.core.messages import Json, ToolCall
from workbench.core.redaction import mask_credentials
from workbench.core.text import escape_control_characters, truncate_line
from workbench.session.run_result import RunResult, parse_call_arguments


def report_failure(finished: events.TurnFinished, argv: Sequence[str]) -> None:
    """Print a failure that occurred outside a run, as JSON if `argv` requests it, even if `argv` is invalid."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--output-format", nargs="?")
    if parser.parse_known_args(argv)[0].output_format in ("json", "stream-json"):
        _write_line(json.dumps(RunResult().to_json(finished)), sys.stdout)
    elif finished.error:
        _print_stderr(f"omd-tui: {finished.error}")


class _Closeable(Protocol):
    def close(self) -> None: ...


@contextmanager
def close_without_raising[Resource: _Closeable](resource: Resource) -> Iterator[Resource]:
    """Close `resource` on exit, and print any error to stderr: raising it would print a second result."""
    try:
        yield resource
    finally:
        try:
            resource.close()
        except Exception as error:
            _print_stderr(f"omd-tui: {report_error(error)}")


class HeadlessPrinter:
    """Prints a run's events and result in `output_format`. It calls `on_closed` if a write to stdout fails."""

    def __init__(self, output_format: str, on_closed: Callable[[], None]) -> None:
        self.is_closed = False  # True once a write to stdout has failed
        self.reply_started = threading.Event()  # set when the model begins to answer, or a request fails
        self._on_closed = on_closed
        self.result = RunResult()
        self._format = output_format
        self._is_live = False  # False while a resumed conversation's stored events are replayed

    def start_run(self) -> None:
        self._is_live = True

    def handle_event(self, event: events.Event) -> None:
        if isinstance(event, events.Notice) and (self._is_live or event.at >= self.result.created_at):
            _print_stderr(event.text)
        if not self._is_live:
            return
        self.result.apply_event(event)
        if isinstance(event, events.TextDelta | events.ReasoningDelta | events.CallDelta | events.RequestFinished):
            self.reply_started.set()
        if isinstance(event, events.Retrying):
            _print_stderr(format_retry(event, event.delay_s))
        elif isinstance(event, events.CallFinished) and event.state == "denied":
            _print_stderr(event.result)
        elif isinstance(event, events.CallProposed) and sys.stderr.isatty():
            _print_stderr(f"· {event.name} {truncate_line(event.summary, 100)}")
        if self._format == "stream-json":
            for line in _to_stream_records(event):
                self._print_stdout(json.dumps(line))

    def print_result(self, finished: events.TurnFinished, session_id: str, model: str, extra_fields: Json) -> None:
        if self._format != "text":
            self._print_stdout(json.dumps(self.result.to_json(finished, session_id, model) | extra_fields))
            return
        if answer := self.result.answer:
            self._print_stdout(escape_control_characters(answer) if sys.stdout.isatty() else answer)
        if error_message := self.result.get_error_message(finished):
            _print_stderr(f"omd-tui: {error_message}")

    def _print_stdout(self, text: str) -> None:
        if failure := _write_line(text, sys.stdout):
            if not isinstance(failure, BrokenPipeError):
                _print_stderr(f"omd-tui: Cannot write the result: {failure.strerror}.")
            self.is_closed = True
            self._on_closed()


def _to_stream_records(event: events.Event) -> list[Json]:
    if event.parent:
        return []
    if isinstance(event, events.RequestFinished) and event.purpose == AGENT_PURPOSE and event.message:
        message = [{"type": "assistant", "text": event.message.text}] if event.message.text else []
        return [*message, *map(_to_tool_use_record, event.message.calls)]
    if isinstance(event, events.CallFinished):
        return [{"type": "tool_result", "id": event.call_id, "content": event.result, "is_error": event.is_error}]
    return []


def _to_tool_use_record(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "arguments": parse_call_arguments(call)}


def _write_line(text: str, stream: TextIO) -> OSError | None:
    try:
        print(mask_credentials(text), file=stream, flush=True)
    except OSError as error:
        redirect_to_devnull(stream)
        return error
    return None


def redirect_to_devnull(stream: TextIO) -> None:
    """Redirect the broken `stream` to the null device, so that Python's flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print_stderr(text: str) -> None:
    _write_line(escape_control_characters(text), sys.stderr)
