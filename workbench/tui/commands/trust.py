"""The /trust command."""

import asyncio
from collections.abc import Iterator
from itertools import groupby

from workbench.core.events import Notice
from workbench.session.reports.report import TableReport
from workbench.session.reports.trust import build_home_report, build_trust_report
from workbench.session.setup.trust_review import read_trust_review, reload_trusted_settings
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.confirm import ConfirmDialog
from workbench.tui.session_view import SessionView
from workbench.tui.view_stack import get_view_stack


async def handle_trust(view: SessionView, _: str) -> None:
    """Show what needs trust and, if the user consents, apply it to every open conversation."""
    session = await view.controller.wait_for_idle_session()
    review = await asyncio.to_thread(read_trust_review, session.root)
    blocks, answers = list(_build_blocks(build_trust_report(review), "This project")), [("y", "Trust")]
    if review.home_items:
        home_report = build_home_report(review)
        blocks += [WrappedTextBlock([]), *_build_blocks(home_report, home_report.title)]
        answers = [("y", "Trust both"), ("h", "Home settings only")]
    stack, previous_mode = get_view_stack(view), session.settings.mode

    def grant_consent(key: str) -> None:
        (review.grant_all if key == "y" else review.grant_home)()
        for open_session in stack.manager.sessions:
            reload_trusted_settings(open_session)

    if not await ConfirmDialog("Trust these settings?", blocks, answers, grant_consent).wait_for_choice():
        return
    if session.settings.mode != previous_mode:
        view.set_mode(session.settings.mode)
    delay_note = (
        " Its providers and Python tools apply from the next launch." if review.entries or review.files.tools else ""
    )
    view.event_queue.put(Notice(f"Trusted.{delay_note}"))


def _build_blocks(report: TableReport, title: str) -> Iterator[ContentBlock]:
    """Yield the rows of `report`, grouped under their key and effect, with no value truncated."""
    yield WrappedTextBlock([(title, "bold accent")])
    for (key, effect), rows in groupby(report.rows, lambda row: (row[0], row[2])):
        yield WrappedTextBlock([(key, "bold"), (f"  {effect}", "warning")], gap=True)
        yield from (WrappedTextBlock([(row[1], "")], bullet=("  · ", "muted")) for row in rows)
    yield WrappedTextBlock(*([(note, "muted")] for note in report.notes), gap=True)
