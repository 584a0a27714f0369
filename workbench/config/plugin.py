"""The `Plugin` type: a directory of skills, commands, subagents, hooks and MCP servers."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workbench.config.documents import SettingsDocument, load_document
from workbench.config.setup_items import Scope, SetupItem
from workbench.system.file_io import get_file_version
from workbench.system.paths import get_config_directory

type PluginOrigin = Literal["omd-tui", "Claude Code", "Codex"]
type ComponentKey = Literal["skills", "commands", "agents", "hooks", "mcpServers"]  # as in a manifest

MANIFEST_FILES = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")
MARKETPLACE_FILES = (".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json")
INSTALLED_MANIFEST_FILE = ".omd-plugin.json"  # written by `plugins add`: the manifest, and its source
NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
DEFAULT_PATHS: dict[ComponentKey, str] = {
    "skills": "skills",
    "commands": "commands",
    "agents": "agents",
    "hooks": "hooks/hooks.json",
    "mcpServers": ".mcp.json",
}
_REPLACING_KEYS = ("commands", "agents")  # a manifest's paths replace the default; for other keys they add to it
_ROOT_VARIABLE_PATTERN = re.compile(r"\$\{(?:CLAUDE_)?PLUGIN_ROOT\}")


class Plugin(NamedTuple):
    name: str
    root: Path  # resolved
    origin: PluginOrigin
    scope: Scope  # of the consent that its hooks and servers need
    manifest_file: Path
    manifest: Mapping[str, Any] = {}
    is_enabled: bool = True
    problem: str = ""  # why none of it can be used
    waiting_item: SetupItem | None = None  # the project's setting that enables it, until the user trusts that

    @property
    def data_directory(self) -> Path:
        """The directory for the state of its programs. It may not exist yet."""
        return get_plugins_directory() / ".data" / self.name

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that its hooks and servers expect."""
        values = {"PLUGIN_ROOT": str(self.root), "PLUGIN_DATA": str(self.data_directory)}
        return values | {f"CLAUDE_{name}": value for name, value in values.items()}

    def get_text(self, key: str) -> str:
        """Return the manifest's string at `key`, or ""."""
        return value if isinstance(value := self.manifest.get(key), str) else ""

    def expand_root(self, text: str) -> str:
        """Replace `${CLAUDE_PLUGIN_ROOT}` in `text`."""
        return _ROOT_VARIABLE_PATTERN.sub(lambda _: str(self.root), text)

    def contains_path(self, path: Path) -> bool:
        return _is_inside(path, self.root)

    def list_paths(self, key: ComponentKey) -> list[Path]:
        """Return the existing files and directories of the component `key` that are inside the plugin."""
        declared = [value for value in self._list_declared_values(key) if isinstance(value, str)]
        # A marketplace entry can make several plugins of one directory, each with some of its skills.
        is_replaced = key in _REPLACING_KEYS or (key == "skills" and self.manifest.get("strict") is False)
        # In Codex, `"hooks": {}` suppresses the hooks that the plugin has for Claude Code.
        is_suppressed = key == "hooks" and self.origin == "Codex" and self.manifest.get(key) is not None
        default_paths = [] if is_suppressed or (declared and is_replaced) else [DEFAULT_PATHS[key]]
        paths = (self.root / name for name in (*default_paths, *declared))
        return list(dict.fromkeys(path for path in paths if self._is_usable_path(path)))

    def read_documents(self, key: Literal["hooks", "mcpServers"]) -> list[SettingsDocument]:
        """Return the files and inline definitions of `key`. Each document has its entries at `values[key]`."""
        inline_documents = [
            SettingsDocument(self.manifest_file, self.scope, value)
            for value in self._list_declared_values(key)
            if value and isinstance(value, dict)
        ]
        documents = [
            *filter(None, (load_document(path, self.scope) for path in self.list_paths(key))),
            *inline_documents,
        ]
        return [document._replace(values={key: document.values.get(key, document.values)}) for document in documents]

    def iter_path_problems(self) -> Iterator[str]:
        """Yield a reason for each path or manifest value that `list_paths` and `read_documents` leave out."""
        for key, default_path in DEFAULT_PATHS.items():
            default_paths = [default_path] if os.path.lexists(self.root / default_path) else []
            for value in [*default_paths, *self._list_declared_values(key)]:
                if not isinstance(value, str):
                    if not (isinstance(value, dict) and key in ("hooks", "mcpServers")):
                        yield f"`{key}` must be a path or a list of paths"
                elif not self._is_usable_path(self.root / value):
                    yield f"the `{key}` path {value!r} is missing or outside the plugin"

    def _is_usable_path(self, path: Path) -> bool:
        return os.path.exists(path) and self.contains_path(path)

    def _list_declared_values(self, key: ComponentKey) -> list[Any]:
        value = self.manifest.get(key)
        return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def get_plugins_directory() -> Path:
    return get_config_directory() / "plugins"


def find_document(directory: Path, names: tuple[str, ...]) -> SettingsDocument | None:
    """Return the first of the JSON files `names` that exists inside the resolved `directory`."""
    files = (directory / name for name in names if os.path.exists(directory / name))
    inside_files = (file for file in files if _is_inside(file, directory))
    return next((load_document(file, "user") for file in inside_files), None)


def load_plugin(
    name: str, root: Path, origin: PluginOrigin, scope: Scope, manifest_files: tuple[str, ...] = MANIFEST_FILES
) -> Plugin:
    """Return the plugin `name` in the directory `root`, with the first of `manifest_files`. A manifest is optional."""
    versions = tuple(_find_version(f"{root}/{file}") for file in (".", *manifest_files))
    return _load_version(name, root, origin, scope, manifest_files, versions)


def _find_version(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        return get_file_version(os.stat(path))  # noqa: PTH116 (Path is slow)
    return None


@lru_cache(maxsize=1024)
def _load_version(
    name: str, root: Path, origin: PluginOrigin, scope: Scope, manifest_files: tuple[str, ...], _versions: object
) -> Plugin:
    """Load the plugin once for each `_versions`, because every kind of part lists the plugins at launch."""
    root = Path(os.path.realpath(root))
    plugin = Plugin(name, root, origin, scope, root / manifest_files[0])
    if document := find_document(root, manifest_files):
        return plugin._replace(manifest_file=document.file, manifest=document.values, problem=document.problem)
    return plugin if os.path.isdir(root) else plugin._replace(problem=f"its directory {root} is missing")


def list_marketplace_entries(document: SettingsDocument | None) -> list[Any]:
    entries = document.get_value("plugins") if document else None
    return entries if isinstance(entries, list) else []


def _is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` resolves into the resolved `directory`. Only the components below that are examined."""
    text, prefix = str(path), f"{directory}{os.sep}"
    if "\0" in text:
        return False
    names = text.removeprefix(prefix).split(os.sep)  # noqa: PTH206 (Path is slow)
    if text.startswith(prefix) and os.pardir not in names:
        subpaths = accumulate(names, lambda parent, name: f"{parent}{os.sep}{name}", initial=str(directory))
        if not any(map(os.path.islink, subpaths)):
            return True
    return Path(os.path.realpath(path)).is_relative_to(directory)
