"""The commands that show a diff and have the model review it."""

from workbench.tui.session_view import SessionView
from workbench.tui.tabs.changes.actions import start_review
from workbench.tui.tabs.changes.tab import ChangesTab


async def handle_diff(view: SessionView, spec: str) -> None:
    """Show the diff `spec`. The default is the diff of a review that is not yet seen, or the uncommitted changes."""
    tab, review = _find_changes_tab(view), view.transcript.latest_review
    if not spec and review and review is not (tab and tab.review):
        spec = review.target
    await view.show_tab("changes")
    view.query_one(ChangesTab).action_select_target(spec)


async def handle_review(view: SessionView, spec: str) -> None:
    """Review the diff `spec`. The default is the diff last chosen in the Changes tab, or the uncommitted changes."""
    tab = _find_changes_tab(view)
    await start_review(view, spec or (tab.chosen_spec if tab else ""))


def _find_changes_tab(view: SessionView) -> ChangesTab | None:
    return next(iter(view.query(ChangesTab)), None)
