"""Resolves what the user types, such as `uncommitted`, a branch or a commit, to the two sides of a diff."""

import re
from typing import NamedTuple

from workbench.workspace.git_diff.repository import GitDiffError, GitRepository

UNCOMMITTED, STAGED, BRANCH, COMMIT = "uncommitted", "staged", "branch", "commit"
_RANGE_PATTERN = re.compile(r"(.*?)(\.\.\.?)(.*)")
_COMMON_BASE_BRANCHES = ("main", "master", "trunk", "develop")


class GitTarget(NamedTuple):
    spec: str  # resolves to the same diff later, so a commit is named by its id
    title: str
    base_id: str
    tip_id: str = ""  # empty for the working tree and the index


def resolve_target(repository: GitRepository, spec: str) -> GitTarget:
    """Return the target that `spec` names. Raise `GitDiffError` if it is invalid or names an unknown revision."""
    keyword, *operands = spec.split()
    match keyword.lower(), operands:
        case "uncommitted" | "staged" as name, []:
            base_id = repository.find_commit("HEAD") or repository.empty_tree_id
            return GitTarget(name, f"{name.capitalize()} changes", base_id)
        case "branch", [] | [_]:
            return _resolve_branch(repository, operands[0] if operands else repository.get_current_branch())
        case "commit", [] | [_]:
            return _resolve_commit(repository, operands[0] if operands else "HEAD")
        case _, []:
            return _resolve_revision(repository, keyword)
    raise GitDiffError("Give one of: agent, uncommitted, staged, a branch, a commit, or BASE...BRANCH.")


def _resolve_revision(repository: GitRepository, revision: str) -> GitTarget:
    if range_match := _RANGE_PATTERN.fullmatch(revision):
        base, dots, tip = (part or "HEAD" for part in range_match.groups())
        if dots == "...":
            return _resolve_merge_base(repository, revision, tip, [base])
        return GitTarget(revision, f"{base} to {tip}", repository.require_commit(base), repository.require_commit(tip))
    if revision not in repository.list_branches():
        return _resolve_commit(repository, revision)
    current_branch = repository.get_current_branch()
    if revision != current_branch and revision in _list_base_branches(repository):
        return _resolve_merge_base(repository, f"{revision}...{current_branch}", current_branch, [revision])
    return _resolve_branch(repository, revision)


def _resolve_commit(repository: GitRepository, revision: str) -> GitTarget:
    commit_id = repository.require_commit(revision)
    [commit] = repository.list_commits(commit_id, 1)
    base_id = repository.find_commit(f"{commit_id}^") or repository.empty_tree_id
    return GitTarget(f"{COMMIT} {commit.short_id}", f"Commit {commit.short_id}: {commit.subject}", base_id, commit_id)


def _resolve_branch(repository: GitRepository, name: str) -> GitTarget:
    repository.require_commit(name if repository.find_commit("HEAD") else "HEAD")
    bases = [base for base in _list_base_branches(repository) if base != name]
    if not bases:
        raise GitDiffError(f"{name} has no base branch to compare with. Name one, as in /diff BASE...{name}")
    return _resolve_merge_base(repository, f"{BRANCH} {name}", name, bases)


def _resolve_merge_base(repository: GitRepository, spec: str, tip: str, bases: list[str]) -> GitTarget:
    """Return the changes of `tip` since its latest common ancestor with any of `bases`."""
    tip_id, *base_ids = map(repository.require_commit, [tip, *bases])
    if not (base_id := repository.run_command("merge-base", tip_id, *base_ids, check=False).strip()):
        raise GitDiffError(f"{tip} and {bases[0]} have no common ancestor.")
    return GitTarget(spec, f"{tip} against its merge base with {bases[0]}", base_id, tip_id)


def _list_base_branches(repository: GitRepository) -> list[str]:
    """Return the default branch and its copy at origin, or those of the two that exist."""
    origin_head = repository.run_command("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", check=False).strip()
    branches = set(repository.list_branches())
    for name in (origin_head.removeprefix("refs/remotes/origin/"), *_COMMON_BASE_BRANCHES):
        if existing := [branch for branch in (name, f"origin/{name}") if branch in branches]:
            return existing
    return []
