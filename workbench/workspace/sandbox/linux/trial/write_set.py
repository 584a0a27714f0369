"""Classifies a trial's writes."""

import os
from collections.abc import Container, Iterator
from pathlib import Path

from workbench.core.commands import DependencyChange, PathChange, WriteSet
from workbench.workspace.generated_paths import BUILD_NAMES, DEPENDENCY_NAMES, is_cache_name
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.trial.changes import DiffNode

_CACHE_TAG_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"


class WriteClassifier:
    """Adds the writes under `root` to `write_set`."""

    def __init__(
        self, root: DiffNode, repository: GitRepository | None, known_caches: Container[Path], write_set: WriteSet
    ) -> None:
        self._known_caches = known_caches  # their CACHEDIR.TAG may exist only in the cache layer
        self._root = root
        self._repository = repository
        self._write_set = write_set

    def classify_writes(self) -> None:
        pending = [(self._root, self._write_set.changes)]
        while pending:  # one round for each level of candidates nested in a tracked candidate
            candidates = [candidate for node, changes in pending for candidate in self._walk_tree(node, changes)]
            paths = [node.path for node, _ in candidates]
            tracked_paths = self._repository.select_tracked_paths(paths) if self._repository else set()
            pending = []
            for node, changes in candidates:
                if node.path in tracked_paths:
                    pending.append((node, changes))
                elif changes is self._write_set.changes and _is_dependency_directory(node):
                    self._write_set.dependencies.append(dependency := DependencyChange(node.path, []))
                    pending.append((node, dependency.changes))
                else:
                    self._write_set.caches.append(node.path)
        self._write_set.dependencies[:] = [entry for entry in self._write_set.dependencies if entry.changes]
        self._write_set.changes.sort(key=lambda change: change.path)

    def _walk_tree(self, top: DiffNode, changes: list[PathChange]) -> Iterator[tuple[DiffNode, list[PathChange]]]:
        """Add to `changes`, and yield the nodes whose class depends on whether git tracks them."""
        is_in_dependency = changes is not self._write_set.changes
        pending = [top]
        while pending:
            node = pending.pop()
            if change := node.compute_change():
                changes.append(change)
            elif node.has_new_mtime():
                self._write_set.touched_paths.append(node.path)
            for child in node.iter_children():
                if node.after is None and not is_in_dependency and _is_dependency_directory(child):
                    yield child, changes
                elif node.after is None or not node.is_directory:  # a deletion takes the caches inside with it
                    pending.append(child)
                elif child.path.name == ".git" and child.before and child.after and child.is_directory:
                    self._classify_git_directory(child)
                elif self._is_candidate(child, is_in_dependency):
                    yield child, changes
                else:
                    pending.append(child)

    def _is_candidate(self, node: DiffNode, is_in_dependency: bool) -> bool:
        if node.path in self._known_caches or is_cache_name(node.path.name, node.is_directory):
            return True
        return not is_in_dependency and _is_build_or_dependency_directory(node)

    def _classify_git_directory(self, node: DiffNode) -> None:
        if not all(map(self._is_index_refresh, node.iter_changes())):
            self._write_set.git_directories.append(node.path)

    def _is_index_refresh(self, change: PathChange) -> bool:
        if not (change.path.name == "index" and change.before and change.after):
            return False
        git_directory = change.path.parent
        return GitRepository(self._root.path, git_directory, git_directory).has_same_entries(change.after.content_path)


def _is_build_or_dependency_directory(node: DiffNode) -> bool:
    if not node.is_directory:
        return False
    return node.path.name in BUILD_NAMES or _is_dependency_directory(node) or _has_cache_tag(node)


def _is_dependency_directory(node: DiffNode) -> bool:
    return node.is_directory and (node.path.name in DEPENDENCY_NAMES or _is_virtualenv(node))


def _is_virtualenv(node: DiffNode) -> bool:
    """Return whether `node` is a virtualenv. Adding `pyvenv.cfg` beside existing files does not make it one."""
    if not any(_find_files(node, "pyvenv.cfg")):
        return False
    has_real_entries = node.path.is_dir(follow_symlinks=False) and any(node.path.iterdir())
    return not has_real_entries or (node.path / "pyvenv.cfg").is_file()


def _has_cache_tag(node: DiffNode) -> bool:
    for path in _find_files(node, "CACHEDIR.TAG"):
        with path.open("rb") as file:
            if file.read(len(_CACHE_TAG_SIGNATURE)) == _CACHE_TAG_SIGNATURE:
                return True
    return False


def _find_files(node: DiffNode, name: str) -> Iterator[Path]:
    paths = (state.content_path / name for state in (node.before, node.after) if state)
    return (path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK))
