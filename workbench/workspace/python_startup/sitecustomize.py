"""Redirects imports from the real project to its copy, however an editable install points at the project.

Python imports this module at startup. It uses only the standard library and syntax that Python 3.8 accepts.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any


def relocate_path(path: str) -> str:
    """Return the counterpart of `path` in the copy, or `path` itself if it is outside the real project."""
    project, copy = Path(os.environ["OMD_PROJECT_ROOT"]), Path(os.environ["OMD_COPY_ROOT"])
    resolved = Path(os.path.realpath(path))
    ancestors = [resolved, *resolved.parents]
    return str(copy / resolved.relative_to(project)) if project in ancestors and copy not in ancestors else path


class RelocatingFinder:
    """Handles editable installs that register an import hook instead of a `sys.path` entry."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.has_location and spec.origin:
            location = relocate_path(spec.origin)
            if location != spec.origin:
                return spec_from_file_location(name, location)
        return spec


def run_shadowed_module() -> None:
    """Run the environment's own `sitecustomize`, which this module shadows."""
    search_path = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize", search_path)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if "OMD_COPY_ROOT" in os.environ:
        sys.path[:] = map(relocate_path, sys.path)
        sys.meta_path.insert(0, RelocatingFinder())
    run_shadowed_module()
