"""The help, palette, mode, tab and quit commands."""

from collections.abc import Sequence

from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.tui.commands.navigation import list_close_warnings
from workbench.tui.commands.registry import COMMANDS, SlashCommand, find_command
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.dialog import MessageDialog, TextDialog
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.registry import TABS
from workbench.tui.view_stack import get_view_stack

KEY_HELP = {
    "enter": "Send, or steer the current run",
    "ctrl+j": "New line, as with shift+enter or a backslash before enter",
    "@  !  /": "Attach a file; run a command yourself; a command or skill",
    "esc": "Cancel the run",
    "ctrl+c": "Cancel the run or the comparison, or else clear the draft",
    "tab": "Move between the prompt, conversation, timeline and preview",
    "pageup": "Scroll the conversation, with pagedown",
    "f2 to f6": "Go to a tab",
    "ctrl+d": "Quit, if the draft is empty",
    "drag": "Select text and copy it, or move the border between two panes",
}


async def handle_help(view: SessionView, name: str) -> None:
    """Show the help for the command `name`, or for all keys and commands if it is empty."""
    command = find_command(name.removeprefix("/"))
    if name and not command:
        raise ConfigError(f"There is no command {name}. /help lists them.")
    await view.app.push_screen(
        TextDialog("Help", [_build_command_help(view, command)] if command else _build_help_blocks(view))
    )


def _build_help_blocks(view: SessionView) -> list[ContentBlock]:
    return [
        WrappedTextBlock([("Keys", "bold")]),
        *(WrappedTextBlock([(text, "")], bullet=(f"{key:<14}", "accent")) for key, text in KEY_HELP.items()),
        WrappedTextBlock([("Commands", "bold")], gap=True),
        *(_build_command_help(view, command) for command in COMMANDS),
    ]


def _build_command_help(view: SessionView, command: SlashCommand) -> ContentBlock:
    usage_text = "  ".join(filter(None, [command.argument_hint, *(f"/{alias}" for alias in command.aliases)]))
    line = [
        (command.help, ""),
        (f"  {usage_text}".rstrip(), "muted"),
        (f"  {view.command_keys.get(command.name, '')}", "accent"),
    ]
    return WrappedTextBlock(line, bullet=(f"/{command.name:<13}", "accent"))


async def handle_palette(view: SessionView, _: str) -> None:
    commands = (command for command in COMMANDS if command.name != "palette")
    choices = [
        PickerChoice(command.name, f"/{command.name}", command.help, view.command_keys.get(command.name, ""))
        for command in commands
    ]
    if name := await view.app.push_screen_wait(PickerDialog("Commands", choices)):
        view.run_command(name)


async def handle_mode(view: SessionView, name: str) -> None:
    """Switch to the permission mode `name`, or to the next mode if it is empty."""
    await view.controller.wait_for_session()
    view.set_mode(
        PermissionMode(
            _resolve_choice(
                name, [PermissionMode.ASK, PermissionMode.EDITS, PermissionMode.AUTO, PermissionMode.PLAN], view.mode
            )
        )
    )


async def handle_tab(view: SessionView, name: str) -> None:
    """Show the tab `name`, or the next tab if it is empty. If `name` is already shown, show its other page."""
    name = _resolve_choice(name, view.tab_names, view.active_tab)
    other_pages = [page for page, tab in TABS.items() if tab.parent == name == view.active_tab]
    await view.show_tab(other_pages[0] if other_pages else name)


class _QuitDialog(MessageDialog):
    """The quit confirmation. A second quit command while it is open confirms it."""


async def handle_quit(view: SessionView, _: str) -> None:
    """Exit the app, after a confirmation if any view is running or has unsaved work."""
    warnings = [warning for each_view in get_view_stack(view).views for warning in list_close_warnings(each_view)]
    if warnings and not isinstance(view.app.screen, _QuitDialog):
        dialog = _QuitDialog("Quit?", *warnings, confirm_label="Quit")
        if await view.app.push_screen_wait(dialog) is None:
            return
    view.app.exit()


def _resolve_choice(name: str, choices: Sequence[str], current: str) -> str:
    """Return `name` in lower case, or the choice after `current` if it is empty. Raise `ConfigError` if it is
    unknown.
    """
    if not name:
        return choices[(choices.index(current) + 1) % len(choices)]
    if name.lower() not in choices:
        raise ConfigError(f"Choose one of: {', '.join(choices)}.")
    return name.lower()
