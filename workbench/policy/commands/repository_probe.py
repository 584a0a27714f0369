"""Queries git for the programs that a git command would run and the files that it would print."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from workbench.policy.commands.arguments import ParsedArguments
from workbench.policy.commands.filesystem_probe import FilesystemProbe
from workbench.policy.commands.recursive_search import format_options
from workbench.policy.findings import format_inline_code
from workbench.policy.git_credentials import find_credentials

SUMMARY_FLAGS = (
    "--stat",
    "--numstat",
    "--shortstat",
    "--summary",
    "--raw",
    "--name-only",
    "--name-status",
    "-s",
    "--no-patch",
)

_PROGRAM_KEY_PATTERN = re.compile(
    r"core\.(fsmonitor|pager|alternaterefscommand)|pager\..*|diff\.(external|.*\.(command|textconv))|hook\..*"
    r"|filter\..*\.(clean|smudge|process)|gpg\.(.*\.)?program|log\.diffmerges",
    re.DOTALL,
)
# A partial clone may fetch missing objects during any command.
_PARTIAL_CLONE_KEY_PATTERN = re.compile(r"extensions\.partialclone|remote\..*\.promisor")
_FETCH_KEY_PATTERN = re.compile(
    r"core\.(sshcommand|gitproxy|askpass)|remote\..*\.(uploadpack|vcs)|(credential|protocol)\..*"
)
_SAFE_VALUE_PATTERN = re.compile(r"|true|false|cat|git-lfs (clean -- %f|smudge -- %f|filter-process)")


class RepositoryProbe:
    """Queries the repository that contains a directory. Outside a repository, every result is empty."""

    def __init__(self, directory: Path, probe: FilesystemProbe) -> None:
        self._directory, self._probe = directory, probe
        paths = self._run_git("rev-parse", "--absolute-git-dir", "--git-path", "hooks", "--show-toplevel").split("\n")
        self._git_directory, self._hooks_path, top_level = [*paths, "", ""][:3]
        self.root = Path(top_level) if top_level else directory
        fields = self._run_git("config", "--list", "--show-scope", "-z").split("\0")
        entries = [
            (scope, *entry.partition("\n")[::2]) for scope, entry in zip(fields[::2], fields[1::2], strict=False)
        ]
        self._config = [(key, value) for _, key, value in entries]  # a key can have several values
        self._local_config = [(key, value) for scope, key, value in entries if scope in ("local", "worktree")]

    def find_execution_risk(self, subcommand: str) -> str:
        """Return why the read-only `subcommand` could run a repository-defined program, or "" if it cannot."""
        if self._git_directory and ".git" not in Path(self._git_directory).parts:
            return "Git would use a bare repository here, whose settings can name programs to run."
        is_partial_clone = any(_PARTIAL_CLONE_KEY_PATTERN.fullmatch(key) for key, _ in self._local_config)
        for key, value in self._local_config:
            names_program = _PROGRAM_KEY_PATTERN.fullmatch(key) or (
                is_partial_clone and _FETCH_KEY_PATTERN.fullmatch(key)
            )
            if names_program and not _SAFE_VALUE_PATTERN.fullmatch(value):
                return f"The repository's setting {format_inline_code(key)} can make git run another program."
        if subcommand not in ("status", "diff") or not self._git_directory:
            return ""
        if self._probe.exists(self._directory / self._hooks_path / "post-index-change"):
            return "Git would run the repository's `post-index-change` hook."
        return next(
            filter(None, (submodule.find_execution_risk(subcommand) for submodule in self._iter_submodules())), ""
        )

    def has_credential(self) -> bool:
        return any(find_credentials(f"{key} {value}") for key, value in self._config)

    def is_submodule_recursive(self) -> bool:
        settings = dict(self._config)
        is_recursive = settings.get("submodule.recurse", "false") != "false"
        return (is_recursive or settings.get("diff.submodule") == "diff") and any(self._iter_submodules())

    def has_unnamed_object(self, parsed: ParsedArguments) -> bool:
        """Return whether an operand is a blob or tree given by hash or tag, whose path is therefore unknown."""
        revisions = [
            side.partition(":")[0] for operand in parsed.operands for side in split_revision_range(operand.text)
        ]
        query = "".join(revision.removeprefix("^") + "^{}\n" for revision in revisions if revision)
        object_types = (
            self._run_git("cat-file", "--batch-check=%(objecttype)", stdin_text=query).split("\n") if query else []
        )
        return "blob" in object_types or "tree" in object_types

    def list_printed_files(self, subcommand: str, parsed: ParsedArguments) -> list[str]:
        """Return the files whose contents `subcommand` would print, by running it with names-only output."""
        operands = [operand.text for operand in parsed.operands]
        if parsed.separator_index is not None:
            operands.insert(parsed.separator_index, "--")
        if subcommand == "grep":
            scope_flags = [flag for flag, _ in parsed.options if flag in ("--cached", "--untracked")]
            names = self._query_file_names("grep", "-lz", "--full-name", *scope_flags, "-e", "", *operands, check=True)
            return names + [name.partition(":")[2].replace(":", "/") for name in names if ":" in name]
        if subcommand == "show" and operands and all(re.match(r"[\w~^/.-]+:", operand) for operand in operands):
            return []
        options = format_options(
            [option for option in parsed.options if option[0] not in (*SUMMARY_FLAGS, "--check", "--quiet")]
        )
        format_flags = [] if subcommand == "diff" else ["--format="]
        arguments = [subcommand, *options, "--name-status", "-z", "--no-relative", *format_flags, *operands]
        return list(dict.fromkeys(_parse_name_status(self._probe.run_git(self._directory, *arguments, check=True))))

    def list_current_files(self) -> list[str]:
        return self._query_file_names(
            "ls-files", "-z", "--full-name", "--cached", "--others", "--exclude-standard", ":/"
        )

    def list_historical_files(self) -> list[str]:
        log_options = ("--no-renames", "--no-show-signature", "--format=", "--diff-merges=first-parent", "--root")
        return self.list_current_files() + self._query_file_names(
            "log", "--all", "--reflog", "--name-only", "-z", *log_options
        )

    def _iter_submodules(self) -> Iterator[RepositoryProbe]:
        listing = "\0" + self._run_git("ls-files", "--stage", "-z", "--full-name", ":/")
        for name in re.findall(r"\x00160000 [^\t]*\t([^\x00]*)", listing):
            if self._probe.exists(self.root / name / ".git"):
                submodule = RepositoryProbe(self.root / name, self._probe)
                if submodule._git_directory != self._git_directory:
                    yield submodule

    def _query_file_names(self, *arguments: str, check: bool = False) -> list[str]:
        listing = self._probe.run_git(self._directory, *arguments, check=check)
        return list(dict.fromkeys(name.strip("\n") for name in listing.split("\0") if name))

    def _run_git(self, *arguments: str, stdin_text: str = "") -> str:
        return self._probe.run_git(self._directory, *arguments, stdin_text=stdin_text)


def split_revision_range(revision_range: str) -> list[str]:
    return re.split(r"\.{2,3}(?!/)", revision_range)


def _parse_name_status(output: str) -> Iterator[str]:
    """Yield the paths in the `output` of `--name-status -z`.

    A status may follow a graph or a tag's message. It precedes one path, or two for a rename or copy.
    """
    fields = filter(None, output.split("\0"))
    for field in fields:
        if status := re.search(r"([RC][0-9]{3})\Z|[A-Z][0-9]{0,3}\Z", field):
            yield from islice(fields, 2 if status[1] else 1)
        elif field.strip(" \n|*/\\_"):
            yield field
