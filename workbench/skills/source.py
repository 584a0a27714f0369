"""Opens the directory or git repository that skills or plugins are installed from, without running any of its code."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workbench.core.text import truncate_line
from workbench.skills.discovery import get_skill_directory
from workbench.skills.skill import SkillError
from workbench.system.git import run_git

CLONE_TIMEOUT_S = 300
GIT_URL_PATTERN = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")

_GITHUB_TREE_URL_PATTERN = re.compile(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*)")


class SourceTree(NamedTuple):
    directory: Path
    boundary: Path  # resolved; the root of the clone, or else `directory`


@contextmanager
def open_source(source: str, base_directory: Path, ref: str = "", commit: str = "") -> Iterator[SourceTree]:
    """Yield the files of `source`, a git URL or a path relative to `base_directory`.

    A repository is cloned at `commit`, or else at the branch or tag `ref`, and deleted when the `with` block ends.
    """
    local_path = base_directory / os.path.expanduser(source)
    is_url = GIT_URL_PATTERN.fullmatch(source)
    if is_url or (os.path.isfile(local_path / "HEAD") and (local_path / "objects").is_dir()):
        with tempfile.TemporaryDirectory(prefix="omd-source-", ignore_cleanup_errors=True) as temp_directory:
            yield _clone_repository(source if is_url else str(local_path), Path(temp_directory).resolve(), ref, commit)
    elif os.path.exists(local_path):
        directory = get_skill_directory(local_path).resolve()
        yield SourceTree(directory, directory)
    else:
        raise SkillError(f"{source} is neither a directory nor a git URL.")


def _clone_repository(source: str, temp_directory: Path, ref: str, commit: str) -> SourceTree:
    page = _GITHUB_TREE_URL_PATTERN.fullmatch(source)
    url, branch, inside = page.groups() if page else (source, ref, "")
    # The checkout is named after the repository, since a skill with no name takes its directory's name.
    checkout = temp_directory / (re.split(r"[/\\:]", url.rstrip("/"))[-1].removesuffix(".git").strip(".") or "skill")
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
    run_command = partial(run_git, "git", environment=environment, timeout_s=CLONE_TIMEOUT_S, allow_remotes=True)
    options = ["--quiet", "--depth=1", *([f"--branch={branch}"] if branch and not commit else [])]
    try:
        run_command(Path(), "clone", *options, "--", url, str(checkout))
        if commit:
            run_command(checkout, "fetch", "--quiet", "--depth=1", "--", "origin", commit)
            run_command(checkout, "checkout", "--quiet", "FETCH_HEAD")
    except FileNotFoundError:
        raise SkillError("Adding from a URL needs git, which is not installed.") from None
    except subprocess.TimeoutExpired:
        raise SkillError(f"The clone took over {CLONE_TIMEOUT_S} s. Clone it yourself and add the directory.") from None
    except subprocess.CalledProcessError as error:
        reason = truncate_line(error.stderr.decode(errors="replace"), 300)
        raise SkillError(f"git could not clone it: {reason}") from None
    directory = get_skill_directory(checkout / inside)
    if not directory.resolve().is_relative_to(checkout):
        raise SkillError("That directory is outside the repository.")
    return SourceTree(directory, checkout)
