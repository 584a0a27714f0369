"""The commands that create, open, merge and remove worktrees."""

import asyncio
from contextlib import AbstractAsyncContextManager, ExitStack
from pathlib import Path

from workbench.core.approval import Approval
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import Notice
from workbench.core.text import format_count, generate_id
from workbench.session.working_directory import move_to_directory, move_to_worktree
from workbench.session.worktrees import (
    apply_merge,
    list_merge_warnings,
    open_merge,
    read_worktree_status,
    remove_worktree,
)
from workbench.system.repository import find_checkout
from workbench.tui.screens.dialog import MessageDialog
from workbench.tui.screens.key_guard import NullTextInput
from workbench.tui.screens.progress import show_progress
from workbench.tui.screens.review import ReviewDialog
from workbench.tui.screens.worktrees import WorktreesScreen
from workbench.tui.session_view import SessionView
from workbench.tui.view_stack import get_view_stack
from workbench.tui.view_state import get_view_state
from workbench.workspace.worktrees.registry import WorktreeRegistry
from workbench.workspace.worktrees.worktree import Worktree

_CONTINUE_PROMPT = "You now work in a git worktree, and your edit was not applied. Read the files there and continue."


async def handle_worktrees(view: SessionView, argument: str) -> None:
    """Run the action that `argument` names on a worktree, or let the user pick both from the list."""
    registry = WorktreeRegistry(view.options.root)
    action, _, name = (part.strip() for part in argument.partition(" "))
    if action in ("", "list"):
        if not (choice := await view.app.push_screen_wait(await _build_screen(view, registry))):
            return
        action, name = choice
    if handler := {"new": open_new_worktree, "move": _move_conversation}.get(action):
        await handler(view, name)
    elif worktree_handler := {"open": _open_worktree, "merge": _merge_worktree, "remove": _remove_worktree}.get(action):
        await worktree_handler(view, registry, _select_worktree(view, registry, name))
    else:
        raise ConfigError("Give /worktrees one of new, move, open, merge and remove, or nothing for the list.")


async def open_new_worktree(view: SessionView, name: str) -> None:
    """Open a new conversation in the worktree `name`, which is created if needed. An empty `name` is generated."""
    async with _show_creation(view):
        await view.controller.wait_for_session()
        options = await asyncio.to_thread(move_to_worktree, view.current_options, name or None)
        new_view = await get_view_stack(view).open_view(view, options=options)
    _announce_worktree(new_view)


async def _move_conversation(view: SessionView, name: str) -> None:
    """Reopen the conversation of `view` in the worktree `name`. A turn that is running continues there."""
    stack, session = get_view_stack(view), await view.controller.wait_for_session()
    conversation_id = session.conversation.id
    if view.is_empty:
        await open_new_worktree(view, name)
        return
    if await asyncio.to_thread(session.journal.get_latest_turn_time, conversation_id):
        raise WorkbenchError("This conversation has changed files, which would stay behind. Use /new --worktree.")
    async with _show_creation(view):
        options = await asyncio.to_thread(move_to_worktree, view.current_options, name or None)
        was_running, draft = view.controller.is_busy, "\n".join([*view.work_tab.prompt_queue.prompts, view.draft])
        await asyncio.to_thread(stack.manager.close_session, session)
        await asyncio.to_thread(session.conversations.move_conversation, conversation_id, options.root)
        new_view = await stack.open_view(view, conversation_id, options)
        await stack.close_view(view)
        if draft := draft.strip():
            new_view.work_tab.prompt.restore_text(draft)
    _announce_worktree(new_view)
    if was_running:
        new_view.controller.send_prompt(_CONTINUE_PROMPT)


async def _open_worktree(view: SessionView, registry: WorktreeRegistry, worktree: Worktree) -> None:
    """Display a conversation that is open in `worktree`, or else its latest saved one, or else a new one."""
    stack, session = get_view_stack(view), await view.controller.wait_for_session()
    if open_views := _list_views_in(view, worktree.root):
        await stack.show_view(open_views[0])
    elif not worktree.is_present:
        await open_new_worktree(view, worktree.name)
    else:
        options = await asyncio.to_thread(move_to_directory, view.current_options, worktree.root)
        conversation_id = await asyncio.to_thread(session.conversations.find_latest_id, worktree.root)
        _announce_worktree(await stack.open_view(view, conversation_id, options))


