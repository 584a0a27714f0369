"""The directories outside the home directory that a trial must not see, and the toolchains in them that it needs."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.workspace.sandbox.linux.home import list_executable_paths

# The top-level directories that hold the system. Every other one, such as /srv, /mnt or /home, is emptied.
_SYSTEM_NAMES = frozenset(
    "bin boot dev etc gnu lib lib32 lib64 libx32 nix opt proc run sbin snap sys tmp usr var".split()  # noqa: SIM905
)
_PROJECT_PARENTS = ("/var/www", "/var/home", "/var/mnt", "/var/srv", "/run/media", "/usr/local/src")
# A hermetic sandbox also empties these, and shows only the toolchains in them.
OPTIONAL_SYSTEM_DIRECTORIES = ("/opt", "/usr/src", "/var")
_SYSTEM_PARENTS = frozenset({"/", "/usr", "/usr/local", "/usr/lib", "/usr/share", "/var", "/var/lib", "/etc", "/run"})
_TOOLCHAIN_VARIABLES = """
    ANDROID_HOME ANDROID_SDK_ROOT ASDF_DATA_DIR ASDF_DIR CARGO_HOME CONDA_PREFIX CPATH CUDA_HOME CURL_CA_BUNDLE
    DOTNET_ROOT GEM_HOME GEM_PATH GIT_CONFIG_GLOBAL GIT_EXEC_PATH GIT_SSL_CAINFO GOMODCACHE GOROOT GRADLE_HOME
    HOMEBREW_PREFIX JAVA_HOME LD_LIBRARY_PATH LIBRARY_PATH MAVEN_HOME MISE_DATA_DIR NODE_EXTRA_CA_CERTS NODE_PATH
    NVM_DIR PIP_CERT PIP_CONFIG_FILE PKG_CONFIG_PATH PLAYWRIGHT_BROWSERS_PATH PYENV_ROOT PYTHONHOME PYTHONPATH
    RBENV_ROOT REQUESTS_CA_BUNDLE RUSTUP_HOME SSL_CERT_DIR SSL_CERT_FILE UV_PYTHON_INSTALL_DIR VIRTUAL_ENV VOLTA_HOME
""".split()  # noqa: SIM905


def list_project_directories(workspace_directories: Iterable[Path]) -> list[str]:
    """Return the directories that may hold other projects: all but the system's, and those around the workspace."""
    top_level_paths = (str(path) for path in Path("/").iterdir() if path.name not in _SYSTEM_NAMES)
    parents = {str(directory.parent) for directory in workspace_directories if not directory.is_relative_to("/tmp")}
    paths = (*top_level_paths, *_PROJECT_PARENTS, *parents - _SYSTEM_PARENTS)
    return list(filter(is_real_directory, paths))


def is_real_directory(path: str | Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def list_external_toolchains(root: Path, environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the toolchains that `environment`, the symlinks on its PATH and the virtualenv in `root` refer to."""
    yield sys.prefix
    for name in _TOOLCHAIN_VARIABLES:
        for path in filter(os.path.isabs, environment.get(name, "").split(os.pathsep)):
            yield from (os.path.normpath(path), os.path.realpath(path))
    for directory in filter(os.path.isabs, os.get_exec_path(environment)):
        with suppress(OSError):
            yield from _list_symlink_toolchains(directory, Path(directory).stat().st_mtime_ns)
    for interpreter in (root / name / "bin/python" for name in (".venv", "venv")):
        if (target := Path(os.path.realpath(interpreter))).name.startswith("python") and target.is_file():
            yield from list_executable_paths(str(target.parent))


@lru_cache(maxsize=64)
def _list_symlink_toolchains(directory: str, modified_ns: int) -> list[str]:
    """Return the paths that the programs in `directory` need, after symlinks. `modified_ns` is a cache key."""
    with os.scandir(directory) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
    targets = {os.path.realpath(link) for link in links if "/" in os.readlink(link)}  # noqa: PTH115
    parents = {target.rpartition("/")[0] for target in targets if not target.startswith(("/usr/", "/etc/"))}
    parents.add(os.path.realpath(directory))
    return [path for parent in parents for path in list_executable_paths(parent)]
