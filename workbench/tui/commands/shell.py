"""The commands for background jobs and private builds."""

import asyncio
from contextlib import closing
from pathlib import Path

from workbench.agent.trial_review import TrialReview
from workbench.core.approval import Decision
from workbench.core.events import Notice
from workbench.core.text import generate_id
from workbench.session.session import Session
from workbench.tui.screens.jobs import JobsScreen
from workbench.tui.screens.key_guard import NullTextInput
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.screens.review import ReviewDialog
from workbench.tui.session_view import SessionView


async def handle_jobs(view: SessionView, _: str) -> None:
    shell = (await view.controller.wait_for_session()).tool_environment.shell
    await view.app.push_screen(JobsScreen(shell.jobs, shell.sandbox.get_forwarded_ports()))


async def handle_background(view: SessionView, _: str) -> None:
    if not (await view.controller.wait_for_session()).tool_environment.shell.move_to_background():
        view.notify("No command is running in the foreground.")


async def handle_build(view: SessionView, _: str) -> None:
    """Review a private build and apply it to the real project. If there are several, the user selects one."""
    controller = view.controller
    session = await controller.wait_for_idle_session()
    await controller.refresh_private_builds()
    builds = {f"{session.tool_environment.workspace.format_path(path)}/": path for path in controller.private_builds}
    if not builds:
        view.notify("No trial has left build output to apply.")
        return
    name = next(iter(builds))
    if len(builds) > 1:
        choices = [PickerChoice(name, name) for name in builds]
        name = await view.app.push_screen_wait(PickerDialog("Apply which build to the project?", choices))
    if name:
        with controller.defer_prompts():
            await _review_build(view, session, name, builds[name])


async def _review_build(view: SessionView, session: Session, name: str, path: Path) -> None:
    """Apply the files of the build at `path` that the user accepts, as one entry of the undo journal."""
    environment = session.tool_environment
    recorder = session.journal.create_turn_recorder(session.conversation.id, generate_id(), f"Apply the build {name}")
    with closing(await asyncio.to_thread(environment.shell.sandbox.open_build, path)) as pending:
        review = await asyncio.to_thread(TrialReview, environment.policy, pending, recorder, always_asks=True)
        decision: Decision | None = Decision(approved=True)
        if approval := review.build_approval():
            dialog = ReviewDialog(approval, NullTextInput())
            dialog.heading = f"Apply the build {name} to the project?"
            decision = await view.app.push_screen_wait(dialog)
        if not (decision and decision.approved):
            return
        outcome = await asyncio.to_thread(review.apply_decision, decision)
    await view.controller.refresh_private_builds()
    if outcome.has_failed or outcome.is_denied or recorder.warning:
        view.event_queue.put(Notice(" ".join([*outcome.notes, recorder.warning]).strip(), "warning"))
    elif outcome.diffs:
        view.event_queue.put(Notice(f"Applied {name} to the project. /undo reverts it."))
    else:
        view.event_queue.put(Notice(f"Nothing in {name} was changed."))
