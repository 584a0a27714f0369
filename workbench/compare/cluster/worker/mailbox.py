"""The messages that wait for the client's next poll, and the queries that wait for its answer."""

import threading
import time
from concurrent.futures import Future
from typing import Any

from workbench.compare.cluster.messages import AdmissionRequested, BudgetStatusRequested, WorkerMessage
from workbench.core.cancellation import CancelToken
from workbench.system.threads import wait_for_future

_POLL_TIMEOUT_S = 2


class Mailbox:
    """A thread-safe, ordered channel to the client."""

    def __init__(self) -> None:
        self.polled_at = time.monotonic()
        self._messages: list[WorkerMessage] = []
        self._answers: dict[str, Future[Any]] = {}
        self._condition = threading.Condition()

    def post_message(self, message: WorkerMessage) -> None:
        with self._condition:
            self._messages.append(message)
            self._condition.notify()

    def take_messages(self) -> list[WorkerMessage]:
        """Remove and return the pending messages. Wait at most `_POLL_TIMEOUT_S` for the first."""
        with self._condition:
            self.polled_at = time.monotonic()
            self._condition.wait_for(lambda: self._messages, _POLL_TIMEOUT_S)
            messages, self._messages = self._messages, []
        return messages

    def query_client(self, query: AdmissionRequested | BudgetStatusRequested, cancel: CancelToken) -> Any:
        """Post `query` and return the client's answer. Raise Cancelled if `cancel` fires first."""
        answer = self._answers[query.query_id] = Future[Any]()
        try:
            self.post_message(query)
            wait_for_future(answer, cancel)
            cancel.raise_if_cancelled()
            return answer.result()
        finally:
            del self._answers[query.query_id]

    def deliver_answer(self, query_id: str, value: object) -> None:
        if answer := self._answers.get(query_id):
            answer.set_result(value)
