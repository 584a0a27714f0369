"""What a sandbox shows, hides and protects."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from workbench.workspace.sandbox.spec import HermeticView


class WorkspaceAlias(Struct, frozen=True):
    """Mounts a copy of a workspace at the original's path, so that absolute paths lead to the copy."""

    mount_point: Path
    shared_paths: Sequence[str] = ()  # taken from the original, such as node_modules; writes to them are discarded
    hermetic_view: HermeticView | None = None


class SandboxConfig(Struct, frozen=True, kw_only=True):
    """Every path is absolute and free of symlinks. The predicates are called from other threads."""

    root: Path
    home: Path
    is_hidden: Callable[[str], bool]  # secret or denied; takes an absolute path, with "/-" appended for a directory
    is_protected: Callable[[str], bool]  # takes a path relative to `root` or to one of `extra_directories`
    name_pattern: str = ".*"  # with `path_keywords`, selects the paths to pass to the predicates; see `IndexSpec`
    path_keywords: Sequence[str] = ()
    extra_directories: Sequence[Path] = ()  # treated like `root`
    hidden_paths: Sequence[Path] = ()  # hidden whatever their names; these may be missing, or be symlinks
    alias: WorkspaceAlias | None = None
    is_indexed: bool = True  # if False, nothing in the writable directories is hidden or protected
    # These three are called before each command.
    list_readable_paths: Callable[[], Iterable[Path]] = tuple  # in `home` or /tmp, which otherwise show only toolchains
    list_external_secrets: Callable[[], Iterable[Path]] = tuple  # hidden paths outside the writable directories
    list_protected_targets: Callable[[Iterable[Path]], Iterable[Path]] = lambda _: ()  # takes the repositories' roots

    @property
    def writable_directories(self) -> list[Path]:
        return remove_nested_paths([self.root, *self.extra_directories])

    @property
    def hermetic_view(self) -> HermeticView | None:
        return self.alias.hermetic_view if self.alias else None

    def to_mounted_path(self, path: str | Path) -> str:
        """Return the path at which commands see the host's `path`."""
        if self.alias and f"{path}/".startswith(f"{self.root}/"):
            return str(self.alias.mount_point) + str(path).removeprefix(str(self.root))
        return str(path)


def remove_nested_paths[P: (str, Path)](paths: Iterable[P]) -> list[P]:
    """Return `paths`, sorted, without duplicates and without those that lie under another."""
    outermost_paths, last_prefix = [], None
    for prefix, path in sorted({f"{path}/": path for path in paths}.items()):
        if not (last_prefix and prefix.startswith(last_prefix)):
            outermost_paths.append(path)
            last_prefix = prefix
    return outermost_paths
