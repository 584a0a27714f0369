"""The /memory command."""

import asyncio
from collections.abc import Iterator

from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.session.extensions.memory import MemoryExtension
from workbench.session.memory import Memory, read_memory_file, truncate_notes
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.dialog import TextDialog, TextEditorDialog
from workbench.tui.session_view import SessionView


async def handle_memory(view: SessionView, argument: str) -> None:
    """Show or edit the repository's notes, or turn memory on or off, according to `argument`."""
    session = await view.controller.wait_for_session()
    extension = session.get_extension(MemoryExtension)
    memory, is_enabled = extension.memory, await asyncio.to_thread(extension.is_enabled)
    if not (action := argument.strip().lower()):
        blocks = await asyncio.to_thread(lambda: list(_build_blocks(memory, is_enabled)))
        toggle_label, toggle_action = ("Turn off", "off") if is_enabled else ("Turn on", "on")
        key = await view.app.push_screen_wait(TextDialog("Memory", blocks, [("e", "Edit"), ("o", toggle_label)]))
        if not key:
            return
        action = "edit" if key == "e" else toggle_action
    if action == "edit":
        await _edit_notes(view, memory)
    elif action == "on" and not session.settings.memory:
        raise ConfigError("The `memory` setting turns it off. Use /config set memory true.")
    elif action in ("on", "off"):
        await asyncio.to_thread(memory.set_enabled, action == "on")
        view.event_queue.put(Notice(f"Memory is {action} for this repository."))
    else:
        raise ConfigError("Use /memory, /memory edit, /memory on or /memory off.")


async def _edit_notes(view: SessionView, memory: Memory) -> None:
    notes = await asyncio.to_thread(memory.read_notes)
    edited = await view.app.push_screen_wait(TextEditorDialog("Notes for this repository", notes, memory.file.name))
    if edited is not None and edited != notes:
        current_lines = (await asyncio.to_thread(memory.read_notes)).splitlines()
        added_notes = "".join(f"{line}\n" for line in current_lines if line not in notes)  # by a concurrent turn
        await asyncio.to_thread(memory.write_notes, f"{edited.rstrip()}\n{added_notes}".lstrip("\n"))
        view.event_queue.put(Notice("Saved the notes. The model gets them with your next prompt."))


def _build_blocks(memory: Memory, is_enabled: bool) -> Iterator[ContentBlock]:
    state = "sent with your prompts" if is_enabled else "memory is off, so nothing is sent or saved"
    yield WrappedTextBlock([("Notes for this repository", "bold accent"), (f"  {state}", "muted")])
    yield _build_notes_block(memory.read_notes(), "There are none yet. Ask the agent to remember something.")
    if claude_file := memory.find_claude_file():
        yield WrappedTextBlock([("Claude Code's notes", "bold accent"), ("  read-only", "muted")], gap=True)
        yield WrappedTextBlock([(str(claude_file), "muted")])
        yield _build_notes_block(truncate_notes(read_memory_file(claude_file)), "The file is empty.")


def _build_notes_block(text: str, placeholder: str) -> ContentBlock:
    lines = [[(line, "")] for line in text.strip().splitlines()]
    return WrappedTextBlock(*(lines or [[(placeholder, "muted")]]))
