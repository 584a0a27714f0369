"""What a sandbox may write, must hide and must protect, independent of the operating system."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from workbench.workspace.sandbox.spec import Denials, HermeticView, PathFilters, Restrictions
from workbench.workspace.workspace import Workspace

_GIT_CONTROL_GLOBS = (
    *(f"**/.git/{name}" for name in ("config", "config.worktree", "commondir", "hooks")),
    *(f"**/.git/modules/**/{name}" for name in ("config", "config.worktree", "commondir", "hooks")),
    *(f"**/.git/worktrees/*/{name}" for name in ("config.worktree", "commondir", "gitdir")),
    "**/.config/git/config",
)


class SandboxScope:
    """The directories and rules of one sandbox. A backend reads them before each command."""

    def __init__(self, workspace: Workspace, path_filters: PathFilters) -> None:
        self.workspace = workspace
        self.path_filters = path_filters
        self.restrictions: Restrictions | None = None
        self.get_readable_directories: Callable[[], Sequence[Path]] = tuple  # outside the workspace, such as skills
        self.parent: Self | None = None  # the project's sandbox, if `workspace` is a copy of the project
        self.shared_paths: Sequence[str] = ()  # what a copy takes from the project, such as node_modules
        self.exposes_project_secrets = False
        self.hermetic_view: HermeticView | None = None  # if set, a copy's commands see nothing else; Linux only

    def get_denials(self) -> Denials | None:
        """Return the current deny rules. None apply to the user's own check command."""
        return self.restrictions.get_path_denials() if self.restrictions and not self.exposes_project_secrets else None

    def list_path_keywords(self) -> list[str]:
        denials = self.get_denials()
        return denials.list_path_keywords() if denials else []

    def list_protected_targets(self, repository_roots: Iterable[Path]) -> list[Path]:
        """Return the workspace paths that settings or git refer to and that are not protected by name.

        A copy gets the project's targets, at its own paths.
        """
        if not self.restrictions:
            return []
        root, project_root = self.workspace.root, (self.parent or self).workspace.root
        directories = (project_root / path.relative_to(root) for path in repository_roots if path.is_relative_to(root))
        targets = (Path(os.path.normpath(path)) for path in self.restrictions.list_protected_targets(directories))
        relative_paths = (path.relative_to(project_root) for path in targets if project_root in path.parents)
        return [root / path for path in relative_paths if not self.path_filters.is_protected(str(path))]

    def list_protected_globs(self) -> list[str]:
        """Return workspace-relative globs for the protected paths. A mount cannot protect one that does not exist."""
        root, denials = self.workspace.root, self.get_denials()
        globs = [
            *(f"**/{name}" for name in self.path_filters.protected_names if name != ".git"),
            *_GIT_CONTROL_GLOBS,
            *(glob.escape(str(path.relative_to(root))) for path in self.list_protected_targets(())),
            *(denials.list_edit_globs() if denials else ()),
        ]
        # The workspace's own .git is pinned if it exists, and git calls mkdir on it.
        git_glob = "*/**/.git" if os.path.lexists(root / ".git") else "**/.git"
        return [git_glob, *globs, *(f"{pattern}/**" for pattern in globs)]
