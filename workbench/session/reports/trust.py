"""The report of what trusting a project would allow."""

from pathlib import Path

from workbench.config.setup_items import SetupItem
from workbench.config.trust import select_entries_needing_trust
from workbench.config.values import SettingKey
from workbench.core.text import format_count
from workbench.session.reports.config import format_setting_value
from workbench.session.reports.report import TableReport
from workbench.session.reports.setup import format_setup_path
from workbench.session.setup.trust_review import TrustReview

_NAMED_SECTIONS = ("providers", "mcp_servers", "hooks", "language_servers")
_SETTING_EFFECTS = {
    **dict.fromkeys(["api_key_command", "command"], "runs this command"),
    "url": "connects to this server",
    "api_key_env": "sends this variable to the provider",
    "headers": "sends this to the server",
    "base_url": "sends your prompts, code and key there",
    "allow": "lets these run without asking",
    "mode": "sets how much runs without asking",
    **dict.fromkeys(["provider", "kind", "model", "fallbacks", "router_model"], "chooses who gets your prompts"),
    "subagent_models": "chooses who gets your prompts",
    **dict.fromkeys(["prices", "budget", "max_turns"], "changes how spending is limited"),
}


def build_trust_report(review: TrustReview) -> TableReport:
    """List what needs trust in the project. Values are not redacted, since that could hide a command."""
    root, entries, files = review.root, review.entries, review.files
    rows = [
        [entry.dotted_key, format_setting_value(entry.value), _describe_effect(entry.key)]
        for entry in select_entries_needing_trust([*files.servers, *entries])
    ]
    for file, source in files.tools.items():
        rows.append(
            [str(file.relative_to(root)), format_count(len(source.splitlines()), "line"), "runs this Python file"]
        )
    rows += (_build_item_row(item, root) for item in review.project_items)
    notes = [
        *files.problems,
        "Language servers may run in a trusted project, and they may run its code.",
        "A setting that changes needs trust again." if rows else "It has no settings that need trust.",
    ]
    return TableReport(f"Trusting {root}", ["Key", "Value", "Effect"], rows, notes)


def build_home_report(review: TrustReview) -> TableReport:
    rows = [_build_item_row(item, review.root) for item in review.home_items]
    note = "One confirmation covers all projects and later changes. `omd-tui trust --home --revoke` ends it."
    return TableReport("Other agents' home settings", ["Key", "Value", "Effect"], rows, [note])


def _build_item_row(item: SetupItem, root: Path) -> list[str]:
    value = ": ".join(dict.fromkeys(filter(None, [item.name, item.value])))
    return [f"{format_setup_path(item.file, root)}: {item.kind}", value, item.effect]


def _describe_effect(key: SettingKey) -> str:
    names = key[2:] if key[0] in _NAMED_SECTIONS else key  # skip the entry's name, which the project controls
    return next((_SETTING_EFFECTS[name] for name in names if name in _SETTING_EFFECTS), "")
