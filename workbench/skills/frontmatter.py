"""A lenient parser for SKILL.md front matter.

Published skills are full of text that YAML rejects (`Use when: …`) or silently changes (`issue #12`, `no`, `1.10`).
This parser therefore only groups the lines by key, and the caller chooses the type of each value.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from textwrap import dedent
from typing import Any

from msgspec import Struct
lazy import yaml

from workbench.core.text import BOOLEAN_BY_WORD, replace_json_surrogates, replace_lone_surrogates
from workbench.skills.skill import normalize_name

_FRONT_MATTER_PATTERN = re.compile(r"\s*-{3,}[ \t]*\n(.*?)^-{3,}[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY_PATTERN = re.compile(r"""(["']?)([^\W\d][\w.-]*)\1[ \t]*[:：]([ \t]*)(.*)""")
_COMMENT_LINE_PATTERN = re.compile(r"#(?!\d)")
_TRAILING_COMMENT_PATTERN = re.compile(r"(^|\s)#(\s.*|[^\W\d].*)?$")
_BLOCK_SCALAR_PATTERN = re.compile(r"([|>])[-+\d]{0,2}\s*(#.*)?")
_BULLET_PATTERN = re.compile(r"[-*](\s+|$)")
_LIST_ITEM_PATTERN = re.compile(r"""(?:"[^"]*"|(?<!\w)'[^']*'|\([^()]*\)|[^,])+""")
_MAX_BRACKETS = 100


class FrontMatterField(Struct):
    line: int = 1
    inline_value: str = ""  # what follows the key on its own line
    continuation_lines: list[str] = []

    @property
    def text(self) -> str:
        """The value as text, in which `#` does not start a comment."""
        if self._is_empty:
            return ""
        if block := _BLOCK_SCALAR_PATTERN.fullmatch(self.inline_value):
            return self._dedented_text.strip() if block[1] == "|" else _fold_lines(self.continuation_lines)
        return _parse_scalar([self.inline_value, *self.continuation_lines])

    @property
    def short_value(self) -> str:
        """The value as text, without a trailing comment."""
        text = self.text
        return text if self.inline_value[:1] in "\"'" else _TRAILING_COMMENT_PATTERN.sub("", text).strip()

    @property
    def boolean_value(self) -> bool | None:
        return BOOLEAN_BY_WORD.get(self.short_value.casefold())

    @property
    def items(self) -> tuple[str, ...]:
        """The value as a list, which may be written with bullets, in brackets or with commas."""
        if self._is_empty:
            return ()
        lines = [
            line
            for line in self._dedented_text.split("\n")
            if line.strip() and not _COMMENT_LINE_PATTERN.match(line.lstrip())
        ]
        if not _BULLET_PATTERN.match(lines[0] if lines else ""):
            inline = " ".join(_TRAILING_COMMENT_PATTERN.sub("", line) for line in [self.inline_value, *lines]).strip()
            raw_items = _LIST_ITEM_PATTERN.findall(inline[1:-1] if inline[:1] + inline[-1:] == "[]" else inline)
            return tuple(item for text in raw_items if (item := _parse_scalar([text])) not in ("", "null", "~", "{}"))
        bullets: list[FrontMatterField] = []
        for line in lines:
            if bullet := _BULLET_PATTERN.match(line):
                bullets.append(FrontMatterField(inline_value=line[bullet.end() :].strip()))
            else:
                bullets[-1].continuation_lines.append(line)
        return tuple(filter(None, (bullet.short_value for bullet in bullets)))

    @property
    def nested_fields(self) -> dict[str, FrontMatterField]:
        """A nested mapping; empty if the value is anything else."""
        if not (self.inline_value or self._dedented_text.lstrip()).startswith("{"):
            lines = self._dedented_text.split("\n")
            return {} if _BULLET_PATTERN.match(lines[0]) else parse_fields(lines, self.line + 1)
        loaded = _parse_strict_yaml("\n".join([self.inline_value, *self.continuation_lines]))
        pairs = loaded.items() if isinstance(loaded, dict) else ()
        return {normalize_name(key): FrontMatterField(self.line, _format_inline_value(value)) for key, value in pairs}

    @property
    def yaml_value(self) -> Any:
        """The value as nested lists, mappings and strings, or None if it is not valid YAML."""
        if self._is_empty:
            return None
        document = _parse_strict_yaml("\n".join([f"key: {self.inline_value}", *self.continuation_lines]))
        return replace_json_surrogates(document["key"]) if isinstance(document, dict) else None

    @property
    def _is_empty(self) -> bool:
        """Whether the field has no value. This is the fast path: a scan reads thousands of empty fields."""
        return not (self.inline_value or self.continuation_lines)

    @property
    def _dedented_text(self) -> str:
        return dedent("\n".join(self.continuation_lines))


def split_front_matter(text: str, known_keys: Collection[str]) -> tuple[defaultdict[str, FrontMatterField], str]:
    """Return the fields in the optional front matter of `text`, and the body after it."""
    header = _FRONT_MATTER_PATTERN.match(text)
    fields = parse_fields(header[1].split("\n"), 2, known_keys) if header else {}
    return defaultdict(FrontMatterField, fields), text[header.end() if header else 0 :].strip()


def parse_fields(
    lines: Sequence[str], first_line: int, known_keys: Collection[str] = ()
) -> dict[str, FrontMatterField]:
    """Group `lines` into fields by normalized key. A line without a key continues the previous field.

    `first_line` is the line number of `lines[0]`. A key in `known_keys` always starts a field.
    """
    fields: dict[str, FrontMatterField] = {}
    name, current = "", FrontMatterField()
    for line_number, line in enumerate(lines, first_line):
        key = _KEY_PATTERN.match(line)
        if key and (normalize_name(key[2]) in known_keys or _is_field_start(key, in_prose=name == "description")):
            name, current = normalize_name(key[2]), FrontMatterField(line_number, key[4].strip())
            fields[name] = current
        elif not _COMMENT_LINE_PATTERN.match(line):
            current.continuation_lines.append(line)
    return fields


def _is_field_start(key: re.Match[str], in_prose: bool) -> bool:
    """Return whether `key` starts a field, rather than continuing text such as `https://…` or `Note: …`."""
    has_separator = bool(key[3]) or not key[4]
    return has_separator and not (in_prose and key[2].istitle())


def _fold_lines(lines: Sequence[str]) -> str:
    paragraphs = "\n".join(line.strip() for line in lines).strip().split("\n\n")
    return "\n".join(paragraph.strip().replace("\n", " ") for paragraph in paragraphs)


def _parse_scalar(lines: Sequence[str]) -> str:
    """Parse `lines` as a string, removing quotes only if they enclose all of it: `"Ship" it` keeps them."""
    text = _fold_lines(lines)
    if not text.startswith(('"', "'")):
        return text
    is_quoted = text.count(text[0]) == 2 and text.endswith(text[0])
    if is_quoted and "\\" not in text:
        return text[1:-1]
    loaded = _parse_strict_yaml("\n".join(lines).strip())
    if isinstance(loaded, str):
        return replace_lone_surrogates(loaded)
    return text[1:-1] if is_quoted else text


def _format_inline_value(value: Any) -> str:
    members = value if isinstance(value, list) else [value]
    return replace_lone_surrogates(", ".join(member for member in members if isinstance(member, str)))


def _parse_strict_yaml(text: str) -> Any:
    if text.count("{") + text.count("[") > _MAX_BRACKETS:  # deep nesting costs it quadratic time
        return None
    try:
        if "&" in text and any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return None  # aliases can expand exponentially
        return yaml.load(text, yaml.BaseLoader)  # every scalar stays a string
    except yaml.YAMLError, RecursionError, ValueError, OverflowError:  # the last two: an escape beyond Unicode
        return None
