"""`omd-tui worktrees`: lists, merges and removes the repository's git worktrees."""

import argparse
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from workbench.cli.console import ask_confirmation, format_hunk_lines, print_json, print_lines, print_report
from workbench.core.diffs import FileDiff, HunkChoice
from workbench.core.errors import ConfigError
from workbench.core.text import format_count
from workbench.session.reports.report import TableReport
from workbench.session.worktrees import (
    apply_merge,
    list_merge_warnings,
    open_merge,
    read_worktree_status,
    remove_worktree,
)
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase
from workbench.workspace.worktrees.registry import WorktreeRegistry

_REVIEW_QUESTION = "Merge this? [y]es, [n]o, [a]ll the rest, [q]uit without merging: "


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler=_list_worktrees, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    actions.add_parser("list", help="list the worktrees and their unmerged work").add_argument(
        "--json", action="store_true"
    )
    merge = actions.add_parser("merge", help="review a worktree's work and merge it into your files")
    remove = actions.add_parser("remove", help="delete a worktree and its branch")
    for action, handler in ((merge, _merge_worktree), (remove, _remove_worktree)):
        action.add_argument("name", metavar="NAME")
        action.set_defaults(handler=handler)
    merge.add_argument("-y", "--yes", action="store_true", help="take every hunk; needed where there is no terminal")
    merge.add_argument("--overwrite", action="store_true", help="take the worktree's side of every conflict")
    remove.add_argument("-f", "--force", action="store_true", help="remove it even if it has unmerged work")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    status: int = arguments.handler(WorktreeRegistry(root), arguments, root)
    return status


def _list_worktrees(registry: WorktreeRegistry, arguments: argparse.Namespace, _root: Path) -> int:
    statuses = [read_worktree_status(registry, worktree) for worktree in registry.list_worktrees()]
    if arguments.json:
        entries = [
            {
                "name": tree.name,
                "branch": tree.branch,
                "path": str(tree.root),
                "unmerged": paths,
                "error": error or None,
            }
            for tree, paths, _, error in statuses
        ]
        return print_json({"worktrees": entries})
    rows = [[item.worktree.name, item.worktree.branch, item.summary, str(item.worktree.root)] for item in statuses]
    notes = [item.error for item in statuses if item.error] if rows else ["`omd-tui --worktree NAME` creates one."]
    return print_report(
        TableReport(format_count(len(rows), "worktree"), ["Name", "Branch", "Work", "Path"], rows, notes)
    )


def _merge_worktree(registry: WorktreeRegistry, arguments: argparse.Namespace, root: Path) -> int:
    with open_merge(registry, registry.get_worktree(arguments.name), arguments.overwrite) as merge:
        choices: dict[str, list[HunkChoice]] | None = {}
        if merge.diffs and not arguments.yes:
            print_lines(f"Merge {merge.worktree.name} into {merge.target_root}", *list_merge_warnings(merge))
            choices = _review_diffs(merge.diffs)
        if choices is None:
            print("No file was changed.")
            return 1
        report = apply_merge(merge, choices)
    print_lines(*report.lines)
    if report.has_written:
        directory_option = "" if root == merge.target_root else f" -C {shlex.quote(str(merge.target_root))}"
        print_lines(f"`omd-tui undo{directory_option}` reverts this merge.")
    return 0 if report.is_complete else 1


def _review_diffs(diffs: Sequence[FileDiff]) -> dict[str, list[HunkChoice]] | None:
    """Ask about each hunk, and return the choices by path, or None if the user quits."""
    if not sys.stdin.isatty():
        print_lines(*(line for _, lines in _iter_review_items(diffs) for line in lines))
        raise ConfigError("No file was changed: there is no terminal to ask in. Add --yes to merge this.")
    choices: dict[str, list[HunkChoice]] = {}
    answer = ""
    for path, lines in _iter_review_items(diffs):
        if answer != "a":
            print_lines(*lines)
            if (answer := _read_review_answer()) == "q":
                return None
        choices.setdefault(path, []).append(answer != "n")
    return choices


def _iter_review_items(diffs: Sequence[FileDiff]) -> Iterator[tuple[str, list[str]]]:
    """Yield the path and the text of each hunk, and of each diff that has no hunks."""
    for diff in diffs:
        heading = f"{diff.path} ({'; '.join(filter(None, [diff.status, diff.note]))})"
        for lines in [format_hunk_lines(hunk) for hunk in diff.hunks] or [[]]:
            yield diff.path, ["", heading, *lines]


def _read_review_answer() -> str:
    while True:
        print(_REVIEW_QUESTION, end="", flush=True)
        if (answer := (sys.stdin.readline() or "q").strip().lower()[:1]) in ("y", "n", "a", "q"):
            return answer


def _remove_worktree(registry: WorktreeRegistry, arguments: argparse.Namespace, _root: Path) -> int:
    worktree, force = registry.get_worktree(arguments.name), arguments.force
    if not force and sys.stdin.isatty() and (warning := read_worktree_status(registry, worktree).removal_warning):
        print_lines(warning)
        if not (force := ask_confirmation("Remove it anyway?")):
            print("Nothing was removed.")
            return 1
    with closing(ConversationDatabase()) as database:
        print_lines(remove_worktree(registry, worktree, ConversationStore(database), force))
    return 0
