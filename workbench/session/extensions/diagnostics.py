"""Reports to the model the errors that its edits introduced."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakKeyDictionary

from workbench.agent.history import MessageHistory
from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.config.schema import LanguageServerSettings as ServerSettings
from workbench.config.trust import is_trusted
from workbench.core.actions import Action, EditAction
from workbench.core.errors import WorkbenchError
from workbench.core.events import CallFinished, Notice
from workbench.core.messages import ToolCall
from workbench.session.extensions.extension import SessionExtension
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.process_environment import build_command_environment
from workbench.system.user_script import UserScript
from workbench.workspace.edit.staged_change import StagedChange
from workbench.workspace.edit.syntax_check import MAX_SOURCE_CHARS, SyntaxDiagnostic, find_new_syntax_error
from workbench.workspace.lsp import default_servers
from workbench.workspace.lsp.server import FileRevision, LanguageServer, decode_text

MAX_REPORTED_ERRORS = 10
_MIN_SYNTAX_CHECK_S = 0.2  # syntax checks get this long even if the deadline has passed


class _LanguageServerGroup:
    """The running language servers of one directory, by name."""

    def __init__(self) -> None:
        self.servers: dict[str, LanguageServer] = {}
        self.start_lock = threading.Lock()

    def close(self) -> None:
        with self.start_lock:
            for server in self.servers.values():
                server.close()


class DiagnosticsExtension(SessionExtension):
    """Checks edited files with the built-in syntax checks and, in a trusted project, with language servers."""

    def __init__(self, environment: ToolEnvironment, get_settings: Callable[[], Settings]) -> None:
        self._environment = environment
        self._get_settings = get_settings
        self._workspace = environment.workspace
        self._exit_stack = ExitStack()
        key = _LanguageServerGroup, environment if environment.is_isolated else self._workspace.root
        lease = environment.project.shared_resources.acquire_resource(key, _LanguageServerGroup)
        group = self._exit_stack.enter_context(lease)  # shared by the sessions in one directory
        self._servers, self._start_lock = group.servers, group.start_lock
        self._reported_stopped: set[str] = set()
        # By history, so that each agent receives only the errors in the files that it edited.
        self._edited_paths: WeakKeyDictionary[MessageHistory, set[Path]] = WeakKeyDictionary()

    def after_edits(self, turn: AgentTurn, changes: Sequence[StagedChange], deadline: float) -> str:
        if not self._get_settings().diagnostics:
            return ""
        revisions = list(self._iter_revisions(changes))
        self._edited_paths.setdefault(turn.history, set()).update(revision.path for revision in revisions)
        servers = list(self._submit_to_servers(revisions))
        syntax_errors = list(_iter_syntax_errors(revisions, max(deadline, time.monotonic() + _MIN_SYNTAX_CHECK_S)))
        for server in servers:
            server.wait_for_diagnostics(
                [revision.path for revision in revisions], deadline - time.monotonic(), turn.cancel
            )
        reported_lines = {(path, diagnostic.line) for path, diagnostic in syntax_errors}
        return self._format_errors(
            [
                *syntax_errors,
                *(error for error in self._collect_new_errors(turn) if (error[0], error[1].line) not in reported_lines),
            ]
        )

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        for server in list(self._servers.values()):
            server.notify_file_changes({self._workspace.root / diff.path: diff.status for diff in finished.diffs})
        return "" if isinstance(action, EditAction) else self._format_errors(self._collect_new_errors(turn))

    def close(self) -> None:
        self._exit_stack.close()

    def _iter_revisions(self, changes: Sequence[StagedChange]) -> Iterator[FileRevision]:
        """Yield a revision for each of `changes` that can be checked. Hidden files are skipped, as an error may
        quote them.
        """
        for change in changes:
            path, is_within_limit = change.location.path, len(change.after or b"") <= MAX_SOURCE_CHARS
            should_check = (
                is_within_limit and change.location.is_in_workspace and not self._environment.should_hide_path(path)
            )
            if should_check and (after := decode_text(change.after)) is not None:
                yield FileRevision(path, decode_text(change.before), after)

    def _submit_to_servers(self, revisions: Sequence[FileRevision]) -> Iterator[LanguageServer]:
        if self._environment.is_hermetic or not self._is_project_trusted():  # a server can quote any file
            return
        configured = self._get_settings().language_servers
        names = tuple(dict.fromkeys([*default_servers.DEFAULT_SERVER_NAMES, *configured]))
        # A server runs outside the sandbox, and nobody has approved the edits in an isolated environment.
        for name in default_servers.STATIC_SERVER_NAMES if self._environment.is_isolated else names:
            settings = configured.get(name, ServerSettings())
            suffixes = {
                "." + extension.lower().lstrip("*.")
                for extension in settings.extensions or default_servers.get_file_extensions(name)
            }
            matching_revisions = [revision for revision in revisions if revision.path.suffix.lower() in suffixes]
            if matching_revisions and (server := self._get_or_start_server(name, settings.command)):
                server.submit_revisions(matching_revisions)
                yield server

    def _is_project_trusted(self) -> bool:
        """Return whether language servers may start. They run the project's build scripts, plugins and macros."""
        try:
            return os.name == "posix" and is_trusted(self._environment.checkout_root)
        except WorkbenchError:  # the project's settings have become invalid
            return False

    def _get_or_start_server(self, name: str, command: str | None) -> LanguageServer | None:
        # The programs come from the project, because a copy does not contain the installed dependencies.
        root = self._environment.to_project_path(self._workspace.root)
        with self._start_lock:
            if (
                name not in self._servers
                and command != "none"
                and (server_command := command or default_servers.find_installed_command(name, root))
            ):
                environment = build_command_environment(self._get_settings().key_variables)
                self._servers[name] = LanguageServer(
                    UserScript(
                        server_command,
                        self._workspace.root,
                        environment | {"PATH": default_servers.build_search_path(root)},
                    )
                )
        server = self._servers.get(name)
        return None if not server or server.has_exited else server

    def _collect_new_errors(self, turn: AgentTurn) -> list[tuple[Path, SyntaxDiagnostic]]:
        errors = []
        for name, server in list(self._servers.items()):
            errors += server.pop_new_errors(self._edited_paths.get(turn.history, ()))
            if server.has_exited and name not in self._reported_stopped:
                self._reported_stopped.add(name)
                turn.emit(Notice(f"The language server {name} has stopped, so it no longer checks edits.", "warning"))
        return errors

    def _format_errors(self, errors: Sequence[tuple[Path, SyntaxDiagnostic]]) -> str:
        lines = [f"{self._workspace.format_path(path)}:{line}: {message}" for path, (line, message) in errors]
        overflow_note = [f"[and {len(lines) - MAX_REPORTED_ERRORS:,} more]"] if len(lines) > MAX_REPORTED_ERRORS else []
        return (
            "\n".join(["New errors since your edits:", *lines[:MAX_REPORTED_ERRORS], *overflow_note]) if lines else ""
        )


def _iter_syntax_errors(revisions: Sequence[FileRevision], deadline: float) -> Iterator[tuple[Path, SyntaxDiagnostic]]:
    for path, before, after in revisions:
        if time.monotonic() < deadline and (diagnostic := find_new_syntax_error(path, before or "", after)):
            yield path, diagnostic
