"""A copy of the workspace through which the file tools reach no other file."""

from collections.abc import Sequence
from pathlib import Path

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.core.text import replace_lone_surrogates
from workbench.workspace.copies.workspace_copy import WorkspaceCopy


class HermeticCopy(WorkspaceCopy):
    skill_directories: Sequence[Path] = ()  # the only readable directories outside the copy

    def resolve_location(self, path: str) -> ResolvedPath:
        """Resolve `path`, and raise `ToolError` unless it is in the copy or in `skill_directories`.

        Dependencies are refused too, because only the sandbox hides the project's own packages among them.
        """
        location = super().resolve_location(path)
        if any(map(location.path.is_relative_to, (self.directory, *self.skill_directories))):
            return location
        raise ToolError(
            f"{replace_lone_surrogates(path)} is not one of the project's own files. "
            "In this task, only commands can read installed dependencies and /tmp."
        )
