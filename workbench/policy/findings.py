"""The results of command analysis: reasons why a command cannot run without approval."""

from enum import IntEnum, auto

from msgspec import Struct

from workbench.core.text import replace_lone_surrogates, truncate_line
from workbench.system.bash.lexer import SimpleCommand, SourceSpan


class FindingKind(IntEnum):
    """The categories of finding, most severe first."""

    DENIED = auto()
    UNCHECKED = auto()
    SECRET = auto()
    GIT_SECRET = auto()  # git would print a secret from its history or settings, which the sandbox cannot hide
    PROTECTED = auto()
    SEARCHED_SECRET = auto()  # a recursive search would read a secret file, which the sandbox can hide from it
    OPAQUE = auto()  # shell syntax whose effect a per-program rule cannot cover
    SIDE_EFFECT = auto()
    OUTSIDE_WORKSPACE = auto()
    TEMP_PATH = auto()  # a path in the sandbox's private /tmp


class CommandFinding(Struct, frozen=True):
    kind: FindingKind
    reason: str
    span: SourceSpan
    command: SimpleCommand | None = None


class NotReadOnlyError(Exception):
    """A command is not known to be read-only. `span` locates the responsible word, if there is one."""

    def __init__(self, reason: str, span: SourceSpan | None = None) -> None:
        super().__init__(reason)
        self.span = span


def format_inline_code(text: str) -> str:
    """Truncate `text` and wrap it in backticks for use in a message."""
    return f"`{replace_lone_surrogates(truncate_line(text, 60))}`"
