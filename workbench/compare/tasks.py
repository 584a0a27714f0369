"""The schema of a suite's YAML task file, and its validation."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from workbench.compare.check import CheckSpec
from workbench.config.settings_file import normalize_keys, read_yaml
from workbench.core.errors import ConfigError
from workbench.core.text import truncate_line

MAX_TASKS, MAX_REPEATS, MAX_TIMEOUT_S = 1_000, 100, 3_600
TESTS_PLACEHOLDER = "{tests}"
_PLACEHOLDER_PATTERN = re.compile(r"(?<!\$)\{tests\}")  # `${tests}` is a shell variable
_COMMIT_ID_PATTERN = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_TimeoutSeconds = Annotated[float, Meta(gt=0, le=MAX_TIMEOUT_S)]
PromptSource = Literal["user", "commit", "pull-request", "branch", "model"]
PromptFlag = Literal["reveals-solution", "omits-names"]


class SuiteTask(Struct, frozen=True):
    """A task that is ready to run. Its paths are relative to the project directory."""

    name: str
    prompt: str
    check: CheckSpec  # with `{tests}` expanded
    base: str = ""  # the commit from which a candidate starts; if empty, it starts from the working tree
    solution: str = ""  # the commit that has the real change
    hidden_files: tuple[str, ...] = ()  # before the check, each gets its state in `solution`, where it may be deleted
    setup: str = ""  # a command that installs the dependencies of `base`; if empty, the checkout's are used
    prompt_source: PromptSource = "user"
    flags: tuple[PromptFlag, ...] = ()


class TaskEntry(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A task as it is written in the file."""

    name: str = ""
    prompt: str
    prompt_source: PromptSource = "user"
    prompt_model: str = ""  # the model that wrote the prompt
    flags: list[PromptFlag] = []
    omitted_names: list[str] = []  # the names that caused the flag `omits-names`
    base: str = ""
    solution: str = ""
    tests: list[str] = []  # the hidden files that `{tests}` stands for
    test_support: list[str] = []  # the other hidden files, such as fixtures and deleted tests
    setup: str = ""
    check: str = ""
    check_timeout_s: _TimeoutSeconds | None = None


class TaskFile(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    setup: str = ""
    check: str = ""
    check_timeout_s: _TimeoutSeconds | None = None
    repeats: Annotated[int, Meta(ge=1, le=MAX_REPEATS)] = 1
    tasks: Annotated[list[TaskEntry], Meta(min_length=1, max_length=MAX_TASKS)]


def read_task_file(file: Path) -> TaskFile:
    """Parse `file`. Raise ConfigError if it is missing or does not match the schema."""
    if not file.exists():
        raise ConfigError(f"The task file {file} does not exist.")
    data = normalize_keys(read_yaml(file)) or {}
    try:
        return msgspec.convert({"tasks": data} if isinstance(data, list) else data, TaskFile, strict=False)
    except msgspec.ValidationError as error:
        shape = "Under `tasks:`, each task has a prompt and a check, and may have a name."
        raise ConfigError(f"{file}: {str(error).replace('$.', '')}. {shape}") from None


def read_tasks(file: Path, default_check: CheckSpec) -> tuple[list[SuiteTask], int]:
    """Return the tasks in `file` and the repeat count. Raise ConfigError if the file is missing or invalid."""
    task_file = read_task_file(file)
    default_check = CheckSpec(
        task_file.check or default_check.command, task_file.check_timeout_s or default_check.timeout_s
    )
    tasks = []
    for number, entry in enumerate(task_file.tasks, 1):
        try:
            tasks.append(_build_task(entry, default_check, task_file.setup, number))
        except ValueError as error:
            raise ConfigError(f"{file}: Task {number} {error}") from None
    [(name, count)] = Counter(task.name for task in tasks).most_common(1)
    if count > 1:
        raise ConfigError(f"{file}: Two tasks are named {name!r}.")
    return tasks, task_file.repeats


def _build_task(entry: TaskEntry, default_check: CheckSpec, default_setup: str, number: int) -> SuiteTask:
    """Validate `entry` and apply the file's defaults. A ValueError's message completes "Task N ..."."""
    if not (prompt := entry.prompt.strip()):
        raise ValueError("has an empty prompt.")
    if not (command := entry.check.strip() or default_check.command.strip()):
        raise ValueError("has no check. Set `check` in the task or file, or use --check.")
    hidden_files = tuple(dict.fromkeys(entry.tests + entry.test_support))
    base, solution = entry.base.lower(), entry.solution.lower()
    _validate_commits(base, solution, hidden_files)
    if base:
        command = expand_tests(command, entry.tests)
    return SuiteTask(
        entry.name.strip() or f"{number}. {truncate_line(entry.prompt, 30)}",
        prompt,
        CheckSpec(command, entry.check_timeout_s or default_check.timeout_s),
        base,
        solution,
        hidden_files,
        (entry.setup or default_setup).strip(),
        entry.prompt_source,
        tuple(entry.flags),
    )


def has_placeholder(command: str) -> bool:
    return _PLACEHOLDER_PATTERN.search(command) is not None


def expand_tests(command: str, paths: Sequence[str]) -> str:
    """Replace `{tests}` in `command` with `paths`, each as one shell word that is not an option."""
    return _replace_placeholder(command, [f"./{path}" if path.startswith(("-", "@", "+")) else path for path in paths])


def insert_options(command: str, options: Sequence[str]) -> str:
    """Insert `options` before `{tests}` in `command`, each as one shell word."""
    return _replace_placeholder(command, options, f" {TESTS_PLACEHOLDER}")


def _replace_placeholder(command: str, words: Sequence[str], suffix: str = "") -> str:
    """Raise ValueError if one of `words` needs quotes and `{tests}` is itself inside quotes, which disable them."""
    arguments = shlex.join(words)
    if arguments != " ".join(words):
        for placeholder in _PLACEHOLDER_PATTERN.finditer(command):
            try:
                shlex.split(command[: placeholder.start()])
            except ValueError:
                raise ValueError("has a test path that needs quoting, and {tests} is inside quotes.") from None
    return _PLACEHOLDER_PATTERN.sub(lambda _: arguments + suffix, command)


def _validate_commits(base: str, solution: str, hidden_files: Sequence[str]) -> None:
    for key, commit_id in (("base", base), ("solution", solution)):
        if commit_id and not _COMMIT_ID_PATTERN.fullmatch(commit_id):
            raise ValueError(f"has a `{key}` that is not a full commit id. `git rev-parse REVISION` prints one.")
    if solution and not base:
        raise ValueError("has a `solution` but no `base`.")
    if hidden_files and not solution:
        raise ValueError("has `tests` or `test_support` but no `solution` to read them from.")
    for path in hidden_files:
        if "\0" in path or not {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/")):
            raise ValueError(f"has the test path {path!r}. Give a file's path relative to the project directory.")
