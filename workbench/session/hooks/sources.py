"""Finds the hooks in Claude Code's settings, Codex's settings and the enabled plugins."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from workbench.config.claude_settings import read_claude_settings
from workbench.config.codex_settings import list_codex_directories, read_codex_settings
from workbench.config.consent import Consent
from workbench.config.documents import SettingsDocument, load_document
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.setup_items import SetupItem
from workbench.core.text import encode_json
from workbench.session.hooks.hook import Hook, HookProtocol, HttpHandler
from workbench.system.repository import to_main_directory
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.session.hooks.claude_definitions import HookEntry, HookSource, parse_hooks
lazy from workbench.skills.subagents.definition import SubagentDefinition

_URL_LIST_KEY = "allowedHttpHookUrls"
_SUBAGENT_EVENTS = {
    "subagent_start",
    "subagent_stop",
    "tool_proposed",
    "approval_request",
    "after_tool",
    "tool_failure",
}


def list_hook_items(root: Path) -> list[SetupItem]:
    settings, sources = _HookSettings(root), _iter_sources(root)
    return [*settings.items, *(entry.item for source in sources for entry in settings.parse_source(source))]


def load_imported_hooks(root: Path) -> list[Hook]:
    """Return the hooks that the user has consented to for the workspace `root`."""
    settings = _HookSettings(root)
    entries = (entry for source in _iter_sources(root) for entry in settings.parse_source(source))
    return [entry.hook for entry in entries if entry.hook and settings.consent.allows(entry.item)]


def iter_subagent_hooks(root: Path, definitions: Iterable[SubagentDefinition]) -> Iterator[HookEntry]:
    """Yield an entry for each hook of `definitions`, whether or not the user has consented to it."""
    for definition in (definition for definition in definitions if definition.hooks):
        document = SettingsDocument(definition.path, definition.scope, {"hooks": definition.hooks})
        protocol: HookProtocol = "codex" if definition.path.suffix.lower() == ".toml" else "claude"
        source = HookSource(document, protocol, root, {"CLAUDE_PROJECT_DIR": str(root)})
        for item, hook in _HookSettings(root).parse_source(source):
            item = item._replace(name=f"{definition.name} {item.name}", effect=item.effect * definition.needs_consent)
            if hook and "stop" in hook.events:
                hook = replace(hook, event_name="SubagentStop", events=("subagent_stop",))
            if hook and not _SUBAGENT_EVENTS.intersection(hook.events):
                item, hook = item._replace(problem="a subagent does not have this event"), None
            yield HookEntry(item, hook)


class _HookSettings:
    """The settings of Claude Code that turn hooks off in the workspace `root`."""

    def __init__(self, root: Path) -> None:
        self.consent, self._documents = Consent(root), read_claude_settings(root)
        self._disabling_document, self.items = _find_disabling_document(self._documents, self.consent)

    def parse_source(self, source: HookSource) -> Iterator[HookEntry]:
        document = source.document
        if document.problem:
            yield HookEntry(SetupItem("hook", document.file, document.scope, problem=document.problem))
        for entry in parse_hooks(source):
            problem = self._find_restriction(document, entry.hook) if source.protocol == "claude" else ""
            yield HookEntry(entry.item._replace(problem=problem)) if problem else entry

    def _find_restriction(self, document: SettingsDocument, hook: Hook | None) -> str:
        """Return why `hook` of `document` is off, or "". A project's list of URLs is ignored."""
        if self._disabling_document and _is_disabled(document, self._disabling_document):
            return f"{self._disabling_document.file} disables hooks"
        if hook and isinstance(handler := hook.handler, HttpHandler):
            for other in self._documents:
                patterns = other.get_strings(_URL_LIST_KEY)
                is_allowed = any(fnmatchcase(handler.url, pattern) for pattern in patterns)
                if other.scope in ("managed", "user") and _URL_LIST_KEY in other.values and not is_allowed:
                    return f"{_URL_LIST_KEY} in {other.file} does not list its URL"
        return ""


def _iter_sources(root: Path) -> Iterator[HookSource]:
    """Yield the files that define hooks, and those that should but are malformed."""
    settings: dict[HookProtocol, Sequence[SettingsDocument]] = {
        "claude": read_claude_settings(root),
        "codex": read_codex_settings(root),
    }
    for protocol, documents in settings.items():
        yield from (_build_source(root, document, protocol) for document in documents if document.get_value("hooks"))
    for directory, scope in list_codex_directories(root).items():
        if document := load_document(directory / "hooks.json", scope):
            yield _build_source(root, document, "codex")
    for plugin in list_enabled_plugins(root, include_waiting=True):
        variables = {"CLAUDE_PROJECT_DIR": str(root), **plugin.variables}
        protocol = "codex" if plugin.origin == "Codex" else "claude"
        yield from (HookSource(document, protocol, root, variables) for document in plugin.read_documents("hooks"))


def _build_source(root: Path, document: SettingsDocument, protocol: HookProtocol) -> HookSource:
    """Return the source for `document`. A project's hooks run in the directory that has their `.claude` or `.codex`.

    If only the main checkout has the file, its scripts are found there but run in the worktree of `root`.
    """
    if document.scope not in ("project", "local"):
        return HookSource(document, protocol, root, {"CLAUDE_PROJECT_DIR": str(root)})
    owner = document.file.parent.parent
    directories = (path for path in list_project_directories(root) if owner in (path, to_main_directory(path)))
    return HookSource(document, protocol, next(directories, root), {"CLAUDE_PROJECT_DIR": str(owner)})


def _find_disabling_document(
    documents: Sequence[SettingsDocument], consent: Consent
) -> tuple[SettingsDocument | None, list[SetupItem]]:
    """Return the one of `documents` that disables hooks, if any, and an item for each that changes the setting.

    A project's value needs trust, because it could turn off the user's guards.
    """
    disabling_document, items = None, []
    for document in reversed(documents):
        key = "disableAllHooks"
        if document.scope == "managed" and document.get_value(key) is not True:
            key = "allowManagedHooksOnly"
        value = document.get_value(key)
        if value is True or (value is False and disabling_document and key == "disableAllHooks"):
            item = SetupItem("setting", document.file, document.scope, key, value=encode_json(value))
            effect = f"turns Claude Code's hooks {'off' if value else 'on'}" if item.is_from_project else ""
            items.append(item._replace(effect=effect))
            if consent.allows(items[-1]):
                disabling_document = document if value else None
    return disabling_document, items


def _is_disabled(document: SettingsDocument, disabling_document: SettingsDocument) -> bool:
    """Return whether the hooks of `document` are off. Only a managed `disableAllHooks` disables managed hooks."""
    disables_managed = disabling_document.scope == "managed" and disabling_document.get_value("disableAllHooks") is True
    return document.scope != "managed" or disables_managed
