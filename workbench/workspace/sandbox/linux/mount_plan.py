"""Decides which directories a command finds at which paths."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from workbench.workspace.sandbox.linux.config import SandboxConfig, WorkspaceAlias, remove_nested_paths
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.home import create_overlay, list_toolchain_paths
from workbench.workspace.sandbox.linux.launcher.protocol import BindMount, Mount, OverlayMount, TmpfsMount
from workbench.workspace.sandbox.linux.other_projects import (
    OPTIONAL_SYSTEM_DIRECTORIES,
    is_real_directory,
    list_external_toolchains,
    list_project_directories,
)


class MountPlanner:
    def __init__(
        self, config: SandboxConfig, repository: GitRepository | None, temporary_directory: Path, state_parent: Path
    ) -> None:
        self._config = config
        self._temporary_directory = temporary_directory
        self._repository_paths = [repository.work_tree, repository.common_directory] if repository else []
        self._repository_paths += repository.list_alternates() if repository else []
        git_directories = [repository.common_directory] if repository else []
        self._live_directories = remove_nested_paths([*config.writable_directories, *git_directories])
        enclosing_hidden_paths = [
            path
            for path in map(os.path.realpath, filter(os.path.exists, config.hidden_paths))
            if any(directory.is_relative_to(path) for directory in config.writable_directories)
        ]
        private_directories = (os.path.realpath("/var/tmp"), str(state_parent), str(config.home))
        self._emptied_directories = [*private_directories, *enclosing_hidden_paths]

    def plan_mounts(
        self,
        workspace_mounts: Sequence[Mount],
        package_caches: Sequence[BindMount],
        environment: Mapping[str, str],
        is_live: bool,
        program_paths: Iterable[str] = (),
    ) -> list[Mount]:
        """Return all of a command's mounts, outermost first. A trial runs unasked, so it sees no other project."""
        config = self._config
        view = config.hermetic_view
        toolchain_paths = view.toolchain_paths if view else list_toolchain_paths(config.home, environment)
        readable_paths = [*toolchain_paths, *program_paths, *map(str, config.list_readable_paths())]
        emptied_directories = self._emptied_directories.copy()
        if view:
            other_directories = [*list_project_directories(()), *filter(is_real_directory, OPTIONAL_SYSTEM_DIRECTORIES)]
            emptied_directories += self._exclude_emptied(remove_nested_paths(other_directories))
            emptied_directories += map(str, view.repository_directories)
        elif not is_live:
            readable_paths += self._exclude_emptied(list_external_toolchains(config.root, environment))
            workspace_directories = [Path(config.to_mounted_path(path)) for path in config.writable_directories]
            project_directories = remove_nested_paths(list_project_directories(workspace_directories))
            emptied_directories += self._exclude_emptied(project_directories)
        readable_mounts = self._plan_readable_mounts(readable_paths, emptied_directories)
        read_only_prefixes = tuple(f"{mount.target}/" for mount in readable_mounts)  # they take no new mount point
        mounts: list[Mount] = [
            *map(TmpfsMount, emptied_directories),
            BindMount("/tmp", str(self._temporary_directory), is_writable=True),
            *readable_mounts,
            *(cache for cache in package_caches if not cache.target.startswith(read_only_prefixes)),
            *workspace_mounts,
        ]
        return _sort_mounts(mounts)

    def plan_live_mounts(self) -> list[Mount]:
        to_mounted_path = self._config.to_mounted_path
        return [BindMount(to_mounted_path(path), str(path), is_writable=True) for path in self._live_directories]

    def _exclude_emptied(self, paths: Iterable[str]) -> list[str]:
        """Return those of `paths` that are outside /tmp and the directories that are emptied for every command."""
        prefixes = tuple(f"{directory}/" for directory in ("/tmp", *self._emptied_directories))
        return [path for path in paths if not f"{path}/".startswith(prefixes)]

    def _plan_readable_mounts(self, paths: Sequence[str], emptied_directories: Sequence[str]) -> list[BindMount]:
        """Show again, read-only, the `paths` and the repository that lie in the emptied directories."""
        config = self._config
        covered_prefixes = tuple(f"{directory}/" for directory in ("/tmp", *emptied_directories))
        workspace_directories = [config.root, *map(config.to_mounted_path, config.writable_directories)]
        workspace_prefixes = tuple(f"{directory}/" for directory in workspace_directories)
        sources = {}
        for path in {*paths, *map(str, self._repository_paths)}:
            is_covered = path.startswith(covered_prefixes) and not f"{path}/".startswith(workspace_prefixes)
            if is_covered and os.path.exists(path):
                source = os.path.realpath(path)
                if not f"{config.home}/".startswith(f"{source.rstrip('/')}/") and source not in emptied_directories:
                    sources[path] = source
        return [BindMount(path, sources[path]) for path in remove_nested_paths(sources)]


def plan_shared_mounts(alias: WorkspaceAlias, layer_directory: Path) -> Iterator[Mount]:
    """Yield the mounts of what a copy takes from the original workspace."""
    source_root = alias.hermetic_view.dependency_root if alias.hermetic_view else alias.mount_point
    for index, name in enumerate(alias.shared_paths):
        target, source = alias.mount_point / name, Path(os.path.realpath(source_root / name))
        if source.is_dir() and target.name != ".git":
            yield create_overlay(target, [source], layer_directory / str(index))
        elif source.exists():
            yield BindMount(str(target), str(source))


def add_layer_mounts(mounts: Sequence[Mount], layers: Mapping[Path, Path], layer_directory: Path) -> list[Mount]:
    """Return `mounts` with an overlay of each of `layers` at every path where its real directory is visible."""
    pairs = ((target, directory) for directory in layers for target in _find_visible_paths(directory, mounts))
    overlays = [
        create_overlay(target, [layers[directory], directory], layer_directory / f"layer-{index}")
        for index, (target, directory) in enumerate(pairs)
    ]
    return _sort_mounts([*mounts, *overlays])


def _find_visible_paths(directory: Path, mounts: Sequence[Mount]) -> Iterator[str]:
    """Yield the paths at which a command with `mounts` sees the host's `directory`."""
    path = f"{directory}/"
    if not any(path.startswith(f"{mount.target}/") for mount in mounts):
        yield str(directory)
    for mount in mounts:
        match mount:
            case BindMount(source=source) | OverlayMount(lower_directories=[source]) if path.startswith(f"{source}/"):
                yield mount.target + str(directory).removeprefix(source)


def _sort_mounts(mounts: Iterable[Mount]) -> list[Mount]:
    """Return `mounts`, outermost first. Of those with the same target, the last is kept."""
    mounts_by_target = {mount.target: mount for mount in mounts}
    return sorted(mounts_by_target.values(), key=lambda mount: mount.target.count("/"))
