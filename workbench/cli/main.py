"""The entry point. It imports only what the chosen command needs."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Literal
lazy from importlib.metadata import version

from workbench.cli.lazy_imports import enable_lazy_imports
lazy from workbench.cli.arguments import (
    SUBCOMMANDS,
    CliArgumentParser,
    build_main_parser,
    reject_misspelled_command,
    split_subcommand,
)
lazy from workbench.cli.headless import run_headless
lazy from workbench.cli.headless_output import redirect_to_devnull, report_failure
lazy from workbench.cli.interactive import run_interactive
lazy from workbench.core.errors import ConfigError, WorkbenchError
lazy from workbench.core.events import TurnFinished
lazy from workbench.system.paths import resolve_project_directory

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130


def main() -> None:
    gc.disable()  # until `freeze_and_enable_gc`, for a faster start
    enable_lazy_imports()
    _configure_streams()
    try:
        status = run_cli(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        redirect_to_devnull(sys.stdout)
        status = EXIT_FAILURE
    gc.freeze()  # skips the full collection at exit
    sys.exit(status)


def run_cli(argv: Sequence[str]) -> int:
    try:
        name, rest = split_subcommand([*argv[1:], "--help"] if _is_help_request(argv) else argv)
        return _dispatch_subcommand(name, rest) if name else _run_agent(rest)
    except KeyboardInterrupt:
        _report_error("cancelled", "", argv)
        return EXIT_INTERRUPTED
    except WorkbenchError as error:
        _report_error("error", str(error), argv)
        return EXIT_USAGE if isinstance(error, ConfigError) else EXIT_FAILURE


def _is_help_request(argv: Sequence[str]) -> bool:
    return list(argv[:1]) == ["help"] and all(word in SUBCOMMANDS for word in argv[1:])


def _configure_streams() -> None:
    """Replace closed standard streams with the null device, and escape characters that cannot be encoded."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _report_error(reason: Literal["cancelled", "error"], error: str, argv: Sequence[str]) -> None:
    report_failure(TurnFinished(reason, error), argv)


def _dispatch_subcommand(name: str, argv: Sequence[str]) -> int:
    module = import_module(f"workbench.cli.{name}")
    directory_options, rest = CliArgumentParser(add_help=False).add_directory_option().parse_known_args(argv)
    parser = CliArgumentParser(prog=f"omd-tui {name}", description=SUBCOMMANDS[name]).add_directory_option()
    module.configure_parser(parser)
    gc.enable()
    status: int = module.run_subcommand(
        parser.parse_strict(rest), resolve_project_directory(directory_options.directory)
    )
    return status


def _run_agent(argv: Sequence[str]) -> int:
    arguments = build_main_parser().parse_strict(argv, intermixed=True)
    if arguments.version:
        print(f"omd-tui {version('omd-tui')}")
        return 0
    if arguments.headless:
        return run_headless(arguments)
    if arguments.json_schema or arguments.output_format != "text":
        raise ConfigError("--output-format and --json-schema require -p.")
    if "--" not in argv:
        reject_misspelled_command(arguments.prompt)
    return run_interactive(arguments)
