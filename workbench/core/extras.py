"""Checks for optional dependencies (extras) and builds their install commands."""

import re
import shlex
import sys
from importlib.util import find_spec
lazy from importlib.metadata import distribution

from workbench.core.errors import ConfigError


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # a parent package is missing
        return False


def require_extra(extra: str, module: str) -> None:
    """Raise `ConfigError` with the install command for `extra` if `module` is not installed."""
    if not is_installed(module):
        raise ConfigError(f"This needs the {extra} extra. Run `{build_install_command(extra)}`.")


def build_install_command(extra: str) -> str:
    """Return the pip or uv command that installs the packages of `extra` in the running environment.

    It lists the packages themselves, so it works for an installation from a checkout, a wheel or a git URL.
    """
    metadata = distribution("omd-tui")
    packages = [line.partition(";")[0] for line in metadata.requires or () if re.search(f"extra == .{extra}.$", line)]
    if (metadata.read_text("INSTALLER") or "").strip() == "uv":
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
