"""`omd-tui osmo`: validates and renders OSMO workflows, and checks the OSMO client."""

import argparse
import sys
from pathlib import Path

from workbench.core.actions import ActionResult, CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.text import replace_lone_surrogates
from workbench.packs.file_access import FileAccess
from workbench.packs.osmo.cluster_tools import ClusterTools
from workbench.packs.osmo.cookbook import read_cookbook
from workbench.packs.osmo.runner import OsmoRunner
from workbench.packs.osmo.validation import format_render_result, format_validation_result, read_text, validate_template
from workbench.system.command_output import OutputSanitizer
from workbench.workspace.workspace import Workspace


def configure_parser(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command_help in (
        ("validate", "list a workflow's errors"),
        ("render", "print a template as OSMO renders it"),
    ):
        command = commands.add_parser(name, help=command_help)
        command.add_argument("file")
        for flag, flag_help in ("--set", "a number if V parses as one"), ("--set-string", "always text"):
            command.add_argument(
                flag, action="extend", nargs="+", type=_parse_assignment, default=[], metavar="K=V", help=flag_help
            )
    cookbook_parser = commands.add_parser("cookbook", help="list the example workflows, or print one")
    cookbook_parser.add_argument("file", nargs="?", default="")
    commands.add_parser("doctor", help="check the osmo client, login and profile")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    result = _execute_command(arguments, root, CallContext(CancelToken(), lambda _: None))
    outcome = ActionResult.from_result(result)
    stream = sys.stderr if outcome.is_error and arguments.command in ("render", "cookbook") else sys.stdout
    text = OutputSanitizer().sanitize_chunk(outcome.text.encode(), final=True) if stream.isatty() else outcome.text
    print(text.rstrip("\n"), file=stream)
    return int(outcome.is_error)


def _execute_command(arguments: argparse.Namespace, root: Path, context: CallContext) -> str | ActionResult:
    if arguments.command == "doctor":
        return ClusterTools(OsmoRunner(root)).check_setup().run(context)
    if arguments.command == "cookbook":
        return read_cookbook(arguments.file).run(context)
    try:
        text = read_text(FileAccess(Workspace(root)), arguments.file)
    except ToolError as error:
        raise ConfigError(str(error)) from None
    validation_result = validate_template(text, dict(arguments.set), dict(arguments.set_string), context.cancel)
    return (format_render_result if arguments.command == "render" else format_validation_result)(
        validation_result, replace_lone_surrogates(arguments.file)
    )


def _parse_assignment(word: str) -> tuple[str, str]:
    key, equals, value = replace_lone_surrogates(word).partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{word!r} is not K=V. FILE goes before --set")
    return key, value
