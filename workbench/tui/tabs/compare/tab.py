"""The page of the Compare tab that compares candidates on one task."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Container

from workbench.compare.agents.warning import format_agent_warning
from workbench.compare.candidate_spec import MIN_CANDIDATES, resolve_candidates
from workbench.compare.check import CheckSpec
from workbench.compare.comparison import Comparison
from workbench.compare.driver import CandidateConfig
from workbench.core.errors import Cancelled, WorkbenchError
from workbench.core.text import replace_lone_surrogates
from workbench.demo import comparison as demo
from workbench.session.session import Session
from workbench.tui.commands.registry import find_command
from workbench.tui.screens.dialog import MessageDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.page import ComparePage, build_page_key_chip
from workbench.tui.tabs.compare.progress_view import ComparisonView
from workbench.tui.tabs.compare.result_actions import ResultActions
from workbench.tui.tabs.compare.setup_form import ComparisonForm
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.prompt_input import PromptInput

_KEY_DIRECTIONS = {"left": -1, "up": -1, "k": -1, "right": 1, "down": 1, "j": 1}
# The label, method and drop priority of each key.
FORM_KEYS: dict[str, tuple[str, Callable[[ComparisonForm], Awaitable[None]], int]] = {
    "enter": ("Change", ComparisonForm.edit_current_field, 0),
    "a": ("Add", ComparisonForm.add_candidate, 1),
    "s": ("Skill", ComparisonForm.set_skill, 3),
    "e": ("Effort", ComparisonForm.set_effort, 4),
    "d": ("Remove", ComparisonForm.remove_candidate, 2),
    "c": ("Check", ComparisonForm.set_check, 5),
    "b": ("Blind", ComparisonForm.toggle_blind, 6),
}
RESULT_KEYS: dict[str, tuple[str, Callable[[ResultActions], Awaitable[None]], int]] = {
    "enter": ("Keep", ResultActions.keep_candidate, 0),
    "d": ("Diff", ResultActions.show_diff, 1),
    "v": ("Versus", ResultActions.show_pairwise_diff, 3),
    "t": ("Take files", ResultActions.apply_files, 4),
    "o": ("Check output", ResultActions.show_check_output, 7),
}


class CompareTab(ComparePage):
    """Shows the setup form, and then the progress and results of the comparison that it starts."""

    DEFAULT_CSS = """
    CompareTab > #setup { height: 1fr; }
    CompareTab > #task { height: auto; }
    """

    def __init__(self, session_view: SessionView) -> None:
        super().__init__("compare", session_view)
        self.form = ComparisonForm(session_view)
        self.prompt = session_view.create_prompt_input(demo.COMPARISON_PROMPT if session_view.options.is_demo else "")
        self.comparison_view: ComparisonView | None = None
        self._form_frame = self.form.wrap_in_frame("New comparison", id="setup")
        self._task_frame = Container(self.prompt, id="task", classes="pane")
        self._was_active = False

    @property
    def quit_warning(self) -> str:
        if not self.comparison_view or self.comparison_view.comparison.winner:
            return ""
        state = "is running" if self.comparison_view.comparison.is_active else "has finished"
        return f"A comparison {state}, and no candidate has been kept. Their work will be lost."

    def compose(self) -> ComposeResult:
        yield from (self.page_bar, self._form_frame, self._task_frame, self.key_bar)

    async def on_mount(self) -> None:
        await self.form.load_defaults()

    def take_focus(self) -> None:
        if self.comparison_view:
            self.comparison_view.results_table.focus()
        else:
            self.form.refresh_fields()
            (self.prompt if len(self.form.specs) >= MIN_CANDIDATES else self.form).focus()

    def sync_view(self) -> None:
        if self.comparison_view:
            self.comparison_view.sync_view()
            self._session_view.sync_approvals()
            self._session_view.refresh_status()
            was_active, self._was_active = self._was_active, self.comparison_view.comparison.is_active
            if was_active and not self._was_active and self._session_view.active_tab != "compare":
                self.notify("The comparison has finished. F6 shows it.")
        self._task_frame.display = not (self.comparison_view and self.comparison_view.comparison.winner)
        self.prompt.placeholder = "A follow-up for all of them" if self.comparison_view else "The task for all of them"
        self.key_bar.set_chips(list(_iter_key_chips(self._session_view.comparison, self.prompt.has_focus)))

    def close(self) -> None:
        if self.comparison_view:
            self.comparison_view.comparison.close()

    def on_descendant_focus(self) -> None:
        self.sync_view()

    def on_key(self, event: events.Key) -> None:
        """Handle the tab's keys. While the prompt has the focus, handle only Esc, Page Up and Page Down."""
        is_prompt_key = self.prompt.has_focus and event.key not in ("escape", "pageup", "pagedown")
        if not is_prompt_key and self.action_key(event.key):
            event.stop()
            event.prevent_default()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if message.view is self.form and message.block.is_selectable:
            self.action_key("enter")

    def on_prompt_input_submitted(self, message: PromptInput.Submitted) -> None:
        if message.text.startswith("/") and find_command(message.text[1:].partition(" ")[0].strip()):
            return  # a built-in command bubbles up to the app
        message.stop()
        if message.text.strip() and not self.start_exclusive_operation(
            partial(self._send_prompt, message.text.strip())
        ):
            self.prompt.restore_text(message.text)

    def action_send(self) -> None:
        self.prompt.process_key(events.Key("enter", None))

    def action_key(self, key: str) -> bool:
        """Run the action for `key` and return True, or return False if the tab has none."""
        if self.comparison_view:
            return self._handle_comparison_key(self.comparison_view, key)
        if key in FORM_KEYS:
            self.start_exclusive_operation(partial(FORM_KEYS[key][1], self.form))
        return key in FORM_KEYS

    async def reset_comparison(self) -> bool:
        """Close the comparison and show the form. Return False if the user declines to discard unkept work."""
        if not (comparison_view := self.comparison_view):
            return True
        comparison = comparison_view.comparison
        if comparison.is_active or not comparison.winner:
            warning = "No candidate has been kept. Their copies of the project will be removed."
            if (
                await self.app.push_screen_wait(
                    MessageDialog("Discard this comparison?", warning, confirm_label="Discard")
                )
                != "y"
            ):
                return False
        if comparison.is_blind:
            self.notify(
                "\n".join(
                    f"{comparison.get_display_name(candidate)} was {candidate.name}"
                    for candidate in comparison.candidates
                ),
                timeout=15,
            )
        self.comparison_view = self._session_view.comparison = None
        self.page_bar.display = self._form_frame.display = True
        if self._session_view.options.is_demo and not self.prompt.text:
            self.prompt.restore_text(demo.COMPARISON_PROMPT)
        await comparison_view.remove()
        self.sync_view()
        self.take_focus()
        await asyncio.to_thread(comparison.close)
        assert self._session_view.metrics_cache
        self._session_view.metrics_cache.invalidate()  # the cancelled requests have now been billed
        self._session_view.refresh_status()
        await self.form.load_records()
        return True

    def _handle_comparison_key(self, comparison_view: ComparisonView, key: str) -> bool:
        if key in _KEY_DIRECTIONS:
            comparison_view.select_candidate(comparison_view.selected_index + _KEY_DIRECTIONS[key])
        elif key in [str(number + 1) for number in range(len(comparison_view.columns))]:
            comparison_view.select_candidate(int(key) - 1)
        elif key in ("pageup", "pagedown"):
            comparison_view.columns[comparison_view.selected_index].conversation.action_page(
                1 if key == "pagedown" else -1
            )
        elif key in RESULT_KEYS:
            create_actions = partial(
                ResultActions, self._session_view, comparison_view.comparison, comparison_view.selected_candidate
            )
            self.start_exclusive_operation(lambda: RESULT_KEYS[key][1](create_actions()))
        elif key == "x":
            comparison_view.selected_candidate.cancel()
        elif key == "n":
            self.start_exclusive_operation(self.reset_comparison)
        elif key == "escape" and comparison_view.comparison.is_active:
            comparison_view.comparison.cancel()
        else:
            return False
        return True

    def finish_operation(self) -> None:
        self.form.refresh_fields()
        super().finish_operation()

    async def _send_prompt(self, prompt: str) -> None:
        try:
            comparison_view = self.comparison_view or await self._open_comparison_view()
            comparison_view.comparison.start(replace_lone_surrogates(prompt))
        except WorkbenchError, Cancelled:
            self.prompt.restore_text(prompt)
            raise
        if not self.prompt.text:
            comparison_view.results_table.focus()

    async def _open_comparison_view(self) -> ComparisonView:
        if self.form.from_conversation:
            self._session_view.controller.require_idle()
        session = await self._session_view.controller.wait_for_session()
        comparison = await asyncio.to_thread(self._create_comparison, session, await self._confirm_candidates(session))
        comparison_view = ComparisonView(self, comparison, self.sync_view)
        for candidate in comparison.candidates:
            candidate.on_change = partial(self.call_later, self.sync_view)
        self.page_bar.display = self._form_frame.display = False
        self.comparison_view, self._session_view.comparison = comparison_view, comparison
        await self.mount(comparison_view, before=0)
        return comparison_view

    async def _confirm_candidates(self, session: Session) -> Sequence[CandidateConfig]:
        """Return the form's candidates. Raise `Cancelled` if the user declines the warning about other agents."""
        if session.options.is_demo:
            return demo.create_demo_candidates()
        configs = await asyncio.to_thread(resolve_candidates, session, self.form.specs)
        if warning := format_agent_warning(configs):
            dialog = MessageDialog("Run other agents?", *warning.split("\n"), confirm_label="Start")
            if not await self.app.push_screen_wait(dialog):
                raise Cancelled
        return configs

    def _create_comparison(self, session: Session, configs: Sequence[CandidateConfig]) -> Comparison:
        form = self.form
        messages = session.conversation.history.messages if form.from_conversation else []
        check = CheckSpec(form.check_command, run_if_unchanged=False) if form.check_command else None
        return Comparison(session, configs, check, messages, form.is_blind)


