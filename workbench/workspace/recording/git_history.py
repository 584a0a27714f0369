"""Recognise a call that may destroy git history, which undo does not record, by its path and its caller."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from workbench.workspace.recording.path_resolver import Location
from workbench.workspace.recording.syscalls import Operation
from workbench.workspace.recording.write_request import WriteRequest

# Relative to a git directory. The temporary files that git libraries create in `objects` do not match.
_HISTORY_PATH = re.compile(
    r"""((modules|worktrees)/.+/)?
        ( (HEAD|index|packed-refs|shallow)(\.lock)? | (refs|logs|reftable|lfs/objects)(/.+)?
        | objects(/[0-9a-f]{2}(/[0-9a-f]+)? | /pack(/pack-.+)? | /info(/alternates)?)? )
        | (modules|worktrees)(/[^/]+)? | lfs""",
    re.VERBOSE | re.DOTALL,
)
_LOCK_SUFFIX = ".lock"

# Takes the path, and the argv of the git process or none if the caller is not git. Returns whether the call may run.
type HistoryLossConfirmer = Callable[[str, Sequence[str]], bool]


class GitHistoryGuard:
    """Guards `git_directories`, and the repositories in the directories that `is_project_directory` accepts."""

    def __init__(
        self,
        git_directories: Sequence[str],
        is_project_directory: Callable[[str], bool],
        confirm_loss: HistoryLossConfirmer,
    ) -> None:
        self._prefixes = [f"{directory}/" for directory in git_directories]
        self._is_project_directory, self._confirm_loss = is_project_directory, confirm_loss

    def find_refused_path(self, request: WriteRequest, thread_id: int) -> str | None:
        """Return the path whose history `request` would destroy, unless `confirm_loss` allows that."""
        for location in filter(None, (request.source, request.target)):
            if self._is_history_path(location):
                path = location.caller_path
                if request.operation is Operation.REMOVE and path.endswith(_LOCK_SUFFIX):
                    continue
                git_arguments = _read_git_arguments(thread_id)
                if (git_arguments or _destroys_content(request, location)) and not self._confirm_loss(
                    path, git_arguments
                ):
                    return path
        return None

    def _is_history_path(self, location: Location) -> bool:
        path = location.caller_path
        for prefix in self._prefixes:
            if path.startswith(prefix):
                return _HISTORY_PATH.fullmatch(path.removeprefix(prefix)) is not None
        work_tree, _, relative_path = (location.host_path or "").partition("/.git/")
        return bool(relative_path and _HISTORY_PATH.fullmatch(relative_path)) and self._is_project_directory(work_tree)


def _destroys_content(request: WriteRequest, location: Location) -> bool:
    """Return whether `request` destroys `location`. Git libraries append to logs and update refs through lock files."""
    if not os.path.lexists(location.access_path) or (request.source or location).access_path.endswith(_LOCK_SUFFIX):
        return False
    if request.operation is Operation.OPEN:
        return bool(request.flags & os.O_TRUNC or not request.flags & (os.O_APPEND | os.O_EXCL))
    return request.operation in {Operation.REMOVE, Operation.RENAME, Operation.TRUNCATE}


def _read_git_arguments(thread_id: int) -> list[str]:
    """Return the argv of the outermost git process in an unbroken chain above `thread_id`, or [] if that is not git.

    The outermost one states the intent: `git commit` starts `git gc --auto`, which starts `git prune`.
    """
    process, arguments = Path(f"/proc/{thread_id}"), []
    while (process / "exe").exists() and (process / "exe").readlink().name.partition("-")[0] == "git":
        arguments = os.fsdecode((process / "cmdline").read_bytes()).split("\0")[:-1]
        parent_id = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
        process = Path(f"/proc/{int(parent_id)}")
    return arguments
