"""Makes a copy usable at its own path, on systems where it cannot be mounted at the workspace's path."""

import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.system.file_io import translate_os_errors
from workbench.system.git import build_git_command
from workbench.system.process_environment import find_executable
from workbench.workspace.copies.workspace_copy import WorkspaceCopy
from workbench.workspace.relocation import Relocation, run_file_command


def copy_dependencies(workspace_copy: WorkspaceCopy, cancel: CancelToken) -> None:
    """Copy installed dependencies and the git repository into `workspace_copy`."""
    workspace_root = workspace_copy.base.root
    with translate_os_errors("copy", "the installed dependencies"):
        for name in workspace_copy.base.manifest.dependencies:
            _get_relocation(workspace_copy).copy_dependency(name, cancel)
        if (workspace_root / ".git").is_dir() and (git := find_executable("git", workspace_root)):
            with suppress(OSError):  # the copy is still usable without git history
                _create_shared_clone(git, workspace_root, workspace_copy.directory, cancel)


def relocate_command(workspace_copy: WorkspaceCopy, command: str) -> str:
    """Return `command` with the workspace's path replaced by the copy's. Raises `ToolError` if that needs
    quoting.
    """
    relocated = relocate_paths(workspace_copy, command)
    if relocated != command and shlex.quote(str(workspace_copy.directory)) != str(workspace_copy.directory):
        raise ToolError("Name the project's files by relative paths: you work in a copy of its directory.")
    return relocated


def relocate_environment(workspace_copy: WorkspaceCopy, environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with the workspace's path replaced, and with git and Python confined to `workspace_copy`."""
    relocated = {name: relocate_paths(workspace_copy, value) for name, value in environment.items()}
    relocated["GIT_CEILING_DIRECTORIES"] = str(workspace_copy.directory.parent)
    return _get_relocation(workspace_copy).redirect_python_imports(relocated)


def relocate_paths(workspace_copy: WorkspaceCopy, text: str) -> str:
    """Return `text` with each occurrence of the workspace's path replaced by the copy's."""
    return _get_relocation(workspace_copy).relocate_text(text)


def _get_relocation(workspace_copy: WorkspaceCopy) -> Relocation:
    return Relocation(workspace_copy.base.root, workspace_copy.directory)


def _create_shared_clone(git: str, workspace_root: Path, directory: Path, cancel: CancelToken) -> None:
    """Give `directory` its own repository that shares the workspace's objects, so that git cannot modify the real
    one.
    """
    clone_directory = directory.with_name(f"{directory.name}.clone")
    run_file_command(
        build_git_command(
            git, "clone", "--quiet", "--shared", "--no-checkout", str(workspace_root), str(clone_directory)
        ),
        cancel,
    )
    run_file_command(build_git_command(git, "-C", str(clone_directory), "remote", "remove", "origin"), cancel)
    (clone_directory / ".git").replace(directory / ".git")
    shutil.copyfile(workspace_root / ".git" / "index", directory / ".git" / "index")
