"""The report that lists each file of the user's set-up as used, waiting for trust, or unsupported."""

import os
from collections import defaultdict
from pathlib import Path

from workbench.config.consent import Consent
from workbench.config.setup_items import SetupItem, SetupState
from workbench.core.text import format_count, truncate_line
from workbench.session.reports.report import TableReport
from workbench.session.setup.summary import format_kind_counts
from workbench.session.setup_survey import survey_setup
from workbench.workspace.instruction_files import find_project_root

_STATE_LABELS: dict[SetupState, str] = {"used": "used", "waiting": "waiting for trust", "unsupported": "unsupported"}
_MAX_NAMED_ENTRIES = 8  # of one kind in one file


def build_setup_report(root: Path) -> TableReport:
    consent, items = Consent(root), survey_setup(root)
    described_files = {item.file for item in items if item.kind != "settings file"}
    groups: dict[tuple[Path, str, str, str], list[SetupItem]] = defaultdict(list)
    for item in items:
        if item.problem or item.kind != "settings file" or item.file not in described_files:
            groups[item.file, _STATE_LABELS[consent.get_state(item)], item.kind, item.problem].append(item)
    rows = [
        [state, format_setup_path(file, root), _describe_group(group).replace(f"{root}{os.sep}", "")]
        for (file, state, *_), group in sorted(groups.items(), key=lambda pair: pair[0][:2])
    ]
    states = [consent.get_state(item) for group in groups.values() for item in group]
    counts = ", ".join(f"{states.count(state):,} {label}" for state, label in _STATE_LABELS.items())
    notes = [f"{format_count(len({item.file for item in items}), 'file')}. Entries: {counts}."]
    if "waiting" in states:
        notes.append("`omd-tui trust` shows what waits, and lets you allow it.")
    return TableReport("Agent files", ["State", "File", "Content"], rows, notes)


def format_setup_path(file: Path, root: Path) -> str:
    """Return `file` relative to the workspace `root` if it is in that repository, and otherwise with `~` for home."""
    if file.is_relative_to(find_project_root(root)):
        return os.path.relpath(file, root)
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)


def _describe_group(items: list[SetupItem]) -> str:
    """Describe `items`, which have the same file, state, kind and problem."""
    first, names = items[0], [truncate_line(item.name, 100) for item in items]
    if len(items) == 1:
        detail = first.problem or first.note
        return f"{first.kind} {names[0]}".strip() + (f": {detail}" if detail else "")
    if first.problem:
        return f"{format_kind_counts(items)} ({', '.join(names)}): {first.problem}"
    if len(items) > _MAX_NAMED_ENTRIES or not all(names):
        return format_kind_counts(items)
    return f"{format_kind_counts(items)}: {', '.join(dict.fromkeys(names))}"
