"""Detects and redacts secrets in settings and typed text: in headers, variables, URLs and command arguments."""

import json
import re
from collections.abc import Sequence

from workbench.config.values import SettingKey
from workbench.core.redaction import mask_credentials, register_credential

REDACTED_PLACEHOLDER = "[hidden]"
_CREDENTIAL_REGEX = "auth|key|token|secret|password|cookie|sig"
_URL_SECRET_PATTERN = re.compile(
    rf"(?<=://)[^/\s]+(?=@)|(?P<kept>[?&][\w-]*(?:{_CREDENTIAL_REGEX})[\w-]*=)[^&\s]+", re.IGNORECASE
)
_SECRET_VARIABLE_PATTERN = re.compile(
    r"secret|passw|(key|token|cookie|auth|headers|(\b|_)(pat|pass|pwd))(_?\d*)$", re.IGNORECASE
)
_SECRET_LABEL_REGEX = r"[\w-]*(?:key|token|secret|password|authorization)"
# `--token X`, `API_KEY=X` and `Authorization: Bearer X`, in a JSON-encoded argument list.
_ARGUMENT_SECRET_PATTERN = re.compile(
    rf'(?P<kept>"(?:-{_SECRET_LABEL_REGEX}", "|{_SECRET_LABEL_REGEX}(?:=|: ?)))(?![^"]*\$\{{)(?:[^"\\]|\\.)+',
    re.IGNORECASE,
)
API_KEY_PATTERN = re.compile(
    r"(?<![\w/-])(?:(?:sk-|xai-|pplx-|csk-|gsk_|AIza)[\w.+=-]{16,}|(?:ABSK|ya29\.)[\w.+/=-]{16,})"
)
# A known prefix, or a long run of letters and digits that is not a commit hash.
POSSIBLE_KEY_PATTERN = re.compile(
    API_KEY_PATTERN.pattern + r"|(?<![\w/-])(?![a-f\d]{40}\b)(?=[a-zA-Z]*\d)[a-zA-Z\d]{32,}"
)


def redact_setting(key: SettingKey, value: str) -> str:
    """Return `value` with its secrets redacted for display."""
    if is_secret_name(key) and "${" not in value:
        return REDACTED_PLACEHOLDER
    value = _URL_SECRET_PATTERN.sub(
        _redact_match, _ARGUMENT_SECRET_PATTERN.sub(_redact_match, value) if key[-1] == "args" else value
    )
    return mask_credentials(API_KEY_PATTERN.sub(REDACTED_PLACEHOLDER, value))


def contains_secret(key: SettingKey, value: object) -> bool:
    text = json.dumps(value) if key[-1] == "args" else value
    return isinstance(text, str) and redact_setting(key, text) != text


def is_secret_name(key: SettingKey) -> bool:
    """Return whether `key` names a header or variable that conventionally contains a secret."""
    if key[-2:-1] == ("headers",):
        return bool(re.search(_CREDENTIAL_REGEX, key[-1], re.IGNORECASE))
    return key[-2:-1] in (("env",), ("oauth",)) and bool(_SECRET_VARIABLE_PATTERN.search(key[-1]))


def find_embedded_secrets(words: Sequence[str]) -> list[str]:
    """Return the secrets in the URLs and labeled arguments, such as `--token X`, among `words`."""
    matches = [*_ARGUMENT_SECRET_PATTERN.finditer(json.dumps(words)), *_URL_SECRET_PATTERN.finditer(" ".join(words))]
    return [match[0].removeprefix(match["kept"] or "") for match in matches]


def register_keys_in_text(text: str, pattern: re.Pattern[str] = POSSIBLE_KEY_PATTERN) -> list[str]:
    """Register each match of `pattern` in `text` for redaction, and return the matches."""
    keys: list[str] = pattern.findall(text)
    for key in keys:
        register_credential(key)
    return keys


def _redact_match(match: re.Match[str]) -> str:
    return match[0] if "${" in match[0] else (match["kept"] or "") + REDACTED_PLACEHOLDER
