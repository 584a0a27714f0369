"""The names by which caches, build output and installed dependencies are recognised."""

import os
from pathlib import Path

DEPENDENCY_NAMES = frozenset({"node_modules", "bower_components", "__pypackages__", ".venv", "site-packages"})
# These contain installed packages if git ignores them.
VENDOR_NAMES = frozenset({"vendor", "deps", "Pods", "bower_components", ".bundle", ".yarn"})
# No project keeps its own files in a directory with one of these names.
TOOL_CACHE_NAMES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
CACHE_NAMES = TOOL_CACHE_NAMES.union(
    """
    .tox .nox .coverage .eslintcache .cache .tmp .vite
    .vite-temp .vitest .parcel-cache .turbo .nyc_output .sass-cache .gradle .import_linter_cache
    """.split()  # noqa: SIM905
)
_CACHE_SUFFIXES = (".pyc", ".tsbuildinfo")
# Directories only, and not inside a dependency directory, where they are the installed packages' code.
BUILD_NAMES = frozenset({"build", "dist", "target", "coverage", "htmlcov", ".next", ".nuxt", ".svelte-kit"})


def is_package_directory(directory: Path | os.DirEntry[str]) -> bool:
    """Return whether `directory` is a `node_modules` directory or a Python virtual environment."""
    return directory.name == "node_modules" or os.path.lexists(f"{os.fspath(directory)}/pyvenv.cfg")


def is_cache_name(name: str, is_directory: bool = False) -> bool:
    """Return whether `name` is that of a tool's cache, as opposed to build output."""
    return name in CACHE_NAMES or (not is_directory and name.endswith(_CACHE_SUFFIXES))


def is_generated_name(name: str, is_directory: bool) -> bool:
    """Return whether `name` is that of a cache or of a build output directory."""
    return is_cache_name(name, is_directory) or (is_directory and name in BUILD_NAMES)
