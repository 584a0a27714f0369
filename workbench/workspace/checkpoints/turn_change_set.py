"""The journal entry that all recordings of one turn write to."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.core.text import replace_lone_surrogates
from workbench.workspace.checkpoints.database import JournalError
from workbench.workspace.checkpoints.store import CheckpointTransaction


class TurnChangeSet:
    """Identifies the change set of one turn, and keeps the warning about what could not be recorded in it."""

    def __init__(self, conversation_id: str, turn_id: str, prompt: str) -> None:
        self.key = (conversation_id, replace_lone_surrogates(prompt), turn_id)
        self.warning = ""  # for the user: why some of this turn cannot be undone
        self._has_trimmed = False

    def open_change_set(self, transaction: CheckpointTransaction) -> int:
        """Return the id of the turn's change set. The first call trims the history."""
        if not self._has_trimmed:
            transaction.trim_history()
            self._has_trimmed = True
        return transaction.history.open_change_set("turn", *self.key)

    @contextmanager
    def capture_journal_errors(self) -> Iterator[None]:
        """Turn a `JournalError` in the block into `warning`."""
        try:
            yield
        except JournalError as error:
            self.warning = str(error)
