"""The language servers that are detected without configuration."""

import os
import shlex
import shutil
from pathlib import Path

_PYTHON_EXTENSIONS = (".py", ".pyi")
LANGUAGE_IDS = {
    **dict.fromkeys(_PYTHON_EXTENSIONS, "python"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    **dict.fromkeys([".js", ".mjs", ".cjs"], "javascript"),
    **dict.fromkeys([".cc", ".cxx", ".hpp", ".h"], "cpp"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
    ".rs": "rust",
}  # any other language's id is its file extension
_DEFAULT_SERVERS = {
    "pyright": (["basedpyright-langserver --stdio", "pyright-langserver --stdio"], _PYTHON_EXTENSIONS),
    "ruff": (["ruff server"], _PYTHON_EXTENSIONS),
    "typescript": (
        ["typescript-language-server --stdio"],
        (".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx"),
    ),
    "gopls": (["gopls"], (".go",)),
    "rust-analyzer": (["rust-analyzer"], (".rs",)),
    "clangd": (["clangd --background-index=false"], (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp")),
}
DEFAULT_SERVER_NAMES = tuple(_DEFAULT_SERVERS)
STATIC_SERVER_NAMES = ("ruff", "clangd")  # these run no build script, plugin or interpreter of the project


def build_search_path(root: Path) -> str:
    """Return a PATH that starts with the virtual environments and `node_modules` programs under `root`."""
    project_directories = [str(root / directory) for directory in (".venv/bin", "venv/bin", "node_modules/.bin")]
    return os.pathsep.join([*project_directories, *os.get_exec_path()])


def get_file_extensions(name: str) -> tuple[str, ...]:
    return _DEFAULT_SERVERS[name][1] if name in _DEFAULT_SERVERS else ()


def find_installed_command(name: str, root: Path) -> str:
    """Return the first installed command for the default server `name`, or ""."""
    commands = _DEFAULT_SERVERS[name][0] if name in _DEFAULT_SERVERS else []
    return next(
        (command for command in commands if shutil.which(shlex.split(command)[0], path=build_search_path(root))), ""
    )
