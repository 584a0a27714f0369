"""Fills a new worktree with the tracked files, the submodules, the dependencies and the included ignored files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.system.file_io import translate_os_errors
from workbench.workspace.generated_paths import VENDOR_NAMES, is_package_directory
from workbench.workspace.relocation import Relocation, relocate_link_target
from workbench.workspace.workspace import has_symlink_ancestor
from workbench.workspace.worktrees.git_client import GitClient
from workbench.workspace.worktrees.worktree import Worktree

INCLUDE_FILE = ".worktreeinclude"
_MAX_COPY_THREADS = 4


def populate_worktree(source: GitClient, worktree: Worktree, cancel: CancelToken) -> None:
    """Check out the files of the empty `worktree`, and copy to it what the checkout `source` has untracked."""
    relocation = Relocation(source.root, worktree.root)
    with translate_os_errors("fill", f"the worktree {worktree.name}"), ThreadPoolExecutor(_MAX_COPY_THREADS) as pool:
        checkout = pool.submit(_check_out_files, source.root, worktree.root)
        dependencies = _list_dependencies(source)
        included_paths = _list_included_paths(source, dependencies)
        checkout.result()
        dependencies = [name for name in dependencies if _is_vacant(worktree.root / name)]
        copies = [pool.submit(relocation.copy_dependency, name, cancel) for name in dependencies]
        included_paths = [name for name in included_paths if _copy_included_path(relocation, name)]
        for copy in copies:
            copy.result()
        worktree.copied_paths_file.write_bytes(os.fsencode("\0".join([*dependencies, *included_paths])))


def _check_out_files(source_root: Path, root: Path) -> None:
    """Check out HEAD in `root`. Each submodule that is initialized in `source_root` gets a worktree of its own."""
    git = GitClient(root)
    git.run_command("reset", "--hard", "--quiet")
    for path, commit in git.list_submodules().items() if (root / ".gitmodules").exists() else ():
        if (source_root / path / ".git").exists() and (submodule := GitClient(source_root / path)).resolve_commit(
            commit
        ):
            submodule.run_command("worktree", "add", "--force", "--no-checkout", "--detach", str(root / path), commit)
            _check_out_files(source_root / path, root / path)


def _list_dependencies(source: GitClient) -> list[str]:
    """Return the untracked directories of installed packages. One such as `vendor` counts only if it is ignored."""
    untracked_paths = [path.rstrip("/") for path in source.list_fields("ls-files", "--others", "--directory", "-z")]
    directories = [path for path in untracked_paths if os.path.isdir(source.root / path)]
    return [
        *(path for path in directories if is_package_directory(source.root / path)),
        *_select_ignored(source, [path for path in directories if Path(path).name in VENDOR_NAMES]),
    ]


def _list_included_paths(source: GitClient, dependencies: list[str]) -> list[str]:
    """Return the ignored files that match a pattern in `.worktreeinclude`, except those in `dependencies`."""
    if not os.path.isfile(source.root / INCLUDE_FILE):
        return []
    matches = source.list_fields("ls-files", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}", "-z")
    prefixes = tuple(f"{name}/" for name in dependencies)
    return _select_ignored(source, [path.rstrip("/") for path in matches if not f"{path}/".startswith(prefixes)])


def _select_ignored(source: GitClient, paths: list[str]) -> list[str]:
    if not paths:
        return []
    output = source.run_command("check-ignore", "--stdin", "-z", paths=[f"./{path}" for path in paths], check=False)
    return [path.removeprefix("./") for path in output.split("\0")[:-1]]


def _copy_included_path(relocation: Relocation, name: str) -> bool:
    """Copy the file, symlink or nested repository `name`. Return False if the worktree already has that path."""
    source, target = relocation.old_root / name, relocation.new_root / name
    if not _is_vacant(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(relocate_link_target(relocation.old_root, name, str(source.readlink())))
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target)
    return True


def _is_vacant(path: Path) -> bool:
    return not (os.path.lexists(path) or has_symlink_ancestor(path))
