"""Analyzes a shell command line for reasons why it cannot run without approval."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.policy.commands.command_context import CommandContext
from workbench.policy.commands.filesystem_probe import FilesystemProbe
from workbench.policy.commands.parser import parse_command
from workbench.policy.commands.readonly_programs import (
    INTERPRETER_PATTERN,
    WRAPPER_PROGRAMS,
    get_program_name,
    is_assignment,
)
from workbench.policy.commands.simple_command import analyze_simple_command
from workbench.policy.findings import CommandFinding, FindingKind
from workbench.policy.path_classifier import PathClassifier, ProtectedPaths
from workbench.policy.rules import PermissionRule
from workbench.system.bash.lexer import SimpleCommand, SourceSpan, split_commands

MAX_DIRECTORIES = 16
_MAX_WRAPPER_WORDS = 12  # how many of a wrapper's arguments are searched for the wrapped command


class RuleMatch(NamedTuple):
    """A command rule, and the span of the simple command that it matches."""

    rule: PermissionRule
    span: SourceSpan


def analyze_command(
    command: str, classifier: PathClassifier, deny_rules: Sequence[PermissionRule]
) -> list[CommandFinding]:
    """Return the findings for `command`. An empty list means that it only reads permitted files."""
    commands, findings = parse_command(command)
    if matches := list(_match_rules(commands, deny_rules)):
        return [CommandFinding(FindingKind.DENIED, rule.denial_reason, span) for rule, span in matches]
    probe, full_span = FilesystemProbe(classifier.root), (0, len(command))
    protected_paths = ProtectedPaths(classifier)
    if findings and commands:
        findings += CommandContext(
            commands[0], classifier.root, classifier, deny_rules, probe, protected_paths
        ).check_mentioned_paths(command, full_span)
    after_staging = False  # an earlier git command may have added files that are untracked now
    for simple_command, directories in track_directories(commands, classifier.root):
        if len(directories) > MAX_DIRECTORIES:
            return [
                *findings,
                CommandFinding(FindingKind.UNCHECKED, "It changes directory too many times to check.", full_span),
            ]
        for directory in directories:
            findings += analyze_simple_command(
                CommandContext(simple_command, directory, classifier, deny_rules, probe, protected_paths), after_staging
            )
        after_staging |= simple_command.argv[:1] == ["git"] and any(
            finding.command is simple_command and finding.kind == FindingKind.SIDE_EFFECT for finding in findings
        )
    return findings


def track_directories(commands: list[SimpleCommand], root: Path) -> Iterator[tuple[SimpleCommand, list[Path]]]:
    """Yield each of `commands` with its possible working directories. Only `&&` proves that a `cd` succeeded."""
    current, visited = {root}, {root}
    for command, next_command in zip(commands, [*commands[1:], None], strict=False):
        if command.separator not in ("&&", "|", "|&"):
            current = set(visited)
        yield command, sorted(current)
        if len(command.words) == 2 and command.argv[0] == "cd":
            entered = {Path(os.path.normpath(directory / command.argv[1])) for directory in current}
            is_certain = (
                command.separator in (";", "\n", "&&") and next_command is not None and next_command.separator == "&&"
            )
            current = entered if is_certain else current | entered
            visited |= entered


def find_matching_rule(command: str, rules: Sequence[PermissionRule]) -> RuleMatch | None:
    """Return the first match of `rules` with a program that `command` starts, directly or through a wrapper."""
    return next(_match_rules(parse_command(command)[0], rules), None) if rules else None


def _match_rules(commands: list[SimpleCommand], rules: Sequence[PermissionRule]) -> Iterator[RuleMatch]:
    command_rules = [rule for rule in rules if rule.family == "command"]
    for command in commands if command_rules else ():
        for words in _unwrap_command(command.argv, depth=2):
            yield from (RuleMatch(rule, command.span) for rule in command_rules if rule.matches_command(words))


def _unwrap_command(words: list[str], depth: int) -> Iterator[list[str]]:
    """Yield `words`, and each command that it may start through a path, a wrapper or up to `depth` levels of `sh
    -c`.
    """
    if not words:
        return
    name = get_program_name(words[0])
    is_wrapper = name in WRAPPER_PROGRAMS or is_assignment(words[0]) or words[1:2] in (["run"], ["exec"], ["-m"])
    for start in range(min(len(words), _MAX_WRAPPER_WORDS if is_wrapper else 1)):
        program, rest = get_program_name(words[start]), words[start + 1 :]
        yield words[start:]
        yield [program, *rest]
        if program == "git" and rest and rest[0].startswith("-"):
            yield from (["git", *rest[skipped:]] for skipped in range(min(len(rest), _MAX_WRAPPER_WORDS)))
        if depth and (program == "eval" or (program.endswith("sh") and INTERPRETER_PATTERN.fullmatch(program))):
            for script in rest[:3]:
                for command in split_commands(script, 0, len(script))[0]:
                    yield from _unwrap_command(command.argv, depth - 1)
