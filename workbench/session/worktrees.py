"""Merges, removes and describes worktrees, for the command line and the screen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from workbench.core.diffs import HunkChoice
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count, format_name_list, replace_lone_surrogates
from workbench.session.undo import open_standalone_journal
from workbench.storage.conversations import ConversationStore
from workbench.workspace.merge_plan import MergeResult
from workbench.workspace.worktrees.git_client import GitClient, WorktreeError
from workbench.workspace.worktrees.registry import WorktreeRegistry
from workbench.workspace.worktrees.snapshot import WorktreeSnapshot
from workbench.workspace.worktrees.worktree import BRANCH_PREFIX, Worktree
from workbench.workspace.worktrees.worktree_merge import WorktreeMerge

_MAX_LISTED_PATHS = 10


class WorktreeStatus(NamedTuple):
    """A worktree and the work in it that its target checkout lacks."""

    worktree: Worktree
    unmerged_paths: Sequence[str] = ()
    conflict_count: int = 0
    error: str = ""  # why its work is unknown

    @property
    def summary(self) -> str:
        if not self.worktree.is_present:
            return "directory missing"
        if self.error:
            return "cannot be read"
        if not self.unmerged_paths:
            return "nothing to merge"
        conflicts = f", {self.conflict_count} in conflict" if self.conflict_count else ""
        return f"{format_count(len(self.unmerged_paths), 'file')} to merge{conflicts}"

    @property
    def removal_warning(self) -> str:
        """What a removal would lose, or "" if nothing. A worktree without a directory keeps its branch."""
        if self.unmerged_paths:
            return f"The worktree {self.worktree.name} has unmerged work in {_format_paths(self.unmerged_paths)}."
        if self.error and self.worktree.is_present:
            return f"The worktree {self.worktree.name} may have unmerged work. {self.error}"
        return ""


class MergeReport(NamedTuple):
    """The outcome of a merge, in sentences."""

    lines: list[str]
    is_complete: bool  # False if a conflict or an error needs the user's attention
    has_written: bool


@contextmanager
def open_merge(registry: WorktreeRegistry, worktree: Worktree, overwrite: bool = False) -> Iterator[WorktreeMerge]:
    """Yield the merge of `worktree` into its target checkout, whose undo journal stays open for the block."""
    target_root = registry.get_merge_root(worktree)
    if not (target_root / ".git").exists():
        raise WorktreeError(f"{target_root} is a bare repository. Run this in the worktree to merge into.")
    with closing(open_standalone_journal(target_root)) as journal:
        yield WorktreeMerge(worktree, target_root, journal, overwrite)


def read_worktree_status(registry: WorktreeRegistry, worktree: Worktree) -> WorktreeStatus:
    try:
        with open_merge(registry, worktree) as merge:
            conflict_count = len(merge.marked_paths) + len(merge.unresolved_paths) + len(merge.conflicts)
            return WorktreeStatus(worktree, merge.unmerged_paths, conflict_count)
    except WorkbenchError as error:
        return WorktreeStatus(worktree, error=str(error))


def list_merge_warnings(merge: WorktreeMerge) -> list[str]:
    """Return what the user must know before accepting `merge`."""
    marked_paths = _format_paths(merge.marked_paths)
    conflicts = [f"Conflict: both sides changed the same lines of {marked_paths}. It gets conflict markers."]
    return [*(conflicts if marked_paths else []), *_describe_obstacles(merge)]


def apply_merge(
    merge: WorktreeMerge, choices: Mapping[str, Sequence[HunkChoice]], conversation_id: str | None = None
) -> MergeReport:
    """Write the hunks that `choices` accepts. With `conversation_id`, that conversation's /undo reverts them."""
    result, warning = merge.apply(choices, conversation_id or f"worktree:{merge.worktree.name}")
    problems = [*_describe_result_problems(merge, result), *_describe_obstacles(merge), *filter(None, [warning])]
    written_paths = [*result.applied, *result.partially_applied]
    lines = []
    if written_paths:
        count = format_count(len(written_paths), "file")
        lines.append(f"Merged {count} from {merge.worktree.name}, uncommitted: {_format_paths(written_paths)}.")
    if declined_paths := [path for path, hunks in choices.items() if False in hunks]:
        lines.append(f"The unticked hunks of {_format_paths(declined_paths)} stay unmerged in the worktree.")
    lines = [*lines, *problems] or [f"The worktree {merge.worktree.name} has nothing to merge."]
    return MergeReport(lines, not problems, bool(written_paths))


