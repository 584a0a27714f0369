"""Dispatches a submitted draft as a slash command, a shell command or a prompt."""

import asyncio
import re

from workbench.config.redaction import API_KEY_PATTERN, POSSIBLE_KEY_PATTERN, register_keys_in_text
from workbench.core.errors import ConfigError
from workbench.tui.commands.registry import NAVIGATION_COMMANDS, find_command, is_reserved_name
from workbench.tui.error_handling import notify_on_error
from workbench.tui.session_view import SessionView
from workbench.tui.view_actions import accept_plan
from workbench.tui.view_stack import get_view_stack
lazy from workbench.session.extensions.slash_commands import find_extension_command

_SLASH_COMMAND_PATTERN = re.compile(r"/([\w:.-]+)(?: +(.*))?", re.DOTALL)


def submit_prompt(view: SessionView, text: str) -> None:
    """Record `text` in the prompt history and run or send it. Empty text accepts a plan or starts /setup."""
    text = text.rstrip()
    if view.work_tab.prompt.prompt_history.record_prompt(text):
        view.run_worker(_save_to_history(view, text))
    if match := _SLASH_COMMAND_PATTERN.fullmatch(text):
        with view.report_errors():
            _submit_command(view, text, match[1], match[2] or "")
    elif text.startswith("!") and text[1:].strip():
        view.run_command("run", text[1:])
    elif text:
        view.controller.send_prompt(text)
    elif view.has_open_dialog:
        return
    elif view.is_plan_ready:
        accept_plan(view)
    elif view.controller.needs_setup and not view.controller.is_busy:
        view.run_command("setup")


def reject_api_keys(view: SessionView, text: str, pattern: re.Pattern[str] = POSSIBLE_KEY_PATTERN) -> None:
    """Raise `ConfigError` if `text` contains an API key, after masking it and clearing the draft's undo history."""
    if register_keys_in_text(text, pattern):
        view.work_tab.prompt.history.clear()
        raise ConfigError("That looks like a key, so it was neither used nor saved. Enter API keys with /setup.")


def _submit_command(view: SessionView, text: str, name: str, argument: str) -> None:
    command = find_command(name)
    if command != find_command("setup"):
        # A skill's argument is prose that may contain a checksum, so only known key formats are rejected there.
        reject_api_keys(view, text, POSSIBLE_KEY_PATTERN if is_reserved_name(name) else API_KEY_PATTERN)
    is_approval_on_top = get_view_stack(view).approval_queue.is_dialog_on_top
    if view.has_open_dialog and not (is_approval_on_top and command and command.name in NAVIGATION_COMMANDS):
        view.work_tab.prompt.restore_text(text)
    elif is_reserved_name(name):
        view.run_command(name, argument)
    else:
        view.run_worker(_send_custom_command(view, name, argument, text))


async def _save_to_history(view: SessionView, prompt: str) -> None:
    with notify_on_error(view):
        await view.work_tab.prompt.prompt_history.persist_prompt(prompt)


async def _send_custom_command(view: SessionView, name: str, argument: str, prompt: str) -> None:
    """Send `prompt` if `name` is a skill or a custom command, which the turn expands.

    Otherwise run the built-in command `name` with `argument` or, if there is none, restore the draft.
    """
    session = await view.controller.wait_for_session()
    skills = session.skills
    with view.report_errors():
        if await asyncio.to_thread(
            lambda: skills.get(name) in skills.list_user_invocable() or find_extension_command(session, name)
        ):
            view.controller.send_prompt(prompt)
            return
        reject_api_keys(view, prompt)
        if find_command(name):
            view.run_command(name, argument)
            return
        view.work_tab.prompt.restore_text(prompt)
        view.notify(
            f"There is no command /{name}. F1 lists them; a leading space sends it as text.", severity="warning"
        )
