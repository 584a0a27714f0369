"""A package manager's settings share a file with its credentials, so that file is redacted rather than hidden."""

import re

# Relative to the home directory. `.npmrc` is not listed, since it is a secret file in every directory.
REGISTRY_SETTINGS_PATHS = (
    ".cargo/config",
    ".cargo/config.toml",
    ".condarc",
    ".conda/.condarc",
    ".config/go/env",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".pip/pip.conf",
)

# A credential that only names a variable, as in `_authToken=${NPM_TOKEN}`, is not secret.
_CREDENTIAL_LINE = re.compile(
    rb"^[^=\r\n]*(_auth|_password|token|secret|\bkey\b|\botp\b)[^=\r\n]*="
    rb"""(?![ \t"']*\$\{\w+\??\}["' \t]*\r?$)[^\r\n]*""",
    re.IGNORECASE | re.MULTILINE,
)
_URL_USERINFO = re.compile(rb"(://)([^/\s]+@)([^\r\n]*)")


def redact_registry_credentials(content: bytes) -> bytes:
    """Return `content` without its credentials. The length stays the same, so that git sees no change."""
    content = _CREDENTIAL_LINE.sub(lambda match: b"#" * len(match[0]), content)
    while _URL_USERINFO.search(content):  # each pass redacts the first remaining URL of every line
        content = _URL_USERINFO.sub(lambda match: match[1] + match[3] + b" " * len(match[2]), content)
    return content
