"""Sanitizes, truncates and formats untrusted text."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

lazy import msgspec

from workbench.core.hints import mark_hint
from workbench.core.redaction import mask_credentials, redact_secrets

BOOLEAN_BY_WORD = dict.fromkeys(("true", "yes", "on", "1"), True)
BOOLEAN_BY_WORD |= dict.fromkeys(("false", "no", "off", "0"), False)
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
HTTP_TOKEN_PATTERN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # a method or a header name
# Excludes tab and newline.
CONTROL_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_JSON_STRING_REGEX = r'"(?:[^"\\\n]|\\.)*+"?'
_JSON_COMMENT_REGEX = r"//[^\r\n]*+|/\*(?s:.*?)\*/"


def replace_lone_surrogates(text: str) -> str:
    """Join the halves of a surrogate pair and replace lone ones, which no encoder accepts."""
    if text.isascii() or not _SURROGATE_PATTERN.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode_json(value: Any, allow_nan: bool = True) -> str:
    """Return `value` as JSON text with non-ASCII characters unescaped and lone surrogates replaced."""
    return replace_lone_surrogates(json.dumps(value, ensure_ascii=False, allow_nan=allow_nan))


def replace_json_surrogates(value: Any) -> Any:
    """Return a copy of the JSON `value` with the lone surrogates in its strings replaced."""
    return json.loads(encode_json(value))


def blank_json_comments(text: str) -> str:
    """Return the JSON `text` with spaces for its comments. An unterminated comment is kept, so it is an error."""
    return re.sub(rf"{_JSON_STRING_REGEX}|({_JSON_COMMENT_REGEX})|/\*(?s:.*)", _blank_group, text)


def blank_json_extensions(text: str) -> str:
    """Return the JSON `text` with spaces for its comments and trailing commas, so that errors keep their position."""
    return re.sub(rf"{_JSON_STRING_REGEX}|(,)(?=\s*[\]}}])", _blank_group, blank_json_comments(text))


def _blank_group(match: re.Match[str]) -> str:
    return re.sub(r"\S", " ", match[1]) if match[1] else match[0]


def transform_strings(value: object, transform: Callable[[str], str]) -> Any:
    """Convert `value` to built-in types and apply `transform` to each string in it.

    Transforming the serialized JSON instead could miss an escaped key, or match inside a number or an image.
    """

    def transform_item(item: Any) -> Any:
        if isinstance(item, str):
            return transform(item)
        if isinstance(item, dict):
            return {transform(key): transform_item(inner) for key, inner in item.items()}
        return [transform_item(inner) for inner in item] if isinstance(item, list | tuple) else item

    return transform_item(msgspec.to_builtins(value, builtin_types=[bytes]))


def sanitize_text(text: str) -> str:
    """Return `text` with no lone surrogate and no secret, ready to send to a provider or to store."""
    return redact_secrets(replace_lone_surrogates(text))


def escape_control_characters(text: str) -> str:
    """Return `text` with terminal control characters escaped and credentials masked.

    No-break spaces and the zero-width joiners used by scripts and emoji are preserved.
    """
    return CONTROL_PATTERN.sub(lambda control: ascii(control[0])[1:-1], mask_credentials(text).replace("\r\n", "\n"))


def format_code_block(text: str, language: str = "") -> str:
    """Wrap `text` in a Markdown fence that is longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def apply_carriage_returns(line: str) -> str:
    """Return the text after the last carriage return in `line`, ignoring trailing ones."""
    return line.rstrip("\r").rpartition("\r")[2]


def truncate_output(text: str, max_chars: int, hint: str = "") -> str:
    """Truncate `text` to `max_chars`, appending the number of omitted characters and `hint`."""
    if len(text) <= max_chars:
        return text
    return (
        f"{redact_secrets(text, end=max_chars)}\n[{len(text) - max_chars:,} more characters left out"
        + mark_hint(hint)
        + "]"
    )


def truncate_middle(text: str, max_chars: int, marker: str = "\n[…]\n") -> str:
    """Truncate `text` to about `max_chars`, keeping a third from its start and two thirds from its end."""
    if len(text) <= max_chars:
        return text
    return f"{text[: max_chars // 3]}{marker}{text[len(text) - 2 * max_chars // 3 :]}"


def format_name_list(names: Sequence[str], max_names: int) -> str:
    return ", ".join(names[:max_names]) + (f" and {len(names) - max_names:,} more" if len(names) > max_names else "")


def split_quoted_words(text: str) -> list[str]:
    """Split `text` at whitespace outside quotes. Unlike `shlex.split`, accept unbalanced quotes."""
    return ["".join(word) for word in re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", text)]


def truncate_line(text: str, width: int) -> str:
    """Collapse the whitespace in `text` and truncate it to one line of at most `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in its plural form unless `count` is 1."""
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def generate_id() -> str:
    return os.urandom(6).hex()


def may_contain_cjk(text: str) -> bool:
    """Return False if `text` has no Chinese, Japanese or Korean, without compiling those scripts' large ranges."""
    return not text.isascii() and max(text) >= "\u3040"
