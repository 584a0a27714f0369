"""Decides what the sandbox of a commit's copy shows, so that it shows no later version of the project."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.text import split_quoted_words
from workbench.system.paths import list_private_directories
from workbench.system.repository import list_linked_roots
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.copy_manifest import build_manifest
from workbench.workspace.copies.installed_packages import InstalledPackages, Replacement, find_published_sources
from workbench.workspace.copies.own_packages import find_own_packages
from workbench.workspace.generated_paths import is_package_directory
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.home import list_executable_paths, list_symlink_chain, list_toolchain_paths
from workbench.workspace.sandbox.linux.other_projects import list_external_toolchains
from workbench.workspace.sandbox.spec import HermeticView

_SYSTEM_LIBRARIES = (Path("/usr/lib"), Path("/usr/lib64"), Path("/usr/local/lib"), Path("/usr/local/lib64"))
LINKED_DEPENDENCY_NAMES = (".venv", "venv", "node_modules")


class HermeticViewBuilder:
    """Builds the views for snapshots of `repository`, and caches what they have in common. Not thread-safe.

    The views hide `hidden_files`. `environment` has the variables of their commands.
    """

    def __init__(
        self, repository: CommitRepository, environment: Mapping[str, str], hidden_files: Collection[Path] = ()
    ) -> None:
        self._repository, self._environment, self._hidden_files = repository, environment, hidden_files
        self._installed_packages: dict[frozenset[Path], InstalledPackages] = {}

    @cached_property
    def checkout_dependencies(self) -> list[str]:
        """The checkout's directories of installed dependencies. A tracked one belongs to a commit, and is omitted."""
        root = self._repository.root
        names = build_manifest(root, list_private_directories(), CancelToken()).dependencies
        links = (root / name for name in LINKED_DEPENDENCY_NAMES if (root / name).is_symlink())
        names += [link.name for link in links if link.is_dir() and is_package_directory(link)]
        arguments = ("ls-files", "-z", "--", *(f":(literal){name}" for name in names))
        tracked_files = os.fsdecode(self._repository.run_git(*arguments)).split("\0") if names else []
        return [name for name in names if not any(file.startswith(f"{name}/") for file in tracked_files)]

    def build_view(self, snapshot: BaseSnapshot, command: str) -> HermeticView:
        """Return the view for `snapshot`, in which `command` can run. Its layers are in the snapshot's directory."""
        dependencies = [snapshot.dependency_root / name for name in snapshot.manifest.dependencies]
        paths = {*self._common_toolchains, *self._list_program_paths(command), *_list_interpreters(dependencies)}
        toolchains = sorted(filter(self._is_toolchain_allowed, paths))
        packages = find_own_packages(snapshot)
        installed_packages = self._find_installed_packages(frozenset([*dependencies, *map(Path, toolchains)]))
        replacements = installed_packages.plan_replacements(packages, snapshot.root)
        layers = {
            directory: _create_layer(snapshot.directory / f"layer-{index}", entries)
            for index, (directory, entries) in enumerate(replacements.items())
        }
        return HermeticView(
            snapshot.dependency_root,
            toolchains,
            [path for path in self._repository_directories if not path.is_relative_to(snapshot.root)],
            [*self._hidden_files, *find_published_sources(packages, self._environment)],
            layers,
        )

    @cached_property
    def _repository_directories(self) -> list[Path]:
        """Every directory that has the repository's files or objects, including local remotes."""
        checkout, run_git = self._repository.checkout, self._repository.run_git
        git_repository = GitRepository(checkout.root, checkout.common_directory, checkout.common_directory)
        directories = [checkout.root, checkout.main_root, checkout.common_directory, *list_linked_roots(checkout)]
        for objects in git_repository.list_alternates():
            directories.append(objects.parent.parent if objects.parent.name == ".git" else objects.parent)
        for line in os.fsdecode(run_git("remote", "--verbose")).splitlines():
            directories.append(checkout.root / line.partition("\t")[2].rpartition(" ")[0].removeprefix("file://"))
        real_paths = {Path(os.path.realpath(path)) for path in directories if os.path.isdir(path)}
        return sorted(path for path in real_paths if not Path.home().resolve().is_relative_to(path))

    @cached_property
    def _common_toolchains(self) -> list[str]:
        """The toolchains in the environment, and the dependencies above the project in its repository."""
        root, environment = self._repository.root, self._environment
        parents = (parent for parent in root.parents if parent.is_relative_to(self._repository.checkout.root))
        outer_dependencies = [parent / name for parent in parents for name in LINKED_DEPENDENCY_NAMES]
        return [
            *list_toolchain_paths(Path.home().resolve(), environment),
            *list_external_toolchains(root, environment),
            *map(str, outer_dependencies),
            *_list_interpreters(outer_dependencies),
        ]

    def _list_program_paths(self, command: str) -> Iterator[str]:
        """Yield the programs that `command` names by an absolute path, and their installations.

        A directory that contains the project or a hidden file is not an installation, nor is the home or temporary one.
        """
        private_paths = [*self._repository_directories, *self._hidden_files, Path.home(), Path(tempfile.gettempdir())]
        for program in _list_programs(command):
            directories = [
                directory
                for directory in (*_list_installations(program), *_list_interpreters([program.parent.parent]))
                if not any(path.is_relative_to(Path(directory).resolve()) for path in private_paths)
            ]
            yield from directories if str(program.parent) in directories else [str(program), *directories]

    def _is_toolchain_allowed(self, path: str) -> bool:
        """Return whether `path` exists and has none of the repository's files, except installed dependencies."""
        real_path = Path(os.path.realpath(path))
        for directory in self._repository_directories:
            if real_path.is_relative_to(directory):
                inner_paths = (inner for inner in (real_path, *real_path.parents) if directory in inner.parents)
                if not any(map(is_package_directory, inner_paths)):
                    return False
            elif directory.is_relative_to(real_path) and real_path != Path(path):  # it is emptied only at its real path
                return False
        return os.path.exists(path)

    def _find_installed_packages(self, roots: frozenset[Path]) -> InstalledPackages:
        if roots not in self._installed_packages:
            entries = filter(os.path.isabs, self._environment.get("PYTHONPATH", "").split(os.pathsep))
            python_path = (Path(entry).resolve() for entry in entries if Path(os.path.normpath(entry)) in roots)
            self._installed_packages = {roots: InstalledPackages([*roots, *_SYSTEM_LIBRARIES], python_path)}
        return self._installed_packages[roots]


def _list_programs(command: str) -> Iterator[Path]:
    for word in split_quoted_words(command):
        path = Path(os.path.normpath(os.path.expanduser(word)))
        if path.is_absolute() and os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def _list_interpreters(dependencies: Iterable[Path]) -> Iterator[str]:
    """Yield the installations of those of `dependencies` that are virtual environments, and of their interpreters."""
    for directory in dependencies:
        if (directory / "pyvenv.cfg").exists():
            yield from _list_installations(directory.resolve() / "bin/python")


def _list_installations(program: Path) -> Iterator[str]:
    """Yield the directories that `program` needs, for it and for each symlink on the way to its file."""
    for path in takewhile(Path.exists, list_symlink_chain(program)):
        yield from list_executable_paths(str(path.parent))


def _create_layer(directory: Path, entries: Mapping[str, Replacement]) -> Path:
    """Create `directory` as an overlay's layer that has `entries`, and return it."""
    for name, replacement in entries.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if replacement is None:
            os.mknod(path, stat.S_IFCHR)  # an overlay treats the device 0:0 as a deleted entry
        elif isinstance(replacement, bytes):
            path.write_bytes(replacement)
        else:
            path.symlink_to(replacement)
    return directory
