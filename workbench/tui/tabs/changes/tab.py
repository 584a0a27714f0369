"""The Changes tab."""

import asyncio
from collections.abc import Hashable, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Resize

from workbench.core.events import ReviewFinished
from workbench.core.text import format_count
from workbench.session.review.sources import AGENT
from workbench.tui.refresh import BackgroundLoader
from workbench.tui.screens.dialog import MessageDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.changes import actions, bars
from workbench.tui.tabs.changes.blocks import FindingRow
from workbench.tui.tabs.changes.comments import ReviewNotes
from workbench.tui.tabs.changes.diff_view import DiffPanes
from workbench.tui.tabs.changes.groups import LoadedGroups, load_file_group, load_turn_groups
from workbench.tui.tabs.changes.targets import CursorTarget
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import ChipBar

_SIDE_BY_SIDE_MIN_WIDTH = 110


class ChangesTab(BaseTab):
    """Shows the agent's changes or a git diff, with the user's comments and the findings of the latest review."""

    DEFAULT_CSS = """
    ChangesTab #both { height: 1fr; layout: horizontal; }
    ChangesTab #list { width: 30%; min-width: 36; max-width: 60; padding-left: 0; }
    ChangesTab #diff { width: 1fr; padding-left: 0; }
    ChangesTab.stacked #both { layout: vertical; }
    ChangesTab.stacked #list { width: 1fr; min-width: 0; max-width: 100%; height: 30%; }
    """
    BINDINGS = [
        Binding(key, action, show=False)
        for key, action in {
            "d": "pick_target",
            "m": "review",
            "n": "next_finding(1)",
            "N": "next_finding(-1)",
            "space": "toggle_finding",
            "a": "toggle_all_findings",
            "v": "group_by_turn",
            "j": "next_hunk(1)",
            "k": "next_hunk(-1)",
            "J": "next_file(1)",
            "K": "next_file(-1)",
            "left": "focus_diff(False)",
            "right,enter": "focus_diff(True)",
            "c": "edit_comment",
            "s": "send",
            "r": "revert('hunk')",
            "f": "revert('file')",
            "t": "revert('turn')",
            "p": "export",
            "i": "show_storage",
        }.items()
    ]

    def __init__(self, session_view: SessionView) -> None:
        super().__init__()
        self.panes, self.notes = DiffPanes(), ReviewNotes()
        self.review: ReviewFinished | None = None  # the latest one that the tab has shown
        self.chosen_spec = ""  # the diff that the user chose last
        self._view = session_view
        self._top_bar, self._key_bar = ChipBar(), ChipBar()
        self._spec = AGENT
        self._is_grouped_by_turn = False
        self._loaded = LoadedGroups(AGENT, "Diff", [])
        self._reload_count = 0
        self._reloader = BackgroundLoader(self, self._get_cache_key, self._load_changes)

    @property
    def quit_warning(self) -> str:
        count = len(self.notes.comments)
        return f"The Changes tab has {format_count(count, 'unsent comment')}." if count else ""

    def compose(self) -> ComposeResult:
        yield from (self._top_bar, self.panes, self._key_bar)

    def handle_app_focus(self) -> None:
        self._reload_git_diff()

    def take_focus(self) -> None:
        self.panes.diff_view.focus()
        self._reload_git_diff()

    def sync_view(self) -> None:
        if (review := self._view.transcript.latest_review) is not self.review:
            self.review = review
            self.notes.selected_findings.clear()
            if review:
                self._is_grouped_by_turn = False
                self._set_target(review.target)
        self._reloader.reload_if_stale()

    def close(self) -> None:
        """Save unsent comments, since a closed terminal cannot show the quit confirmation."""
        if self.notes.comments:
            actions.save_unsent_comments(self._view, self.notes)

    def finish_operation(self) -> None:
        self.panes.refresh_rows()
        usage = self._loaded.usage
        grouping_chips = list(bars.iter_grouping_chips(self._is_grouped_by_turn, usage)) if usage else []
        self._top_bar.set_chips(bars.build_target_chips(self._loaded.spec), grouping_chips)
        self._key_bar.set_chips(list(bars.iter_key_chips(self.panes.group)))

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.width < _SIDE_BY_SIDE_MIN_WIDTH, "stacked")

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if isinstance(block := message.block, CursorTarget) and block.comment:
            self.action_edit_comment()
        elif isinstance(block, CursorTarget):
            self._toggle_findings(block.finding_rows)

    def action_select_target(self, spec: str) -> None:
        self.chosen_spec = spec
        self._set_target(spec)
        self._reloader.reload_if_stale()

    def action_pick_target(self) -> None:
        async def pick_and_select() -> None:
            if spec := await actions.pick_target(self._view):
                self.action_select_target(spec)

        self.start_operation(pick_and_select)

    def action_review(self) -> None:
        self.start_operation(partial(actions.start_review, self._view, self._loaded.spec))

    def action_group_by_turn(self, is_enabled: bool | None = None) -> None:
        if self._loaded.spec == AGENT:
            self._is_grouped_by_turn = not self._is_grouped_by_turn if is_enabled is None else is_enabled
            self.action_select_target(AGENT)

    def action_focus_diff(self, should_focus: bool) -> None:
        (self.panes.diff_view if should_focus else self.panes.file_list).focus()

    def action_next_hunk(self, direction: int) -> None:
        self.panes.diff_view.move_to_next_hunk(direction)

    def action_next_file(self, direction: int) -> None:
        self.panes.move_to_next_file(direction)

    def action_next_finding(self, direction: int) -> None:
        self.panes.move_to_next_finding(direction)

    def action_toggle_finding(self) -> None:
        self._toggle_findings(self.panes.current_findings)

    def action_toggle_all_findings(self) -> None:
        self._toggle_findings(self.panes.group.finding_rows if self.panes.group else [])

    def action_edit_comment(self) -> None:
        if target := self.panes.cursor_target:
            self.start_operation(partial(actions.edit_comment, self._view, self.notes.comments, target.comment_anchor))

    def action_send(self) -> None:
        self.start_operation(partial(actions.send_notes, self._view, self.notes))

    def action_export(self) -> None:
        if self._loaded.spec != AGENT:
            self.notify("Only the agent's changes can be exported here. /diff agent shows them.", severity="error")
            return
        turn_id = self.panes.group.turn_id if self.panes.group else None
        self.start_operation(partial(actions.export_patch, self._view, turn_id))

    def action_show_storage(self) -> None:
        if usage := self._loaded.usage:
            turns = format_count(usage.turn_count, "turn")
            usage_text = f"Undo keeps {bars.format_storage_size(usage)} for {turns} in this directory."
            self.app.push_screen(MessageDialog("Copies kept for undo", f"{usage_text} {usage.retention_summary}"))

    def action_revert(self, scope: str) -> None:
        if target := self.panes.cursor_target:
            self.start_operation(partial(actions.revert_changes, self._view, target, scope))

    def _toggle_findings(self, rows: Sequence[FindingRow]) -> None:
        should_select = not all(row.is_selected for row in rows)
        for row in rows:
            row.set_selected(should_select)
        self.finish_operation()

    def _set_target(self, spec: str) -> None:
        if spec != self._spec:
            self._spec = spec
            self._show_groups(LoadedGroups(spec, "Diff", [], "Loading…"))
        self._reload_count += 1

    def _reload_git_diff(self) -> None:
        """Reload a git diff if it is displayed, since another program may have changed the repository."""
        if self._spec != AGENT and self.display and self.app.app_focus:
            self._reload_count += 1
            self._reloader.reload_if_stale()

    def _get_cache_key(self) -> Hashable:
        """Return a value that changes whenever the diff may have. Between turns, each change adds a block."""
        timeline_state = self._view.transcript.timeline
        latest = (len(timeline_state.turns), len(timeline_state.turns[-1].diffs)) if timeline_state.is_running else None
        return self._reload_count, latest or tuple(self._view.transcript.blocks[-1:])

    async def _load_changes(self) -> None:
        session, spec = await self._view.controller.wait_for_session(), self._spec
        if spec == AGENT and self._is_grouped_by_turn:
            turn_numbers = {turn.id: turn.number for turn in self._view.transcript.timeline.turns}
            loaded = await asyncio.to_thread(load_turn_groups, session, self.notes, turn_numbers)
        else:
            loaded = await asyncio.to_thread(load_file_group, session, spec, self.notes, self.review)
        if spec == self._spec:
            self._show_groups(loaded)

    def _show_groups(self, loaded: LoadedGroups) -> None:
        self._loaded = loaded
        self.panes.show_groups(loaded)
        self.finish_operation()
