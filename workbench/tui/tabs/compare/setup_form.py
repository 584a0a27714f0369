"""The form that configures a comparison."""

import asyncio

from workbench.compare.mining.runners import propose_suite_command
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count
from workbench.tui.render.styled_text import (
    ContentBlock,
    WrappedTextBlock,
)
from workbench.tui.screens.dialog import InputDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.candidate_form import CandidateForm, FormField
lazy from workbench.demo.comparison import DEMO_SPECS, build_check_command

_INTRODUCTION = (
    "Compare two to six models on one task. Each works in its own copy of the project, a check such as your tests "
    "evaluates them, and nothing changes here until you keep one."
)
_DEMO_INTRODUCTION = (
    "A scripted comparison: the replies and edits of these three models are fixed. Their copies of the project, "
    "the tests and the review are real. Press enter to start."
)


class ComparisonForm(CandidateForm):
    """The editable list of candidates, with the check command and the other options."""

    def __init__(self, session_view: SessionView) -> None:
        super().__init__(session_view)
        self.check_command = ""
        self.from_conversation = self.is_blind = False

    async def load_defaults(self) -> None:
        """Fill the form with the current model and the project's detected test command."""
        session = await self._session_view.controller.wait_for_session()
        if session.options.is_demo:
            self.specs, self.check_command = list(DEMO_SPECS), build_check_command()
        else:
            self.specs = [session.client.model.spec] if session.client else []
            self.check_command = await asyncio.to_thread(propose_suite_command, session.root)
            self.from_conversation = True
        await self.load_records()
        self.select_field(self.add_candidate)

    def refresh_fields(self) -> None:
        is_demo, turn_count = self._session_view.options.is_demo, len(self._session_view.transcript.timeline.turns)
        blocks: list[ContentBlock] = [
            WrappedTextBlock(
                [(_DEMO_INTRODUCTION if is_demo else _INTRODUCTION, "muted")], [], bullet=(" ", ""), gap=True
            )
        ]
        start_point = (
            f"this conversation ({format_count(turn_count, 'turn')})"
            if self.from_conversation and turn_count
            else "a fresh prompt"
        )
        blocks += [
            *self._build_candidate_fields(),
            WrappedTextBlock([]),
            FormField(
                "Check",
                [(self.check_command, "code") if self.check_command else ("none: you judge", "muted")],
                self.set_check,
            ),
            FormField("Start from", [(start_point, "")], self.toggle_start_point),
            FormField("Names", [("hidden until you choose" if self.is_blind else "shown", "")], self.toggle_blind),
        ]
        self.set_blocks(blocks, keep_position=True)

    async def set_check(self) -> None:
        description = "It runs in each copy, and exit status 0 is a pass.\nLeave it empty for none."
        if (
            command := await self.app.push_screen_wait(
                InputDialog("Check command", description, value=self.check_command)
            )
        ) is not None:
            self.check_command = command.strip()

    async def toggle_start_point(self) -> None:
        self._reject_in_demo()
        if not self._session_view.transcript.timeline.turns:
            raise WorkbenchError("The conversation is empty, so they start from a fresh prompt.")
        self.from_conversation = not self.from_conversation

    async def toggle_blind(self) -> None:
        self.is_blind = not self.is_blind
