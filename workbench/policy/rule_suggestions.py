"""Suggests allow rules for an "always" approval: broad enough for similar calls, but never for arbitrary code."""

import re
import shlex
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ConfigError
from workbench.policy.commands.readonly_programs import (
    INTERPRETER_PATTERN,
    READONLY_PROGRAMS,
    WRAPPER_PROGRAMS,
    get_program_name,
    is_assignment,
)
from workbench.policy.findings import CommandFinding, FindingKind
from workbench.policy.rules import RuleFamily, escape_path_pattern, parse_rule

_DESTRUCTIVE_PROGRAM_PATTERN = re.compile(
    r"rm|rmdir|mv|cp|ln|dd|tee|shred|truncate|ch(mod|own|grp)|p?kill(all)?|curl|wget|scp|rsync|tar"
)
_SUBCOMMAND_PROGRAM_PATTERN = re.compile(
    r"git|gh|hg|npm|pnpm|yarn|bun|deno|cargo|go|uv|pip[0-9.x]*|poetry|pdm|hatch|pipenv|conda|bundle|gem|composer|dotnet"
    r"|mvnw?|gradlew?|make|just|mix|rake|swift|docker|podman|kubectl|helm|terraform|aws|gcloud|az|brew|apt(-get)?|systemctl"
)
_RUNNER_PATTERN = re.compile(
    r"(uv|poetry|pdm|hatch|pipenv|pipx|conda) run|uv tool run|(npm|pnpm|yarn|bundle) (exec|dlx|x)|npx|bunx|uvx"
    r"|(python[0-9.]*|py) -m"
)
# Subcommands whose arguments are a command to run, or can discard work.
_UNSAFE_SUBCOMMANDS = {"run", "exec", "x", "eval", "shell", "config", "api", "compose", "submodule", "bisect", "rebase"}
_UNSAFE_SUBCOMMANDS |= {
    "push",
    "reset",
    "clean",
    "checkout",
    "restore",
    "rm",
    "delete",
    "destroy",
    "branch",
    "stash",
    "tag",
}
_NAME_PATTERN = re.compile(r"[A-Za-z][\w:.@/-]*")


def validate_rules(*rules: str) -> tuple[str, ...]:
    """Return `rules` without duplicates, or () if any of them is invalid."""
    try:
        return tuple(dict.fromkeys(parse_rule(rule).text for rule in rules))
    except ConfigError:
        return ()


def suggest_path_rules(family: RuleFamily, location: ResolvedPath) -> tuple[str, ...]:
    if location.is_in_workspace and not Path(location.label).is_absolute():  # not in an added directory
        return ("edit_file(**)",)
    if family == "edit":
        return validate_rules(f"edit_file({escape_path_pattern(location.path)})")
    directory = location.path if location.path.is_dir() else location.path.parent
    if not Path.home().resolve().is_relative_to(directory):
        return validate_rules(f"read_fragment({escape_path_pattern(directory)}/**)")
    return () if directory == location.path else validate_rules(f"read_fragment({escape_path_pattern(location.path)})")


def suggest_command_rules(findings: Sequence[CommandFinding], rule_name: str) -> tuple[str, ...]:
    """Return allow rules named `rule_name` that cover all `findings`, or () if one has no safe rule."""
    patterns = [_build_command_pattern(finding) for finding in findings]
    return validate_rules(*(f"{rule_name}({pattern})" for pattern in patterns)) if all(patterns) else ()


def _build_command_pattern(finding: CommandFinding) -> str:
    if not finding.command or not finding.command.words:
        return ""
    words = finding.command.argv
    assignment_count = len(list(takewhile(is_assignment, words)))
    if finding.kind == FindingKind.SIDE_EFFECT and (length := _count_prefix_words(words[assignment_count:])):
        return f"{shlex.join(words[: assignment_count + length])} *"
    # With no script named, an interpreter runs whatever is piped into it.
    can_read_stdin = finding.command.is_piped or finding.command.redirects or len(words) == 1
    return "" if can_read_stdin and any(_can_run_code(word) for word in words) else shlex.join(words)


def _count_prefix_words(words: list[str]) -> int:
    """Return how many leading `words` identify the command, so that the rest may vary, or 0 if none may vary."""
    if not words:
        return 0
    name = get_program_name(words[0])
    for length in (1, 2, 3):
        if _RUNNER_PATTERN.fullmatch(" ".join([name, *words[1:length]])):
            inner_count = _count_prefix_words(words[length:])
            return inner_count and length + inner_count
    subcommand = words[1] if len(words) > 1 and _NAME_PATTERN.fullmatch(words[1]) else ""
    if _SUBCOMMAND_PROGRAM_PATTERN.fullmatch(name):
        if name in ("npm", "pnpm", "yarn", "bun") and subcommand == "run":
            return 3 if len(words) > 2 and _NAME_PATTERN.fullmatch(words[2]) and not _can_run_code(words[2]) else 0
        return 2 if subcommand and subcommand not in _UNSAFE_SUBCOMMANDS and not _can_run_code(subcommand) else 0
    if INTERPRETER_PATTERN.fullmatch(name):
        return 2 if Path(subcommand).suffix else 0
    return (
        0
        if words[0].startswith("-")
        or name in WRAPPER_PROGRAMS
        or name in READONLY_PROGRAMS
        or _DESTRUCTIVE_PROGRAM_PATTERN.fullmatch(name)
        else 1
    )


def _can_run_code(word: str) -> bool:
    return (
        get_program_name(word) in WRAPPER_PROGRAMS or INTERPRETER_PATTERN.fullmatch(get_program_name(word)) is not None
    )
