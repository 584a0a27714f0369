"""Path resolution and access checks for the local files that a pack reads, uploads and writes."""

from pathlib import Path

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.policy.policy import PermissionPolicy
from workbench.system.file_io import read_file, translate_os_errors
from workbench.workspace.workspace import Workspace


class FileAccess:
    """Unrestricted file access, for paths that the user supplies."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def resolve_source(self, path: str | Path) -> ResolvedPath:
        """Resolve `path` for reading or uploading."""
        return self.workspace.resolve_location(str(path))

    def resolve_destination(self, path: str | Path) -> ResolvedPath:
        """Resolve `path` for writing."""
        return self.workspace.resolve_location(str(path))

    def read_bytes(self, path: str | Path) -> bytes:
        location = self.resolve_source(path)
        with translate_os_errors("read", location.label):
            data = read_file(location.path)
        if data is None:
            raise ToolError(f"There is no file {location.label}.")
        return data


class GuardedFileAccess(FileAccess):
    """File access for paths that a model supplies. Secret, protected and external paths raise `ToolError`.

    The checks apply even to an approved call, because the approval covers the operation and not access to secrets.
    """

    def __init__(self, workspace: Workspace, policy: PermissionPolicy) -> None:
        super().__init__(workspace)
        self._policy = policy

    def resolve_source(self, path: str | Path) -> ResolvedPath:
        location = super().resolve_source(path)
        if not location.is_in_workspace:
            raise ToolError(f"{location.label} is outside the workspace. Copy it in first.")
        if self._policy.should_hide_path(location.path) or self._policy.should_hide_path(location.unresolved_path):
            raise ToolError(f"{location.label} may hold secrets or is denied by a rule, so this tool cannot use it.")
        return location

    def resolve_destination(self, path: str | Path) -> ResolvedPath:
        location = super().resolve_destination(path)
        if not self.can_write(location):
            raise ToolError(f"Cannot save to {location.label}: it is protected, or outside the workspace.")
        return location

    def can_write(self, location: ResolvedPath) -> bool:
        return location.is_in_workspace and self._policy.allows_unreviewed_write(location)
