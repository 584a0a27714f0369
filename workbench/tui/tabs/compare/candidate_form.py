"""The part of a form that edits a list of candidates."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import get_args

from workbench.compare.agents.definitions import AGENT_PREFIX, iter_installed_agents
from workbench.compare.candidate_spec import MAX_CANDIDATES, parse_candidate_spec
from workbench.config.loader import Settings
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import format_cost
from workbench.providers.vendors import ReasoningEffort
from workbench.session.reports.providers import list_configured_providers
from workbench.storage.comparisons import ModelStatistics, load_model_statistics
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    clip_spans,
    justify_spans,
)
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.candidate_picker import CandidatePicker
from workbench.tui.widgets.cursor_view import CursorView

_UNSET_VALUE = "-"


@dataclass(eq=False)
class FormField(ContentBlock):
    """One row of the form. Pressing Enter on it calls `on_activate`."""

    label: str
    value: list[StyledSpan]
    on_activate: Callable[[], Awaitable[None]]
    right_text: str = ""
    is_selectable = True

    def render_rows(self, width: int) -> list[ScreenRow]:
        left = [*clip_spans([(f" {self.label}", "muted")], 16), *self.value]
        return [ScreenRow(tuple(justify_spans(left, [(f" {self.right_text} ", "muted")], min(width, 110))))]


class CandidateForm(CursorView):
    """A list of `FormField` rows that includes one for each of `specs`. A subclass implements `refresh_fields`."""

    def __init__(self, session_view: SessionView) -> None:
        super().__init__()
        self.specs: list[str] = []
        self._session_view = session_view
        self._records: dict[str, ModelStatistics] = {}
        self._candidate_fields: list[FormField] = []

    @property
    def is_on_candidate(self) -> bool:
        return self.current_block in self._candidate_fields

    def refresh_fields(self) -> None:
        raise NotImplementedError

    def select_field(self, on_activate: Callable[[], Awaitable[None]]) -> None:
        """Refresh the fields, and move the cursor to the one that calls `on_activate`."""
        self.refresh_fields()
        for index, block in enumerate(self.blocks):
            if isinstance(block, FormField) and block.on_activate == on_activate:
                self.move_cursor_to(index)

    async def load_records(self) -> None:
        """Load each model's statistics from earlier comparisons in this project."""
        session = await self._session_view.controller.wait_for_session()
        records = await asyncio.to_thread(load_model_statistics, session.database, session.root)
        self._records = {record.spec: record for record in records}
        self.refresh_fields()

    async def edit_current_field(self) -> None:
        if isinstance(self.current_block, FormField):
            await self.current_block.on_activate()

    async def add_candidate(self) -> None:
        if len(self.specs) >= MAX_CANDIDATES:
            raise WorkbenchError(f"A comparison takes up to {MAX_CANDIDATES} candidates.")
        if spec := await self._pick_candidate("Add a candidate"):
            self.specs.append(spec)
            self.select_field(self.add_candidate)

    async def _change_model(self) -> None:
        candidate_index = self._get_candidate_index()
        if spec := await self._pick_candidate(f"Replace {self.specs[candidate_index]}"):
            self.specs[candidate_index] = spec

    async def remove_candidate(self) -> None:
        del self.specs[self._get_candidate_index()]

    async def set_skill(self) -> None:
        skills = await asyncio.to_thread(
            (await self._session_view.controller.wait_for_session()).skills.list_user_invocable
        )
        await self._edit_spec_field(
            "skill", [PickerChoice(skill.command_name, skill.command_name, skill.description) for skill in skills]
        )

    async def set_effort(self) -> None:
        await self._edit_spec_field("effort", [PickerChoice(level, level) for level in get_args(ReasoningEffort)])

    async def _edit_spec_field(self, field_name: str, choices: list[PickerChoice]) -> None:
        candidate_index = self._get_candidate_index()
        spec = parse_candidate_spec(self.specs[candidate_index])
        picker = PickerDialog(f"The {field_name} for {spec.model}", [PickerChoice(_UNSET_VALUE, "(not set)"), *choices])
        if value := await self.app.push_screen_wait(picker):
            self.specs[candidate_index] = str(spec._replace(**{field_name: "" if value == _UNSET_VALUE else value}))

    async def _pick_candidate(self, title: str) -> str | None:
        self._reject_in_demo()
        settings = (await self._session_view.controller.wait_for_session()).settings
        providers = await asyncio.to_thread(list_configured_providers, settings)
        other_choices = await asyncio.to_thread(self._list_other_choices, settings)
        return await self.app.push_screen_wait(CandidatePicker(title, settings, providers, other_choices))

    def _list_other_choices(self, settings: Settings) -> list[PickerChoice]:
        """Return the candidates that are not models."""
        agents = iter_installed_agents(settings, self._session_view.options.root)
        return [PickerChoice(AGENT_PREFIX + name, AGENT_PREFIX + name, "another agent") for name, _ in agents]

    def _get_candidate_index(self) -> int:
        self._reject_in_demo()
        if not isinstance(self.current_block, FormField) or self.current_block not in self._candidate_fields:
            raise WorkbenchError("Move to a candidate first.")
        return self._candidate_fields.index(self.current_block)

    def _reject_in_demo(self) -> None:
        if self._session_view.options.is_demo:
            raise WorkbenchError("The demo's candidates are scripted. Start omd-tui without --demo to pick your own.")

    def _build_candidate_fields(self) -> list[FormField]:
        self._candidate_fields = [
            FormField(f"Candidate {number}", [(spec, "bold")], self._change_model, self._format_model_record(spec))
            for number, spec in enumerate(self.specs, 1)
        ]
        if len(self.specs) >= MAX_CANDIDATES or self._session_view.options.is_demo:
            return self._candidate_fields
        return [*self._candidate_fields, FormField("", [("+ Add a candidate", "accent")], self.add_candidate)]

    def _format_model_record(self, spec: str) -> str:
        if not (record := self._records.get(spec)):
            return ""
        details = [f"won {record.wins} of {record.runs}"]
        if record.checked:
            details.append(f"passed {record.passed} of {record.checked}")
        if record.cost_per_pass_usd:
            details.append(f"{format_cost(record.cost_per_pass_usd)} a pass")
        return " · ".join(details)
