"""A language server client that sends each file before and after an edit, to separate new errors from existing ones."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.core.text import replace_lone_surrogates, truncate_line
from workbench.system.file_io import read_file
from workbench.system.text_file import decode_text_file
from workbench.system.user_script import UserScript
from workbench.workspace.edit.syntax_check import SyntaxDiagnostic
from workbench.workspace.lsp.connection import LspConnection
from workbench.workspace.lsp.default_servers import LANGUAGE_IDS

MAX_OPEN_DOCUMENTS = 30
_BASELINE_TIMEOUT_S = 20  # some servers publish nothing for a file without errors
_DEBOUNCE_S = 0.7  # a server that omits versions publishes in parts, and not at all if nothing changed
_CAPABILITIES = {
    "textDocument": {
        "publishDiagnostics": {"versionSupport": True},
        "synchronization": {"didSave": True},
        "diagnostic": {"dynamicRegistration": True},
    },
    "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True}},
}
_FILE_EVENTS = {"added": 1, "modified": 2, "deleted": 3}


class FileRevision(NamedTuple):
    """A file's text before and after an edit. `before` is None for a new file."""

    path: Path
    before: str | None
    after: str


@dataclass
class _OpenDocument:
    """The state of a document that is open in the server."""

    text: str
    version: int = 1
    errors: list[SyntaxDiagnostic] | None = None  # None until the server reports on this version
    known_messages: Counter[str] | None = None  # pre-existing or already reported; None until an edit is sent


