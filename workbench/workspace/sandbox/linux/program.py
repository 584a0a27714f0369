"""What a sandbox adds for a whole program, such as another agent: its installation and a scratch home directory."""

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.system.file_io import open_regular_file, translate_os_errors
from workbench.workspace.sandbox.linux.config import remove_nested_paths
from workbench.workspace.sandbox.linux.home import list_executable_paths, list_symlink_chain
from workbench.workspace.sandbox.linux.launcher.protocol import BindMount, Mount
from workbench.workspace.sandbox.linux.process import CommandSpec
from workbench.workspace.sandbox.spec import ProgramSetup

# Not the user's home path, where logins are masked, and not in /tmp, where Codex refuses to create its helpers.
SCRATCH_HOME = Path("/var/tmp").resolve() / "scratch-home"
_MAX_SHEBANG_BYTES = 256


def list_program_paths(spec: CommandSpec, setup: ProgramSetup) -> Iterator[str]:
    """Yield the readable paths of `setup`, and those that the program of `spec` and its interpreter are in."""
    yield from map(os.path.normpath, setup.readable_paths)
    for executable in (spec.arguments[0], *_list_interpreters(spec.arguments[0], spec.environment)):
        for path in (*list_symlink_chain(Path(executable)), Path(executable).resolve()):
            yield str(path)
            if packages := [parent for parent in path.parents if parent.name == "node_modules"]:
                yield str(packages[-1])
            elif path.parent.name == "bin":
                yield from list_executable_paths(str(path.parent))


def plan_home_mounts(setup: ProgramSetup, directory: Path, home: Path, mounts: Sequence[Mount]) -> list[Mount]:
    """Return the mounts of the scratch home, whose content is in `directory`. Create that if it does not exist.

    It has a symlink to each of `mounts` that is in the user's `home`, so that toolchains still find their files.
    """
    if not directory.exists():  # never written again, because the program may have put symlinks in it
        with translate_os_errors("create", "the scratch home directory"):
            _create_home(setup, directory, home, [Path(mount.target) for mount in mounts])
    return [
        BindMount(str(SCRATCH_HOME), str(directory), is_writable=True),
        *(
            BindMount(f"{SCRATCH_HOME}/{name}", str(file), is_writable=True)
            for name, file in setup.mounted_files.items()
        ),
    ]


def _create_home(setup: ProgramSetup, directory: Path, home: Path, visible_paths: Iterable[Path]) -> None:
    directory.mkdir(mode=0o700)
    for name, content in setup.initial_files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
    own_paths = [home / name for name in (*setup.initial_files, *setup.mounted_files)]
    for path in remove_nested_paths(path for path in visible_paths if home in path.parents):
        if not any(path.is_relative_to(own_path) or own_path.is_relative_to(path) for own_path in own_paths):
            (link := directory / path.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def _list_interpreters(program: str, environment: Mapping[str, str]) -> list[str]:
    """Return the programs that the `#!` line of `program` names, directly or through `env`."""
    with suppress(OSError, ValueError), open_regular_file(Path(program)) as file:
        if (line := file.readline(_MAX_SHEBANG_BYTES)).startswith(b"#!"):
            search_path = os.pathsep.join(os.get_exec_path(environment))
            paths = (shutil.which(word, path=search_path) for word in shlex.split(os.fsdecode(line[2:])))
            return [path for path in paths if path and Path(path).is_absolute()]
    return []
