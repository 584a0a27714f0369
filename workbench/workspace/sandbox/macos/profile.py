"""The profile for sandbox-exec, in which the last matching rule wins."""

import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

# No rule opens the network. That includes loopback, which here is the host's own.
_BASE_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read file-read*)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/ptmx") (subpath "/dev/fd"))
; The secondary side of a pseudo-terminal that the command opened itself
(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; The JVM queries the processor type with a write, and registers for power notifications
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.PowerManagement.control"))"""


class ProfileSpec(Struct, frozen=True):
    """The paths that a profile makes writable, read-only or hidden. All are absolute."""

    root: Path
    temporary_directory: Path
    read_only: Collection[Path]
    hidden: Collection[Path]
    protected_names: Collection[str] = ()


def build_profile(spec: ProfileSpec, user_temporary_directory: Path | None = None) -> str:
    """Return the profile for `spec`. `mktemp`, Java and xcrun ignore TMPDIR and use `user_temporary_directory`."""
    hidden_ancestors = [path for path in spec.hidden if path in spec.root.parents]
    hidden_paths = [path for path in spec.hidden if path not in hidden_ancestors]
    root = _format_subpath_filter(spec.root)
    rules = [
        _BASE_PROFILE,
        *(f"(allow file-write* {_format_subpath_filter(path)})" for path in filter(None, [user_temporary_directory])),
        *(f"(deny file-read-data {_format_subpath_filter(path)})" for path in hidden_ancestors),
        f"(allow file-read* file-write* {root} {_format_subpath_filter(spec.temporary_directory)})",
        *(f"(deny file-write* {_format_subpath_filter(path)})" for path in spec.read_only),
        *(
            f"(deny file-write* (require-all {root} {_format_name_filter(spec.root, name)}))"
            for name in sorted(spec.protected_names)
        ),
        *(f"(deny file-read* file-write* {_format_subpath_filter(path)})" for path in hidden_paths),
        # Rules match by path, so renaming a directory would move its guarded paths out of their scope.
        *(
            f"(deny file-write-unlink (literal {_quote_string(str(path))}))"
            for path in _list_ancestors([*hidden_paths, *spec.read_only], spec.root)
        ),
    ]
    return "\n".join(rules)


def _list_ancestors(paths: list[Path], root: Path) -> list[Path]:
    return sorted({directory for path in paths for directory in path.parents if directory.is_relative_to(root)})


def _format_name_filter(root: Path, name: str) -> str:
    case_insensitive_name = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else re.escape(c) for c in name)
    return f"(regex {_quote_string(f'^{re.escape(str(root))}/(.*/)?{case_insensitive_name}(/|$)')})"


def _format_subpath_filter(path: Path) -> str:
    return f"(subpath {_quote_string(str(path))})"


def _quote_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
