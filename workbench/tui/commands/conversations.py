"""Commands that create, open, rename, fork, edit, export and delete conversations."""

import asyncio
import re
from functools import partial

from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.core.text import format_count, truncate_line
from workbench.session.conversation_catalog import resolve_conversation
from workbench.session.saved_conversations import delete_conversation
from workbench.storage.conversations import ConversationRecord
from workbench.tui.commands.turns import pick_turn
from workbench.tui.commands.undo import confirm_rewind
from workbench.tui.prompt_submission import submit_prompt
from workbench.tui.render.restore_plan import build_plan_blocks
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.render.viewport import ScrollPosition
from workbench.tui.screens.conversation_picker import ConversationPicker, build_rename_dialog
from workbench.tui.screens.dialog import MessageDialog, TextEditorDialog
from workbench.tui.session_view import SessionView
from workbench.tui.view_stack import ViewStack, get_view_stack
from workbench.tui.view_state import is_disposable
from workbench.workspace.checkpoints.restore_plan import RestorePlan
lazy from workbench.session.export.files import (
    export_conversation,
    get_export_format,
    resolve_export_path,
    write_export_file,
)
lazy from workbench.session.extensions.hooks import HooksExtension
lazy from workbench.session.session import Session
lazy from workbench.session.working_directory import move_to_conversation
lazy from workbench.tui.commands.worktrees import open_new_worktree

_WORKTREE_OPTION_PATTERN = re.compile(r"--worktree(?:(?:\s+|=)(.+))?", re.DOTALL)


async def handle_new(view: SessionView, argument: str) -> None:
    """Open a new conversation in the directory of `view`, or in a worktree if `argument` is `--worktree [NAME]`."""
    if match := _WORKTREE_OPTION_PATTERN.fullmatch(argument):
        await open_new_worktree(view, match[1] or "")
    elif argument.startswith("-"):
        raise ConfigError("The only option of /new is --worktree [NAME].")
    else:
        await open_conversation(view, None, "This is a new conversation. /load opens an earlier one.")


async def handle_clear(view: SessionView, argument: str) -> None:
    """Start a new conversation, and close that of `view` unless that would interrupt or lose anything."""
    stack = get_view_stack(view)
    await handle_new(view, argument)
    if (new_view := stack.active_view) is not view:
        session = await new_view.controller.wait_for_session()
        session.get_extension(HooksExtension).new_conversation_source = "clear"
    if is_disposable(view) and not view.display:
        await stack.close_view(view)


async def handle_load(view: SessionView, reference: str) -> None:
    """Open the conversation that `reference` identifies, or one that the user picks."""
    session = await view.controller.wait_for_session()
    store = session.conversations
    if reference:
        conversation_id = (await asyncio.to_thread(resolve_conversation, store, reference, session.root)).id
    else:
        picker = ConversationPicker(
            store, session.root, session.conversation.id, partial(_confirm_and_delete, get_view_stack(view))
        )
        conversation_id = await view.app.push_screen_wait(picker)
        for open_view in get_view_stack(view).views:  # the picker can rename conversations
            open_view.run_worker(open_view.load_name())
    if conversation_id and conversation_id != session.conversation.id:
        await open_conversation(view, conversation_id)


async def handle_save(view: SessionView, name: str) -> None:
    """Rename the conversation to `name`, asking for a name if it is empty."""
    session = await view.controller.wait_for_session()
    if name := name or await view.app.push_screen_wait(build_rename_dialog("")):
        await asyncio.to_thread(session.conversation.rename, name)
        view.conversation_name = name
        view.event_queue.put(Notice(f"This conversation is now “{name}”. Every message is saved as it happens."))


async def handle_delete(view: SessionView, reference: str) -> None:
    """Delete the conversation that `reference` identifies, or the current one, after a confirmation."""
    session = await view.controller.wait_for_session()
    if reference:
        record = await asyncio.to_thread(session.conversations.find_record, reference, session.root)
    else:
        record = await _get_current_conversation(session)
    await _confirm_and_delete(get_view_stack(view), record)


async def handle_history(view: SessionView, turn_number: str) -> None:
    """Scroll to the turn `turn_number`, or to one that the user picks."""
    await view.controller.wait_for_session()
    if turn := await pick_turn(view, turn_number, "Go to which turn?"):
        await view.show_tab("work")
        view.work_tab.conversation.viewport.scroll_to(ScrollPosition(view.transcript.turn_starts[turn.id], 0))
        view.work_tab.conversation.refresh_rows()
        view.work_tab.inspector.select_step(turn)


