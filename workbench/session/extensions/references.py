"""Finds the file references in a message. The caller checks whether the files exist."""

import os
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

_CODE_BLOCK_PATTERN = re.compile(
    r"^[ \t]*```.*?^[ \t]*```|^[ \t]*@[\w.]+\s+(?=(?:async|def|class) )", re.DOTALL | re.MULTILINE
)
_LINE_RANGE_REGEX = r"(?::|#L)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9}))?"
_WORD_REGEX = r"(?:\\ |\S){1,1000}+"
# Chinese and Japanese put no space between words, so a mention may start or end at any non-ASCII character.
_MENTION_START_REGEX = r"@(?:(?<![^\s(\[]@)|(?<=[^\x00-\x7f]@))"
_MENTION_WORD_REGEX = rf"(?:\\ |(?!{_MENTION_START_REGEX}(?<![(\[]@))\S){{1,1000}}+"
_IMAGE_SUFFIX_REGEX = r"\.(?:png|jpe?g|gif|webp)"
_REGEX_FLAGS = re.ASCII | re.IGNORECASE  # a macOS screenshot's name contains a non-ASCII space
_MENTION_PATTERN = re.compile(
    rf"""{_MENTION_START_REGEX}(?:(["'])(?P<quoted>[^\n]{{1,1000}}?)\1(?:{_LINE_RANGE_REGEX})?"""
    rf"|(?P<word>{_MENTION_WORD_REGEX}))",
    _REGEX_FLAGS,
)
_IMAGE_PATH_PATTERN = re.compile(
    rf"""(?<!\S)\(?(?:(["'`])(?P<quoted>(?:(?!\1).){{1,1000}}{_IMAGE_SUFFIX_REGEX})\1|(?P<word>{_WORD_REGEX}))""",
    _REGEX_FLAGS,
)
_MAX_SCANNED_CHARS = 100_000  # at each end of a message; the text in between was pasted or piped
_PUNCTUATION = ".,;:!?)]'\""
_RANGE_MENTION_PATTERN = re.compile(
    rf"(.+?){_LINE_RANGE_REGEX}[{re.escape(_PUNCTUATION)}]*(?:$|[^\x00-\x7f])", re.ASCII
)
_MAX_PREFIX_CHARS = 120


class FileReference(NamedTuple):
    """A possible reference to a file, with an optional line range."""

    names: tuple[str, ...]  # the possible paths, the most literal first
    first_line: int = 0
    last_line: int = 0
    is_bare: bool = False  # True for an image path without an @


def find_references(text: str) -> Iterator[FileReference]:
    """Yield the `@` mentions and bare image paths in `text`, ignoring code blocks."""
    prose = _CODE_BLOCK_PATTERN.sub(
        "",
        text if len(text) <= 2 * _MAX_SCANNED_CHARS else f"{text[:_MAX_SCANNED_CHARS]}\n{text[-_MAX_SCANNED_CHARS:]}",
    )
    for match in _MENTION_PATTERN.finditer(prose):
        if match["quoted"]:
            yield _build_range_reference((match["quoted"],), match)
        elif range_match := _RANGE_MENTION_PATTERN.match(match["word"]):
            yield _build_range_reference((match["word"], *_list_path_variants(range_match[1])), range_match)
        else:
            yield FileReference((*_list_path_variants(match["word"]), *_list_unspaced_prefixes(match["word"])))
    for line in _MENTION_PATTERN.sub("", prose).split("\n"):
        for match in _IMAGE_PATH_PATTERN.finditer(line) if re.search(_IMAGE_SUFFIX_REGEX, line, _REGEX_FLAGS) else ():
            names = _list_path_variants(match["quoted"] or match["word"])
            if re.search(f"{_IMAGE_SUFFIX_REGEX}$", names[-1], _REGEX_FLAGS):
                yield FileReference(names, is_bare=True)


def format_mention(name: str) -> str:
    """Return the mention for `name`, quoted if necessary."""
    if not re.search(r"""\s|^["']""", name):
        return f"@{name}"
    return f"@'{name}'" if '"' in name else f'@"{name}"'


def _build_range_reference(names: tuple[str, ...], match: re.Match[str]) -> FileReference:
    first, last = sorted((int(match["first"] or 0), int(match["last"] or match["first"] or 0)))
    return FileReference(names, first, last)


def _list_unspaced_prefixes(word: str) -> list[str]:
    """Return the prefixes of `word` that CJK text or non-ASCII punctuation follows, the longest first.

    A directory followed by a letter is excluded, since that letter starts the name of a missing file.
    """
    prefixes = []
    for index, character in enumerate("" if word.isascii() else word[:_MAX_PREFIX_CHARS]):
        is_separator = not character.isascii() and unicodedata.category(character)[0] in "PZ"
        if index and (is_separator or (unicodedata.east_asian_width(character) in "WFH" and word[index - 1] != "/")):
            prefixes.append(word[:index].rstrip(_PUNCTUATION))
    return prefixes[::-1]


def _list_path_variants(word: str) -> tuple[str, ...]:
    """Return `word` and its unescaped form, because a terminal inserts a dragged file as a URL or with backslashes."""
    unescaped = word.rstrip(_PUNCTUATION).removesuffix("'s")
    if unescaped.startswith("file://"):
        unescaped = unquote(unescaped.removeprefix("file://"))
    elif os.name != "nt":
        unescaped = re.sub(r"\\(.)", r"\1", unescaped)
    return word, unescaped or word
