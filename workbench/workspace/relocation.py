"""Makes installed dependencies refer to another directory of the same project: a git worktree or a candidate's copy."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from workbench.core.cancellation import CancelToken
from workbench.system.process import capture_output

PYTHON_STARTUP_DIRECTORY = Path(__file__).with_name("python_startup")
_ROOT_REFERENCE_GLOBS = (
    "bin/*",
    ".bin/*",
    "lib/*/site-packages/*.pth",
    "lib/*/site-packages/*.egg-link",
    "lib/*/site-packages/_*editable*.py",
    "lib/*/site-packages/*.dist-info/direct_url.json",
)
_MAX_SCRIPT_BYTES = 200_000


class Relocation(NamedTuple):
    """A mapping of the paths under `old_root` to those under `new_root`."""

    old_root: Path
    new_root: Path

    def relocate_text(self, text: str) -> str:
        """Return `text` with each occurrence of `old_root` replaced by `new_root`."""
        return re.sub(rf"(?<![\w.-]){re.escape(str(self.old_root))}(?![\w.-])", lambda _: str(self.new_root), text)

    def redirect_python_imports(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return `environment` with the variables that make Python import from `new_root` instead of `old_root`."""
        search_path = filter(None, [str(PYTHON_STARTUP_DIRECTORY), environment.get("PYTHONPATH")])
        return {
            **environment,
            "PYTHONPATH": os.pathsep.join(search_path),
            "OMD_PROJECT_ROOT": os.path.realpath(self.old_root),
            "OMD_COPY_ROOT": os.path.realpath(self.new_root),
        }

    def copy_dependency(self, name: str, cancel: CancelToken) -> None:
        """Copy the dependency directory `name` to `new_root`, and relocate the paths in it. Raise `OSError`.

        With symlinks or hard links, a command could modify the original. `cp` shares blocks if the file system can.
        """
        source, target = self.old_root / name, self.new_root / name
        target.mkdir(parents=True, exist_ok=True)
        run_file_command(["cp", "-Rp", *["-c"] * (sys.platform == "darwin"), f"{source}/.", str(target)], cancel)
        self._relocate_symlinks(target)
        self._relocate_scripts(target)
        if source.is_symlink():  # its scripts name the directory that it points to
            Relocation(source.resolve(), target)._relocate_scripts(target)

    def _relocate_symlinks(self, directory: Path) -> None:
        pending = [str(directory)]
        while pending:
            for entry in list(os.scandir(pending.pop())):
                if entry.is_symlink():
                    link, old_target = Path(entry.path), os.readlink(entry)  # noqa: PTH115 (Path.readlink normalizes)
                    new_target = relocate_link_target(self.old_root, str(link.relative_to(self.new_root)), old_target)
                    if new_target != old_target:
                        link.unlink()
                        link.symlink_to(new_target)
                elif entry.is_dir():
                    pending.append(entry.path)

    def _relocate_scripts(self, directory: Path) -> None:
        for file in _find_scripts(directory):
            text = os.fsdecode(file.read_bytes())
            if "\0" not in text and (relocated := self.relocate_text(text)) != text:
                if " " in str(self.new_root):  # the system splits a #! line at spaces, but `env -S` takes quotes
                    shebang_pattern = rf"\A#!({re.escape(str(self.new_root))}\S*)"
                    relocated = re.sub(shebang_pattern, r'#!/usr/bin/env -S "\1"', relocated)
                file.chmod(file.stat().st_mode | 0o200)
                file.write_bytes(os.fsencode(relocated))


def relocate_link_target(root: Path, name: str, target: str) -> str:
    """Return the target that the symlink `name` needs in a copy of `root`.

    A `target` inside `root` points into the copy, and any other keeps its destination.
    """
    directory = (root / name).parent
    unresolved_path = Path(os.path.normpath(directory / target))
    if not Path(target).is_absolute() and not os.path.normpath(Path(name).parent / target).startswith(".."):
        return target
    path_in_workspace = next(
        (path for path in (unresolved_path, Path(os.path.realpath(unresolved_path))) if path.is_relative_to(root)), None
    )
    return os.path.relpath(path_in_workspace, directory) if path_in_workspace else str(unresolved_path)


def run_file_command(command: list[str], cancel: CancelToken) -> None:
    """Run `command`. If it fails, raise `OSError` with the cause from the first line of its error output."""
    result = capture_output(command, cancel)
    if result.returncode:
        raise OSError(result.stderr.decode(errors="replace").partition("\n")[0].rpartition(": ")[2])


def _find_scripts(directory: Path) -> Iterator[Path]:
    matches = (file for pattern in _ROOT_REFERENCE_GLOBS for file in directory.glob(pattern))
    regular_files = (file for file in matches if file.is_file() and not file.is_symlink())
    contained_files = (file for file in regular_files if file.resolve().is_relative_to(directory.resolve()))
    return (file for file in contained_files if file.stat().st_size < _MAX_SCRIPT_BYTES)