async def handle_fork(view: SessionView, turn_number: str) -> None:
    """Copy the conversation up to and including the turn `turn_number`, and open the copy."""
    session = await view.controller.wait_for_session()
    if turn := await pick_turn(view, turn_number, "Continue in a copy, after which turn?"):
        next_turn_id = next((later.id for later in view.transcript.timeline.turns[turn.number :]), None)
        original = session.conversation
        fork_id = await asyncio.to_thread(original.fork, next_turn_id)
        notice_text = (
            f"This is a copy, up to turn {turn.number}. No file was changed. /load {original.id} opens the original."
        )
        await open_conversation(view, fork_id, notice_text)


async def handle_edit(view: SessionView, turn_number: str) -> None:
    """Let the user edit the prompt of the turn `turn_number`, then rewind to that turn and send the new prompt."""
    await view.controller.wait_for_idle_session()
    if not (turn := await pick_turn(view, turn_number, "Change which prompt?")):
        return
    editor = TextEditorDialog(f"Change turn {turn.number} and run it again", turn.prompt, "prompt.md")
    editor.text_area.soft_wrap = True
    editor.text_area.move_cursor(editor.text_area.document.end)
    editor.add_class("small")
    if not (prompt := (await view.app.push_screen_wait(editor) or "").strip()):
        return
    if await confirm_rewind(
        view, turn, f"Run again from turn {turn.number}?", _build_rerun_blocks, _list_rerun_choices
    ):
        await _scroll_to_end(view)
        submit_prompt(view, prompt)
    elif prompt != turn.prompt:
        view.work_tab.prompt.restore_text(prompt)


async def handle_export(view: SessionView, target: str) -> None:
    """Write the conversation to the file `target`, in the format that its suffix selects."""
    session = await view.controller.wait_for_session()
    record = await _get_current_conversation(session)

    def write_export() -> str:
        file = resolve_export_path(session.root, target, record.title)
        write_export_file(
            file, export_conversation(record, session.conversation.load_events(), get_export_format(file))
        )
        return str(file)

    view.event_queue.put(Notice(f"Wrote {await asyncio.to_thread(write_export)}"))


async def open_conversation(source: SessionView, conversation_id: str | None, notice_text: str = "") -> None:
    """Display `conversation_id`, or a new conversation if it is None. Show `notice_text` if it was not open yet."""
    stack = get_view_stack(source)
    if conversation_id and (view := stack.find_view(conversation_id)):
        await stack.show_view(view)
        return
    options = source.current_options
    if conversation_id:
        store = (await source.controller.wait_for_session()).conversations
        options = await asyncio.to_thread(lambda: move_to_conversation(options, store.get_record(conversation_id)))
    view = await stack.open_view(source, conversation_id, options)
    if notice_text:
        view.event_queue.put(Notice(notice_text))
    view.show_welcome()


async def _get_current_conversation(session: Session) -> ConversationRecord:
    try:
        return await asyncio.to_thread(session.conversations.get_record, session.conversation.id)
    except ConfigError:
        raise ConfigError("This conversation has no turn of its own yet.") from None


async def _scroll_to_end(view: SessionView) -> None:
    view.event_queue.flush()
    view.work_tab.inspector.timeline.action_follow()
    view.work_tab.conversation.action_jump(1)
    await view.show_tab("work")


async def _confirm_and_delete(stack: ViewStack, conversation: ConversationRecord) -> None:
    view = stack.active_view
    session = await view.controller.wait_for_session()
    if open_view := stack.find_view(conversation.id):
        open_view.controller.require_idle()
    effect = "It is deleted permanently, and its turns can no longer be undone. Your files and cost records stay."
    dialog = MessageDialog(f"Delete “{truncate_line(conversation.title, 60)}”?", effect, confirm_label="Delete")
    if await view.app.push_screen_wait(dialog):
        if open_view:
            if open_view is stack.active_view:
                await stack.open_view(open_view)
            await stack.close_view(open_view)
        await asyncio.to_thread(delete_conversation, session.conversations, conversation, session.root)
        stack.active_view.event_queue.put(Notice(f"Deleted “{conversation.title}”."))


def _build_rerun_blocks(dropped_count: int, plan: RestorePlan | None) -> list[ContentBlock]:
    effect = f"The new prompt replaces {format_count(dropped_count, 'turn')}. To keep a copy, use /fork first."
    blocks: list[ContentBlock] = [WrappedTextBlock([(effect, "")])]
    if plan:
        blocks += [WrappedTextBlock([("Files", "bold accent")], gap=True), *build_plan_blocks(plan.preview)]
    return blocks


def _list_rerun_choices(plan: RestorePlan | None) -> list[tuple[str, str]]:
    if plan is None:
        return [("y", "Run")]
    overwrite = [("o", "Overwrite")] if plan.preview.conflicts else []
    return [("y", "Restore files and run"), ("k", "Keep files and run"), *overwrite]
