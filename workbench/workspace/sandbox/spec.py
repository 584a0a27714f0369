"""The inputs of a sandbox, and the interface that each operating system's backend implements."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from workbench.core.commands import CommandRecording, PendingChanges
from workbench.core.errors import ToolError
from workbench.system.jobs import JobProcess
from workbench.system.process import ProcessSpec

SYSTEM_SECRET_PATHS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/run/secrets"),
    *(f"/etc/ssh/ssh_host_{algorithm}_key" for algorithm in ("rsa", "ecdsa", "ed25519")),
)


class SandboxError(ToolError):
    """The sandbox cannot enforce its restrictions, or cannot apply a trial's changes."""


class SandboxStatus(Struct, frozen=True):
    """Whether commands can be sandboxed."""

    available: bool
    detail: str  # the mechanism's name, or why there is none and how to fix that
    supports_trials: bool = False  # also implies the proxy, the private loopback and the private /tmp


class PathFilters(Struct, frozen=True):
    """The predicates and names that identify secret and protected paths."""

    is_secret: Callable[[str], bool]
    is_protected: Callable[[str], bool]  # takes a path relative to the workspace
    protected_names: Collection[str]
    private_paths: Sequence[Path]  # hidden regardless of their names
    name_pattern: str = ".*"  # matches the case-folded name of every outermost secret or protected path


class HermeticView(Struct, frozen=True):
    """What a hermetic sandbox shows besides its copy: the system's directories, toolchains and dependencies."""

    dependency_root: Path  # the directory that has the copy's shared paths
    toolchain_paths: Sequence[str]
    repository_directories: Sequence[Path]  # emptied, even inside a system directory or a toolchain
    hidden_paths: Sequence[Path]
    layers: Mapping[Path, Path]  # for a real directory, another whose entries replace its own


class Denials(Protocol):
    """An immutable set of deny rules. A `path` is relative to the workspace, or absolute if it is outside."""

    def denies_read(self, path: str) -> bool: ...

    def denies_edit(self, path: str) -> bool: ...

    def list_read_prefixes(self) -> list[Path]:
        """Return the paths at or below which `denies_read` can be true."""

    def list_path_keywords(self) -> list[str]:
        """Return strings of which every denied path contains at least one, ignoring case."""

    def list_edit_globs(self) -> list[str]:
        """Return globs, relative to the workspace, for paths that `denies_edit` covers."""


class Restrictions(Protocol):
    """The source of configurable restrictions. They can change, so it is queried before each command."""

    def get_path_denials(self) -> Denials | None: ...

    def list_protected_targets(self, directories: Iterable[Path]) -> set[Path]:
        """Return the paths that settings and git refer to. `directories` are the roots of nested repositories."""


class ProgramSetup(Struct, frozen=True):
    """What a whole program, such as another agent, gets in addition to a command's view. Linux only.

    Its home is a scratch directory, which the programs of one sandbox share. The file names are relative to that.
    """

    initial_files: Mapping[str, str]  # their content
    mounted_files: Mapping[str, Path]  # real files, which it may also write
    readable_paths: Sequence[str]  # besides its own installation
    loopback_servers: Sequence[tuple[str, int]]  # the hosts and ports on the user's loopback that it may reach
    stream_descriptors: tuple[int, int]  # its stdin and stdout; `on_output` gets only its stderr


class CommandRequest(Struct, frozen=True):
    """A command to start, inside or outside the sandbox."""

    spec: ProcessSpec
    on_output: Callable[[bytes], None]
    is_trial: bool = False
    is_host_allowed: Callable[[str, int], bool] | None = None  # takes a host and a port; None means no network
    recording: CommandRecording | None = None
    waits_for_scan: bool = True  # False only for a trial that is known to read no secret file
    program: ProgramSetup | None = None


class StartedCommand(Struct, frozen=True):
    """A command's process, and what the sandbox reports about it."""

    process: JobProcess
    pending_changes: PendingChanges | None = None  # a trial's; use it only after the process has exited
    list_refused_hosts: Callable[[], Sequence[str]] = tuple
    list_hidden_paths: Callable[[], Collection[str]] = tuple
    list_opened_masks: Callable[[], Sequence[str]] = tuple  # hidden paths that it read as empty
    list_discarded_paths: Callable[[], Sequence[str]] = tuple  # what it created outside the workspace and /tmp
    list_disabled_git_paths: Callable[[], Sequence[Path]] = tuple
