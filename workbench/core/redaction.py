"""Replaces secrets with placeholders, and finds the secret that a placeholder stands for.

A secret is known by its value, once it has been registered or seen, or by its format. The state belongs to the process,
because a secret that one conversation has found is a secret in every other.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

lazy from ahocorasick_rs import BytesAhoCorasick, Implementation

lazy from workbench.core.secret_formats import encode_by_character, find_formatted_secrets
lazy from workbench.core.secret_heuristics import MIN_SECRET_LENGTH, is_ordinary_text, is_random_text

MAX_KNOWN_SECRETS = 10_000  # past this count, text is still redacted by format, but new matches are not remembered
_MAX_CLEAN_TEXTS = 128
CONTEXT_LENGTH = 16_000  # characters on each side of a cut that are scanned for a secret that spans it

# The brackets are optional and the colon may be URL-encoded, so that a reformatted placeholder is still recognised.
PLACEHOLDER = re.compile(r"\[?redacted(?::|%3[Aa])([0-9a-f]{12})\]?")
_PLACEHOLDER_LENGTH = len("[redacted:0123456789ab]")


class Secret(NamedTuple):
    value: str
    label: str  # the kind or origin of the secret, for the user
    prefix: str = ""  # if set, `value` is ordinary text, and is redacted only where it follows this prefix


class SecretSpan(NamedTuple):
    start: int
    end: int


class _Registry:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.placeholder_key = os.urandom(32)
        self.credentials: tuple[str, ...] = ()  # the longest first, since one may contain another
        self.secrets: dict[str, Secret] = {}  # by prefix and value
        self.weak_matches: dict[str, Secret] = {}  # by value; listed for the user, but never searched for
        self.clean_texts: set[str] = set()  # recently scanned and free of secrets; replaced when a secret is added
        self.revealed: set[str] = set()
        self._search: tuple[BytesAhoCorasick, list[Secret]] | None = None

    def add_secret(self, secret: Secret) -> None:
        with self.lock:
            if secret.prefix + secret.value not in self.secrets:
                self.secrets[secret.prefix + secret.value], self._search = secret, None
                self.clean_texts = set()

    def find_values(self, text: str) -> Iterator[SecretSpan]:
        with self.lock:
            if self._search is None:
                patterns = map(encode_by_character, self.secrets)
                automaton = BytesAhoCorasick(patterns, implementation=Implementation.ContiguousNFA)
                self._search = automaton, list(self.secrets.values())
            automaton, secrets = self._search
        for index, _, end in automaton.find_matches_as_indexes(encode_by_character(text), overlapping=True):
            if text.endswith(value := secrets[index].value, 0, end):
                yield SecretSpan(end - len(value), end)


_registry = _Registry()


def set_placeholder_key(key: bytes) -> None:
    """Derive placeholders from `key`. Without this call they are stable only within the process."""
    _registry.placeholder_key = key


def format_placeholder(value: str) -> str:
    """Return the placeholder of `value`: a keyed hash, so that a provider cannot test guesses against it."""
    digest = hashlib.blake2b(value.encode(errors="surrogatepass"), digest_size=6, key=_registry.placeholder_key)
    return f"[redacted:{digest.hexdigest()}]"


def register_credential(value: str) -> None:
    """Register a credential that omd-tui itself uses. It is also masked on the screen and withheld from commands."""
    with _registry.lock:
        if len(value) >= MIN_SECRET_LENGTH and value not in _registry.credentials:
            _registry.credentials = tuple(sorted([*_registry.credentials, value], key=len, reverse=True))
            register_value(value, "omd-tui's credential")


def get_credentials() -> Sequence[str]:
    """Return the credentials that `register_credential` accepted, the longest first."""
    return _registry.credentials


def mask_credentials(text: str) -> str:
    """Replace only omd-tui's own credentials in `text`. For text that goes to the user and not to a provider."""
    for credential in _registry.credentials:
        if credential in text and credential in _registry.secrets:  # a dummy key such as "lm-studio" is not there
            text = text.replace(credential, format_placeholder(credential))
    return text


def register_value(value: str, label: str, prefix: str = "") -> None:
    """Redact `value` from now on, also when it is escaped for JSON or a URL.

    A value that is ordinary text, such as a weak password, is redacted only where it follows `prefix`.
    """
    if not is_ordinary_text(value):
        for spelling in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")):
            _registry.add_secret(Secret(spelling, label))
    elif prefix and value:
        _registry.add_secret(Secret(value, label, prefix))


def find_secret_spans(text: str) -> list[SecretSpan]:
    """Return the sorted, disjoint spans of the secrets in `text`, and remember those that were found by format."""
    # A tool's result is scanned for the event, the history and the database, and field names recur in every event.
    clean_texts = _registry.clean_texts
    if text in clean_texts:
        return []
    spans = []
    # In reverse, so that a token is labelled by its own format and not by the name that precedes it.
    for start, end, label in reversed([*find_formatted_secrets(text)]):
        if not _overlaps_placeholder(text, start, end):
            spans.append(SecretSpan(start, end))
            _register_match(Secret(text[start:end], label))
    merged: list[SecretSpan] = []
    for span in sorted([*spans, *_registry.find_values(text)]):
        if merged and span.start < merged[-1].end:
            merged[-1] = SecretSpan(merged[-1].start, max(span.end, merged[-1].end))
        else:
            merged.append(span)
    if not merged:
        if len(clean_texts) >= _MAX_CLEAN_TEXTS:
            clean_texts.clear()
        clean_texts.add(text)
    return [span for span in merged if text[span.start : span.end] not in _registry.revealed]


def _overlaps_placeholder(text: str, start: int, end: int) -> bool:
    nearby = PLACEHOLDER.finditer(text, max(start - _PLACEHOLDER_LENGTH, 0), end + _PLACEHOLDER_LENGTH)
    return any(match.start() < end and start < match.end() for match in nearby)


def _register_match(secret: Secret) -> None:
    """Redact a random value everywhere from now on. Others, such as a test's password, may be plain text."""
    with _registry.lock:
        if (
            secret.value in _registry.secrets
            or len(_registry.secrets) + len(_registry.weak_matches) >= MAX_KNOWN_SECRETS
        ):
            return
        if len(secret.value) >= 16 and is_random_text(secret.value):
            register_value(secret.value, secret.label)
        else:
            _registry.weak_matches.setdefault(secret.value, secret)


def redact_secrets(text: str, start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]` with each secret replaced by its placeholder, even one that the slice cuts in two."""
    if text in _registry.clean_texts:
        return text[start:end]
    end = len(text) if end is None else end
    offset = max(start - CONTEXT_LENGTH, 0)
    window, position, end = text[offset : end + CONTEXT_LENGTH], start - offset, end - offset
    pieces = []
    for span in find_secret_spans(window) if position < end else ():
        if span.end > position and span.start < end:
            pieces += [window[position : span.start], format_placeholder(window[span.start : span.end])]
            position = span.end
    return "".join([*pieces, window[position:end]])


def get_known_secrets() -> dict[str, Secret]:
    """Return the secrets whose values are known, by placeholder."""
    with _registry.lock:
        return {
            format_placeholder(secret.value): secret for secret in (_registry.weak_matches | _registry.secrets).values()
        }


def reveal_secret(value: str) -> None:
    """Stop redacting `value` in this process, so that a model can read it and pass it to any tool."""
    _registry.revealed.add(value)


def is_revealed(value: str) -> bool:
    return value in _registry.revealed
