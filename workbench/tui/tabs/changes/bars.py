"""The chips of the Changes tab's top bar and key bar."""

from collections.abc import Iterator

from workbench.session.review.sources import AGENT
from workbench.tui.tabs.changes.blocks import ChangeGroup
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.workspace.checkpoints.limits import MB, CheckpointUsage
from workbench.workspace.git_diff.targets import BRANCH, COMMIT, UNCOMMITTED


def build_target_chips(spec: str) -> list[BarChip]:
    """Return a chip for each kind of diff, with the kind of `spec` highlighted."""
    kind = BRANCH if "..." in spec else spec.partition(" ")[0]
    chips = [
        _build_option_chip(name.capitalize(), name == kind, f"select_target({name!r})")
        for name in (AGENT, UNCOMMITTED, BRANCH, COMMIT)
    ]
    return [*chips, build_key_chip("d", "Choose", "pick_target")]


def iter_grouping_chips(is_grouped_by_turn: bool, usage: CheckpointUsage) -> Iterator[BarChip]:
    yield build_key_chip("i", f"{format_storage_size(usage)} kept for undo", "show_storage", 1)
    yield _build_option_chip("By file", not is_grouped_by_turn, "group_by_turn(False)")
    yield _build_option_chip("By turn", is_grouped_by_turn, "group_by_turn(True)")
    yield build_key_chip("v", "Switch", "group_by_turn")


def iter_key_chips(group: ChangeGroup | None) -> Iterator[BarChip]:
    if not group:
        yield build_key_chip("esc", "Back", "app.show_tab('work')")
        return
    if group.finding_rows:
        yield build_key_chip("n", "Next finding", "next_finding(1)")
        yield build_key_chip("space", "Tick", "toggle_finding")
        yield build_key_chip("a", "All", "toggle_all_findings", 1)
    yield build_key_chip("c", "Comment", "edit_comment")
    if group.notes.unsent_count:
        yield build_key_chip("s", f"Send {group.notes.unsent_count}", "send", style="success")
    if not group.source:
        yield build_key_chip("r", "Revert hunk", "revert('hunk')", 1)
        yield build_key_chip("f", "Revert file", "revert('file')", 1)
        if group.turn_id:
            yield build_key_chip("t", "Revert turn", "revert('turn')", 1)
        yield build_key_chip("p", "Patch", "export", 3)
    yield build_key_chip("m", "Model review", "review", 2)
    yield build_key_chip("j/k", "Hunks", "next_hunk(1)", 4)
    yield build_key_chip("J/K", "Files", "next_file(1)", 5)
    yield build_key_chip("←/→", "Panes", rank=6)


def format_storage_size(usage: CheckpointUsage) -> str:
    return f"{usage.stored_bytes / MB:,.1f} MB"


def _build_option_chip(title: str, is_selected: bool, action: str) -> BarChip:
    return BarChip([(title, "bold underline accent" if is_selected else "muted")], action)
