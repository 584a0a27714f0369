"""Analyzes what one simple command would read or modify."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from workbench.core.errors import ToolError
from workbench.policy.commands.arguments import CommandArgument, find_program_spec, parse_arguments, parse_find_roots
from workbench.policy.commands.command_context import CommandContext
from workbench.policy.commands.filesystem_probe import MAX_MATCHES, ProbeLimitError
from workbench.policy.commands.git import analyze_readonly_git, analyze_unknown_git
from workbench.policy.commands.readonly_programs import (
    INTERPRETER_PATTERN,
    READONLY_PROGRAMS,
    ProgramSpec,
    get_program_name,
)
from workbench.policy.commands.recursive_search import GREP_PROGRAMS, list_searched_files
from workbench.policy.findings import CommandFinding, FindingKind, NotReadOnlyError, format_inline_code

_HARMLESS_REDIRECT_PATTERN = re.compile(r"[12&]?>>? /dev/null|[12]?>& [12]|< /dev/null")
_FIND_EXEC_PROGRAMS = {*GREP_PROGRAMS, "wc", "cat", "head", "tail"}
# These print nothing, and pick the same files when the command runs as they do now.
_DETERMINISTIC_FIND_PATTERN = re.compile(r"-(a|and|o|or|not|prune|i?(name|path|regex)|type|(max|min)depth)")
_EXCLUDE_FLAG_PATTERN = re.compile(r"--(exclude|ignore)(-dirs?|-glob)?")


def analyze_simple_command(context: CommandContext, after_staging: bool) -> list[CommandFinding]:
    """Return the findings for the command in `context`. `after_staging` means that an earlier one may have run `git
    add`.
    """
    findings: list[CommandFinding] = []
    try:
        findings += _check_redirects(context)
        arguments = [argument for word in context.command.words for argument in context.expand_word(word)]
        try:
            findings += _analyze_readonly_command(context, arguments, after_staging) if arguments else ()
        except NotReadOnlyError as error:
            findings.append(context.create_finding(FindingKind.SIDE_EFFECT, str(error), error.span))
            findings += _analyze_unknown_program(context, arguments)
    except ProbeLimitError:
        findings.append(context.create_finding(FindingKind.UNCHECKED, "It covers too many files to check."))
    except ToolError, OSError, ValueError, RuntimeError:
        findings.append(context.create_finding(FindingKind.UNCHECKED, "It names a path that cannot be resolved."))
    return findings


def _check_redirects(context: CommandContext) -> Iterator[CommandFinding]:
    for operator, target in context.command.redirects:
        if _HARMLESS_REDIRECT_PATTERN.fullmatch(f"{operator} {target.text}"):
            continue
        if operator == "<":
            yield from context.check_read_paths(context.expand_word(target))
        else:
            effect = (
                f"writes to {format_inline_code(target.text)}"
                if ">" in operator
                else f"uses {format_inline_code(operator)}"
            )
            yield context.create_finding(FindingKind.OPAQUE, f"It {effect}.", target.span)
            yield from context.check_written_paths(context.expand_word(target))


def _analyze_readonly_command(
    context: CommandContext, arguments: list[CommandArgument], after_staging: bool
) -> Iterator[CommandFinding]:
    name, rest = arguments[0].text, arguments[1:]
    if name == "cd":
        yield from context.check_read_paths([_get_cd_target(context, rest)])
    elif name == "echo":
        yield from context.check_listed_paths(argument for argument in rest if argument.is_glob_match)
    elif name == "git":
        _require_system_program(context, name)
        yield from map(_mark_git_secret, analyze_readonly_git(context, rest, after_staging))
    elif name == "find":
        _require_system_program(context, name)
        if not _is_readonly_find_exec(context, rest):
            yield from context.check_listed_paths(parse_find_roots(rest))
    else:
        yield from _analyze_known_program(context, *find_program_spec(READONLY_PROGRAMS, arguments))


def _is_readonly_find_exec(context: CommandContext, arguments: list[CommandArgument]) -> bool:
    """Return whether `arguments` are a `find … -exec grep … {} +` that is read-only for the files that find lists."""
    texts = [argument.text for argument in arguments]
    if "-exec" not in texts or texts[-2:] not in (["{}", "+"], ["{}", ";"]):
        return False
    exec_index = texts.index("-exec")
    search, program = texts[:exec_index], texts[exec_index + 1 : -2]
    if (
        not _FIND_EXEC_PROGRAMS.intersection(program[:1])
        or any("{}" in text or text == ";" for text in program)
        or any(argument.is_glob_match for argument in arguments)
        or not all(_DETERMINISTIC_FIND_PATTERN.fullmatch(text) for text in search if text.startswith("-"))
        or any(context.check_listed_paths(parse_find_roots(arguments[:exec_index])))
    ):
        return False
    paths = context.probe.run_program(context.directory, ["find", *search, "-print0"]).split("\0")[:-1]
    files = [CommandArgument(name, arguments[-2].span, is_glob_match=True) for name in paths]
    return len(files) <= MAX_MATCHES and not any(
        _analyze_known_program(
            context, *find_program_spec(READONLY_PROGRAMS, [*arguments[exec_index + 1 : -2], *files])
        )
    )


def _analyze_known_program(
    context: CommandContext, name: str, spec: ProgramSpec, arguments: list[CommandArgument]
) -> Iterator[CommandFinding]:
    _require_system_program(context, name)
    parsed = parse_arguments(name, spec, arguments)
    if spec.operand_kind == "text":
        yield from context.check_listed_paths(operand for operand in parsed.operands if operand.is_glob_match)
        return
    paths = parsed.operands
    if paths and name not in (*GREP_PROGRAMS, "rg"):
        paths = arguments[arguments.index(paths[0]) :]  # BSD programs take no flags after the first operand
        if len(paths) > len(parsed.operands) and (spec.script_pattern or spec.max_operands is not None):
            raise NotReadOnlyError(f"{format_inline_code(name)} reads a flag after a file differently on each system.")
    if spec.operand_kind == "names" or parsed.has_flag("--files"):
        yield from context.check_listed_paths(paths)
    else:
        yield from context.check_read_paths(paths)
        yield from _check_recursive_search(
            context, list_searched_files(name, parsed, context.directory, context.command.is_piped, context.probe)
        )


def _analyze_unknown_program(context: CommandContext, arguments: list[CommandArgument]) -> Iterator[CommandFinding]:
    """Yield findings for secret or protected paths in `arguments`, since a rule or the sandbox may allow the
    program.
    """
    executed_count = (
        2 if INTERPRETER_PATTERN.fullmatch(get_program_name(arguments[0].text)) else 1
    )  # a skill's script is only run
    readonly_arguments = {*arguments[:executed_count], *_find_excluded_arguments(arguments)}
    yield from context.check_possible_paths(
        [argument for argument in arguments if argument in readonly_arguments], writable=False
    )
    yield from context.check_possible_paths([argument for argument in arguments if argument not in readonly_arguments])
    for word in context.command.words:
        yield from context.check_mentioned_paths(word.text, word.span)
    names = {get_program_name(argument.text) for argument in arguments}
    if "git" in names:
        yield from map(_mark_git_secret, analyze_unknown_git(context, arguments))
    elif get_program_name(arguments[0].text) in (*GREP_PROGRAMS, "rg", "diff") or names & {"-exec", "-execdir"}:
        # With an unknown flag a pattern is indistinguishable from a path, so the whole directory is checked.
        for root in {context.directory, *(context.directory / argument.text for argument in arguments[1:])}:
            yield from _check_recursive_search(context, context.probe.walk_files(root, follow_links=True))


def _mark_git_secret(finding: CommandFinding) -> CommandFinding:
    return replace(finding, kind=FindingKind.GIT_SECRET) if finding.kind == FindingKind.SECRET else finding


def _find_excluded_arguments(arguments: list[CommandArgument]) -> set[CommandArgument]:
    """Return the `arguments` that name paths only to exclude them, as in `--exclude .git` and `-path ./.git -prune`."""
    texts = ["", *(argument.text for argument in arguments), ""]
    if "--" in texts:
        return set()
    prunes = texts[1] == "find" and "-o" in texts
    return {
        argument
        for before, argument, after in zip(texts, arguments, texts[2:], strict=False)
        if _EXCLUDE_FLAG_PATTERN.fullmatch(before)
        or _EXCLUDE_FLAG_PATTERN.fullmatch(argument.text.partition("=")[0])
        or (before in ("-path", "-name") and after == "-prune" and prunes)
    }


def _check_recursive_search(context: CommandContext, files: Iterator[str]) -> Iterator[CommandFinding]:
    try:
        yield from context.check_searched_files(files, FindingKind.SEARCHED_SECRET)
    except ProbeLimitError:
        yield context.create_finding(
            FindingKind.SEARCHED_SECRET, "It searches too many files to check them for secrets."
        )


def _get_cd_target(context: CommandContext, arguments: list[CommandArgument]) -> CommandArgument:
    """Return the target of `cd`. Raise NotReadOnlyError if CDPATH or bash's lexical handling of `..` could change
    it.
    """
    if len(arguments) == 1 and not (target := arguments[0].text).startswith("-"):
        uses_cdpath = "CDPATH" in os.environ and not target.startswith(("/", "./", "../"))
        if not uses_cdpath and Path(os.path.normpath(context.directory / target)) == context.resolve_path(target).path:
            return arguments[0]
    raise NotReadOnlyError("The target directory of `cd` cannot be determined.")


def _require_system_program(context: CommandContext, name: str) -> None:
    if context.probe.is_shadowed(context.directory, name):
        raise NotReadOnlyError(f"{format_inline_code(name)} is a program in the workspace.")
