"""Finds the installed copies of a project's own packages, which may be of a later version than a snapshot."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from workbench.workspace.copies.own_packages import OwnPackages, normalize_distribution_name
from workbench.workspace.generated_paths import CACHE_NAMES

type Replacement = Path | bytes | None  # a symlink's target, a file's content, or nothing
_PYTHON_DIRECTORY_NAMES = ("site-packages", "dist-packages")
_LIBRARY_GLOBS = ("python*/site-packages", "python*/dist-packages", "node_modules")
_MAX_INSTALLATION_DEPTH = 4  # as in ~/.nvm/versions/node/v26.0.0/lib
_LEAF_NAMES = frozenset({"bin", "sbin", "shims", "include", "share", "src", "libexec"})
_METADATA_SUFFIXES = (".dist-info", ".egg-info")


class InstalledPackages:
    """The Python and Node.js packages under the directories `roots`, and in the directories `python_path`."""

    def __init__(self, roots: Iterable[Path], python_path: Iterable[Path] = ()) -> None:
        directories = {Path(os.path.realpath(path)) for root in roots for path in _find_package_directories(root)}
        self._node_directories = {directory for directory in directories if directory.name == "node_modules"}
        self._python_directories = directories.union(python_path) - self._node_directories

    def plan_replacements(self, packages: OwnPackages, root: Path) -> dict[Path, dict[str, Replacement]]:
        """Return, by real directory, the entries to replace so that `packages` load from their sources in `root`."""
        plan = {
            directory: dict(_plan_python_replacements(directory, packages, root))
            for directory in self._python_directories
        }
        for directory in self._node_directories:
            plan[directory] = {name: None for name in _list_names(directory) if name in CACHE_NAMES}
        for name, source in packages.node_packages.items():
            for path in self._node_packages.get(name, ()):
                plan.setdefault(path.parent, {})[path.name] = root / source
        return {directory: entries for directory, entries in plan.items() if entries}

    @cached_property
    def _node_packages(self) -> Mapping[str, list[Path]]:
        """The directories of each package name, at any depth. A symlink leads to one of them or into the project."""
        packages, pending = defaultdict(list), [(str(directory), "") for directory in self._node_directories]
        for directory, scope in pending:  # the list grows during the iteration
            with suppress(OSError), os.scandir(directory) as entries:
                for entry in (entry for entry in entries if entry.is_dir(follow_symlinks=False)):
                    if entry.name.startswith("@") and "@" not in entry.name[1:]:
                        pending.append((entry.path, f"{entry.name}/"))
                    elif entry.name in (".pnpm", ".bun", "node_modules"):
                        pending.append((entry.path, ""))
                    else:
                        packages[scope + entry.name].append(Path(entry.path))
                        pending.append((f"{entry.path}/node_modules", ""))
        return packages


def find_published_sources(packages: OwnPackages, environment: Mapping[str, str]) -> Iterator[Path]:
    """Yield the downloads of `packages` in Go's module cache and in Cargo's registry."""
    for cache in filter(None, [Path.home() / "go/pkg/mod", environment.get("GOMODCACHE")]):
        for module in packages.go_modules:
            escaped = glob.escape(re.sub("[A-Z]", lambda match: f"!{match[0].lower()}", re.sub(r"/v\d+$", "", module)))
            for pattern in (f"{escaped}@*", f"{escaped}/v[0-9]*@*", f"cache/download/{escaped}", "cache/vcs"):
                yield from Path(cache).glob(pattern)
    for cargo_home in filter(None, [Path.home() / ".cargo", environment.get("CARGO_HOME")]):
        for crate in packages.crates:
            yield from Path(cargo_home).glob(f"registry/*/*/{glob.escape(crate)}-[0-9]*")


def _find_package_directories(directory: Path, depth: int = _MAX_INSTALLATION_DEPTH) -> Iterator[Path]:
    if directory.name in (*_PYTHON_DIRECTORY_NAMES, "node_modules"):
        yield directory
    elif directory.name in ("lib", "lib64"):
        yield from (path for pattern in _LIBRARY_GLOBS for path in directory.glob(pattern))
    elif depth and directory.name not in _LEAF_NAMES:
        for name in _list_names(directory):
            yield from _find_package_directories(directory / name, depth - 1)


def _plan_python_replacements(directory: Path, packages: OwnPackages, root: Path) -> Iterator[tuple[str, Replacement]]:
    names = _list_names(directory)
    distributions = {name: PathDistribution(directory / name) for name in names if name.endswith(_METADATA_SUFFIXES)}
    own_names = {name for name in distributions if _parse_distribution_name(name) in packages.python_distributions}
    modules = packages.python_modules.keys() & names
    if modules and packages.python_distributions:  # a dependency may have the name of a directory in the project
        modules -= _list_top_level_names(distributions[name] for name in distributions.keys() - own_names)
    own_entries = _list_top_level_names(distributions[name] for name in own_names).intersection(names)
    for name in own_entries - own_names:
        if not _is_editable_file(name):
            yield name, None
    for name in modules:
        yield name, root / packages.python_modules[name]
        if name.endswith(".py"):
            yield "__pycache__", None
    for name in own_names:
        source = root / packages.python_distributions[_parse_distribution_name(name)]
        yield from _redirect_editable_install(distributions[name], directory, source)
        for file_name in ("METADATA", "PKG-INFO"):
            if text := distributions[name].read_text(file_name):  # the README follows the headers
                yield f"{name}/{file_name}", text.partition("\n\n")[0].encode() + b"\n"


def _redirect_editable_install(
    distribution: PathDistribution, directory: Path, source: Path
) -> Iterator[tuple[str, bytes]]:
    """Yield new content for the files in `directory` that import `distribution` from a checkout other than `source`.

    That is the case for a virtual environment that git worktrees share, and on a cluster's worker.
    """
    with suppress(OSError, ValueError):  # ValueError if it was not installed from a local directory
        checkout = Path.from_uri(getattr(distribution.origin, "url", ""))
        for name in filter(_is_editable_file, _list_top_level_names([distribution])):
            if checkout != source and (directory / name).is_file():
                yield name, (directory / name).read_bytes().replace(bytes(checkout), bytes(source))


def _is_editable_file(name: str) -> bool:
    return name.endswith((".pth", ".egg-link")) or "editable" in name


def _list_top_level_names(distributions: Iterable[PathDistribution]) -> set[str]:
    records = (distribution.read_text("RECORD") or "" for distribution in distributions)
    return {re.split("[/,]", line, maxsplit=1)[0] for record in records for line in record.splitlines()}


def _parse_distribution_name(metadata_name: str) -> str:
    return normalize_distribution_name(metadata_name.rpartition(".")[0].partition("-")[0])


def _list_names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)  # noqa: PTH208
    except OSError:
        return []
