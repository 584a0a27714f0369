"""The check's result on the unmodified project, computed in the background while the candidates work."""

import threading
import time
from contextlib import suppress
from functools import cached_property

from workbench.compare.check import CheckResult, CheckRunner, CheckSpec
from workbench.compare.check_scripts import CheckScripts, find_check_scripts
from workbench.compare.shared_context import ComparisonContext
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, WorkbenchError

_POLL_INTERVAL_S = 0.02
_CLOSE_TIMEOUT_S = 5


class Baseline:
    """A background run of the check on the unmodified project."""

    def __init__(self, context: ComparisonContext, check: CheckSpec) -> None:
        self.check, self.snapshot = check, context.base
        self.result: CheckResult | None = None  # None until the check has finished
        self._context = context
        self._cancel = CancelToken()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    @property
    def passed(self) -> bool | None:
        return self.result.passed if self.result else None

    @property
    def is_running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    @cached_property
    def scripts(self) -> CheckScripts:
        """The scripts that the check invokes. Valid only after the base snapshot has been captured."""
        return find_check_scripts(self.check.command, self.snapshot)

    def start(self) -> None:
        """Start the check on a background thread. Do nothing if it was already started, unless that run was
        cancelled.
        """
        with self._lock:
            if not self._threads or (self._cancel.is_cancelled and not self.result):
                self._cancel = CancelToken()
                thread = threading.Thread(target=self._run_check, args=[self._cancel], name="baseline", daemon=True)
                thread.start()
                self._threads.append(thread)

    def wait_for_result(self, cancel: CancelToken, timeout_s: float = float("inf")) -> CheckResult | None:
        """Wait up to `timeout_s` for the check to end. Return its result, or None if it did not finish."""
        deadline = time.monotonic() + timeout_s
        while self.is_running and time.monotonic() < deadline:
            cancel.sleep(_POLL_INTERVAL_S)
        return self.result

    def cancel(self) -> None:
        self._cancel.cancel()

    def close(self) -> None:
        self.cancel()
        for thread in self._threads:
            thread.join(_CLOSE_TIMEOUT_S)

    def _run_check(self, cancel: CancelToken) -> None:
        """Run the check and store its result. The user's own code needs no approval; a retry outside the sandbox is
        denied.
        """
        runner = CheckRunner(self._context, self.check, lambda *_: Decision(approved=False), cancel, approved=True)
        with suppress(Cancelled, WorkbenchError):  # a failure to copy is reported by each candidate that needs a copy
            check_result = runner.run_check({})
            self.result = None if runner.denied else check_result
