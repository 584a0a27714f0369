"""Finds the part of the draft to complete. The prompt imports this before the first paint, so it stays light."""

import re
from typing import Literal, NamedTuple

_COMMAND_PATTERN = re.compile(r"/([^\s/]*)(?: +(.*))?")
# A mention can follow CJK text without a space, and CJK punctuation ends it.
_MENTION_PATTERN = re.compile(
    r"""@(?:(?<![^\s(\[]@)|(?<=[^\x00-\x7f]@))(?:"([^"]*)|((?:(?!(?<=[^\x00-\x7f])@)[^\s"，。、；：！？])*))$"""
)
_MAX_QUERY_CHARS = 300


class CompletionQuery(NamedTuple):
    """The command name, command argument or mention before the cursor."""

    kind: Literal["command", "argument", "mention"]
    text: str  # the part typed so far
    start: int  # the column from which a suggestion replaces the line
    command: str = ""


def parse_completion_query(line_prefix: str, is_first_line: bool) -> CompletionQuery | None:
    """Return the query at the end of `line_prefix`, the line up to the cursor, or None if nothing can be completed."""
    if "@" in line_prefix[-_MAX_QUERY_CHARS:] and (
        mention := _MENTION_PATTERN.search(line_prefix, max(len(line_prefix) - _MAX_QUERY_CHARS, 0))
    ):
        return CompletionQuery("mention", mention[1] or mention[2] or "", mention.start())
    if is_first_line and len(line_prefix) < _MAX_QUERY_CHARS and (command := _COMMAND_PATTERN.fullmatch(line_prefix)):
        if command[2] is None:
            return CompletionQuery("command", command[1], 0)
        return CompletionQuery("argument", command[2], command.start(2), command[1])
    return None
