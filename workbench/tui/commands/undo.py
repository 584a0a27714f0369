"""The undo, redo and rewind commands. Each shows its plan and applies it after a confirmation."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from workbench.core.errors import ConfigError
from workbench.core.text import format_count, truncate_line
from workbench.session import undo as undoing
from workbench.session.merge_undo import open_undo_journal
from workbench.tui.commands.turns import get_turn_at_cursor, pick_turn
from workbench.tui.render.restore_plan import build_plan_blocks
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.confirm import ConfirmDialog
from workbench.tui.session_view import SessionView
from workbench.tui.state.steps import TurnStep
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.checkpoints.restore_plan import RestorePlan

type RestorePlanner = Callable[[ChangeJournal, str], RestorePlan]  # the string is the conversation id


async def handle_undo(view: SessionView, argument: str) -> None:
    if argument:
        raise ConfigError("/undo reverts the latest turn. For an earlier one, use /rewind or the Changes tab.")
    session = await view.controller.wait_for_idle_session()
    with ExitStack() as stack:
        journal_context = open_undo_journal(session.root, session.journal, session.conversation.id)
        journal = await asyncio.to_thread(stack.enter_context, journal_context)
        await confirm_restore(view, undoing.UNDO, lambda _, conversation_id: journal.plan_undo(conversation_id))


async def handle_redo(view: SessionView, _: str) -> None:
    await confirm_restore(view, undoing.REDO, ChangeJournal.plan_redo)


async def confirm_restore(
    view: SessionView, operation: undoing.UndoOperation, planner: RestorePlanner, is_turn: bool = True
) -> None:
    """Show the plan that `planner` returns, and apply it as `operation` if the user confirms.

    `is_turn` says that the plan's title is a turn's prompt, which the dialog puts in quotes.
    """
    session = await view.controller.wait_for_idle_session()
    plan = await asyncio.to_thread(lambda: planner(session.journal, session.conversation.id))

    def apply_choice(key: str) -> None:
        view.controller.require_idle()
        if key == "s":
            plan.skip_restore()
            view.notify("That turn's files stay as they are. /undo now reaches the turn before it.")
            return
        report = undoing.execute_restore(operation, plan, session.conversation, overwrite=key == "o")
        if view.active_tab != "work":
            notice = undoing.build_restore_notice(operation, plan, report)
            view.notify(notice.text, severity="information" if notice.level == "info" else "warning")

    answers = [("y", operation.label)]
    if plan.preview.conflicts:
        skip = [("s", "Skip this turn")] if operation == undoing.UNDO else []
        answers = [("y", f"{operation.label} the rest")] if plan.preview.restored else skip
        scope = "and overwrite conflicts" if plan.preview.merge_conflicts else "the uncertain changes too"
        answers.append(("o", f"{operation.label} {scope}"))
    subject = truncate_line(plan.title, 60)
    title = f"{operation.label} “{subject}”?" if is_turn else f"{operation.label} {subject}?"
    await ConfirmDialog(title, list(build_plan_blocks(plan.preview)), answers, apply_choice).wait_for_choice()


async def handle_rewind(view: SessionView, turn_number: str) -> None:
    """Rewind to before the turn `turn_number`, the turn at the timeline's cursor, or one that the user picks."""
    await view.controller.wait_for_idle_session()
    turn = None if turn_number else get_turn_at_cursor(view)
    if not (turn := turn or await pick_turn(view, turn_number, "Rewind to before which turn?")):
        return
    title = f"Rewind to before turn {turn.number}?"
    if key := await confirm_rewind(view, turn, title, partial(_build_rewind_blocks, turn), _list_rewind_choices):
        view.work_tab.inspector.select_step(None)
        view.work_tab.inspector.timeline.action_follow()
        if key != "f":
            view.work_tab.prompt.restore_text(turn.prompt)
        await view.show_tab("work")


async def confirm_rewind(
    view: SessionView,
    turn: TurnStep,
    title: str,
    build_blocks: Callable[[int, RestorePlan | None], list[ContentBlock]],
    list_choices: Callable[[RestorePlan | None], list[tuple[str, str]]],
) -> str | None:
    """Show a dialog that rewinds to before `turn`, and return the key that the user chose, or None.

    `build_blocks` receives the number of turns to drop and the restore plan. `list_choices` offers some of these keys:
    y rewinds both files and conversation, o also overwrites conflicts, f rewinds only files, c and k keep the files.
    """
    session = await view.controller.wait_for_session()
    conversation = session.conversation
    dropped_ids = {later_turn.id for later_turn in view.transcript.timeline.turns[turn.number - 1 :]}
    plan = await asyncio.to_thread(
        lambda: undoing.plan_rewind(session.journal, conversation.id, dropped_ids, turn.state_entered_at)
    )

    def apply_choice(key: str) -> None:
        view.controller.require_idle()
        if plan and key == "f":
            undoing.execute_restore(undoing.UNDO, plan, conversation)
        else:
            undoing.rewind_conversation(
                conversation, turn.id, plan, should_restore_files=key not in ("c", "k"), overwrite=key == "o"
            )

    dialog = ConfirmDialog(title, build_blocks(len(dropped_ids), plan), list_choices(plan), apply_choice)
    return await dialog.wait_for_choice()


def _build_rewind_blocks(turn: TurnStep, dropped_count: int, plan: RestorePlan | None) -> list[ContentBlock]:
    effect = (
        f"The model forgets {format_count(dropped_count, 'turn')} permanently, and this prompt returns to the draft."
    )
    return [
        WrappedTextBlock([(turn.summary, "bold")], bullet=("❯ ", "bold accent")),
        WrappedTextBlock([("Conversation", "bold accent")], [(effect, "")], gap=True),
        WrappedTextBlock([("Files", "bold accent")], gap=True),
        *(build_plan_blocks(plan.preview) if plan else [WrappedTextBlock([("There are no changes to revert.", "")])]),
    ]


def _list_rewind_choices(plan: RestorePlan | None) -> list[tuple[str, str]]:
    if plan is None:
        return [("y", "Rewind the conversation")]
    overwrite = [("o", "Both, overwrite")] if plan.preview.conflicts else []
    return [("y", "Both"), ("f", "Files only"), ("c", "Conversation only"), *overwrite]
