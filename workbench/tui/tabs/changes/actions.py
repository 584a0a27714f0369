"""The Changes tab's actions: choosing a diff, commenting, reviewing, reverting and exporting a patch."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count
from workbench.session.review.sources import list_target_suggestions
from workbench.session.review.turn import run_review
from workbench.session.undo import REVERT
from workbench.storage.prompt_history import can_store_prompt, save_prompt
from workbench.system.file_io import create_file, find_unused_path
from workbench.tui.commands.undo import RestorePlanner, confirm_restore
from workbench.tui.render.styled_text import build_text_blocks
from workbench.tui.screens.dialog import InputDialog, TextDialog
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.changes.comments import CommentAnchor, ReviewNotes
from workbench.tui.tabs.changes.targets import CursorTarget
from workbench.workspace.checkpoints.journal import ChangeJournal


async def edit_comment(view: SessionView, comments: dict[CommentAnchor, str], anchor: CommentAnchor) -> None:
    """Ask for the comment at `anchor` and store it in `comments`. Empty text removes the comment."""
    quote = anchor.text.strip() or "Your comments are sent together, as the next prompt."
    hint = "\nClear the text to remove the comment." if anchor in comments else ""
    text = await view.app.push_screen_wait(
        InputDialog(f"Comment on {anchor.label}", quote + hint, value=comments.get(anchor, ""))
    )
    if text and text.strip():
        comments[anchor] = text.strip()
    elif text is not None:
        comments.pop(anchor, None)


async def send_notes(view: SessionView, notes: ReviewNotes) -> None:
    """Send or discard `notes` after showing them all, since some may refer to lines no longer in the diff."""
    if not notes.unsent_count:
        raise WorkbenchError("There are no comments yet. Press c on a line, or Space on a finding.")
    prompt = notes.build_prompt()
    blocks = build_text_blocks([[(line, "muted" if line.startswith("> ") else "")] for line in prompt.split("\n")])
    dialog = TextDialog(
        f"Send {format_count(notes.unsent_count, 'comment')}?", blocks, [("y", "Send"), ("d", "Discard")], "small"
    )
    if key := await view.app.push_screen_wait(dialog):
        notes.clear()
    if key == "y":
        view.controller.send_prompt(prompt)
        await view.show_tab("work")


def save_unsent_comments(view: SessionView, notes: ReviewNotes) -> None:
    """Save the comments of `notes` in the prompt history."""
    combined_prompt = notes.build_prompt()  # may be too long to store, or quote an API key
    separate_prompts = [f"{anchor.label}: {comment}" for anchor, comment in notes.comments.items()]
    with suppress(WorkbenchError, OSError):
        for prompt in [combined_prompt] if can_store_prompt(combined_prompt) else separate_prompts:
            save_prompt(view.options.root, prompt)


async def start_review(view: SessionView, spec: str) -> None:
    """Start a turn in which the model reviews the diff `spec`."""
    view.controller.run_internal_turn(f"/review {spec}".strip(), run_review, spec)
    await view.show_tab("work")


class _TargetPicker(PickerDialog):
    """A picker that also offers the typed text, since any revision is a valid target."""

    def get_matching_choices(self, query: str) -> list[PickerChoice]:
        choices, spec = super().get_matching_choices(query), query.strip()
        if not spec or any(choice.value == spec for choice in choices):
            return sorted(choices, key=lambda choice: choice.value != spec)
        is_revision_expression = any(operator in spec for operator in ("..", "~", "^", "HEAD"))
        choices.insert(0 if is_revision_expression else len(choices), PickerChoice(spec, f"Show {spec}"))
        return choices


async def pick_target(view: SessionView) -> str | None:
    """Return the diff that the user picks, or None if they cancel."""
    suggestions = await asyncio.to_thread(list_target_suggestions, await view.controller.wait_for_session())
    choices = [PickerChoice(spec, spec, description, age) for spec, description, age in suggestions]
    return await view.app.push_screen_wait(_TargetPicker("Choose a diff", choices))


async def revert_changes(view: SessionView, target: CursorTarget, scope: str) -> None:
    """Ask to revert the hunk, file or turn, according to `scope`, that contains `target`."""
    if target.file.group.source:
        raise WorkbenchError("Only the agent's changes can be reverted here. /diff agent shows them.")
    path, turn_id = target.file.diff.path, target.file.group.turn_id
    planner: RestorePlanner = partial(ChangeJournal.plan_revert_file, path=path, turn_id=turn_id)
    if scope == "turn":
        if turn_id is None:
            raise WorkbenchError("Press v to list the changes by turn, and choose one.")
        planner = partial(ChangeJournal.plan_revert_turns, turn_ids=[turn_id])
    elif scope == "hunk" and target.file.diff.hunks:
        hunk = target.hunk or target.file.diff.hunks[0]
        planner = partial(ChangeJournal.plan_revert_hunk, path=path, hunk=hunk, turn_id=turn_id)
    await confirm_restore(view, REVERT, planner, is_turn=scope == "turn")


async def export_patch(view: SessionView, turn_id: str | None) -> None:
    """Write the changes of the turn `turn_id`, or of all turns if it is None, to a file that the user names."""
    session = await view.controller.wait_for_session()
    patch = await asyncio.to_thread(session.journal.build_patch, session.conversation.id, turn_id)
    if not patch:
        raise WorkbenchError("There are no changes to export.")
    name, error_message = (await asyncio.to_thread(find_unused_path, session.root, "changes", ".patch")).name, ""
    scope = "this turn's changes" if turn_id else "all the changes"
    while True:
        explanation = f"✗ {error_message}" if error_message else f"A new file for {scope}, as `git apply` reads them."
        if not (name := await view.app.push_screen_wait(InputDialog("Export a patch", explanation, "Export", name))):
            return
        if not (error_message := await asyncio.to_thread(_write_patch_file, session.root, name.strip(), patch)):
            omission_note = " Its first lines name the files that are left out." if patch.startswith(b"#") else ""
            view.notify(f"Saved {name}.{omission_note}")
            return


def _write_patch_file(root: Path, name: str, data: bytes) -> str:
    """Create the file `name` under `root` with `data`. Return an error message, or an empty string on success."""
    try:
        create_file(root / Path(name).expanduser(), data)
    except FileExistsError:
        return f"{name} exists already. Choose another name."
    except (OSError, RuntimeError, ValueError) as error:
        return f"Cannot write {name}: {getattr(error, 'strerror', None) or error}."
    return ""