async def _merge_worktree(view: SessionView, registry: WorktreeRegistry, worktree: Worktree) -> None:
    conversation_id = (await view.controller.wait_for_session()).conversation.id
    with ExitStack() as stack:
        merge = await asyncio.to_thread(stack.enter_context, open_merge(registry, worktree))
        choices = {}
        if merge.diffs:
            warnings = list_merge_warnings(merge)
            if any(other.controller.is_busy for other in _list_views_in(view, worktree.root)):
                warnings.append("Its conversation is still running. Merge again to take its later work.")
            approval = Approval(generate_id(), "edit", diffs=merge.diffs, warnings=tuple(warnings))
            dialog = ReviewDialog(approval, NullTextInput())
            dialog.heading = f"Merge {format_count(len(merge.diffs), 'file')} from {worktree.name}?"
            decision = await view.app.push_screen_wait(dialog)
            if not (decision and decision.approved):
                return
            choices = decision.choices
        report = await asyncio.to_thread(apply_merge, merge, choices, conversation_id)
    lines = list(report.lines)
    if report.has_written:
        is_elsewhere = not view.options.root.is_relative_to(merge.target_root)
        lines.append(f"The result is in {merge.target_root}. " * is_elsewhere + "/undo reverts this merge.")
    await _show_notice(view, Notice("\n".join(lines), "info" if report.is_complete else "warning"))


async def _remove_worktree(view: SessionView, registry: WorktreeRegistry, worktree: Worktree) -> None:
    stack, store = get_view_stack(view), (await view.controller.wait_for_session()).conversations
    for other in (open_views := _list_views_in(view, worktree.root)):
        other.controller.require_idle()
    warning = (await asyncio.to_thread(read_worktree_status, registry, worktree)).removal_warning
    sentences = [
        warning or "It has no unmerged work.",
        "Its files are deleted, including ignored ones." + " Its conversation is closed." * bool(open_views),
    ]
    label = "Remove anyway" if warning else "Remove"
    if not await view.app.push_screen_wait(MessageDialog(f"Remove {worktree.name}?", *sentences, confirm_label=label)):
        return
    async with show_progress(view.app, "Removing the worktree", "Its conversations stay in /load."):
        if len(open_views) == len(stack.views):
            root = registry.get_merge_root(worktree)
            await stack.open_view(view, options=await asyncio.to_thread(move_to_directory, view.current_options, root))
        for other in open_views:
            await stack.close_view(other)
        with stack.active_view.report_errors():
            message = await asyncio.to_thread(remove_worktree, registry, worktree, store, bool(warning))
            await _show_notice(stack.active_view, Notice(message))


async def _build_screen(view: SessionView, registry: WorktreeRegistry) -> WorktreesScreen:
    worktrees = registry.list_worktrees()
    statuses = await asyncio.gather(*(asyncio.to_thread(read_worktree_status, registry, item) for item in worktrees))
    conversations = {
        worktree.root: f"#{other.number} {get_view_state(other)}: {other.title}"
        for worktree in worktrees
        for other in _list_views_in(view, worktree.root)
    }
    return WorktreesScreen(statuses, conversations, view.options.root)


def _select_worktree(view: SessionView, registry: WorktreeRegistry, name: str) -> Worktree:
    """Return the worktree `name`, or the one that `view` works in if `name` is empty."""
    checkout = find_checkout(view.options.root)
    if not (name or (checkout and checkout.is_linked)):
        raise ConfigError("This conversation is not in a worktree. Give a worktree's name; /worktrees lists them.")
    return registry.get_worktree(name or str(checkout and checkout.root))


def _list_views_in(view: SessionView, root: Path) -> list[SessionView]:
    return [other for other in get_view_stack(view).views if other.options.root.is_relative_to(root)]


def _show_creation(view: SessionView) -> AbstractAsyncContextManager[None]:
    return show_progress(view.app, "Preparing the worktree", "Checking out files and copying dependencies.")


def _announce_worktree(view: SessionView) -> None:
    checkout = find_checkout(view.options.root)
    name = (checkout.root if checkout else view.options.root).name
    view.event_queue.put(Notice(f"This conversation works in the worktree {name}. /worktrees merges its work."))
    view.show_welcome()


async def _show_notice(view: SessionView, notice: Notice) -> None:
    view.event_queue.put(notice)
    await view.show_tab("work")
