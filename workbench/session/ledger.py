"""A project's spending and reservations. The totals stay correct while the database is unavailable."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

from workbench.storage.database import ConversationDatabase, StorageError
from workbench.storage.usage import has_unpriced_requests, read_spending


class Spending(NamedTuple):
    """A total in US dollars. `unpriced` is True if it omits requests that had no price."""

    usd: float
    unpriced: bool = False
    database_error: str = ""  # if set, this total cannot be shared with other processes


class _Charge(NamedTuple):
    conversation_id: str
    at: float
    usd: float

    def is_in_scope(self, conversation_id: str | None, since: float) -> bool:
        return self.at >= since and conversation_id in (None, self.conversation_id)


@dataclass(eq=False)
class Reservation:
    """The estimated cost of a request that is in flight."""

    conversation_id: str
    usd: float
    request_kind: tuple[str, str, bool]  # model spec, purpose, and whether a subagent sends it


class Ledger:
    """A thread-safe record of charges and reservations. Hold `lock` to read the totals and `reserve` atomically."""

    def __init__(self, database: ConversationDatabase) -> None:
        self.lock = threading.RLock()
        self.reservations: list[Reservation] = []
        self._database = database
        self._unsaved_charges: list[_Charge] = []  # not yet seen in the database
        self._cached_totals: dict[tuple[str | None, float], float] = {}
        self._release_events: list[threading.Event] = []

    def get_spending(self, conversation_id: str | None, since: float) -> Spending:
        """Return the spending after `since` in `conversation_id`, or in all conversations if that is None.

        It is the database's total, which includes other processes, plus the charges that are not yet saved.
        """
        scope = conversation_id, since
        with self.lock:
            try:
                oldest_at = min((charge.at for charge in self._unsaved_charges), default=None)
                saved_usd, saved_times = read_spending(self._database, *scope, list_from=oldest_at)
                self._unsaved_charges = [charge for charge in self._unsaved_charges if charge.at not in saved_times]
                total_usd = self._cached_totals[scope] = saved_usd + self._sum_unsaved(*scope)
                return Spending(total_usd, has_unpriced_requests(self._database, *scope), self._database.write_error)
            except StorageError as error:
                total_usd = self._cached_totals.setdefault(scope, self._sum_unsaved(*scope))
                return Spending(total_usd, database_error=str(error))

    def record_charge(self, conversation_id: str, at: float, usd: float) -> None:
        """Count a charge of `usd`. Call it before the request is saved. `at` identifies the request's row."""
        charge = _Charge(conversation_id, at, usd)
        with self.lock:
            self._unsaved_charges.append(charge)
            for scope in self._cached_totals:
                if charge.is_in_scope(*scope):
                    self._cached_totals[scope] += usd

    def add_reservation(self, reservation: Reservation) -> None:
        with self.lock:
            self.reservations.append(reservation)

    def release_reservation(self, reservation: Reservation) -> None:
        with self.lock:
            self.reservations.remove(reservation)
            while self._release_events:
                self._release_events.pop().set()

    def create_release_event(self) -> threading.Event:
        """Return an event that the next `release_reservation` sets."""
        with self.lock:
            self._release_events.append(event := threading.Event())
        return event

    def _sum_unsaved(self, conversation_id: str | None, since: float) -> float:
        return sum(charge.usd for charge in self._unsaved_charges if charge.is_in_scope(conversation_id, since))
