"""Finds the script files that a command in a configuration file runs."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from workbench.policy.commands.readonly_programs import (
    INTERPRETER_PATTERN,
    WRAPPER_PROGRAMS,
    get_program_name,
    is_assignment,
)
from workbench.system.bash.lexer import split_commands

_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
_SCRIPT_PATH_PATTERN = re.compile(r"[^\s$*]+\.(sh|py|[cm]?js|ts|rb)")
_VARIABLE_PATTERN = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-[^{}]*)?\})")


def find_scripts(command: str, directory: Path, variables: Mapping[str, str] = {}) -> Iterator[Path]:
    """Yield the scripts that the shell `command` runs, if it starts in `directory` with `variables` set."""
    command = expand_variables(command, {"PWD": str(directory), **variables})
    for simple_command in split_commands(command, 0, len(command))[0]:
        words = list(dropwhile(_KEYWORDS.__contains__, simple_command.argv))
        yield from find_argv_scripts(words, directory)
        if len(words) == 2 and words[0] == "cd":
            directory /= words[1]


def find_argv_scripts(argv: Sequence[str], directory: Path) -> Iterator[Path]:
    """Yield the program if `argv` names it by path, and the first file that it passes to an interpreter or wrapper."""
    if not (words := [os.path.expanduser(word) for word in argv if word and not is_assignment(word)]):
        return
    if "/" in words[0] and not os.path.isdir(directory / words[0]):
        yield directory / words[0]
    for index, name in enumerate(map(get_program_name, words)):
        arguments = words[index + 1 :]
        is_sourced = index == 0 and words[0] in ("source", ".")
        if is_sourced or name in WRAPPER_PROGRAMS or INTERPRETER_PATTERN.fullmatch(name) or arguments[:1] == ["run"]:
            yield from [directory / word for word in arguments if _is_script_path(word, directory)][:1]


def expand_variables(text: str, variables: Mapping[str, str]) -> str:
    """Replace the references in `text` to `HOME` and to `variables`, and keep the others."""
    values = {"HOME": str(Path.home()), **variables}
    return _VARIABLE_PATTERN.sub(lambda match: values.get(match[1] or match[2], match[0]), text)


def _is_script_path(word: str, directory: Path) -> bool:
    """Return whether `word` names a file, or a script that would run once it is created."""
    return os.path.isfile(directory / word) or bool(_SCRIPT_PATH_PATTERN.fullmatch(word))
