"""Decides which directories the index of a workspace covers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from workbench.workspace.sandbox.linux.config import remove_nested_paths
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.index.walker import IndexSpec


def build_index_spec(
    directories: Iterable[Path], repository: GitRepository | None, name_pattern: str, path_keywords: Sequence[str]
) -> IndexSpec:
    """Return the spec for `directories` and for the rest of `repository`, which commands can read too."""
    work_trees = [repository.work_tree] if repository else []
    return IndexSpec(
        tuple(map(str, remove_nested_paths([*directories, *work_trees]))),
        str(repository.common_directory) if repository else "",
        name_pattern,
        tuple(sorted(set(path_keywords))),
    )
