"""Commands that affect only the display and the clipboard."""

import asyncio
from contextlib import suppress

from workbench.config.editor import set_value
from workbench.config.loader import reload_settings
from workbench.config.schema import LayoutSettings
from workbench.core.errors import ConfigError
from workbench.core.text import format_count, truncate_line
from workbench.system.paths import get_config_path
from workbench.tui.clipboard import copy_text
from workbench.tui.error_handling import notify_on_error
from workbench.tui.render.markdown import extract_code_blocks
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.work.find_bar import FindBar
from workbench.tui.tabs.work.split_view import MAX_PANE_PERCENT, MIN_PANE_PERCENT
from workbench.tui.themes import apply_theme, list_theme_names


async def handle_find(view: SessionView, text: str) -> None:
    """Open the find bar with `text` as its query."""
    await view.show_tab("work")
    await view.work_tab.query(FindBar).remove()
    await view.work_tab.mount(FindBar(view.work_tab.conversation, text), after=view.work_tab.split_view)


async def handle_copy(view: SessionView, argument: str) -> None:
    """Copy the last answer or, if `argument` is not empty, one of its code blocks."""
    answer = view.transcript.last_answer
    texts = extract_code_blocks(answer) if argument else list(filter(None, [answer]))
    if not texts:
        raise ConfigError("The last answer has no code block." if answer else "There is no answer to copy yet.")
    choices = [
        PickerChoice(str(index), truncate_line(code, 200), right_text=format_count(code.count("\n") + 1, "line"))
        for index, code in enumerate(texts)
    ]
    if index := "0" if len(texts) == 1 else await view.app.push_screen_wait(PickerDialog("Copy a code block", choices)):
        copy_text(view.app, texts[int(index)])


async def handle_side(view: SessionView, percent: str) -> None:
    """Set the inspector's width to `percent`, or toggle its visibility if that is empty, and save the layout."""
    split_view, percent = view.work_tab.split_view, percent.removesuffix("%")
    if percent and not (percent.isdecimal() and MIN_PANE_PERCENT <= int(percent) <= MAX_PANE_PERCENT):
        raise ConfigError(f"Give a width from {MIN_PANE_PERCENT} to {MAX_PANE_PERCENT}, in percent.")
    toggled_percent = 0 if split_view.pane_sizes.side else view.options.settings.layout.side or LayoutSettings().side
    split_view.set_pane_sizes(side=int(percent) if percent else toggled_percent)
    await split_view.save_layout()


async def handle_zoom(view: SessionView, _: str) -> None:
    if not view.work_tab.display:
        await view.show_tab("work")
    view.work_tab.split_view.toggle_zoom()
    view.refresh_status()


async def handle_reasoning(view: SessionView, _: str) -> None:
    view.work_tab.conversation.action_fold()


async def handle_theme(view: SessionView, name: str) -> None:
    """Apply and save the theme `name`, or one that the user picks with a live preview."""

    def preview_theme(name: str) -> None:
        with suppress(ConfigError):  # the error is reported if the user selects the theme
            apply_theme(view.app, name)

    original_theme = view.app.theme
    if not name:
        choices = [
            PickerChoice(name, name) for name in sorted(list_theme_names(), key=lambda name: name != original_theme)
        ]
        picker = PickerDialog("Theme", choices, preview_theme)
        picker.add_class("small", "clear")
        name = await view.app.push_screen_wait(picker) or ""
        apply_theme(view.app, original_theme)
    if name:
        apply_theme(view.app, name.lower())
        session = await view.controller.wait_for_session()
        with notify_on_error(view, "The theme applies to this window only."):
            await asyncio.to_thread(set_value, get_config_path(), "theme", view.app.theme)
            session.settings = await asyncio.to_thread(reload_settings, session.settings, session.root, {"theme": None})
