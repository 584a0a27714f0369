"""The parts of the home directory that commands see. Documents and other projects are not among them."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from workbench.workspace.sandbox.linux.launcher.protocol import BindMount, OverlayMount

# Read-only. Credentials inside these are hidden by `SandboxConfig.hidden_paths`.
_TOOLCHAIN_PATHS = """
    .asdf .bun/bin .cabal .cargo/bin .cargo/config .cargo/config.toml .cargo/env .conda .condarc .config/git
    .config/go .config/mise .config/pip .config/uv .deno/bin .dotnet .ghcup .gitconfig .gitignore .gitignore_global
    .goenv .jenv .local/bin .local/lib .local/pipx .local/share/fnm .local/share/gem .local/share/mise
    .local/share/pipx .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .nix-profile .nodenv
    .npmrc .nvm .opam .pip .pixi .pyenv .rbenv .rustup .rvm .sdkman .tool-versions .virtualenvs .volta
    .cache/ms-playwright .cache/pypoetry/virtualenvs anaconda3 go/bin micromamba miniconda3 miniforge3
""".split()  # noqa: SIM905

# Readable and writable, but writes last only for the conversation and never reach the real directories.
_PACKAGE_CACHES = """
    .bun/install .cache/go-build .cache/node .cache/pip .cache/uv .cache/yarn .cargo/git .cargo/registry
    .gradle/caches .gradle/wrapper .local/share/pnpm/store .m2/repository .npm/_cacache .npm/_npx go/pkg
""".split()  # noqa: SIM905
# Builds read their dependencies directly from these. The others can hold a build of the project itself.
_HERMETIC_CACHES = (".cargo/registry", "go/pkg")

_MAX_SYMLINK_DEPTH = 40  # as in Linux
# One of these beside `bin` identifies the whole parent as an installation: conda, Homebrew, Go, a JDK or pyenv.
_INSTALLATION_MARKERS = ("conda-meta", "Cellar", "pkg/tool", "lib/modules", "libexec/pyenv")


def list_toolchain_paths(home: Path, environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the well-known toolchains, and the directories on PATH with the libraries beside them."""
    yield from (f"{home}/{name}" for name in _TOOLCHAIN_PATHS)
    yield sys.base_prefix
    for directory in map(os.path.normpath, filter(os.path.isabs, os.get_exec_path(environment))):
        yield from list_executable_paths(directory)


def list_executable_paths(directory: str) -> Iterator[str]:
    """Yield `directory`, and what its programs load from beside it."""
    yield directory
    prefix, _, name = directory.rpartition("/")
    if name in ("bin", "shims"):
        yield from (f"{prefix}/{sibling}" for sibling in ("lib", "lib64", "libexec", "include", "pyvenv.cfg"))
        if any(os.path.exists(f"{prefix}/{marker}") for marker in _INSTALLATION_MARKERS):
            yield prefix


def list_symlink_chain(path: Path) -> list[Path]:
    """Return `path` and the target of each symlink that it leads through."""
    chain = [path]
    while chain[-1].is_symlink() and len(chain) <= _MAX_SYMLINK_DEPTH:
        chain.append(Path(os.path.normpath(chain[-1].parent / chain[-1].readlink())))
    return chain


def create_package_caches(home: Path, directory: Path, is_hermetic: bool) -> tuple[list[OverlayMount], list[BindMount]]:
    """Create private layers in `directory`. Return the overlays to mount once, and the mounts for each command."""
    overlays, bind_mounts = [], []
    for index, name in enumerate(_HERMETIC_CACHES if is_hermetic else _PACKAGE_CACHES):
        merged = directory / str(index)
        merged.mkdir(parents=True)
        bind_mounts.append(BindMount(str(home / name), str(merged), is_writable=True))
        if os.path.isdir(home / name):
            overlays.append(create_overlay(merged, [home / name], directory / f"{index}-layer"))
    return overlays, bind_mounts


def create_overlay(target: str | Path, lower_directories: list[Path], layer_directory: Path) -> OverlayMount:
    """Create an upper and a work directory in `layer_directory`, and describe the overlay that uses them."""
    upper_directory, work_directory = layer_directory / "upper", layer_directory / "work"
    upper_directory.mkdir(parents=True)
    upper_directory.chmod(lower_directories[-1].stat().st_mode)
    work_directory.mkdir()
    return OverlayMount(str(target), list(map(str, lower_directories)), str(upper_directory), str(work_directory))
