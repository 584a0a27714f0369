"""Selects the turn that a command applies to."""

from workbench.core.errors import ConfigError
from workbench.core.formatting import format_total_cost
from workbench.core.text import format_count
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView
from workbench.tui.state.steps import TurnStep


async def pick_turn(view: SessionView, turn_number: str, question: str) -> TurnStep | None:
    """Return the turn `turn_number` or, if it is empty, the one picked in a dialog titled `question`.

    Return None if the user cancels. Raise `ConfigError` if there is no such turn.
    """
    turns = {str(turn.number): turn for turn in view.transcript.timeline.turns}
    if not turns:
        raise ConfigError("This conversation has no turn yet.")
    if turn_number and turn_number not in turns:
        raise ConfigError(f"Give a turn number from 1 to {len(turns)}, or omit it to pick from a list.")
    if not turn_number:
        choices = [
            PickerChoice(key, f"{key}  {turn.summary}", right_text=_format_turn_details(turn))
            for key, turn in reversed(turns.items())
        ]
        turn_number = await view.app.push_screen_wait(PickerDialog(question, choices))
    return turns.get(turn_number)


def get_turn_at_cursor(view: SessionView) -> TurnStep | None:
    """Return the turn that contains the timeline's selected step, or None if no step is selected."""
    steps = [row.step for row in view.transcript.timeline.rows]
    preceding_steps = (
        steps[steps.index(selected_step) :: -1] if (selected_step := view.work_tab.inspector.selected_step) else []
    )
    return next((step for step in preceding_steps if isinstance(step, TurnStep)), None)


def _format_turn_details(turn: TurnStep) -> str:
    files = format_count(len({diff.path for diff in turn.diffs}), "file") if turn.diffs else ""
    return " · ".join(filter(None, [files, format_total_cost(turn.request_metrics)]))
