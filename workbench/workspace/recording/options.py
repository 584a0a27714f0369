"""What a recording covers. The client sends these options to the supervisor as JSON."""

from collections.abc import Sequence
from typing import NamedTuple


class RecordingOptions(NamedTuple):
    """All paths are absolute and free of symlinks."""

    roots: Sequence[str]
    output_directory: str  # created for this recording; on the roots' file system, deletions need no copy
    excluded_directories: Sequence[str] = ()
    cache_names: Sequence[str] = ()  # directories that are not recorded, unless git tracks a file in them
    build_output_names: Sequence[str] = ()  # the same, except inside a dependency directory
    dependency_names: Sequence[str] = ()  # in these directories, each new directory is one change
    protected_patterns: Sequence[str] = ()  # globs, relative to a root, for which writes fail with EPERM
    git_directories: Sequence[str] | None = None  # unless None, history in these and in the roots is guarded
    max_preserved_bytes: int = 1 << 30  # previous content that one segment copies before it asks
    max_after_bytes: int = 10 << 20  # the largest file whose new content is copied
