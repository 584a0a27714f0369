"""Passes approval decisions from the user interface to the turn that waits for them."""

from collections import deque
from queue import SimpleQueue

from workbench.core.approval import Approval, Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled


class ApprovalBroker:
    """Matches each decision to a waiting approval by its id. The request itself travels on the event stream."""

    def __init__(self) -> None:
        self._decision_queues: dict[str, SimpleQueue[Decision | None]] = {}
        self._resolved_ids: deque[str] = deque(maxlen=1_000)  # a decision may arrive after a cancellation

    def wait_for_decision(self, approval: Approval, cancel: CancelToken) -> Decision:
        """Block until a decision for `approval` is submitted. Raise `Cancelled` if `cancel` fires first."""
        decision_queue = self._get_decision_queue(approval.id)
        try:
            with cancel.register_callback(lambda: decision_queue.put(None)):
                decision = decision_queue.get()
        finally:
            self._resolved_ids.append(approval.id)
            del self._decision_queues[approval.id]
        if decision is None:
            raise Cancelled
        return decision

    def submit_decision(self, approval_id: str, decision: Decision) -> None:
        """Deliver `decision` to the approval `approval_id`, unless that is already resolved."""
        if approval_id not in self._resolved_ids:
            self._get_decision_queue(approval_id).put(decision)

    def _get_decision_queue(self, approval_id: str) -> SimpleQueue[Decision | None]:
        # The decision may arrive before the turn starts to wait.
        return self._decision_queues.setdefault(approval_id, SimpleQueue())


def deny_noninteractive(approval: Approval, cancel: CancelToken) -> Decision:
    """Return a denial of `approval` that names the `--allow` rule that would permit it."""
    hint = f"--allow '{approval.verdict.rules[0]}' would allow it." if approval.verdict.rules else ""
    return Decision(False, f"{approval.verdict.reason} Nobody is here to approve it. {hint}".strip())
