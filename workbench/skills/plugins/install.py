"""Installs a plugin by copying its files, and removes one. None of its code runs."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.config.installed_plugins import iter_own_plugins
from workbench.config.plugin import INSTALLED_MANIFEST_FILE, Plugin, get_plugins_directory
from workbench.policy.secrets import is_secret
from workbench.skills.install import MAX_PACKAGE_BYTES, copy_files
from workbench.skills.plugins.marketplace import SOURCE_KEY
from workbench.skills.skill import SkillError

MAX_PLUGIN_FILES = 20_000

_IGNORED_NAMES = (".git", ".venv", "__pycache__", INSTALLED_MANIFEST_FILE)


class PluginPackage(NamedTuple):
    """A plugin and what installing it copies. Keys and names are paths relative to its root."""

    plugin: Plugin
    files: dict[str, Path]
    links: dict[str, str]  # the relative target of each symlink that stays inside the plugin
    excluded_names: list[str]  # other symlinks, secret files and special files
    is_update: bool


def build_package(plugin: Plugin) -> PluginPackage:
    """Return the package of `plugin`. Raise `SkillError` if it is too large or another source has its name."""
    installed = next((other for other in iter_own_plugins() if other.name.casefold() == plugin.name.casefold()), None)
    if installed and (installed.name, installed.get_text(SOURCE_KEY)) != (plugin.name, plugin.get_text(SOURCE_KEY)):
        raise SkillError(f"A plugin from another source has this name. Run `omd-tui plugins remove {installed.name}`.")
    package, size_bytes = PluginPackage(plugin, {}, {}, [], is_update=bool(installed)), 0
    for path in _walk_files(plugin.root):
        name, target = path.relative_to(plugin.root).as_posix(), Path(os.path.realpath(path))
        if not target.is_relative_to(plugin.root) or is_secret(target):
            package.excluded_names.append(name)
        elif path.is_symlink():
            package.links[name] = os.path.relpath(target, path.parent)
        elif path.is_file():
            package.files[name] = path
            size_bytes += path.stat().st_size
        else:
            package.excluded_names.append(name)
        if size_bytes > MAX_PACKAGE_BYTES or len(package.files) + len(package.links) > MAX_PLUGIN_FILES:
            raise SkillError(f"It is over {MAX_PACKAGE_BYTES >> 20} MB or {MAX_PLUGIN_FILES:,} files.")
    return package


def install_package(package: PluginPackage) -> None:
    """Copy `package` into the plugins directory. An earlier version is replaced only after the copy is complete."""
    target = get_plugins_directory() / package.plugin.name
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".installing-", dir=target.parent) as temp_directory:
            staged = Path(temp_directory, "new")
            staged.mkdir()
            copy_files(package.files, staged)
            (staged / INSTALLED_MANIFEST_FILE).write_text(json.dumps(package.plugin.manifest, indent=2), "ascii")
            for name, link_target in package.links.items():
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).symlink_to(link_target)
            if package.is_update:
                target.rename(Path(temp_directory, "old"))
            staged.rename(target)
    except OSError as error:
        raise SkillError(f"Cannot install into {target}: {error}.") from None


def remove_plugin(plugin: Plugin) -> None:
    """Delete the files and the data of `plugin`. If its directory is a symlink, only that link is deleted."""
    if plugin.origin != "omd-tui":
        raise SkillError(
            f"{plugin.name} belongs to {plugin.origin}, whose files omd-tui never changes. "
            f"`omd-tui plugins disable {plugin.name}` turns it off in this project."
        )
    directory = get_plugins_directory() / plugin.name
    try:
        with tempfile.TemporaryDirectory(prefix=".removing-", dir=directory.parent) as temp_directory:
            directory.rename(Path(temp_directory, plugin.name))
    except OSError as error:
        raise SkillError(f"Cannot remove {directory}: {error.strerror}.") from None
    shutil.rmtree(plugin.data_directory, ignore_errors=True)


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield every path under `root` that is not a directory. Symlinks are not followed."""
    for parent, directory_names, file_names in root.walk():
        directory_names[:] = sorted(name for name in directory_names if name not in _IGNORED_NAMES)
        yield from (parent / name for name in sorted(file_names) if name not in _IGNORED_NAMES)
