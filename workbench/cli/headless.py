"""`omd-tui -p`: runs one turn non-interactively."""

import argparse
import json
import sys
from contextlib import ExitStack
from typing import NoReturn

from workbench.cli.arguments import build_session_options, select_working_directory
from workbench.cli.piped_input import append_piped_input
from workbench.cli.signals import install_signal_handlers
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError, WorkbenchError, report_internal_error
from workbench.core.text import replace_lone_surrogates
from workbench.system.gc_tuning import freeze_and_enable_gc
from workbench.system.paths import resolve_project_directory
lazy from workbench.cli.headless_output import HeadlessPrinter, close_without_raising
lazy from workbench.session.extensions.structured_output import StructuredOutputExtension, read_schema
lazy from workbench.session.session import Session
lazy from workbench.session.setup.summary import build_launch_summary


def run_headless(arguments: argparse.Namespace) -> int:
    """Run one turn and return the exit status.

    SIGINT and SIGTERM cancel a token. They raise `KeyboardInterrupt` only during start-up, which can block
    indefinitely.
    """
    if arguments.demo:
        raise ConfigError("--demo is interactive, so it cannot be combined with -p.")
    cancel_token = CancelToken()
    install_signal_handlers(cancel_token.cancel)
    try:
        return _run_session(arguments, cancel_token)
    except Cancelled:
        _raise_interrupt()
    except WorkbenchError:
        raise
    except Exception as error:  # the caller prints it in the requested output format
        raise WorkbenchError(report_internal_error(error)) from error


def _run_session(arguments: argparse.Namespace, cancel_token: CancelToken) -> int:
    printer = HeadlessPrinter(arguments.output_format, on_closed=cancel_token.cancel)
    with ExitStack() as stack:
        # A slow server, `api_key_command` or piped input can block indefinitely.
        with cancel_token.register_callback(_raise_interrupt):
            options = build_session_options(
                arguments, resolve_project_directory(arguments.directory), is_interactive=False
            )
            options = select_working_directory(options, arguments.worktree)
            session = stack.enter_context(close_without_raising(Session(options, printer.handle_event)))
            extension = _add_structured_output(session, arguments.json_schema) if arguments.json_schema else None
            client, prompt = session.get_client(), _build_prompt(arguments)
        client.preload_dependencies()
        freeze_and_enable_gc()
        printer.start_run()
        turn = session.start_turn(prompt, cancel_token)
        turn.add_done_callback(lambda _: printer.reply_started.set())
        printer.reply_started.wait()  # the summary would otherwise delay the first request
        if summary := build_launch_summary(options.root, "headless"):
            print(summary, file=sys.stderr)
        finished = turn.result()
        if name := arguments.worktree:
            print(f"omd-tui: the work is in the worktree {name}. See `omd-tui worktrees list`.", file=sys.stderr)
        if extension:  # print only output that passed schema validation
            printer.result.answer = (
                json.dumps(extension.result_fields["structured_output"]) if extension.result_fields else ""
            )
        printer.print_result(
            finished, session.conversation.id, client.model.name, extension.result_fields if extension else {}
        )
    if printer.is_closed:
        return 1
    return 130 if finished.reason == "cancelled" else int(bool(printer.result.get_error_message(finished)))


def _add_structured_output(session: Session, schema_file: str) -> StructuredOutputExtension:
    schema, max_turns = read_schema(schema_file), session.settings.max_turns
    extension = StructuredOutputExtension(schema, max_turns, session.get_client, session.build_base_request)
    session.extensions.append(extension)
    return extension


def _raise_interrupt() -> NoReturn:
    raise KeyboardInterrupt


def _build_prompt(arguments: argparse.Namespace) -> str:
    prompt = " ".join(arguments.prompt)
    if not arguments.no_stdin:
        prompt = append_piped_input(prompt)
    if not prompt.strip():
        raise ConfigError("-p needs a prompt, as an argument or as piped input.")
    return replace_lone_surrogates(prompt)
