"""Reads the permission mode in Claude Code's settings."""

from collections.abc import Iterator
from pathlib import Path

from workbench.config.claude_settings import read_claude_settings
from workbench.config.consent import Consent
from workbench.config.settings_file import read_entries
from workbench.config.setup_items import SetupItem
from workbench.config.values import SettingValue
from workbench.core.approval import PermissionMode
from workbench.system.paths import get_config_path

_MODES = {"plan": PermissionMode.PLAN, "default": PermissionMode.ASK, "acceptedits": PermissionMode.EDITS}


def load_imported_mode(root: Path) -> list[SettingValue]:
    """Return a settings layer with the mode that applies to the workspace `root`, if there is one."""
    items = [item for item in list_mode_items(root) if Consent(root).allows(item)]
    return [SettingValue(("mode",), _MODES[item.name.lower()], str(item.file)) for item in items[:1]]


def list_mode_items(root: Path) -> Iterator[SetupItem]:
    """Yield each `defaultMode`, highest precedence first. One that asks less than the user's own needs consent."""
    items = [
        SetupItem("permission mode", document.file, document.scope, str(name))
        for document in read_claude_settings(root)
        if (name := document.get_value("permissions", "defaultMode"))
    ]
    if not items:
        return
    own_mode = next((entry.value for entry in read_entries(get_config_path()) if entry.key == ("mode",)), None)
    home_modes = (_MODES.get(item.name.lower()) for item in items if item.scope == "user")
    order = list(PermissionMode)
    baseline = own_mode or (PermissionMode.PLAN if PermissionMode.PLAN in home_modes else PermissionMode.ASK)
    for item in items:
        if not (mode := _MODES.get(item.name.lower())):
            yield item._replace(problem="no mode here is equivalent; the nearest is auto, which uses the sandbox")
        elif own_mode and item.scope == "user":
            yield item._replace(problem="your own `mode` setting replaces it")
        elif order.index(mode) > order.index(baseline):
            yield item._replace(effect=f"starts in {mode} mode")
        else:
            yield item._replace(note=f"{mode} mode")
