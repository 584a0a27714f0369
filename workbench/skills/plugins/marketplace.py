"""Reads the plugins that a source offers: the entries of a marketplace, or the one plugin that it is."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workbench.config.installed_plugins import find_claude_marketplace, iter_own_plugins
from workbench.config.plugin import (
    DEFAULT_PATHS,
    MARKETPLACE_FILES,
    NAME_PATTERN,
    Plugin,
    find_document,
    list_marketplace_entries,
    load_plugin,
)
from workbench.skills.skill import SKILL_FILE, SkillError
from workbench.skills.source import GIT_URL_PATTERN, open_source

MAX_PLUGINS = 1_000  # in one marketplace
SOURCE_KEY, MARKETPLACE_KEY = "omdSource", "omdMarketplace"  # added to an installed plugin's manifest

_GITHUB_REPOSITORY_PATTERN = re.compile(r"\w[\w-]*/[\w.-]+")
_COMMIT_PATTERN = re.compile(r"([0-9a-fA-F]{7,64})?")


class PluginSource:
    """The plugins that `text` offers. Its clones exist until `stack` is closed.

    `text` is a directory, a git URL, a GitHub OWNER/REPOSITORY, or the name of a marketplace that is already in use.
    """

    def __init__(self, text: str, base_directory: Path, stack: ExitStack) -> None:
        self._stack = stack
        self.location = _resolve_location(text, base_directory)
        url, _, ref = self.location.partition("#") if self._is_url else (self.location, "", "")
        tree = stack.enter_context(open_source(url, base_directory, ref))
        self._directory = tree.directory.resolve()
        self._marketplace = find_document(self._directory, MARKETPLACE_FILES)
        self.entries = dict(self._iter_entries())

    @property
    def _is_url(self) -> bool:
        return bool(GIT_URL_PATTERN.fullmatch(self.location))

    def fetch_plugin(self, name: str) -> Plugin:
        """Return the plugin of the entry `name`, with the entry merged into its manifest. Raise `SkillError`."""
        if not NAME_PATTERN.fullmatch(name):
            raise SkillError("Its name must be at most 64 letters, digits, dots, hyphens and underscores.")
        entry = self.entries[name]
        plugin = load_plugin(name, self._fetch_directory(entry.get("source")), "omd-tui", "project")
        if plugin.problem:
            raise SkillError(f"{plugin.manifest_file.name}: {plugin.problem}.")
        manifest = {**entry, **plugin.manifest, SOURCE_KEY: self.location, MARKETPLACE_KEY: self._get_value("name")}
        if plugin.root == self._directory and "skills" in entry:  # the marketplace's plugins share `skills`
            manifest |= {"skills": entry["skills"], "strict": False}
        return plugin._replace(manifest=manifest)

    def _get_value(self, *key: str) -> str:
        value = self._marketplace.get_value(*key) if self._marketplace else None
        return value if isinstance(value, str) else ""

    def _iter_entries(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        if not self._marketplace:
            yield self._read_plugin_name(), {"source": "./"}
            return
        if self._marketplace.problem:
            raise SkillError(f"Cannot read {self._marketplace.file.name}: {self._marketplace.problem}.")
        entries = list_marketplace_entries(self._marketplace)
        if not 0 < len(entries) <= MAX_PLUGINS:
            raise SkillError(f"{self._marketplace.file.name} must list from 1 to {MAX_PLUGINS:,} `plugins`.")
        names = set()
        for number, value in enumerate(entries, 1):
            entry = value if isinstance(value, dict) else {}
            name = entry.get("name")
            # A label with a space is not a valid name, so `fetch_plugin` reports that entry.
            name = name if isinstance(name, str) and name.casefold() not in names else f"entry {number}"
            names.add(name.casefold())
            yield name, entry

    def _read_plugin_name(self) -> str:
        plugin = load_plugin(self._directory.name, self._directory, "omd-tui", "project")
        has_component = any(os.path.exists(plugin.root / path) for path in (*DEFAULT_PATHS.values(), SKILL_FILE))
        if not (has_component or os.path.exists(plugin.manifest_file)):
            raise SkillError(f"{self.location} is neither a plugin nor a marketplace.")
        return plugin.get_text("name") or plugin.name

    def _fetch_directory(self, source: Any) -> Path:
        match source:
            case str(path) | {"source": "local", "path": str(path)}:
                prefix = "" if path.startswith(".") else self._get_value("metadata", "pluginRoot")
                return _resolve_subdirectory(self._directory, os.path.join(prefix, path))  # noqa: PTH118
            case {"source": "url", "url": str(path)} if path.startswith("."):
                return _resolve_subdirectory(self._directory, path)
            case {"source": "github", "repo": str(url)} | {"source": "url" | "git" | "git-subdir", "url": str(url)}:
                return self._clone_entry(_expand_github_name(url), source)
            case {"source": "npm" | "pip" | "archive" | "command" as kind}:
                raise SkillError(f"Its source type, {kind}, is not supported. Add it from its directory or repository.")
        raise SkillError("It has no valid `source`.")

    def _clone_entry(self, url: str, source: Mapping[str, Any]) -> Path:
        ref, commit, path = (str(source.get(key) or "") for key in ("ref", "sha", "path"))
        if "\0" in url + ref or not (GIT_URL_PATTERN.fullmatch(url) and _COMMIT_PATTERN.fullmatch(commit)):
            raise SkillError("Its source needs a git URL, and `sha` must be a commit id.")
        if url.startswith("file:") and self._is_url and not self.location.startswith("file:"):
            raise SkillError("A remote marketplace cannot install from this computer's files.")
        tree = self._stack.enter_context(open_source(url, self._directory, ref, commit))
        return _resolve_subdirectory(tree.directory.resolve(), path)


def split_plugin_name(text: str, base_directory: Path) -> tuple[str, str]:
    """Return the name and the source in `text`, which is SOURCE or NAME@SOURCE. The name may be empty."""
    name, _, source = text.partition("@")
    is_scp_url = GIT_URL_PATTERN.fullmatch(text) and not GIT_URL_PATTERN.fullmatch(source)
    if source and NAME_PATTERN.fullmatch(name) and not (is_scp_url or os.path.exists(base_directory / text)):
        return name, source
    return "", text


def _resolve_location(text: str, base_directory: Path) -> str:
    """Return the URL or the absolute path that `text` refers to."""
    if text and os.path.exists(path := base_directory / os.path.expanduser(text)):
        file_roots = (path.parents[name.count("/")] for name in MARKETPLACE_FILES if path.match(name))
        return os.path.realpath(next(file_roots, path))
    if not NAME_PATTERN.fullmatch(text):
        return _expand_github_name(text)
    for plugin in iter_own_plugins():
        if plugin.get_text(MARKETPLACE_KEY) == text:
            return plugin.get_text(SOURCE_KEY)
    return find_claude_marketplace(text) or text


def _expand_github_name(text: str) -> str:
    return f"https://github.com/{text}" if _GITHUB_REPOSITORY_PATTERN.fullmatch(text) else text


def _resolve_subdirectory(parent: Path, name: str) -> Path:
    if not (os.path.isdir(parent / name) and (directory := (parent / name).resolve()).is_relative_to(parent)):
        raise SkillError(f"Its source {name!r} is not a directory inside the repository.")
    return directory