class LanguageServer:
    """A client for one language server. All blocking I/O happens on its worker thread."""

    def __init__(self, script: UserScript) -> None:
        self.has_exited = False
        self._root = script.working_directory
        self._condition = threading.Condition()
        self._documents: dict[Path, _OpenDocument] = {}
        self._is_initialized = False
        self._pending_revision_count = 0
        self._omits_versions = False
        self._versions = count(1)  # never reused, so that a stale report cannot match the current version
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._connection = LspConnection(script, self._handle_message, self._handle_exit)
        threading.Thread(target=self._run_worker, name="language-client", daemon=True).start()

    def submit_revisions(self, revisions: Sequence[FileRevision]) -> None:
        """Queue `revisions` to be sent to the server, without blocking."""
        with self._condition:
            self._pending_revision_count += 1
        # The server cannot resolve imports of a new file until it is notified.
        self.notify_file_changes({path: "added" for path, before, _ in revisions if before is None})
        self._jobs.put(lambda: self._send_revisions(revisions[:MAX_OPEN_DOCUMENTS]))

    def notify_file_changes(self, statuses: dict[Path, str]) -> None:
        """Notify the server that the paths in `statuses` were added, modified or deleted on disk."""
        changes = [{"uri": path.as_uri(), "type": _FILE_EVENTS[status]} for path, status in statuses.items()]
        if changes:
            self._jobs.put(lambda: self._send_notification("workspace/didChangeWatchedFiles", changes=changes))

    def wait_for_diagnostics(self, paths: Collection[Path], timeout_s: float, cancel: CancelToken) -> None:
        """Block until the server has reported on all `paths`, `timeout_s` elapses or `cancel` is set."""

        def notify_waiters() -> None:
            with self._condition:
                self._condition.notify_all()

        timeout_s = min(timeout_s, _DEBOUNCE_S) if self._omits_versions else timeout_s
        with cancel.register_callback(notify_waiters):
            self._wait_until(
                lambda: cancel.is_cancelled or (not self._pending_revision_count and self._has_diagnostics(paths)),
                timeout_s,
            )

    def pop_new_errors(self, paths: Collection[Path]) -> list[tuple[Path, SyntaxDiagnostic]]:
        """Return the errors in `paths` that were not returned before, for files that still match the server's copy."""
        new_errors = []
        with self._condition:
            for path, document in self._documents.items():
                if path in paths and document.known_messages is not None and document.errors is not None:
                    current_messages = Counter(error.message for error in document.errors)
                    new_messages = current_messages - document.known_messages
                    if new_messages and _read_disk_text(path) == document.text:
                        new_errors += [(path, error) for error in document.errors if error.message in new_messages]
                        document.known_messages |= current_messages
        return new_errors

    def close(self) -> None:
        self._connection.close()

    def _run_worker(self) -> None:
        directories = [{"uri": self._root.as_uri(), "name": self._root.name}]
        params = {"processId": None, "rootUri": self._root.as_uri(), "workspaceFolders": directories}
        self._connection.send_message(id=0, method="initialize", params=params | {"capabilities": _CAPABILITIES})
        self._wait_until(lambda: self._is_initialized, None)
        self._send_notification("initialized")
        self._send_notification("workspace/didChangeConfiguration", settings={})  # pyright waits for this
        for job in iter(self._jobs.get, None):
            job()

    def _send_revisions(self, revisions: Sequence[FileRevision]) -> None:
        self._close_stale_documents({path: before for path, before, _ in revisions})
        for path, before, _ in revisions:
            if before is not None and path not in self._documents:
                self._open_document(path, _OpenDocument(before))
        paths_without_baseline = [path for path, document in self._documents.items() if document.known_messages is None]
        self._request_diagnostics(paths_without_baseline)
        self._wait_until(lambda: self._has_diagnostics(paths_without_baseline), _BASELINE_TIMEOUT_S)
        if paths_without_baseline and self._omits_versions:
            while self._wait_for_change(_DEBOUNCE_S):
                pass
        for path, _, after in revisions:
            self._update_document(path, after)
        edited_paths = [revision.path for revision in revisions]
        self._request_diagnostics([*(path for path in self._documents if path not in edited_paths), *edited_paths])
        with self._condition:
            self._pending_revision_count -= 1
            self._condition.notify_all()

    def _close_stale_documents(self, expected_texts: dict[Path, str | None]) -> None:
        """Close documents beyond the limit, and those whose text differs from `expected_texts` or from the disk.

        The server prefers an open document to the file on disk, which a command or the user may have changed.
        """
        free_slots = MAX_OPEN_DOCUMENTS - len(expected_texts)
        for path, document in reversed(list(self._documents.items())):
            free_slots -= path not in expected_texts
            if (
                document.text != expected_texts[path]
                if path in expected_texts
                else free_slots < 0 or document.text != _read_disk_text(path)
            ):
                with self._condition:
                    del self._documents[path]
                self._send_notification("textDocument/didClose", textDocument={"uri": path.as_uri()})

    def _open_document(self, path: Path, document: _OpenDocument) -> None:
        with self._condition:
            document.version = next(self._versions)
            self._documents[path] = document
        language = LANGUAGE_IDS.get(path.suffix.lower(), path.suffix.lower().lstrip("."))
        item = {"uri": path.as_uri(), "languageId": language, "version": document.version, "text": document.text}
        self._send_notification("textDocument/didOpen", textDocument=item)

    def _update_document(self, path: Path, text: str) -> None:
        if not (document := self._documents.get(path)):
            self._open_document(path, _OpenDocument(text, known_messages=Counter()))
        else:
            with self._condition:
                current_messages = Counter(error.message for error in document.errors or ())
                # Forget errors that were fixed, so that they are reported again if they return.
                if document.known_messages is None or document.errors is not None:
                    document.known_messages = (
                        current_messages
                        if document.known_messages is None
                        else current_messages & document.known_messages
                    )
                document.text, document.version, document.errors = text, next(self._versions), None
            item = {"uri": path.as_uri(), "version": document.version}
            self._send_notification("textDocument/didChange", textDocument=item, contentChanges=[{"text": text}])
        self._send_notification("textDocument/didSave", textDocument={"uri": path.as_uri()})

    def _request_diagnostics(self, paths: Iterable[Path]) -> None:
        """Pull diagnostics for `paths`, since a pushed report may be partial. A push-only server's error reply is
        ignored.
        """
        for path in paths:
            params = {"textDocument": {"uri": path.as_uri()}}
            request_id = f"{next(self._versions)} {self._documents[path].version} {path.as_uri()}"
            self._connection.send_message(id=request_id, method="textDocument/diagnostic", params=params)

    def _handle_message(self, message: Json) -> None:
        if message.get("method") == "textDocument/publishDiagnostics":
            report = message["params"]
            self._store_diagnostics(report["uri"], report.get("version"), report["diagnostics"])
        elif message.get("id") == 0:
            with self._condition:
                self._is_initialized = True
                self._condition.notify_all()
        elif result := message.get("result"):
            _, version, uri = message["id"].split()
            self._store_diagnostics(uri, int(version), result["items"])

    def _store_diagnostics(self, uri: str, version: int | None, diagnostics: Iterable[Json]) -> None:
        with self._condition:
            document = self._documents.get(Path(unquote(urlsplit(uri).path)))
            if document and version in (None, document.version):
                document.errors, self._omits_versions = list(_parse_errors(diagnostics)), version is None
                self._condition.notify_all()

    def _handle_exit(self) -> None:
        with self._condition:
            self.has_exited = True
            self._condition.notify_all()
        self._jobs.put(None)

    def _has_diagnostics(self, paths: Iterable[Path]) -> bool:
        return all(self._documents[path].errors is not None for path in paths if path in self._documents)

    def _wait_until(self, condition: Callable[[], bool], timeout_s: float | None) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.has_exited or condition(), timeout_s)

    def _wait_for_change(self, timeout_s: float) -> bool:
        with self._condition:
            return not self.has_exited and self._condition.wait(timeout_s)

    def _send_notification(self, method: str, **parameters: object) -> None:
        self._connection.send_message(method=method, params=parameters)


def decode_text(data: bytes | None) -> str | None:
    """Return `data` as text, or None if it is None or binary."""
    file = None if data is None else decode_text_file(data)
    return replace_lone_surrogates("".join(file.lines)) if file else None


def _read_disk_text(path: Path) -> str | None:
    with suppress(OSError):
        return decode_text(read_file(path))
    return None


def _parse_errors(diagnostics: Iterable[Json]) -> Iterable[SyntaxDiagnostic]:
    for diagnostic in diagnostics:
        if diagnostic.get("severity", 1) == 1:
            yield SyntaxDiagnostic(diagnostic["range"]["start"]["line"] + 1, truncate_line(diagnostic["message"], 300))
