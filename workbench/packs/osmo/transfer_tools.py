"""Tools that transfer data between the workspace and object storage."""

import os
from collections.abc import Iterator
from pathlib import Path

from workbench.core.actions import ActionResult, CallContext, InvokeAction, ResolvedPath
from workbench.core.errors import ToolError
from workbench.core.text import format_count
from workbench.packs.file_access import GuardedFileAccess
from workbench.packs.osmo.runner import OsmoRunner, format_flags, validate_storage_url
from workbench.system.file_io import translate_os_errors

_TRANSFER_TIMEOUT_S = 6 * 3600
_MAX_FILES = 200_000
_MAX_LISTED_FILES = 200


class TransferTools:
    def __init__(self, osmo: OsmoRunner, files: GuardedFileAccess) -> None:
        self._osmo = osmo
        self._files = files

    def upload_data(self, path: str, url: str) -> InvokeAction:
        """Upload a file or directory to a storage URL."""
        source = self._files.resolve_source(path)
        arguments = ["data", "upload", validate_storage_url(url), str(source.path)]
        approved_stats = self._stat_files(source)

        def run_upload(context: CallContext) -> ActionResult:
            if self._stat_files(source) != approved_stats:
                raise ToolError(f"{source.label} changed after it was shown, so nothing was uploaded. Call again.")
            return self._osmo.run(arguments, context, _TRANSFER_TIMEOUT_S).action_result

        total_bytes = sum(size for size, _ in approved_stats.values())
        totals = f"{format_count(len(approved_stats), 'file')}, {format_count(total_bytes, 'byte')}"
        listed_paths = [
            *sorted(approved_stats)[:_MAX_LISTED_FILES],
            *(["…"] if len(approved_stats) > _MAX_LISTED_FILES else []),
        ]
        summary = f"{source.label} to {url}"
        return InvokeAction(summary, run_upload, "\n".join([summary, "", totals, *listed_paths]))

    def download_data(self, url: str, folder: str, regex: str = "") -> InvokeAction:
        """Download from a storage URL into a new directory."""
        target = self._require_empty_directory(folder)
        arguments = ["data", "download", validate_storage_url(url), str(target.path), *format_flags(regex=regex)]

        def run_download(context: CallContext) -> ActionResult:
            with translate_os_errors("create", target.label):
                self._require_empty_directory(str(target.path)).path.mkdir(parents=True, exist_ok=True)
            try:
                result = self._osmo.run(arguments, context, _TRANSFER_TIMEOUT_S).action_result
            finally:
                protected_files = self._delete_protected_files(target.path)
            note = (
                f"\nDeleted, because their paths are protected: {', '.join(protected_files[:20])}"
                if protected_files
                else ""
            )
            return ActionResult(result.text + note, result.is_error)

        summary = f"{url} to {target.label}"
        return InvokeAction(summary, run_download, summary + (f"\n\nOnly names that match {regex}" if regex else ""))

    def _stat_files(self, source: ResolvedPath) -> dict[str, tuple[int, int]]:
        """Return the (size, mtime) of each file under `source`. Raise `ToolError` if any may not be uploaded."""
        file_stats = {}
        with translate_os_errors("read", source.label):
            for path in _walk_files(source.path) if source.path.is_dir() else [source.path]:
                location = self._files.resolve_source(path)
                if location.path.is_dir():
                    raise ToolError(
                        f"{self._files.workspace.format_path(path)} is a symlink to a directory. Upload it separately."
                    )
                status = path.stat()
                file_stats[self._files.workspace.format_path(path)] = status.st_size, status.st_mtime_ns
                if len(file_stats) > _MAX_FILES:
                    raise ToolError(f"{source.label} contains over {_MAX_FILES:,} files. Upload it in parts.")
        return file_stats

    def _require_empty_directory(self, directory: str) -> ResolvedPath:
        target = self._files.resolve_destination(directory)
        with translate_os_errors("use", target.label):
            if target.path.exists() and any(target.path.iterdir()):
                raise ToolError(
                    f"{target.label} is not empty, and a download could overwrite it. Choose a new directory."
                )
        return target

    def _delete_protected_files(self, directory: Path) -> list[str]:
        """Delete the protected files under `directory`, and return their paths.

        The storage service controls the file names, so a download can contain `.git/hooks/pre-commit`.
        """
        downloaded_files = (self._files.workspace.resolve_location(str(path)) for path in _walk_files(directory))
        protected_files = [location for location in downloaded_files if not self._files.can_write(location)]
        for location in protected_files:
            location.unresolved_path.unlink()
        return [self._files.workspace.format_path(location.unresolved_path) for location in protected_files]


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield every file and symlink under `directory`, including symlinks to directories."""
    for parent, directory_names, file_names in os.walk(directory):
        yield from (Path(parent, name) for name in file_names)
        yield from filter(Path.is_symlink, (Path(parent, name) for name in directory_names))
