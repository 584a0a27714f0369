"""Commands that edit the draft."""

from collections.abc import Sequence

from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count, truncate_line
from workbench.tui.commands.registry import find_command
from workbench.tui.external_editor import edit_text
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView


class _PromptHistoryPicker(PickerDialog):
    """A picker of earlier prompts, newest first, that searches their full text."""

    def __init__(self, prompts: Sequence[str]) -> None:
        self._prompts = [
            PickerChoice(text, truncate_line(text, 200), right_text=_format_line_count(text))
            for text in reversed(prompts)
        ]
        super().__init__("Earlier prompts", self._prompts)

    def get_matching_choices(self, query: str) -> list[PickerChoice]:
        words = query.lower().split()
        return [choice for choice in self._prompts if all(word in choice.value.lower() for word in words)]


async def handle_editor(view: SessionView, _: str) -> None:
    """Edit the draft in the user's external editor."""
    prompt = view.work_tab.prompt
    if (text := edit_text(view.app, prompt.expanded_text, "prompt.md")) is not None:
        prompt.replace_all_text(text.rstrip())
        await view.show_tab("work")


async def handle_prompts(view: SessionView, _: str) -> None:
    """Insert an earlier prompt, which the user picks, into the draft."""
    prompt = view.work_tab.prompt
    earlier_prompts = [
        text
        for text in await prompt.prompt_history.list_prompts()
        if not (text.startswith("/") and find_command(text[1:]))
    ]
    if not earlier_prompts:
        raise WorkbenchError("There are no earlier prompts in this project yet.")
    if selected_prompt := await view.app.push_screen_wait(_PromptHistoryPicker(earlier_prompts)):
        prompt.restore_text(selected_prompt)
        await view.show_tab("work")


def _format_line_count(text: str) -> str:
    return format_count(text.count("\n") + 1, "line") if "\n" in text else ""
