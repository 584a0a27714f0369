"""Finds the undo journal for a conversation's /undo. A merge is recorded in that of the checkout that it changed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from workbench.session.undo import open_standalone_journal
from workbench.system.paths import get_project_state_path
from workbench.system.repository import find_checkout
from workbench.workspace.checkpoints.journal import ChangeJournal


@contextmanager
def open_undo_journal(root: Path, own_journal: ChangeJournal, conversation_id: str) -> Iterator[ChangeJournal]:
    """Yield the journal with the conversation's latest change: `own_journal`, or that of the main checkout's root."""
    checkout = find_checkout(root)
    if not checkout or checkout.main_root == root or not get_project_state_path(checkout.main_root).parent.exists():
        yield own_journal
        return
    with closing(open_standalone_journal(checkout.main_root)) as main_journal:
        yield max(own_journal, main_journal, key=lambda journal: journal.get_latest_turn_time(conversation_id))
