"""Gives the sample project a git history. It is created on first use, so that the demo's launch runs no git."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.demo.checkout_bugs import CHECKOUT_BUGS, build_checkout_files
from workbench.demo.sample_project import SAMPLE_FILES
from workbench.system.git import run_git

_FIRST_COMMIT_AT = 1_767_258_000
_GIT_TIMEOUT_S = 30


def ensure_sample_history(root: Path) -> None:
    """Make `root` a repository whose last commit has the sample files. Later edits remain as uncommitted changes."""
    if (root / ".git").exists():
        return
    if not (executable := shutil.which("git")):
        raise WorkbenchError("The demo's benchmark is mined from a git history, and git is not installed.")
    environment = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    run_command = partial(run_git, executable, root, environment=environment, timeout_s=_GIT_TIMEOUT_S)
    try:
        run_command("init", "--initial-branch=main")
        run_command("fast-import", stdin_data=b"".join(_iter_import_commands()))
        run_command("reset")
    except (OSError, subprocess.SubprocessError) as error:
        shutil.rmtree(root / ".git", ignore_errors=True)
        raise WorkbenchError(f"Cannot create the demo's git history: {error}") from None


def _iter_commits() -> Iterator[tuple[str, Mapping[str, str]]]:
    """Yield the message and the changed files of each commit. Those that fix no bug are there for mining to reject."""
    files = SAMPLE_FILES | build_checkout_files(0)
    yield "Open the shop", files | {"README.md": "# Shop\n"}
    yield "Say how to run the tests", {"README.md": files["README.md"]}
    restyled_files = {name: f"{text}\n" for name, text in build_checkout_files(1).items()}
    for fixed_count, bug in enumerate(CHECKOUT_BUGS, 1):
        yield f"{bug.subject}\n\n{bug.description}", build_checkout_files(fixed_count)
        if fixed_count == 1:
            yield "End the files with a blank line", restyled_files


def _iter_import_commands() -> Iterator[bytes]:
    for day, (message, files) in enumerate(_iter_commits()):
        yield b"commit refs/heads/main\ncommitter Shop <shop@example.com> %d +0000\n" % (
            _FIRST_COMMIT_AT + day * 86_400
        )
        yield _encode_data(message)
        for name, text in files.items():
            yield f"M 644 inline {name}\n".encode() + _encode_data(text)


def _encode_data(text: str) -> bytes:
    data = text.encode()
    return b"data %d\n%b\n" % (len(data), data)
