"""Parses a program's arguments against its ProgramSpec."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from workbench.policy.commands.readonly_programs import FIND_SWITCHES, FIND_TESTS, ProgramSpec
from workbench.policy.findings import NotReadOnlyError, format_inline_code
from workbench.system.bash.lexer import SourceSpan


class CommandArgument(Struct, frozen=True):
    text: str
    span: SourceSpan
    is_glob_match: bool = False  # one of a glob's matches, so its position among the arguments is not certain


class ParsedArguments(Struct):
    options: list[tuple[str, str | None]] = []
    operands: list[CommandArgument] = []  # without the pattern or script
    separator_index: int | None = None  # how many operands came before `--`

    def has_flag(self, *flags: str) -> bool:
        return any(flag in flags for flag, _ in self.options)

    def get_values(self, *flags: str) -> list[str]:
        return [value or "" for flag, value in self.options if flag in flags]


def find_program_spec(
    table: dict[str, ProgramSpec], arguments: list[CommandArgument], prefix: str = ""
) -> tuple[str, ProgramSpec, list[CommandArgument]]:
    """Look up the first one or two `arguments` in `table`, and return the name, the spec and the remaining
    arguments.
    """
    texts = [argument.text for argument in arguments[:2]]
    for length in (2, 1):
        if (name := " ".join(texts[:length])) in table and name.count(" ") == length - 1:
            return name, table[name], arguments[length:]
    raise NotReadOnlyError(f"{format_inline_code(prefix + ''.join(texts[:1]))} is not known to be read-only.")


def parse_arguments(name: str, spec: ProgramSpec, arguments: list[CommandArgument]) -> ParsedArguments:
    """Split `arguments` into options and operands. Raise NotReadOnlyError for any that `spec` does not allow."""
    parsed = ParsedArguments()
    rest = iter(arguments)
    for argument in rest:
        if parsed.separator_index is not None or argument.text == "-" or not argument.text.startswith("-"):
            parsed.operands.append(argument)
        elif _require_literal(argument) == "--":
            parsed.separator_index = len(parsed.operands)
        else:
            parsed.options += _parse_options(name, _parse_flag_spec(spec.flags), argument, rest)
    if spec.script_pattern and not parsed.has_flag("--files"):
        _consume_script(name, spec, parsed)
    has_list_patterns = "--list" in spec.flags and parsed.has_flag("-l", "--list")  # as in `git branch --list 'fix/*'`
    if spec.max_operands is not None and len(parsed.operands) > spec.max_operands and not has_list_patterns:
        raise _build_unknown_argument_error(name, parsed.operands[spec.max_operands])
    return parsed


def parse_find_roots(arguments: list[CommandArgument]) -> list[CommandArgument]:
    """Return the starting points in `find`'s `arguments`. Raise NotReadOnlyError unless its expression is read-only."""
    root_count = next(
        (index for index, argument in enumerate(arguments) if argument.text.startswith(("-", "(", "!"))), len(arguments)
    )
    rest = iter(arguments[root_count:])
    for argument in rest:
        if FIND_TESTS.fullmatch(_require_literal(argument)):
            _consume_value(rest)
        elif not FIND_SWITCHES.fullmatch(argument.text):
            raise _build_unknown_argument_error("find", argument)
    return arguments[:root_count]


@cache
def _parse_flag_spec(flag_spec: str) -> dict[str, str]:
    """Map each flag in `flag_spec` to "=" (required value), "?" (optional attached value) or "" (no value)."""
    flags: dict[str, str] = {}
    for entry in flag_spec.split():
        name = entry.rstrip("=?")
        names = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
        flags |= dict.fromkeys(names, entry[len(name) :])
    return flags


def _parse_options(
    name: str, flags: dict[str, str], argument: CommandArgument, rest: Iterator[CommandArgument]
) -> Iterator[tuple[str, str | None]]:
    text = argument.text
    if "-#" in flags and re.fullmatch(r"-[0-9]+", text):
        yield text, None
    elif text.startswith("--"):
        flag, equals, value = text.partition("=")
        if flag not in flags or (equals and not flags[flag]):
            raise _build_unknown_argument_error(name, argument)
        if equals:
            yield flag, value
        else:
            yield flag, _consume_value(rest) if flags[flag] == "=" else None
    else:
        for end, letter in enumerate(text[1:], 2):
            if (flag := f"-{letter}") not in flags or letter == "#":
                raise _build_unknown_argument_error(name, argument)
            if flags[flag]:
                yield flag, text[end:] or (_consume_value(rest) if flags[flag] == "=" else None)
                return
            yield flag, None


def _consume_script(name: str, spec: ProgramSpec, parsed: ParsedArguments) -> None:
    scripts = parsed.get_values("-e", "--regexp") if _parse_flag_spec(spec.flags).get("-e") else []
    if not scripts and parsed.operands:
        scripts = [_require_literal(parsed.operands.pop(0))]
        parsed.separator_index = parsed.separator_index - 1 if parsed.separator_index else None
    for script in scripts:
        if not re.fullmatch(spec.script_pattern, script):
            raise NotReadOnlyError(
                f"{format_inline_code(name)} with {format_inline_code(script)} is not known to be read-only."
            )


def _consume_value(rest: Iterator[CommandArgument]) -> str | None:
    argument = next(rest, None)
    return _require_literal(argument) if argument else None


def _require_literal(argument: CommandArgument) -> str:
    if argument.is_glob_match:
        raise NotReadOnlyError("A glob expands where it could be taken for something other than a file.", argument.span)
    return argument.text


def _build_unknown_argument_error(name: str, argument: CommandArgument) -> NotReadOnlyError:
    return NotReadOnlyError(
        f"{format_inline_code(name)} with {format_inline_code(argument.text)} is not known to be read-only.",
        argument.span,
    )