def _iter_key_chips(comparison: Comparison | None, is_prompt_focused: bool) -> Iterator[BarChip]:
    is_active = bool(comparison and comparison.is_active)
    if is_prompt_focused:
        yield build_key_chip("enter", "Send to all" if comparison else "Start", "send", style="success")
        yield build_key_chip("tab", "Scoreboard" if comparison else "Candidates and check", "app.focus_next")
    elif not comparison:
        yield from (
            build_page_key_chip(key, label, drop_priority) for key, (label, _, drop_priority) in FORM_KEYS.items()
        )
        yield build_key_chip("tab", "Write the task", "app.focus_next")
    else:
        yield build_key_chip("←/→", "Choose", "key('right')", 6)
        has_winner = comparison.winner is not None
        if has_winner:
            yield build_key_chip("f2", "Continue in Work", "app.show_tab('work')")
        hidden_keys = (["enter"] if has_winner else []) + ([] if comparison.check else ["o"])
        yield from (
            build_page_key_chip(key, label, drop_priority)
            for key, (label, _, drop_priority) in RESULT_KEYS.items()
            if key not in hidden_keys
        )
        yield build_page_key_chip("x", "Stop one", 2) if is_active else build_page_key_chip("n", "New", 2)
        if not (is_active or has_winner):
            yield build_key_chip("tab", "Follow up", "app.focus_next", 5)
    if is_active:
        yield build_page_key_chip("escape", "Stop all", 2)
