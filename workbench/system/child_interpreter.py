"""Runs a function of this package in a new interpreter that skips `site`, so that it starts quickly."""

import os
import sys
from pathlib import Path

_PACKAGE_PARENT = Path(__file__).parents[__name__.count(".")]


def build_interpreter_arguments(module: str, function: str, *arguments: str) -> list[str]:
    """Return the argv of a process that calls `function` of `module` with `arguments`."""
    script = f"import sys; sys.path += sys.argv[1].split(':'); import {module} as m; m.{function}(*sys.argv[2:])"
    import_path = ":".join([str(_PACKAGE_PARENT), *filter(os.path.isabs, sys.path)])
    return [sys.executable, "-I", "-S", "-c", script, import_path, *arguments]


def get_loader_variables() -> dict[str, str]:
    """Return the only environment variables that such a process needs."""
    return {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
