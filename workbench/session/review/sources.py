"""Loads the diff that `/diff` shows and `/review` reviews. These functions block, so call them on a worker thread."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.core.diffs import FileDiff
from workbench.session.session import Session
from workbench.workspace.git_diff.loader import MAX_LISTED_FILES, GitDiffLoader
from workbench.workspace.git_diff.repository import GitDiffError, GitRepository
from workbench.workspace.git_diff.targets import BRANCH, STAGED, UNCOMMITTED, resolve_target

AGENT = "agent"
AGENT_TITLE = "The agent's changes"
_MAX_LISTED_COMMITS = 200


class LoadedDiff(NamedTuple):
    spec: str
    title: str
    files: Sequence[FileDiff]


class TargetSuggestion(NamedTuple):
    spec: str
    description: str
    age: str = ""


def load_diff(session: Session, spec: str) -> LoadedDiff:
    """Return the diff that `spec` names. Raise `GitDiffError` if git cannot provide it.

    An empty `spec` means the uncommitted changes or, outside a repository, the agent's.
    """
    spec = spec or (UNCOMMITTED if _find_repository(session) else AGENT)
    if spec.lower() == AGENT:
        return LoadedDiff(AGENT, AGENT_TITLE, session.journal.get_net_diffs(session.conversation.id))
    repository = GitRepository(session.tool_environment.workspace.root)
    target = resolve_target(repository, spec)
    files, omitted_count = GitDiffLoader(repository, session.tool_environment.should_hide_path).load_diffs(target)
    omission = f" (the first {MAX_LISTED_FILES:,} files; {omitted_count:,} more are omitted)" if omitted_count else ""
    return LoadedDiff(target.spec, target.title + omission, files)


def list_target_suggestions(session: Session) -> list[TargetSuggestion]:
    """Return the keywords, the branches and the recent commits that `load_diff` accepts."""
    agent = TargetSuggestion(AGENT, "What the agent changed in this conversation")
    if not (repository := _find_repository(session)):
        return [agent]
    current_branch = repository.get_current_branch()
    return [
        TargetSuggestion(UNCOMMITTED, "Staged, unstaged and untracked changes"),
        TargetSuggestion(STAGED, "What the next commit would contain"),
        TargetSuggestion(BRANCH, f"{current_branch} against its merge base"),
        agent,
        *(TargetSuggestion(c.short_id, c.subject, c.age) for c in repository.list_commits("HEAD", _MAX_LISTED_COMMITS)),
        *(TargetSuggestion(name, "branch") for name in repository.list_branches() if name != current_branch),
    ]


def _find_repository(session: Session) -> GitRepository | None:
    try:
        return GitRepository(session.tool_environment.workspace.root)
    except GitDiffError:
        return None
