"""Finds commands that plainly do what undo cannot revert."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from workbench.policy.commands.analyzer import MAX_DIRECTORIES, find_matching_rule, track_directories
from workbench.policy.commands.filesystem_probe import FilesystemProbe, ProbeLimitError
from workbench.policy.commands.parser import parse_command
from workbench.policy.commands.readonly_programs import get_program_name
from workbench.policy.findings import CommandFinding, FindingKind, format_inline_code
from workbench.policy.rules import parse_rule
from workbench.system.bash.lexer import SimpleCommand
from workbench.workspace.generated_paths import BUILD_NAMES, CACHE_NAMES, DEPENDENCY_NAMES

_PUSH_RULES = [parse_rule("run_command(git push *)")]
_IRREVERSIBLE_GIT_RULES = [
    parse_rule(f"run_command(git {pattern} *)")
    for pattern in (
        *("stash drop", "stash clear", "reflog expire", "reflog delete", "prune", "gc *--prune*", "update-ref -d"),
        *("branch -*[DM]", "branch * -[DM]", "branch -[df][df]", "branch -d -f", "branch *--force", "filter-branch"),
    )
]
_REMOVAL_PROGRAMS = {"rm", "unlink", "shred", "truncate"}
_CLEAN_IGNORED_FLAG_PATTERN = re.compile(r"-[a-z]*[xX][a-z]*")
_REPRODUCIBLE_NAMES = CACHE_NAMES | BUILD_NAMES | DEPENDENCY_NAMES


def find_push(command: str) -> CommandFinding | None:
    """Return a finding if `command` runs `git push`."""
    match = find_matching_rule(command, _PUSH_RULES)
    return CommandFinding(FindingKind.SIDE_EFFECT, "A push cannot be undone.", match.span) if match else None


def find_irreversible_git_command(command: str) -> CommandFinding | None:
    """Return a finding if `command` discards stashes, unmerged branches or unreachable commits."""
    match = find_matching_rule(command, _IRREVERSIBLE_GIT_RULES)
    reason = "It discards git history, which undo cannot restore."
    return CommandFinding(FindingKind.SIDE_EFFECT, reason, match.span) if match else None


def discards_unannounced_history(command: str, git_arguments: Sequence[str]) -> bool:
    """Return whether git discards history with `git_arguments`, although `command`, which started it, shows none."""
    return bool(find_irreversible_git_command(shlex.join(git_arguments)) and not find_irreversible_git_command(command))


def find_ignored_deletion(command: str, root: Path) -> CommandFinding | None:
    """Return a finding if `command`, run in `root`, deletes git-ignored files other than caches and dependencies."""
    probe = FilesystemProbe(root)
    for simple_command, directories in track_directories(parse_command(command)[0], root):
        try:
            names = [
                name
                for directory in directories[:MAX_DIRECTORIES]
                for name in _list_ignored_targets(simple_command, directory, root, probe)
            ]
        except ProbeLimitError:
            return CommandFinding(FindingKind.UNCHECKED, "It deletes too many files to check.", simple_command.span)
        if names:
            reason = f"It deletes {format_inline_code(names[0])}, which git ignores and undo cannot restore here."
            return CommandFinding(FindingKind.SIDE_EFFECT, reason, simple_command.span)
    return None


def _list_ignored_targets(command: SimpleCommand, directory: Path, root: Path, probe: FilesystemProbe) -> list[str]:
    """Return the ignored files at or below the paths that `command` removes when it runs in `directory`."""
    words = command.argv
    if words and get_program_name(words[0]) in _REMOVAL_PROGRAMS:
        names = [name for word in command.words[1:] for name in probe.expand_glob(directory, word.pattern)]
    elif words[:2] == ["git", "clean"] and any(map(_CLEAN_IGNORED_FLAG_PATTERN.fullmatch, words)):
        names = ["."]
    else:
        return []
    paths = ((directory / name).resolve() for name in names)
    if not (pathspecs := [f":(literal){path}" for path in paths if path.is_relative_to(root)]):
        return []
    exclusions = [f":(exclude,glob)**/{name}/**" for name in sorted(_REPRODUCIBLE_NAMES)]
    flags = ("-z", "--others", "--ignored", "--exclude-standard")
    return probe.run_git(root, "ls-files", *flags, "--", *pathspecs, *exclusions).split("\0")[:-1]
