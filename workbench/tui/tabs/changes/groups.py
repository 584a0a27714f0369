"""Loads the groups of files that the Changes tab lists. These functions block, so call them on a worker thread."""

from collections.abc import Mapping
from typing import NamedTuple

from workbench.core.diffs import FileDiff
from workbench.core.events import ReviewFinished
from workbench.core.text import format_count
from workbench.session.review.sources import AGENT, AGENT_TITLE, load_diff
from workbench.session.session import Session
from workbench.tui.tabs.changes.blocks import ChangeGroup
from workbench.tui.tabs.changes.comments import ReviewNotes
from workbench.workspace.checkpoints.journal import RecordedTurn
from workbench.workspace.checkpoints.limits import CheckpointUsage
from workbench.workspace.git_diff.repository import GitDiffError

_NO_AGENT_CHANGES_MESSAGE = (
    "Nothing has changed. What the agent's edits and commands do to files appears here, to review or revert."
)


class LoadedGroups(NamedTuple):
    spec: str
    title: str
    groups: list[ChangeGroup]
    empty_message: str = _NO_AGENT_CHANGES_MESSAGE
    usage: CheckpointUsage | None = None  # only for the agent's changes


def load_file_group(session: Session, spec: str, notes: ReviewNotes, review: ReviewFinished | None) -> LoadedGroups:
    """Return the diff `spec` as one group, with the findings of `review` if that is a review of the same diff."""
    try:
        diff = load_diff(session, spec)
    except GitDiffError as error:
        return LoadedGroups(spec, "Diff", [], str(error))
    findings = review.findings if review and review.target == diff.spec else ()
    paths = {file.path for file in diff.files}
    other_paths = dict.fromkeys(finding.path for finding in findings if finding.path not in paths)
    files = [*diff.files, *(FileDiff(path, "modified", note="not in this diff") for path in other_paths)]
    title = [(format_count(len(diff.files), "file"), "bold")]
    if findings:
        title.append((f" · {format_count(len(findings), 'finding')}", "warning"))
    source = "" if diff.spec == AGENT else diff.spec
    groups = [ChangeGroup(title, files, notes, source=source, findings=findings)] if files else []
    if diff.spec == AGENT:
        return LoadedGroups(AGENT, diff.title, groups, usage=session.journal.get_storage_usage())
    return LoadedGroups(diff.spec, diff.title, groups, "This diff is empty.")


def load_turn_groups(session: Session, notes: ReviewNotes, turn_numbers: Mapping[str, int]) -> LoadedGroups:
    """Return a group for each turn that changed a file, the latest first. `turn_numbers` is keyed by turn id."""
    turns = [turn for turn in reversed(session.journal.list_turns(session.conversation.id)) if turn.diffs]
    groups = [_build_turn_group(turn, turn_numbers.get(turn.turn_id), notes) for turn in turns]
    return LoadedGroups(AGENT, AGENT_TITLE, groups, usage=session.journal.get_storage_usage())


def _build_turn_group(turn: RecordedTurn, number: int | None, notes: ReviewNotes) -> ChangeGroup:
    states = {"skipped ": turn.skipped, "undone ": turn.undone, "rewound ": not number}
    state = next((label for label, applies in states.items() if applies), "")
    title = [(f"❯ {number} " if number else "❯ ", "bold accent"), (state, "warning"), (turn.prompt, "bold")]
    return ChangeGroup(title, turn.diffs, notes, turn.turn_id)
