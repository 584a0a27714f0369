"""Reads commits, merged branches and changed files from a git history."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ConfigError
from workbench.core.text import replace_lone_surrogates
from workbench.workspace.git_diff.repository import GitDiffError, GitRepository

_PAGE_SIZE = 200
_COMMIT_OPTIONS = ("--no-commit-header", "--encoding=UTF-8", "--format=%H%x00%P%x00%B%x00")
_DIFF_COMMAND = ("diff-tree", "-r", "--relative", "--no-ext-diff", "--no-textconv")
_FILE_HEADER_PATTERN = re.compile(r"^diff --git .*\n", re.MULTILINE)


class Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class ChangedFile(NamedTuple):
    path: str  # relative to the project directory
    status: str  # git's letter: A, D, M or T
    blob_id: str  # of the new content


class DiffLines(NamedTuple):
    """The lines of a diff, without their markers."""

    added: list[str]
    removed: list[str]
    context: list[str]


class CommitHistory:
    """The history of the project directory `root`, which may be a subdirectory of its repository. Read-only."""

    def __init__(self, root: Path) -> None:
        try:
            self._repository = GitRepository(root)
        except GitDiffError:
            raise ConfigError(f"{root} is not in a git repository, or git is not installed.") from None
        if not (head := self._repository.find_commit("HEAD")):
            raise ConfigError("This repository has no commits yet.")
        self.head = head

    @property
    def is_shallow(self) -> bool:
        return self._repository.run_command("rev-parse", "--is-shallow-repository").strip() == "true"

    def iter_first_parents(self, tip: str, excluded: Sequence[str]) -> Iterator[tuple[Commit, list[ChangedFile]]]:
        """Yield `tip` and its first parents, up to the ancestors of `excluded`, each with the files that it changed."""
        while commits := self._list_commits([tip], excluded, "--first-parent", f"--max-count={_PAGE_SIZE}"):
            changed_files = self._list_changed_files(commits)
            yield from ((commit, changed_files.get(commit.id, [])) for commit in commits)
            if len(commits) < _PAGE_SIZE or not commits[-1].parents:
                return
            tip = commits[-1].parents[0]

    def list_branch_commits(self, merge: Commit, excluded: Sequence[str], max_count: int) -> list[Commit]:
        """Return the commits that `merge` adds to its first parent and to `excluded`, newest first."""
        return self._list_commits(merge.parents[1:], [merge.parents[0], *excluded], f"--max-count={max_count}")

    def read_patch(self, commit: Commit, paths: Sequence[str]) -> str:
        """Return the diff of `paths` between `commit` and its first parent."""
        arguments = ("--patch", "--find-renames", commit.parents[0], commit.id, "--", *map(_to_pathspec, paths))
        return replace_lone_surrogates(self._repository.run_command(*_DIFF_COMMAND, *arguments)) if paths else ""

    def list_blob_ids(self, commit_id: str) -> set[str]:
        entries = self._repository.run_command("ls-tree", "-r", "-z", commit_id).split("\0")[:-1]
        return {entry.split(maxsplit=3)[2] for entry in entries}

    def find_words(self, commit_id: str, words: Sequence[str]) -> set[str]:
        """Return those of `words` that occur in a text file of `commit_id`."""
        options = ("-I", "-h", "-o", "-w", "-F", "--no-color", "--no-line-number", "--no-column", "-f", "-")
        output = self._repository.run_command("grep", *options, commit_id, stdin_text="\n".join(words), check=False)
        return set(output.split())

    def _list_commits(self, tips: Sequence[str], excluded: Sequence[str], *options: str) -> list[Commit]:
        output = self._repository.run_command("rev-list", *_COMMIT_OPTIONS, *options, *tips, "--not", *excluded, "--")
        fields = replace_lone_surrogates(output).split("\0")
        return [
            Commit(commit_id.strip(), parents.split(), message.strip())
            for commit_id, parents, message in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
        ]

    def _list_changed_files(self, commits: Sequence[Commit]) -> dict[str, list[ChangedFile]]:
        """Return the files that each of `commits` changed relative to its first parent, by commit id."""
        pairs = "".join(f"{commit.id} {commit.parents[0]}\n" for commit in commits if commit.parents)
        output = self._repository.run_command(*_DIFF_COMMAND, "--stdin", "-z", "--no-renames", stdin_text=pairs)
        files_by_commit: dict[str, list[ChangedFile]] = {}
        files: list[ChangedFile] = []
        for field in (fields := iter(output.split("\0")[:-1])):
            if field.startswith(":"):
                *_, blob_id, status = field.split()
                files.append(ChangedFile(next(fields), status, blob_id))
            else:
                files = files_by_commit[field] = []
        return files_by_commit


def split_diff_lines(patch: str) -> DiffLines:
    lines = DiffLines([], [], [])
    lines_by_marker = {"+": lines.added, "-": lines.removed, " ": lines.context}
    for file_patch in _FILE_HEADER_PATTERN.split(patch):
        for line in file_patch.partition("\n@@")[2].split("\n")[1:]:
            lines_by_marker.get(line[:1], []).append(line[1:])
    return lines


def _to_pathspec(path: str) -> str:
    return f":(literal){path}"
