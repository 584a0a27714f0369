"""`omd-tui completion`: generates a shell completion script from the argument parsers."""

import argparse
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from workbench.cli.arguments import SUBCOMMANDS, CliArgumentParser, build_main_parser

_PATH_METAVARS = ("FILE", "PATH", "DIR")


class CompletionFlag(NamedTuple):
    name: str
    help: str
    value_kind: str  # "path", "word", or "" if the flag needs no value
    choices: Sequence[str]


class CompletionCommand(NamedTuple):
    path: str  # such as "omd-tui skills add"
    flags: list[CompletionFlag]
    completions: dict[str, str]  # its subcommands or the choices of its operands, each with its help


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_SCRIPT_GENERATORS))


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    print("\n".join(_SCRIPT_GENERATORS[arguments.shell](list(_iter_commands()))))
    return 0


def _iter_commands() -> Iterator[CompletionCommand]:
    yield next(_walk_parser("omd-tui", build_main_parser()))._replace(completions=SUBCOMMANDS)
    for name in SUBCOMMANDS:
        parser = CliArgumentParser().add_directory_option()
        import_module(f"workbench.cli.{name}").configure_parser(parser)
        yield from _walk_parser(f"omd-tui {name}", parser)


def _walk_parser(path: str, parser: argparse.ArgumentParser) -> Iterator[CompletionCommand]:
    actions = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    subparsers = {
        name: child for a in actions if isinstance(a, argparse._SubParsersAction) for name, child in a.choices.items()
    }
    operands = (str(word) for action in actions if not action.option_strings for word in action.choices or ())
    words = {word: (subparsers[word].description or "") if word in subparsers else "" for word in operands}
    yield CompletionCommand(
        path, [_build_flag(name, action) for action in actions for name in action.option_strings], words
    )
    for name, child in subparsers.items():
        yield from _walk_parser(f"{path} {name}", child)


def _build_flag(name: str, action: argparse.Action) -> CompletionFlag:
    if action.nargs in (0, "?"):
        value_kind = ""
    else:
        value_kind = "path" if str(action.metavar).startswith(_PATH_METAVARS) else "word"
    return CompletionFlag(name, action.help or "", value_kind, list(map(str, action.choices or ())))


def _generate_command_lookup(commands: Sequence[CompletionCommand], words_expression: str) -> Iterator[str]:
    """Yield bash and zsh code that sets `at` to the subcommand, and `flag` to a flag awaiting its value."""
    value_flags = (
        quote(f"{command.path} {flag.name}") for command in commands for flag in command.flags if flag.value_kind
    )
    yield "  local at=omd-tui flag= word"
    yield f"  for word in {words_expression}; do"
    yield '    if [[ -n $flag ]]; then [[ $word == "=" ]] || flag=; continue; fi'
    yield '    case "$at $word" in'
    yield f'      {"|".join(quote(command.path) for command in commands[1:])}) at="$at $word" ;;'
    yield f"      {'|'.join(value_flags)}) flag=$word ;;"
    yield "    esac"
    yield "  done"


def _generate_bash_script(commands: Sequence[CompletionCommand]) -> Iterator[str]:
    yield "_omd_tui() {"
    yield from _generate_command_lookup(commands, '"${COMP_WORDS[@]:1:COMP_CWORD-1}"')
    yield "  local offer="
    yield '  case "$at $flag" in'
    for command in commands:
        for flag in command.flags:
            if flag.choices:
                yield f"    {quote(f'{command.path} {flag.name}')}) offer={quote(' '.join(flag.choices))} ;;"
        flags, words = quote(" ".join(flag.name for flag in command.flags)), quote(" ".join(command.completions))
        yield f"    {quote(f'{command.path} ')}) [[ $2 == -* ]] && offer={flags} || offer={words} ;;"
    yield "  esac"
    yield '  COMPREPLY=($(compgen -W "$offer" -- "$2"))'
    yield "}"
    yield "complete -o default -F _omd_tui omd-tui"


def _generate_zsh_script(commands: Sequence[CompletionCommand]) -> Iterator[str]:
    yield "#compdef omd-tui"
    yield "_omd_tui() {"
    yield from _generate_command_lookup(commands, '"${(@)words[2,CURRENT-1]}"')
    yield "  local -a offer"
    yield '  case "$at $flag" in'
    for command in commands:
        for flag in command.flags:
            if flag.choices:
                yield f"    {quote(f'{command.path} {flag.name}')}) offer=({' '.join(map(quote, flag.choices))}) ;;"
        flags, words = (
            _format_zsh_descriptions({flag.name: flag.help for flag in command.flags}),
            _format_zsh_descriptions(command.completions),
        )
        yield f"    {quote(f'{command.path} ')}) [[ $PREFIX == -* ]] && offer=({flags}) || offer=({words}) ;;"
    yield "  esac"
    yield "  _describe omd-tui offer || _files"
    yield "}"
    yield 'if [[ $funcstack[1] == _omd-tui ]]; then _omd_tui "$@"; else compdef _omd_tui omd-tui; fi'


def _format_zsh_descriptions(descriptions: dict[str, str]) -> str:
    return " ".join(quote(f"{word}:{text}" if text else word) for word, text in descriptions.items())


def _generate_fish_script(commands: Sequence[CompletionCommand]) -> Iterator[str]:
    yield "function __omd_tui_at"
    yield "  set -l at omd-tui"
    yield "  for word in (commandline -opc)[2..]"
    yield f'    contains -- "$at $word" {" ".join(quote(command.path) for command in commands)}; and set at "$at $word"'
    yield "  end"
    yield '  test "$at" = "$argv"'
    yield "end"
    for command in commands:
        prefix = f"complete -c omd-tui -n '__omd_tui_at {command.path}'"
        for word, text in command.completions.items():
            yield f"{prefix} -f -a {quote(word)} -d {quote(text)}"
        for flag in command.flags:
            name = f"-l {flag.name[2:]}" if flag.name.startswith("--") else f"-s {flag.name[1:]}"
            value = {"": "", "word": f"-x -a {quote(' '.join(flag.choices))}"}.get(flag.value_kind, "-r -F")
            yield f"{prefix} {name} {value} -d {quote(flag.help)}"


_SCRIPT_GENERATORS = {"bash": _generate_bash_script, "zsh": _generate_zsh_script, "fish": _generate_fish_script}
