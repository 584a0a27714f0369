"""Classify the paths under the roots: recorded, part of a dependency directory, ignored, or protected."""

import glob
import os
import re
from collections.abc import Callable
from enum import Enum, auto
from pathlib import PurePath

from workbench.workspace.recording.options import RecordingOptions

CACHE_TAG_NAME = "CACHEDIR.TAG"
_ALWAYS_IGNORED_NAMES = (".git", "__pycache__")  # there are too many of the latter to ask git about each


class Category(Enum):
    PROJECT = auto()
    DEPENDENCY = auto()
    IGNORED = auto()


class RecordingScope:
    def __init__(self, options: RecordingOptions, is_tracked: Callable[[str], bool]) -> None:
        """`is_tracked(directory)` says whether git tracks a file in it, so that its name does not exempt it."""
        self._is_tracked = is_tracked
        self._options = options
        excluded_directories = [*options.excluded_directories, options.output_directory]
        self._categories = dict.fromkeys(options.roots, Category.PROJECT)
        self._categories |= dict.fromkeys(excluded_directories, Category.IGNORED)
        expressions = [
            glob.translate(f"{glob.escape(root)}/{pattern}", recursive=True, include_hidden=True)
            for root in options.roots
            for pattern in options.protected_patterns
        ]
        self._protected_expression = re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)
        self._protected_ancestors = {
            f"{root}/{parent}".casefold()
            for root in options.roots
            for pattern in options.protected_patterns
            for parent in PurePath(pattern).parents
        }

    def classify_path(self, path: str, is_directory: bool) -> Category:
        if is_directory:
            return self._classify_directory(path)
        return self._classify_directory(path.rpartition("/")[0])

    def is_protected(self, path: str) -> bool:
        """Test `path` against `protected_patterns`. Dependencies are exempt, since packages ship all kinds of files."""
        return (
            self._categories.get(path.rpartition("/")[0]) is not Category.DEPENDENCY  # faster than the match
            and self._protected_expression.match(path) is not None
            and self.classify_path(path, is_directory=False) is not Category.DEPENDENCY
        )

    def is_protected_ancestor(self, path: str) -> bool:
        """Return whether a symlink at `path` would redirect a path that `protected_patterns` names literally."""
        return path.casefold() in self._protected_ancestors

    def ignore_directory(self, directory: str) -> None:
        """Ignore `directory` from now on, if it is an ordinary directory of the project."""
        if self._classify_directory(directory) is Category.PROJECT:
            self._categories = {
                path: category for path, category in self._categories.items() if not path.startswith(f"{directory}/")
            }
            self._categories[directory] = Category.IGNORED

    def _classify_directory(self, directory: str) -> Category:
        """Cache the first result, so that a command cannot exempt existing files by adding a CACHEDIR.TAG."""
        if directory not in self._categories:
            self._categories[directory] = self._compute_category(directory)
        return self._categories[directory]

    def _compute_category(self, directory: str) -> Category:
        parent, _, name = directory.rpartition("/")
        parent_category = self._classify_directory(parent)
        if parent_category is Category.IGNORED or name in _ALWAYS_IGNORED_NAMES:
            return Category.IGNORED
        if parent_category is Category.DEPENDENCY or name in self._options.dependency_names:
            return Category.IGNORED if name in self._options.cache_names else Category.DEPENDENCY
        if name in self._options.cache_names or name in self._options.build_output_names:
            return Category.PROJECT if os.path.isdir(directory) and self._is_tracked(directory) else Category.IGNORED
        return Category.IGNORED if os.path.exists(f"{directory}/{CACHE_TAG_NAME}") else Category.PROJECT
