"""Exports a suite's tasks as directories in the task format of Harbor."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

lazy import tomli_w

from workbench.compare.suites.hidden_tests import is_hidden_file
from workbench.compare.suites.job import FileChanges
from workbench.compare.tasks import SuiteTask
from workbench.core.errors import ConfigError
from workbench.core.text import format_name_list
from workbench.policy.secrets import has_secret_values
from workbench.system.file_io import translate_os_errors
from workbench.workspace.changes.file_change import FileContent
from workbench.workspace.changes.patch import EXECUTABLE_MODE, REGULAR_FILE_MODE
from workbench.workspace.copies.commit_repository import CommitRepository
from workbench.workspace.copies.workspace_copy import overwrite_path

_AGENT_TIMEOUT_S = 1_800
_PYTHON_SETUP = (
    "python -m venv .venv && .venv/bin/pip install pytest"
    ' && for file in requirements*.txt; do [ ! -f "$file" ] || .venv/bin/pip install -r "$file"; done'
    " && if [ -f pyproject.toml ] || [ -f setup.py ]; then .venv/bin/pip install -e .; fi"
)
# Each row has a pattern for the check, an image, and the command that installs the dependencies.
_TOOLCHAINS = (
    (r"\bcargo\b", "rust:1", "cargo fetch"),
    (r"\bgo test\b", "golang:1", "go mod download"),
    (r"\b(npm|npx|node|node_modules|mocha|jest|vitest)\b", "node:26", "npm install"),
    (r"\b(python[\d.]*|pytest)\b", "python:3.15", _PYTHON_SETUP),
    ("", "buildpack-deps:stable", "true"),
)
_DOCKERFILE = """\
FROM {image}
WORKDIR /app
ENV PATH=/app/.venv/bin:$PATH
COPY project/ ./
RUN git init -q && git add -A && git -c user.name=base -c user.email=base@localhost commit -qm Base --allow-empty
RUN {setup}
"""
_TEST_SCRIPT = """\
#!/bin/bash
# Copies the hidden tests into the working directory, runs the check and records the reward.
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
set -e
{copy_commands}
if bash -c {check}; then
    echo 1 > /logs/verifier/reward.txt
fi
"""
_SOLUTION_SCRIPT = """\
#!/bin/bash
# Copies the files of the real change into the working directory.
set -e
{copy_commands}
"""


class HarborExporter:
    """Writes tasks under `directory`. `omitted_paths` collects the secret files that it leaves out."""

    def __init__(self, root: Path, task_file: Path, directory: Path) -> None:
        self._repository, self._directory = CommitRepository(root), directory
        self._task_file_path = os.path.relpath(task_file.resolve(), root)
        self.omitted_paths: set[str] = set()

    def export_tasks(self, tasks: Sequence[SuiteTask]) -> None:
        """Write a directory for each of `tasks`. Raise ConfigError before any is written if one exists."""
        names = list(_iter_directory_names(tasks))
        if existing_names := [name for name in names if os.path.lexists(self._directory / name)]:
            raise ConfigError(f"{self._directory} already has {format_name_list(existing_names, 3)}. Choose another.")
        commits = (commit for task in tasks for commit in (task.base or "HEAD", task.solution) if commit)
        if missing_commits := self._repository.find_missing_commits(commits):
            raise ConfigError(f"This repository lacks the commit {missing_commits[0]}.")
        for name, task in zip(names, tasks, strict=True):
            directory = self._directory / name
            with translate_os_errors("write", str(directory)), ExitStack() as on_failure:
                directory.mkdir(parents=True)
                on_failure.callback(shutil.rmtree, directory, ignore_errors=True)
                (directory / "environment/project").mkdir(parents=True)
                for path, file in self._build_files(task, name).items():
                    overwrite_path(directory, path, file)
                on_failure.pop_all()

    def _build_files(self, task: SuiteTask, name: str) -> FileChanges:
        base_files = self._remove_secrets(self._repository.read_files(task.base or "HEAD"))
        changes = self._remove_secrets(self._repository.read_changes(task.base, task.solution)) if task.solution else {}
        hidden_files = {path: file for path, file in {**base_files, **changes}.items() if is_hidden_file(task, path)}
        image, setup = next(row[1:] for row in _TOOLCHAINS if re.search(row[0], task.check.command))
        dockerfile = _DOCKERFILE.format(image=image, setup=json.dumps(["bash", "-c", task.setup or setup]))
        test_script = _TEST_SCRIPT.format(
            copy_commands=_format_copy_commands(hidden_files), check=shlex.quote(task.check.command)
        )
        files = {
            "instruction.md": FileContent(f"{task.prompt}\n".encode(), REGULAR_FILE_MODE),
            "task.toml": FileContent(_format_settings(task, name).encode(), REGULAR_FILE_MODE),
            "environment/Dockerfile": FileContent(dockerfile.encode(), REGULAR_FILE_MODE),
            **_add_prefix("environment/project", base_files),
            "tests/test.sh": FileContent(os.fsencode(test_script), EXECUTABLE_MODE),
            **_add_prefix("tests/files", hidden_files),
        }
        if task.solution:
            solution_files = {path: file for path, file in changes.items() if path not in hidden_files}
            script = _SOLUTION_SCRIPT.format(copy_commands=_format_copy_commands(solution_files))
            files["solution/solve.sh"] = FileContent(os.fsencode(script), EXECUTABLE_MODE)
            files |= _add_prefix("solution/files", solution_files)
        return files

    def _remove_secrets(self, files: FileChanges) -> FileChanges:
        """Return `files` without secret files, and without the task file, which names the solutions."""
        if any(".." in path.split("/") for path in files):  # git can store such a path, but never checks it out
            raise ConfigError("A commit has a path that leads outside the project.")
        secret_paths = set(filter(has_secret_values, files))
        self.omitted_paths |= secret_paths
        return {path: file for path, file in files.items() if path not in secret_paths and path != self._task_file_path}


def _iter_directory_names(tasks: Sequence[SuiteTask]) -> Iterator[str]:
    """Yield a distinct name for each of `tasks` that is valid both as a file name and in Harbor."""
    names = set()
    for number, task in enumerate(tasks, 1):
        name = "-".join(re.findall(r"[a-z\d]+", task.name.lower(), re.ASCII))[:100].rstrip("-") or "task"
        while name in names:
            name = f"{name}-{number}"
        names.add(name)
        yield name


def _add_prefix(directory: str, files: FileChanges) -> dict[str, FileContent]:
    return {f"{directory}/{path}": file for path, file in files.items() if file}


def _format_copy_commands(files: FileChanges) -> str:
    """Return the shell commands that replace `files` with those in the directory `files` next to the script."""
    commands = [f"rm -rf -- {shlex.quote(path)}" for path in files]
    return "\n".join([*commands, 'cp -RP "$(dirname "$0")/files/." .'] if any(files.values()) else commands)


def _format_settings(task: SuiteTask, name: str) -> str:
    settings = {
        "schema_version": "1.4",
        "task": {"name": f"omd-tui/{name}"},
        "metadata": {"prompt_source": task.prompt_source, "flags": task.flags},
        "agent": {"timeout_sec": _AGENT_TIMEOUT_S},
        "verifier": {"timeout_sec": task.check.timeout_s},
        "environment": {"workdir": "/app"},
    }
    return tomli_w.dumps(settings)