def remove_worktree(registry: WorktreeRegistry, worktree: Worktree, store: ConversationStore, force: bool) -> str:
    """Remove `worktree` and the branch that was made for it, and return a message.

    Raises `WorktreeError` if a conversation is open in it, or if it has unmerged work and `force` is False.
    """
    with registry.lock_worktree(worktree.name):
        if store.has_open_conversation(worktree.root):
            raise WorktreeError(f"A conversation is open in the worktree {worktree.name}. Close it first.")
        if not force and (warning := read_worktree_status(registry, worktree).removal_warning):
            raise WorktreeError(f"{warning} Merge it first, or add --force to remove it anyway.")
        branch, commit = worktree.branch, _create_recovery_commit(registry, worktree)
        registry.delete_worktree(worktree)
        git, own_branch = GitClient(registry.get_merge_root(worktree)), BRANCH_PREFIX + worktree.name
        # Without --force, git keeps a branch whose commits HEAD does not contain.
        force_flag = ["--force"] if commit and branch == own_branch else []
        git.run_command("branch", "--delete", *force_flag, own_branch, check=False)
        kept_branches = [
            name for name in dict.fromkeys([branch, own_branch]) if name and git.resolve_commit(f"refs/heads/{name}")
        ]
    sentences = [f"Removed the worktree {worktree.name}.", *(f"The branch {name} is kept." for name in kept_branches)]
    if commit:
        sentences.append(f"Its last state is the commit {commit[:12]}, until git prunes it.")
    return " ".join(sentences)


def _create_recovery_commit(registry: WorktreeRegistry, worktree: Worktree) -> str:
    """Return the id of an unreferenced commit of all the work in `worktree`, or "" if it cannot be read."""
    try:
        snapshot = WorktreeSnapshot(worktree, registry.get_merge_root(worktree))
        return snapshot.create_commit(f"The worktree {worktree.name} when it was removed")
    except WorktreeError, OSError:
        return ""


def _describe_result_problems(merge: WorktreeMerge, result: MergeResult) -> Iterator[str]:
    written_paths = {*result.applied, *result.partially_applied}
    if marked_paths := [path for path in merge.marked_paths if path in written_paths and merge.has_markers(path)]:
        yield f"Conflict in {_format_paths(marked_paths)}: edit the lines between <<<<<<< and >>>>>>> to finish."
    yield from (f"{_format_paths([path])} was not merged: {reason}." for path, reason in result.failures.items())


def _describe_obstacles(merge: WorktreeMerge) -> Iterator[str]:
    """Yield a sentence for each path that `merge` leaves as it is."""
    if merge.unresolved_paths:
        yield f"Conflict markers are still in {_format_paths(merge.unresolved_paths)}. Resolve them, then merge again."
    for path, reason in merge.conflicts.items():
        yield f"Conflict in {_format_paths([path])}, which stays as it is: in your checkout, {reason}."
    if merge.conflicts:
        yield f"`omd-tui worktrees merge {merge.worktree.name} --overwrite` takes the worktree's side."
    yield from (f"{_format_paths([path])} cannot be merged: {reason}." for path, reason in merge.failures.items())


def _format_paths(paths: Sequence[str]) -> str:
    return replace_lone_surrogates(format_name_list(paths, _MAX_LISTED_PATHS))
