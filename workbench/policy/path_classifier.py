"""Classifies paths as secret, protected, readable or denied for one workspace."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.policy.git_credentials import has_git_credential
from workbench.policy.git_programs import GitPrograms
from workbench.policy.rules import PermissionRule, RuleFamily
from workbench.policy.secrets import PROTECTED_NAMES, is_protected, is_secret
from workbench.system.paths import list_relocated_logins
from workbench.workspace.workspace import Workspace


class PathClassifier:
    def __init__(
        self,
        workspace: Workspace,
        private_directories: Sequence[Path],
        get_readable_directories: Callable[[], Sequence[Path]],
        list_settings_paths: Callable[[], Sequence[Path]] = tuple,
    ) -> None:
        """Create a classifier. `get_readable_directories` returns resolved paths; `list_settings_paths` returns
        the settings files and the programs that they start.
        """
        self.list_settings_paths = cache(list_settings_paths)
        self.workspace = workspace
        self.root = workspace.root
        private_paths = (*private_directories, *list_relocated_logins())
        self._private_prefixes = [_normalize_prefix(os.path.realpath(path)) for path in private_paths]
        self._get_readable_directories = get_readable_directories

    def is_secret_location(self, location: ResolvedPath) -> bool:
        return self.is_secret_path(location.path) or (
            location.unresolved_path != location.path and is_secret(location.unresolved_path)
        )

    def is_secret_path(self, path: Path | str) -> bool:
        if is_secret(path) or has_git_credential(str(path)):
            return True
        return any(not self._is_exempt(path, prefix) for prefix in self._find_private_ancestors(path))

    def is_readable(self, location: ResolvedPath) -> bool:
        return location.is_in_workspace or any(
            location.path.is_relative_to(directory) for directory in self._get_readable_directories()
        )

    def is_protected_location(self, location: ResolvedPath) -> bool:
        """Return whether `location` has a protected name or is in one of the application's private directories."""
        if any(is_protected(self.workspace.format_path(path)) for path in (location.path, location.unresolved_path)):
            return True
        private_prefixes = self._find_private_ancestors(location.path)
        return any(not (location.is_in_workspace and _is_descendant(self.root, prefix)) for prefix in private_prefixes)

    def find_path_rule(
        self, rules: Sequence[PermissionRule], family: RuleFamily, *paths: Path | str
    ) -> PermissionRule | None:
        """Return the first of `rules` in `family` that matches any of `paths`, ignoring case."""
        return next(
            (rule for rule in rules for path in paths if rule.matches_path(family, path, self.root, ignore_case=True)),
            None,
        )

    def _find_private_ancestors(self, path: Path | str) -> list[str]:
        normalized_path = _normalize_prefix(path)
        return [prefix for prefix in self._private_prefixes if normalized_path.startswith(prefix)]

    def _is_exempt(self, path: Path | str, private_prefix: str) -> bool:
        """Return whether `path` is in an installed skill or a worktree workspace under `private_prefix`."""

        def contains_path(directory: Path) -> bool:
            return _is_descendant(directory, private_prefix) and Path(path).is_relative_to(directory)

        return contains_path(self.root) or any(map(contains_path, self._get_readable_directories()))


class ProtectedPaths:
    """Paths that are protected by name, or because a symlink or setting refers to them. Use one per decision."""

    def __init__(self, classifier: PathClassifier) -> None:
        self._classifier = classifier
        self._git_programs = GitPrograms(classifier.root)
        self._prefixes_by_directory: dict[Path, tuple[str, ...]] = {}

    def contains(self, location: ResolvedPath) -> bool:
        if self._classifier.is_protected_location(location):
            return True
        directory = location.path.parent
        if directory not in self._prefixes_by_directory:
            try:
                self._prefixes_by_directory[directory] = tuple(map(_normalize_prefix, self.list_targets([directory])))
            except ToolError:
                return True  # any file may be a hook
        return _normalize_prefix(location.path).startswith(self._prefixes_by_directory[directory])

    def list_targets(self, directories: Iterable[Path]) -> set[Path]:
        """Return the paths that symlinks and settings refer to, also checking `directories` for nested repositories."""
        return self._settings_targets | self._git_programs.find_paths(directories)

    @cached_property
    def _settings_targets(self) -> set[Path]:
        links = filter(
            os.path.islink, (self._classifier.root / name for name in (*PROTECTED_NAMES, ".omd/config.yaml"))
        )
        paths = self._classifier.list_settings_paths()
        symlinks = {Path(os.path.normpath(path)) for path in paths if os.path.islink(path)}
        return symlinks | {Path(os.path.realpath(path)) for path in (*links, *paths)}


def _normalize_prefix(path: Path | str) -> str:
    return str(path).casefold().rstrip(os.sep) + os.sep


def _is_descendant(path: Path, directory_prefix: str) -> bool:
    return _normalize_prefix(path).startswith(directory_prefix) and _normalize_prefix(path) != directory_prefix
