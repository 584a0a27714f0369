"""Starts one shell command, and reports what the sandbox and the undo recorder observed about it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from workbench.core.actions import CallContext, CommandAction
from workbench.core.cancellation import CancelToken
from workbench.core.commands import CommandRecording, PendingChanges, RecordedWrites, RecordingRequest
from workbench.core.diffs import FileDiff
from workbench.core.errors import Cancelled
from workbench.core.hints import get_hints, mark_hint, remove_hints
from workbench.system.jobs import JobProcess
from workbench.system.process import ProcessSpec
from workbench.workspace.sandbox.sandbox import Sandbox
from workbench.workspace.sandbox.spec import CommandRequest, SandboxError, StartedCommand
lazy from workbench.policy.commands.data_loss import discards_unannounced_history

_MAX_LISTED_NAMES = 5
_PRIVATE_CACHE_NAMES = frozenset({".cache", ".npm"})  # most tools write there, and nothing is lost with them


class CommandRunner:
    """The `JobRunner` of `action`. `named_paths` are the paths that its command line mentions."""

    def __init__(
        self,
        action: CommandAction,
        spec: ProcessSpec,
        context: CallContext,
        sandbox: Sandbox,
        named_paths: Sequence[Path],
    ) -> None:
        self.is_trial = context.sandboxed and context.trial
        self.is_live = context.sandboxed and not context.trial
        self.is_background_requested = False
        self.is_exit_reported = False  # whether the model knows that the command has ended
        self._action, self._spec, self._context, self._sandbox = action, spec, context, sandbox
        self._named_paths = named_paths
        self._exited = CancelToken()
        self._lock = threading.Lock()
        self._unanswered_hosts: set[tuple[str, int]] = set()
        self._reported_notes: set[str] = set()
        self._exit_notes: list[str] = []
        self._recording: CommandRecording | None = None
        self._diffs: tuple[FileDiff, ...] = ()
        self._pending_changes: PendingChanges | None = None
        self._started: StartedCommand

    @property
    def is_waiting_for_user(self) -> bool:
        return bool(self._unanswered_hosts or (self._recording and self._recording.is_waiting_for_user))

    @property
    def has_pending_changes(self) -> bool:
        return self._pending_changes is not None

    def start_process(self, on_output: Callable[[bytes], None]) -> JobProcess:
        context, action = self._context, self._action
        if context.start_recording and not self.is_trial:
            protected_globs = self._sandbox.list_protected_globs() if context.sandboxed else ()
            discards_history = partial(discards_unannounced_history, action.command) if context.sandboxed else None
            self._recording = context.start_recording(
                RecordingRequest(
                    action.command, context.sandboxed, action.background, protected_globs, discards_history
                )
            )
        is_host_allowed = self._authorize_host if context.authorize_host else None
        request = CommandRequest(
            self._spec, on_output, self.is_trial, is_host_allowed, self._recording, not context.reads_no_secret
        )
        start = self._sandbox.start_sandboxed if context.sandboxed else self._sandbox.start_unsandboxed
        try:
            self._started = start(request)
        except BaseException:
            if self._recording:
                self._recording.finish_recording()
            raise
        return self._started.process

    def handle_exit(self, exit_status: int | None) -> None:
        self._exited.cancel()
        writes = self._recording.finish_recording() if self._recording else RecordedWrites()
        self._diffs, notes = writes.diffs, list(writes.notes)
        if paths := self._started.list_disabled_git_paths():
            notes.append(f"The sandbox removed what would make git run a program, from: {self._format_paths(paths)}")
        discarded_paths = [Path(path) for path in self._started.list_discarded_paths()]
        if paths := [path for path in discarded_paths if _PRIVATE_CACHE_NAMES.isdisjoint(path.parts)]:
            notes.append(f"Writes outside the workspace and /tmp were discarded: {self._format_paths(paths)}")
        if changes := self._started.pending_changes:
            try:
                notes += self._classify_changes(changes, exit_status)
            except SandboxError as error:
                notes.append(f"{error} They were discarded")
            finally:
                if not self._pending_changes:
                    changes.close()
        self._exit_notes = notes

    def take_notes(self) -> list[str]:
        """Return the notes for the model that no earlier call has returned."""
        with self._lock:
            notes = [note for note in (*self._describe_blocks(), *self._exit_notes) if note not in self._reported_notes]
            self._reported_notes.update(notes)
        return [_bracket_note(note) for note in notes]

    def take_changes(self) -> tuple[tuple[FileDiff, ...], PendingChanges | None]:
        """Return the recorded diffs and the changes that await review, once. Call it after the command has ended."""
        with self._lock:
            changes, self._diffs, self._pending_changes = (self._diffs, self._pending_changes), (), None
        return changes

    def _authorize_host(self, host: str, port: int) -> bool:
        assert self._context.authorize_host
        self._unanswered_hosts.add((host, port))
        try:
            return self._context.authorize_host(host, port, self._exited)
        except Cancelled:
            return False
        finally:
            self._unanswered_hosts.discard((host, port))

    def _describe_blocks(self) -> Iterator[str]:
        if hosts := self._started.list_refused_hosts():
            if self._unanswered_hosts and not self._exited.is_cancelled:
                yield f"Connections are waiting for the user's approval, or were blocked: {_format_names(hosts)}"
            else:
                yield f"The sandbox blocked connections to: {_format_names(hosts)}"
        hidden_paths = self._started.list_hidden_paths()
        opened_paths = self._started.list_opened_masks()
        if opened_paths:
            yield f"These secret or denied paths read as empty: {self._format_paths(map(Path, opened_paths))}"
        named_paths = {os.path.normpath(path) for path in self._named_paths}.difference(opened_paths)
        if paths := [Path(path) for path in named_paths if path in hidden_paths]:
            yield f"The sandbox withholds any secret or denied content of: {self._format_paths(paths)}"

    def _classify_changes(self, changes: PendingChanges, exit_status: int | None) -> Iterator[str]:
        """Keep `changes` for review if any can be applied, and yield notes on those that cannot."""
        write_set = changes.read_write_set()
        if write_set.git_directories:
            hint = mark_hint('. Use access="live" for that')
            yield "It wrote to the git directory, so all its changes were discarded" + hint
            return
        if write_set.changes or write_set.dependencies:
            if exit_status is None:
                yield "It did not finish, so its changes to files were discarded"
                return
            self._pending_changes = changes
        if write_set.caches:
            yield mark_hint(
                f"Caches and build output stay out of the real project: {self._format_paths(write_set.caches)}"
            )

    def _format_paths(self, paths: Iterable[Path]) -> str:
        return _format_names(sorted(set(map(self._sandbox.workspace.format_path, paths))))


def _format_names(names: Sequence[str]) -> str:
    listed, omitted_count = ", ".join(names[:_MAX_LISTED_NAMES]), len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def _bracket_note(note: str) -> str:
    """Return `note` in square brackets, which are part of the hint if all of `note` is one."""
    return "[" + note + "]" if remove_hints(note, get_hints(note)) else mark_hint(f"[{note}]")
