"""Finding the scripts and task files that a check command invokes, directly or indirectly."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from workbench.workspace.changes.file_change import FileContent
from workbench.workspace.copies.base_snapshot import BaseSnapshot

_WORD = re.compile(r"[\w./@+][\w./@+-]*|-[\w-]+")
_INTERPRETER = re.compile(
    r"(?i)(ba|da|k|z)?sh|source|python[\d.]*|py|sys\.executable|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|rscript|run"
)
_SHELL_SHEBANG = re.compile(rb"#![^\n]*\b(ba|da|k|z)?sh\b")
_TASK_FILES = {
    "make": r"(gnu)?makefile|.*\.mk",
    "just": r"\.?justfile",
    "rake": "rakefile",
    "task": r"taskfile\.ya?ml",
}
_MANIFESTS = {
    **dict.fromkeys(["npm", "pnpm", "yarn", "bun"], r"package\.json"),
    "composer": r"composer\.json",
    "tox": r"tox\.(ini|toml)",
    "nox": r"noxfile\.py",
}
MAX_PROBED_SCRIPT_COUNT = 8  # changed scripts for which the check runs again
_MAX_FILE_COUNT = 200
_MAX_SCRIPT_BYTES = 200_000


class CheckScripts(NamedTuple):
    text: str  # the command, followed by the content of each script and task file that it reaches
    paths: frozenset[str]  # the scripts that appear to be executed


def find_check_scripts(command: str, snapshot: BaseSnapshot) -> CheckScripts:
    """Find the scripts in `snapshot` that `command` invokes, transitively.

    Files match by base name, because a script may change directory.
    """
    paths_by_name = defaultdict(list)
    for path in snapshot.index:
        paths_by_name[path.rpartition("/")[2]].append(path)
    texts = [command]
    scripts: set[str] = set()
    visited: set[str] = set()
    for text in texts:  # the list grows during the iteration
        for name, is_interpreted in _iterate_file_names(text):
            for path in paths_by_name.get(name, ()):
                if is_interpreted or snapshot.index[path][0] & 0o100:
                    scripts.add(path)
        pattern = _compile_name_pattern(list_word_names(text), _TASK_FILES | _MANIFESTS)
        task_files = {path for name in filter(pattern.fullmatch, paths_by_name) for path in paths_by_name[name]}
        for path in sorted((scripts | task_files) - visited)[: _MAX_FILE_COUNT - len(visited)]:
            visited.add(path)
            if snapshot.index[path][3] <= _MAX_SCRIPT_BYTES and (file := snapshot.read_original_file(path)):
                texts.append(file.data.decode(errors="replace"))
    return CheckScripts("\n".join(texts), frozenset(scripts))


def is_task_file(name: str, words: Collection[str]) -> bool:
    """Return whether the file `name` is read by a task runner, such as make, that is among `words`."""
    return _compile_name_pattern(words, _TASK_FILES).fullmatch(name) is not None


def is_shell_script(path: str, file: FileContent) -> bool:
    return path.endswith((".sh", ".bash", ".zsh", ".bats")) or _SHELL_SHEBANG.match(file.data) is not None


def replace_script_body(script: FileContent, body: bytes) -> FileContent:
    shebang = script.data.partition(b"\n")[0] + b"\n" if script.data.startswith(b"#!") else b""
    return FileContent(shebang + body, script.mode)


def list_word_names(text: str) -> list[str]:
    """Return the base name of each word in `text` that is not an option."""
    return [word.rpartition("/")[2] for word in _WORD.findall(text) if not word.startswith("-")]


def _compile_name_pattern(words: Collection[str], patterns_by_program: dict[str, str]) -> re.Pattern[str]:
    programs = [program for program in patterns_by_program if program in words]
    return re.compile("|".join(patterns_by_program[program] for program in programs), re.IGNORECASE)


def _iterate_file_names(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each possible file name in `text`, and whether it is the argument of an interpreter."""
    for previous, name in pairwise(["", *list_word_names(text)]):
        is_interpreted = _INTERPRETER.fullmatch(previous) is not None
        yield name, is_interpreted
        if is_interpreted:
            yield f"{name.rpartition('.')[2]}.py", True  # python -m package.module
            yield f"{name}.js", True
