"""The paths of the application's config, data and cache directories."""

import hashlib
import os
from pathlib import Path

lazy from platformdirs import user_cache_path, user_config_path, user_data_path

from workbench.core.errors import ConfigError
from workbench.system.repository import to_main_directory

APP_NAME = "omd-tui"


def get_config_directory() -> Path:
    if home := _get_omd_home():
        return home
    return user_config_path(APP_NAME, appauthor=False)


def get_cache_directory() -> Path:
    return home / "cache" if (home := _get_omd_home()) else user_cache_path(APP_NAME)


def get_config_path() -> Path:
    return get_config_directory() / "config.yaml"


def get_claude_directory() -> Path:
    return Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")).resolve()


def get_codex_directory() -> Path:
    return Path(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")).resolve()


def list_relocated_logins() -> list[Path]:
    """Return the login files of other agents whose directories are not at their default paths."""
    claude_files = [get_claude_directory() / name for name in (".credentials.json", ".claude.json")]
    logins = {"CLAUDE_CONFIG_DIR": claude_files, "CODEX_HOME": [get_codex_directory() / "auth.json"]}
    return [file for variable, files in logins.items() if os.environ.get(variable) for file in files]


def get_home_confirmation_path() -> Path:
    """Return the file that exists once the user has confirmed other agents' home settings."""
    return _get_data_path() / "home-settings-confirmed"


def get_project_config_path(root: Path) -> Path:
    return find_project_file(root, ".omd/config.yaml")


def is_agent_login(path: Path) -> bool:
    """Return whether `path` resolves to the file that has the credentials of Claude Code or Codex."""
    if path.name.lower() not in (".credentials.json", "auth.json") and not os.path.islink(path):
        return False  # this avoids resolving three paths for each file of each plugin
    logins = (get_claude_directory() / ".credentials.json", get_codex_directory() / "auth.json")
    return os.path.realpath(path) in map(os.path.realpath, logins)


def find_project_file(root: Path, name: str) -> Path:
    """Return the path of the project's settings file or directory `name`, which need not exist.

    A linked worktree uses the main checkout's, unless another program created the worktree and it has its own.
    """
    if os.path.exists(root / name):
        return to_project_root(root) / name
    return to_main_directory(root) / name


def to_project_root(root: Path) -> Path:
    """Return the main checkout's directory if `root` is in a worktree that omd-tui created, and otherwise `root`."""
    return to_main_directory(root) if root.is_relative_to(_get_worktrees_path()) else root


def get_worktrees_directory(main_root: Path) -> Path:
    """Return the parent of the worktrees that omd-tui creates for the repository at `main_root`."""
    return _get_worktrees_path() / _build_project_slug(main_root)


def ensure_data_directory(*parts: str) -> Path:
    """Create and return the data directory, or its subdirectory `parts`, with mode 0700."""
    base = _get_data_path()
    directory = base.joinpath(*parts)
    try:
        base.mkdir(mode=0o700, parents=True, exist_ok=True)
        if base.stat().st_mode & 0o077:  # on macOS it is also the config directory, which the user may have created
            base.chmod(0o700)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot use {directory}: {error.strerror}. Set OMD_HOME to a writable directory.") from None
    return directory


def list_private_directories() -> list[Path]:
    """Return the config and data directories, which tools, worktrees and checkpoints must not read.

    They contain keys, trust decisions and other projects' conversations.
    """
    return [get_config_directory(), ensure_data_directory()]


def ensure_project_data_directory(root: Path) -> Path:
    return ensure_data_directory("projects", _build_project_slug(root))


def get_project_state_path(root: Path) -> Path:
    """Return the path of the state file for project `root`, without creating anything."""
    return _get_data_path() / "projects" / _build_project_slug(root) / "state.json"


def _build_project_slug(root: Path) -> str:
    real_path = root.resolve()
    return f"{real_path.name[:40]}-{hashlib.sha256(os.fsencode(real_path)).hexdigest()[:16]}"


def _get_worktrees_path() -> Path:
    return _get_data_path().resolve() / "worktrees"


def _get_data_path() -> Path:
    if home := _get_omd_home():
        return home / "data"
    return user_data_path(APP_NAME, appauthor=False)


def _get_omd_home() -> Path | None:
    home = os.environ.get("OMD_HOME")
    return Path(home).expanduser().resolve() if home else None


def find_extra_directory_problem(directory: Path, root: Path) -> str:
    """Return why the resolved `directory` cannot join the workspace `root`, as a predicate, or ""."""
    if not os.path.isdir(directory):
        return "is not a directory"
    if directory in root.parents:
        return "contains the project"
    return (
        "contains your home directory" if directory != root and Path.home().resolve().is_relative_to(directory) else ""
    )


def resolve_project_directory(name: str) -> Path:
    """Resolve the user-supplied `name` to an existing directory, or raise ConfigError."""
    try:
        directory = Path(name).expanduser().resolve(strict=True)
    except OSError, RuntimeError:  # `expanduser` raises the latter for an unknown user
        raise ConfigError(f"There is no directory {name}.") from None
    if not directory.is_dir():
        raise ConfigError(f"{name} is not a directory.")
    return directory
