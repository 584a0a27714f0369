"""Lists other agents' settings files, and each key in them that no feature reads."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from workbench.config.claude_settings import read_claude_settings
from workbench.config.codex_settings import read_codex_settings
from workbench.config.documents import SettingsDocument
from workbench.config.setup_items import SetupItem

_CLAUDE_KEYS = {
    *("$schema", "env", "claudeMdExcludes", "autoMemoryEnabled", "autoMemoryDirectory"),
    *(f"permissions.{name}" for name in ("allow", "ask", "deny", "additionalDirectories", "defaultMode")),
    *("sandbox.network.allowedDomains", "sandbox.network.deniedDomains"),
    *("hooks", "disableAllHooks", "allowManagedHooksOnly", "enabledPlugins", "extraKnownMarketplaces"),
    *("allowedHttpHookUrls", "enabledMcpjsonServers", "disabledMcpjsonServers", "enableAllProjectMcpServers"),
}
_CODEX_KEYS = {
    *("project_doc_fallback_filenames", "sandbox_workspace_write.writable_roots", "shell_environment_policy.set"),
    *("hooks", "mcp_servers", "plugins", "marketplaces"),
}
_MODEL_PROBLEM = "omd-tui has its own providers and models; see /setup"
_MODE_PROBLEM = "omd-tui has its own modes; see /mode"
_PROBLEMS = {
    **dict.fromkeys(("model", "model_provider", "model_providers", "apiKeyHelper"), _MODEL_PROBLEM),
    **dict.fromkeys(("approval_policy", "sandbox_mode"), _MODE_PROBLEM),
    **dict.fromkeys(("model_reasoning_effort", "effortLevel"), "omd-tui has its own setting; see /effort"),
    **dict.fromkeys(("sandbox.filesystem", "permissions"), "omd-tui has its own sandbox; write a deny rule for a path"),
    "projects": "trust is not imported",
}


def list_settings_items(root: Path) -> Iterator[SetupItem]:
    for documents, read_keys in ((read_claude_settings(root), _CLAUDE_KEYS), (read_codex_settings(root), _CODEX_KEYS)):
        for document in documents:
            yield SetupItem("settings file", document.file, document.scope, problem=document.problem)
            yield from _list_unread_keys(document, document.values, "", read_keys)


def _list_unread_keys(
    document: SettingsDocument, table: Mapping[str, Any], prefix: str, read_keys: set[str]
) -> Iterator[SetupItem]:
    for name, value in table.items():
        if (key := prefix + name) in read_keys:
            continue
        if isinstance(value, dict) and any(other.startswith(f"{key}.") for other in read_keys):
            yield from _list_unread_keys(document, value, f"{key}.", read_keys)
        else:
            yield SetupItem(
                "setting", document.file, document.scope, key, _PROBLEMS.get(key, "omd-tui does not read it")
            )
