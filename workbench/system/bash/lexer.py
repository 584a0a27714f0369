"""Splits shell text into words and simple commands exactly as bash does.

tree-sitter misplaces word boundaries around backslashes: it joins a line that starts with one to the previous command.
The policy therefore evaluates the words from this lexer, which reports every token that it does not recognize.
"""

import glob
import re
from pathlib import Path

from msgspec import Struct

SourceSpan = tuple[int, int]

_SEGMENT_REGEX = r"""'[^']*+' | "(?:[^"\\]|\\.)*+" | \\[^\n] | [^ \t\n'"\\|&;<>()]++"""
_SEGMENT_PATTERN = re.compile(_SEGMENT_REGEX, re.VERBOSE | re.DOTALL)
_TOKEN_PATTERN = re.compile(
    rf"""(?P<blank> [ \t]++(?:\\\n)* | \#[^\n]* )
       | (?P<redirect> &>>? | [0-9]*+(?:<<[<-]?|[<>]&|>[>|]|<>|[<>]) )
       | (?P<separator> && | \|[|&]? | [;\n] )
       | (?P<word> (?:{_SEGMENT_REGEX})++ )
       | (?P<unknown> . )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_ESCAPE_PATTERN = re.compile(r'\\(?:([$`"\\])|\n)')
_QUOTED_LITERAL_PATTERN = re.compile(r'"(?:[^$`\\]|\\.|\$(?=[ "|)/]|\\[^\n]))*+', re.DOTALL)
# Variables, substitutions, brace lists, `{name}>file`, and every tilde prefix but the user's own home.
_EXPANSION_PATTERN = re.compile(r"`|\$.|^[^{]*+\{(?>.*?(,|\.\.)).*\}|^\{\w|^~[^/]|^\w+\+?=(.*:)?~", re.DOTALL)
_LITERAL_CHARACTER = r"[\w./*=-]"
_BRACE_LIST_PATTERN = re.compile(
    rf"({_LITERAL_CHARACTER}*+)\{{({_LITERAL_CHARACTER}++(?:,{_LITERAL_CHARACTER}++){{1,30}})\}}({_LITERAL_CHARACTER}*+)"
)


class ShellWord(Struct, frozen=True):
    text: str  # without its quotes
    pattern: str  # `text` as a glob, in which only unquoted characters are special
    span: SourceSpan
    is_literal: bool  # it contains no expansion other than globs


class SimpleCommand(Struct):
    """A command's words and redirections, without pipes or lists."""

    separator: str  # the preceding operator; empty after an unrecognized token
    words: list[ShellWord] = []
    redirects: list[tuple[str, ShellWord]] = []

    @property
    def argv(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def is_piped(self) -> bool:
        return self.separator in ("|", "|&") and not any("<" in operator for operator, _ in self.redirects)

    @property
    def span(self) -> SourceSpan:
        spans = [word.span for word in self.words] or [target.span for _, target in self.redirects]
        return spans[0][0], spans[-1][1]


def split_commands(command: str, start: int, end: int) -> tuple[list[SimpleCommand], list[SourceSpan]]:
    """Return the simple commands in `command[start:end]`, and the spans of unrecognized tokens."""
    commands = [SimpleCommand(";")]
    unknown_spans = []
    redirect: re.Match[str] | None = None
    for token in _TOKEN_PATTERN.finditer(command, start, end):
        kind, current = token.lastgroup, commands[-1]
        if kind == "blank":
            continue
        if kind == "word" and redirect:
            current.redirects.append((redirect[0], _parse_word(token[0], (redirect.start(), token.end()))))
        elif kind == "word":
            is_echo_argument = bool(current.words) and current.words[0].text == "echo"
            current.words += [
                _parse_word(source, token.span(), is_echo_argument) for source in _expand_braces(token[0], current)
            ]
        elif redirect or kind == "unknown":
            unknown_spans.append((redirect or token).span())
            commands.append(SimpleCommand(""))
        elif kind == "separator" and (current.words or current.redirects):
            commands.append(SimpleCommand(token[0]))
        elif kind == "separator" and token[0] != "\n":
            unknown_spans.append(token.span())
        redirect = token if kind == "redirect" else None
    if redirect:
        unknown_spans.append(redirect.span())
    return [current for current in commands if current.words or current.redirects], unknown_spans


def _expand_braces(source: str, command: SimpleCommand) -> list[str]:
    """Expand a simple brace list such as `*.{py,md}` in `source`. Other braces stay, making the word non-literal."""
    if not command.words or not (braces := _BRACE_LIST_PATTERN.fullmatch(source)):
        return [source]
    return [braces[1] + option + braces[3] for option in braces[2].split(",")]


def _parse_word(source: str, span: SourceSpan, is_echo_argument: bool = False) -> ShellWord:
    segments = _SEGMENT_PATTERN.findall(source.replace("$?", "0") if is_echo_argument and "$?" in source else source)
    unquoted_text = "".join("'" if _is_quoted(segment) else segment for segment in segments)
    is_literal = not _EXPANSION_PATTERN.search(unquoted_text) and all(
        _QUOTED_LITERAL_PATTERN.fullmatch(segment) for segment in segments if segment[0] == '"'
    )
    if unquoted_text == "~" or unquoted_text.startswith("~/"):
        segments[:1] = [f"'{Path.home()}'", segments[0][1:] or "''"]
    text = "".join(map(_unquote_segment, segments))
    pattern = "".join(
        glob.escape(_unquote_segment(segment)) if _is_quoted(segment) else segment for segment in segments
    )
    return ShellWord(text, pattern, span, is_literal)


def _is_quoted(segment: str) -> bool:
    return segment[0] in "'\"\\"


def _unquote_segment(segment: str) -> str:
    if segment[0] == '"':
        return _QUOTED_ESCAPE_PATTERN.sub(r"\1", segment[1:-1])
    if segment[0] == "'":
        return segment[1:-1]
    return segment.removeprefix("\\")
