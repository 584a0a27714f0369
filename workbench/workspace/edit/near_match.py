"""Matches quoted text that differs from a file only in characters that a model does not reproduce reliably.

These are typographic quotes, dashes and spaces, the Unicode normalization form, and whitespace at the end of a line.
"""

import re
import unicodedata

lazy from rapidfuzz.distance import Indel

# Each group starts with the ASCII character that stands for the others.
_LOOKALIKE_GROUPS = (
    "'\u2018\u2019\u201a\u201b\u02bc\u2032",
    '"\u201c\u201d\u201e\u201f\u2033',
    "-\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " \u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
)
_ASCII_BY_CODE = {ord(character): group[0] for group in _LOOKALIKE_GROUPS for character in group}
_LINE_END_REGEX = r"(?<![ \t])[ \t]*+\r?\n"
_REGEX_BY_UNIT = {character: f"[{group}]" for group in _LOOKALIKE_GROUPS for character in group}
_REGEX_BY_UNIT |= dict.fromkeys(("...", "…"), r"(?:\.\.\.|…)")
_COMBINING_CLASS = "[\u0300-\u036f\u1160-\u11ff\u3099\u309a]"
# Two texts that match have the same number of these units.
_UNIT_PATTERN = re.compile(rf"{_LINE_END_REGEX}|\.\.\.|.{_COMBINING_CLASS}*", re.DOTALL)
_MAX_ALIGNED_CELLS = 400_000_000  # the alignment needs one bit for each pair of units


def fold_line(line: str) -> str:
    """Return the form of `line` that is equal for all its near matches."""
    return unicodedata.normalize("NFC", line).translate(_ASCII_BY_CODE).replace("…", "...").rstrip(" \t\r\n")


def compile_near_pattern(quoted_text: str) -> re.Pattern[str]:
    return re.compile("".join(map(_build_unit_regex, _UNIT_PATTERN.findall(quoted_text))) + f"(?!{_COMBINING_CLASS})")


def restore_characters(file_text: str, quoted_text: str, new_text: str) -> str:
    """Return `new_text` with the characters that it keeps from `quoted_text` spelled as in its match, `file_text`."""
    if (file_text := file_text.replace("\r\n", "\n")) == quoted_text:
        return new_text
    file_units, old_units, new_units = map(_UNIT_PATTERN.findall, (file_text, quoted_text, new_text))
    if len(file_units) != len(old_units) or len(old_units) * len(new_units) > _MAX_ALIGNED_CELLS:
        return new_text
    for block in Indel.editops(old_units, new_units).as_matching_blocks():
        new_units[block.b : block.b + block.size] = file_units[block.a : block.a + block.size]
    return "".join(new_units)


def _build_unit_regex(unit: str) -> str:
    if unit.endswith("\n"):
        return _LINE_END_REGEX
    if unit in _REGEX_BY_UNIT:
        return _REGEX_BY_UNIT[unit]
    forms = {unit, unicodedata.normalize("NFC", unit), unicodedata.normalize("NFD", unit)}
    return re.escape(unit) if len(forms) == 1 else f"(?:{'|'.join(map(re.escape, forms))})"
