"""`omd-tui undo`: reverts the file changes of the latest turn."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from workbench.cli.console import ask_confirmation, format_hunk_lines, print_lines
from workbench.core.diffs import FileDiff
from workbench.core.errors import ConfigError
from workbench.core.text import format_count
from workbench.session.undo import (
    UNDO,
    build_restore_notice,
    execute_restore,
    is_fully_restored,
    lock_conversation,
    open_standalone_journal,
)
from workbench.workspace.checkpoints.journal import NoChangesError
from workbench.workspace.checkpoints.restore_plan import RestorePlan

MAX_DIFF_LINES = 1_000
MAX_LISTED_FILES = 200
_ACTIONS = {"added": "Bring back", "deleted": "Delete", "modified": "Change"}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask; needed where there is no terminal")
    conflict_group = parser.add_mutually_exclusive_group()
    conflict_group.add_argument(
        "--overwrite", action="store_true", help="also revert conflicts and changes of uncertain authorship"
    )
    conflict_group.add_argument(
        "--skip", action="store_true", help="keep this turn's changes; the next undo targets the previous turn"
    )


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    with closing(open_standalone_journal(root)) as journal:
        try:
            plan = journal.plan_undo()
        except NoChangesError as error:
            raise NoChangesError(
                f"{error} Only runs that were started in {root} count; -C DIR names another."
            ) from None
        with lock_conversation(root, plan.conversation_id) as conversation:
            if arguments.skip:
                plan.skip_restore()
                print_lines(f"Skipped “{plan.title}”. Its files stay as they are.")
                return 0
            print_lines(*_describe_plan(plan, arguments.overwrite), "")
            if not arguments.yes and not _confirm_undo():
                print("No file was changed.")
                return 1
            result = execute_restore(UNDO, plan, conversation, arguments.overwrite)
    print_lines(*build_restore_notice(UNDO, plan, result).text.split("\n"))
    if result.restored and conversation:
        print("To reverse this, open the conversation (`omd-tui -c`) and type /redo.")
    elif result.conflicts and not result.restored:
        print("To skip this turn and undo the previous one next, run `omd-tui undo --skip`.")
    return 0 if is_fully_restored(result) else 1


def _confirm_undo() -> bool:
    if not sys.stdin.isatty():
        raise ConfigError("No file was changed: there is no terminal to ask in. Add --yes to undo this.")
    return ask_confirmation("Undo this?")


def _describe_plan(plan: RestorePlan, overwrite: bool) -> Iterator[str]:
    yield f"Undo “{plan.title}”"
    yield from _describe_restored_files(plan.preview.restored)
    outcome_text = "will be overwritten" if overwrite else "stays as it is unless you add --overwrite"
    for conflict in plan.preview.merge_conflicts:
        yield from ("", f"Conflict in {conflict.path}, which {outcome_text}: {conflict.reason}")
        yield from ("(- is the file now, + is what undo would put back)", *_format_diff_lines(conflict.diff))
    if plan.preview.uncertain_changes:
        yield from ("", f"Changes of uncertain authorship, each of which {outcome_text}")
        yield "(- is the file now, + is what undo would put back)"
    for change in plan.preview.uncertain_changes:
        yield from ("", f"{change.path}: {change.reason}", *_format_diff_lines(change.diff))
    for skipped in plan.preview.skipped:
        yield from ("", f"Cannot restore {skipped.path}: {skipped.reason}")


def _describe_restored_files(diffs: Sequence[FileDiff]) -> Iterator[str]:
    """Describe `diffs`. If they are too long to read, list only their paths, and count any that remain."""
    shows_lines = sum(diff.added + diff.removed for diff in diffs) <= MAX_DIFF_LINES
    for diff in diffs[:MAX_LISTED_FILES]:
        heading = f"{_ACTIONS[diff.status]} {diff.path}" + (f" ({diff.note})" if diff.note else "")
        yield from (
            ("", heading, *_format_diff_lines(diff)) if shows_lines else [f"{heading}  +{diff.added} -{diff.removed}"]
        )
    for status, file_count in Counter(diff.status for diff in diffs[MAX_LISTED_FILES:]).items():
        yield f"{_ACTIONS[status]} {format_count(file_count, 'more file')}"


def _format_diff_lines(diff: FileDiff) -> list[str]:
    lines = [line for hunk in diff.hunks for line in format_hunk_lines(hunk)]
    omitted_count = len(lines) - MAX_DIFF_LINES
    return [*lines[:MAX_DIFF_LINES], f"[{format_count(omitted_count, 'more line')}]"] if omitted_count > 0 else lines
