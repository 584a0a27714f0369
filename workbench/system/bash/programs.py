"""Lists the programs that a command line starts."""

from collections.abc import Iterator
from itertools import dropwhile

from workbench.system.bash.lexer import split_commands
from workbench.system.bash.parser import parse_syntax

_WRAPPER_PROGRAMS = frozenset({"command", "env", "exec", "nice", "nohup", "time", "timeout", "xargs"})


def iter_program_names(command: str) -> Iterator[str]:
    """Yield the program of each simple command. After a wrapper, any word can be the program."""
    outline = parse_syntax(command)
    for span in outline.command_spans if outline else [(0, len(command))]:
        for simple_command in split_commands(command, *span)[0]:
            words = list(dropwhile(lambda word: "=" in word, simple_command.argv))
            yield from words if _WRAPPER_PROGRAMS.intersection(words[:1]) else words[:1]
