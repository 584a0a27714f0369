"""Comparison contexts whose copies start from a commit, in a sandbox that shows no other version of the project."""

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from workbench.compare.check import CheckRunner, CheckSpec
from workbench.compare.shared_context import ComparisonContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.text import generate_id, truncate_middle
from workbench.session.session import Session
from workbench.system.file_io import translate_os_errors
from workbench.workspace.copies.blob_pack import BlobPack
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.commit_snapshot import CommitSnapshot
lazy from workbench.workspace.copies.hermetic_view import HermeticViewBuilder

SETUP_TIMEOUT_S = 3_600
_MAX_SETUP_OUTPUT_CHARS = 2_000


class SetupError(ToolError):
    """A task's `setup` command failed."""


@dataclass
class _SharedContext:
    context: ComparisonContext | None = None
    user_count: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


def require_hermetic_sandbox(session: Session) -> None:
    """Raise ConfigError unless the sandbox of `session` can hide the project from a commit's copy."""
    status = session.tool_environment.shell.get_sandbox_status()
    if not status.supports_trials:
        detail = "It needs Linux; use a Linux container or virtual machine." if status.available else status.detail
        raise ConfigError(f"Tasks with a base commit run only in the sandbox, which hides their solutions. {detail}")


class CommitContexts:
    """Derives a context for each commit from `parent`, and shares it among threads. No copy sees `hidden_files`.

    A snapshot that is not in use is deleted when another is created, or when `parent` is closed. The constructor
    raises ConfigError if there is no repository or no sandbox.
    """

    def __init__(self, parent: ComparisonContext, hidden_files: Collection[Path] = ()) -> None:
        session = parent.session
        self.repository = CommitRepository(session.root)
        require_hermetic_sandbox(session)
        self._parent, self._hidden_files = parent, [Path(os.path.realpath(path)) for path in hidden_files]
        environment = {**os.environ, **session.tool_environment.shell.extra_variables}
        self._view_builder = HermeticViewBuilder(self.repository, environment, self._hidden_files)
        self._blobs = BlobPack(self.repository, parent.base.directory / generate_id())
        self._contexts: dict[tuple[str, str, str], _SharedContext] = {}
        self._lock = threading.Lock()

    @contextmanager
    def open_context(
        self, commit: str, check_command: str, setup: str, cancel: CancelToken
    ) -> Iterator[ComparisonContext]:
        """Yield a context whose copies have the files of `commit`, and the programs that `check_command` names.

        Their dependencies are those that the command `setup` installs or, if it is empty, those of the checkout.
        """
        with self._lock:
            shared = self._contexts.setdefault((commit, check_command, setup), _SharedContext())
            shared.user_count += 1
            unused = [self._contexts.pop(key) for key, other in list(self._contexts.items()) if not other.user_count]
        try:
            for context in filter(None, (other.context for other in unused)):
                context.base.close()
            with shared.lock:
                shared.context = shared.context or self._create_context(commit, check_command, setup, cancel)
            yield shared.context
        finally:
            with self._lock:
                shared.user_count -= 1

    def _create_context(self, commit: str, check_command: str, setup: str, cancel: CancelToken) -> ComparisonContext:
        cancel.raise_if_cancelled()
        directory = self._parent.base.directory / generate_id()
        snapshot = CommitSnapshot(self._blobs, commit, directory, self._hidden_files)
        context = self._parent.replace_base(snapshot)
        with translate_os_errors("copy", f"the commit {commit}"), ExitStack() as on_failure:
            on_failure.callback(snapshot.close)
            with self._lock:
                self._parent.base.create_directory()
            snapshot.capture_files()
            if setup:
                snapshot.add_generated_files(_run_setup(context, setup, commit, cancel), cancel)
            with self._lock:
                if not setup:
                    snapshot.add_dependencies(self._view_builder.checkout_dependencies)
                snapshot.hermetic_view = self._view_builder.build_view(snapshot, check_command)
            on_failure.pop_all()
        return context


def _run_setup(context: ComparisonContext, command: str, commit: str, cancel: CancelToken) -> Path:
    """Run `command` in a new copy, with the user's package caches and network rules, and return its directory."""
    runner = CheckRunner(context, CheckSpec(command, SETUP_TIMEOUT_S), context.session.request_approval, cancel)
    environment = context.create_environment(cancel)
    result = runner.run_in_environment(environment, has_network=True)
    if not result.passed:
        output = truncate_middle(result.output, _MAX_SETUP_OUTPUT_CHARS)
        raise SetupError(f"The setup command {result.status_text} on the commit {commit[:12]}:\n{output}")
    return environment.workspace.directory
