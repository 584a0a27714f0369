"""Classifies a candidate value as ordinary text, a dummy or random, to decide how widely it is redacted."""

import re

MIN_SECRET_LENGTH = 8

_TEMPLATE = re.compile(r"\*{3}|\.{3}|\$\{|\{\{|\$\(|%\(|%s|^\$[a-z_]\w*$|^[{<%].*[}>%]$|x{4}", re.IGNORECASE)
_DUMMY = re.compile(
    r"\D*(?:example|sample|dummy|change.?me|placeholder|redacted|your[_-])\D*"
    r"|(?:my|test|new|old|db)?[_-]?(?:pass(?:w(?:or)?d)?|pwd?|secret)\d{0,4}"
    r"|postgres|mysql|root|admin|guest|user|test|token|true|false|none|null|bar|x-oauth-basic",
    re.IGNORECASE,
)
_WORD = r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})"
_ORDINARY = re.compile(
    rf"""{_WORD} (?:[\ _.-]{_WORD} | (?:_{_WORD}){{2}} | [A-Z][a-z]{{1,12}} | (?:[A-Z][a-z]{{2,12}}){{2}})?
    | \d{{1,12}} | [\d.]+\.\d+ | (?:~|\.\.?|[A-Z]:)[/\\].*
    | [a-z-]*(?:no-key|no-api|not-needed|not-required)[a-z-]*""",
    re.VERBOSE,
)
_NOT_ORDINARY = re.compile(r"[^\W\d_aeiouy]{5}|-secret|-pass", re.IGNORECASE)  # unpronounceable, or named a secret
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+|[!@#$%^&*+]")


def is_ordinary_text(value: str) -> bool:
    """Return whether `value` also occurs as plain text: it is short, a word or a name, a small number or a path."""
    if len(value) < MIN_SECRET_LENGTH or (value.startswith("/") and not is_random_text(value)):
        return True
    return bool(_ORDINARY.fullmatch(value)) and not _NOT_ORDINARY.search(value)


def is_dummy_value(value: str) -> bool:
    """Return whether `value` is a template such as `${TOKEN}`, or a conventional stand-in such as `changeme`."""
    is_generated = len(value) >= 32 and is_random_text(value)  # such a value can contain `$(` or `%s` by chance
    return bool(_DUMMY.fullmatch(value) or (_TEMPLATE.search(value) and not is_generated))


def is_random_text(value: str) -> bool:
    """Return whether `value` changes between letters, capitals, digits and symbols more often than names do."""
    if re.search(r"[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}|[0-9a-f]{32}", value, re.IGNORECASE):
        return len(set(value)) > 6
    if len(value) >= 16 and len(set(value) & set("!@#$%^&*")) >= 2:
        return len(_CHARACTER_RUN.findall(value)) >= len(value) / 3
    return any(
        len(_CHARACTER_RUN.findall(segment)) >= max(5 if segment.isalpha() else 4, len(segment) / 4)
        for segment in re.findall(r"[A-Za-z0-9]{8,}", value)
    )
