"""Finds the reasons why a suite cannot run, before any request is sent."""

from collections.abc import Sequence
from pathlib import Path

from workbench.compare.driver import CandidateConfig
from workbench.compare.suites.references import ORACLE
from workbench.compare.tasks import SuiteTask
from workbench.core.errors import ConfigError
from workbench.core.text import format_name_list
from workbench.workspace.copies.commit_repository import CommitRepository

_MAX_LISTED_NAMES = 3


def validate_candidates(configs: Sequence[CandidateConfig], tasks: Sequence[SuiteTask]) -> None:
    specs = {config.canonical_spec for config in configs}
    if len(specs) < len(configs):
        raise ConfigError("A candidate is listed twice. Use --repeats to run it more than once.")
    if ORACLE in specs and (names := [task.name for task in tasks if not task.solution]):
        raise ConfigError(
            f"oracle applies a task's `solution`, and these have none: {format_name_list(names, _MAX_LISTED_NAMES)}."
        )


def open_task_repository(root: Path, tasks: Sequence[SuiteTask]) -> CommitRepository | None:
    """Return the repository of `root`, or None if no task has a base. Raise ConfigError if it lacks a task's commit."""
    if not (commits := [commit for task in tasks for commit in (task.base, task.solution) if commit]):
        return None
    repository = CommitRepository(root)
    if missing_commits := repository.find_missing_commits(commits):
        names = format_name_list([commit[:12] for commit in missing_commits], _MAX_LISTED_NAMES)
        is_shallow = (repository.checkout.common_directory / "shallow").exists()
        advice = "This is a shallow clone; run `git fetch --unshallow`." if is_shallow else "Run `git fetch`."
        raise ConfigError(f"The repository lacks these commits of the tasks, or they lack {root}: {names}. {advice}")
    return repository
