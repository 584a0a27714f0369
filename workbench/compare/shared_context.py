"""The state that all candidates share: the base snapshot of their copies, and one budget."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from copy import copy
from typing import Self

from msgspec.structs import replace

from workbench.compare.driver import CandidateConfig
from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.core.events import RequestFinished
from workbench.core.text import generate_id
from workbench.session.budget import BudgetEnforcer
from workbench.session.copy_environment import CopyEnvironment
from workbench.session.hermetic_environment import HermeticEnvironment
from workbench.session.session import Session
from workbench.storage.database import StorageError, get_project_key
from workbench.storage.usage import record_request
from workbench.system.locks import LockTimeoutError, acquire_lock, get_lock_path
from workbench.system.paths import ensure_data_directory, list_private_directories
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.worker import remove_tree
from workbench.workspace.copies.workspace_copy import WorkspaceCopy

REQUEST_PURPOSE = "compare"


class ComparisonContext:
    """The base snapshot, budget and usage recording of one comparison or suite. `close` deletes the copies."""

    def __init__(self, session: Session, candidates: Sequence[CandidateConfig]) -> None:
        self.session = session
        self.id = generate_id()
        self.conversation_id = session.conversation.id
        models = [config.model for config in candidates if config.model]
        limits = session.settings.budget
        self.budget = BudgetEnforcer(limits, session.ledger, self.conversation_id, models, time.time())
        if not session.options.is_interactive:
            self.budget.require_prices()
        self._usage_lock = threading.Lock()
        self._unsaved_requests: list[RequestFinished] = []
        self._exit_stack = ExitStack()
        self._exit_stack.callback(get_lock_path(_format_lock_name(self.id)).unlink, missing_ok=True)
        self._exit_stack.enter_context(acquire_lock(_format_lock_name(self.id)))
        self.base = BaseSnapshot(session.root, ensure_data_directory("copies") / self.id, list_private_directories())
        self._exit_stack.callback(self.base.close)
        # Copies of `base` in which a check has finished. Only a check may reuse one: the birth times of its files
        # would tell a candidate which files another candidate changed.
        self.spare_copies = deque[WorkspaceCopy]()
        for config in candidates:
            self._exit_stack.callback(config.close)
        if any(self.base.directory.parent.iterdir()):
            threading.Thread(target=remove_abandoned_copies, name="copy-cleanup", daemon=True).start()

    def replace_base(self, base: BaseSnapshot) -> Self:
        """Return a context for `base` that shares this one's budget and usage recording. Only this one is closed."""
        context = copy(self)
        context.base, context.spare_copies = base, deque()
        return context

    def create_environment(self, cancel: CancelToken, used_copy: WorkspaceCopy | None = None) -> CopyEnvironment:
        """Return an environment on a new copy of `base`, which takes over the unmodified files of `used_copy`.

        Without `used_copy`, the copy is created on demand unless it is hermetic.
        """
        if self.base.hermetic_view:
            return HermeticEnvironment(self.session.tool_environment, self.base, cancel, used_copy)
        environment = CopyEnvironment(self.session.tool_environment, self.base)
        if used_copy:
            environment.workspace.create_directory(cancel, used_copy)
        return environment

    def take_spare_copy(self) -> WorkspaceCopy | None:
        """Remove one of `spare_copies` and return it, or None if there is none. Thread-safe."""
        with suppress(IndexError):
            return self.spare_copies.pop()
        return None

    def record_usage(self, event: RequestFinished) -> None:
        """Save the usage of `event`. If the write fails, retry it with the next request; the budget counts it either
        way.
        """
        with self._usage_lock, suppress(StorageError):
            self._unsaved_requests.append(replace(event, purpose=REQUEST_PURPOSE))
            with self.session.database.transaction() as connection:
                for request in self._unsaved_requests:
                    record_request(connection, get_project_key(self.session.root), self.conversation_id, request)
            self._unsaved_requests.clear()

    def close(self) -> None:
        self._exit_stack.close()


def remove_abandoned_copies() -> None:
    """Delete the copies that no running comparison has locked, such as those left by a power failure.

    A separate cleanup process deletes the copies of a killed process immediately.
    """
    with suppress(OSError, WorkbenchError):
        for directory in ensure_data_directory("copies").iterdir():
            with suppress(LockTimeoutError), acquire_lock(_format_lock_name(directory.name), timeout_s=0):
                remove_tree(str(directory))


def _format_lock_name(comparison_id: str) -> str:
    return f"copies {comparison_id}"
