"""Finds the packages that a snapshot defines, by the names under which package managers install them."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec import Struct

from workbench.workspace.copies.base_snapshot import BaseSnapshot

_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCE_DIRECTORIES = (".", "lib", "python", "src")
# A manifest below one of these describes a sample or a dependency, whose name may be that of a real dependency.
_FOREIGN_DIRECTORY_PATTERN = re.compile(
    r"(^|/)(tests?|__tests__|fixtures?|testdata|examples?|playground|node_modules|vendor)/"
)
_SETUP_NAME_PATTERN = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""")
_GO_MODULE_PATTERN = re.compile(r'(?m)^module\s+"?([^\s"]+)')


class OwnPackages(Struct):
    """A project's own packages. The paths are those of their sources, relative to the project."""

    python_distributions: dict[str, str] = {}  # by normalized name
    python_modules: dict[str, str] = {}  # by the name of the top-level directory or file
    node_packages: dict[str, str] = {}
    go_modules: set[str] = set()
    crates: set[str] = set()


def find_own_packages(snapshot: BaseSnapshot) -> OwnPackages:
    """Read the manifests among the files of `snapshot`. One that cannot be parsed defines no package."""
    packages, python_roots = OwnPackages(), {PurePosixPath()}
    for path, text in _iter_manifests(snapshot):
        with suppress(ValueError, LookupError, TypeError):
            if path.name in _PYTHON_MANIFESTS:
                python_roots.add(path.parent)
                name = normalize_distribution_name(_parse_python_name(path.name, text))
                packages.python_distributions.setdefault(name, str(path.parent))
            elif path.name == "package.json":
                packages.node_packages.setdefault(json.loads(text)["name"], str(path.parent))
            elif path.name == "go.mod":
                packages.go_modules.add(_GO_MODULE_PATTERN.findall(text)[0])
            else:
                packages.crates.add(tomllib.loads(text)["package"]["name"])
    source_directories = [str(root / name) for root in sorted(python_roots) for name in _SOURCE_DIRECTORIES]
    packages.python_modules = _find_python_modules(snapshot, source_directories)
    return packages


def normalize_distribution_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _iter_manifests(snapshot: BaseSnapshot) -> Iterator[tuple[PurePosixPath, str]]:
    """Yield the path and text of each manifest in `snapshot`, shallowest first."""
    names = (*_PYTHON_MANIFESTS, "package.json", "go.mod", "Cargo.toml")
    paths = [path for path in snapshot.manifest.files if path.rpartition("/")[2] in names]
    for path in sorted(paths, key=lambda path: path.count("/")):
        if not _FOREIGN_DIRECTORY_PATTERN.search(path) and (file := snapshot.read_original_file(path)):
            yield PurePosixPath(path), file.data.decode("utf-8-sig", "replace")


def _parse_python_name(file_name: str, text: str) -> str:
    if file_name != "pyproject.toml":
        return str(_SETUP_NAME_PATTERN.findall(text)[0])
    data = tomllib.loads(text)
    return str((data.get("project") or data["tool"]["poetry"])["name"])


def _find_python_modules(snapshot: BaseSnapshot, source_directories: list[str]) -> dict[str, str]:
    """Return the files and directories directly in `source_directories` that are or contain Python code."""
    files = [path for path in snapshot.manifest.files if path.endswith(".py")]
    modules: dict[str, str] = {}
    for directory in source_directories:
        prefix = "" if directory == "." else f"{directory}/"
        names = {path.removeprefix(prefix).partition("/")[0] for path in files if path.startswith(prefix)}
        modules |= {name: prefix + name for name in names}
    return modules
