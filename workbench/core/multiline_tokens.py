"""Finds the strings and comments that span lines, so that an excerpt that starts inside one is highlighted correctly.

A full lexer would have to run from the start of the file, which is too slow for a tool call or a frame.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import PurePath

MAX_SCANNED_CHARS = 1_000_000
CLOSING_DELIMITERS = {'"""': '"""', "'''": "'''", "`": "`", "/*": "*/", "<!--": "-->"}
_QUOTED = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_TRIPLE_QUOTED = r"""(\"{3}|'{3})(?:[^\\"']++|\\.|(?!\1).)*+(?:\1|\Z)"""
_C_TOKENS = rf"(/\*).*?(?:\*/|\Z)|//[^\n]*|{_QUOTED}"
_REGEX_LITERAL = r"[(=,:]\s?/(?![*/])(?:\\.|[^/\\\n])++/"
# A pattern's capturing groups match opening delimiters. Its other alternatives skip single-line tokens.
_SUFFIXES_BY_PATTERN = {
    rf"{_TRIPLE_QUOTED}|#[^\n]*|{_QUOTED}": "py pyi pyw pyx bzl toml ex exs jl",
    rf"{_TRIPLE_QUOTED}|{_C_TOKENS}": "java kt kts scala swift cs dart groovy gradle",
    rf"(`)(?:[^\\`]++|\\.)*+(?:`|\Z)|{_REGEX_LITERAL}|{_C_TOKENS}": "js jsx mjs cjs ts tsx mts cts",
    rf"(`)[^`]*+(?:`|\Z)|{_C_TOKENS}": "go",
    _C_TOKENS: "c h cc cpp cxx hh hpp m mm rs php proto css scss less",
    r"(<!--).*?(?:-->|\Z)": "html htm xml svg vue",
}
_PATTERNS = {f".{suffix}": pattern for pattern, suffixes in _SUFFIXES_BY_PATTERN.items() for suffix in suffixes.split()}


class MultilineTokenIndex:
    """The multi-line tokens of `lines`, which keep their line endings, from the file `path`.

    `delimiter` opened the token in which the first line starts. Text over `MAX_SCANNED_CHARS` is not scanned.
    """

    def __init__(self, path: str, lines: Sequence[str], delimiter: str = "") -> None:
        self._initial_delimiter = delimiter
        self._tokens: list[tuple[int, int, str]] = []  # first line index, last line index, opening delimiter
        pattern = _PATTERNS.get(PurePath(path).suffix.lower())
        if not pattern or len(text := delimiter + "".join(lines)) > MAX_SCANNED_CHARS:
            return
        line_index = offset = 0
        for match in re.finditer(pattern, text, re.DOTALL):
            if match.lastindex and (newline_count := match[0].count("\n")):
                line_index += text.count("\n", offset, match.start())
                offset = match.start()
                self._tokens.append((line_index, line_index + newline_count, match[match.lastindex]))

    def get_open_delimiter(self, line_index: int) -> str:
        """Return the opening delimiter of the token in which line `line_index` starts, or an empty string."""
        if not line_index:
            return self._initial_delimiter
        preceding_count = bisect_left(self._tokens, (line_index,))
        if not preceding_count:
            return ""
        _, last_line_index, delimiter = self._tokens[preceding_count - 1]
        return delimiter if line_index <= last_line_index else ""
