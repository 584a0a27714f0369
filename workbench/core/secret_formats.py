"""Recognises secrets by their format: vendors' tokens, private keys, URL passwords and secret-named assignments.

One Aho-Corasick pass finds every format's keywords, and a format's regular expression runs only at those indexes.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from string import ascii_letters, digits
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from workbench.core.secret_heuristics import is_dummy_value, is_random_text

MAX_PRIVATE_KEY_LENGTH = 16_000  # characters, with any line prefixes; a 4096-bit RSA key has about 3,300


class SecretMatch(NamedTuple):
    start: int
    end: int
    label: str  # what kind of secret it is, for the user


_Matcher = Callable[[str, int], Iterator[SecretMatch]]

# Each row has a label, the token's prefixes, and the pattern of what follows a prefix.
_TOKEN_FORMATS = (
    ("API key", "sk-", r"[\w-]{20,}"),
    ("model provider's API key", "xai- pplx- csk- gsk_ r8_ hf_ nvapi- tgp_v1_ fw_ pcsk_ tvly-", r"[\w-]{24,}"),
    ("Google API key", "AIza", r"[\w-]{30,}"),
    ("Google OAuth credential", "ya29. GOCSPX- 1//0", r"[\w.-]{24,}"),
    ("AWS access key ID", "AKIA ASIA", r"[A-Z0-9]{16}\b"),
    ("Bedrock API key", "ABSK", r"[\w+/]{40,}=*"),
    ("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}"),
    ("GitLab token", "glpat- glptt- glrt- gldt- gloas-", r"[\w-]{20,}(?:\.\w+)*"),
    ("Slack token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", r"[\w-]{16,}"),
    ("Slack webhook", "hooks.slack.com/services/", r"(?P<value>[\w/]{24,})"),
    ("Discord webhook", "discord.com/api/webhooks/", r"(?P<value>\d+/[\w-]{24,})"),
    ("Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[\w+/]{16,}=*"),
    ("SendGrid key", "SG.", r"[\w-]{20,}\.[\w-]{30,}"),
    ("npm token", "npm_", r"[A-Za-z0-9]{32,}"),
    ("PyPI token", "pypi-Ag", r"[\w-]{40,}"),
    ("RubyGems key", "rubygems_", r"[0-9a-f]{48}"),
    ("Docker token", "dckr_pat_ dckr_oat_", r"[\w-]{20,}"),
    ("DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", r"[0-9a-f]{64}"),
    ("Shopify token", "shpat_ shpca_ shppa_ shpss_", r"[0-9a-fA-F]{32}"),
    ("Databricks token", "dapi", r"[0-9a-f]{32}"),
    ("Vault token", "hvs. hvb.", r"[\w-]{24,}"),
    ("Terraform Cloud token", "atlasv1.", r"[\w=-]{40,}"),
    ("Atlassian token", "ATATT3", r"[\w=-]{40,}"),
    ("Grafana token", "glsa_ glc_", r"[\w+/]{32,}=*"),
    ("Sentry token", "sntrys_ sntryu_", r"[\w+/=]{40,}"),
    ("Supabase key", "sbp_ sb_secret_", r"[\w-]{24,}"),
    ("service token", "lin_api_ ntn_ PMAK- dp.pt. dp.st. tskey- figd_ lsv2_ nfp_ pscale_tkn_ sq0csp-", r"[\w.-]{30,}"),
    ("age secret key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{50,}"),
    ("JSON Web Token", "eyJ", r"[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{16,}"),
    # "-----BEGIN " in base64, as in a kubeconfig file; the rest of the header is checked after decoding.
    ("encoded private key", "LS0tLS1CRUdJTi", r"B(?:SU0EgUFJJ|FQyBQUklW|QUklWQVRF|PUEVOU1NI)[\w+/]{40,}=*"),
)
# A token may also directly follow an escape such as `\n` or `%20`, a short flag, or a color sequence.
_NOT_INSIDE_WORD = r"(?:(?<![A-Za-z0-9])(?<![A-Za-z0-9][_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=-[DHu])|(?<=\dm))"

_URL_CREDENTIALS = (
    r"://(?P<user>[^/\s@:'\"`<>]{0,256}+)"
    r"(?::(?P<password>[^/\s'\"`<>\\]{1,512}|(?!\d+/)[\w+/=]{16,512}))?@(?!sha256:)[\w\[]"
)
# Each row has a label, a keyword, and a pattern that matches at the keyword. The value must look random.
_CONTEXT_FORMATS = (
    ("authorization header", "bearer ", r"\w+ ++(?P<value>[\w+/.~-]{16,}+=*)"),
    ("authorization header", "basic ", r"\w+ ++(?P<value>[\w+/.~-]{16,}+=*)"),
    ("password for curl", "-u ", r"-u ['\"]?[\w.@-]*+:(?P<value>[^\s'\"]{12,})"),
    ("AWS secret access key", "AKIA", r"AKIA[A-Z0-9]{16}[\s,;:\"']{1,8}(?P<value>[\w+/]{40})(?![\w+/])"),
)
_NAME_PREFIX = re.compile(r"[\w.-]{0,64}\Z", re.ASCII)
_ASSIGNMENT = re.compile(
    r"""(?P<name_end>\w{0,24}+) (?:\\?["'])? \]? (?::\ &?\w{1,16}(?=\ =))?
    (?: [\ \t]{0,40}+ (?:=>|:=|:-|[=:]) [\ \t]{0,40}+ (?:\(\s{0,40}+)?
      | (?P<other_separator> ,\ ? | > | \s{1,40}+ "?value"?[=:]\ ? | \ ) )  # a call, XML, a name-value pair, a flag
    (?: [br]?\\?(?P<quote>["'`]) (?P<quoted>(?:(?!(?P=quote))[^\s\\]){8,512}+) \\?(?P=quote)
      | (?P<bare>[^\s"'`\\,;&()<>{}\[\]]{8,512}+) (?![({\[]) )""",
    re.VERBOSE | re.ASCII,
)
_PASSWORD_NAME = re.compile(r"(?:passw(?:or)?d|passphrase|[_.-]pass|[_.-]pwd)\d?$", re.IGNORECASE)
_KEY_NAME = re.compile(
    r"(?:secret|token|auth|(?:api|access|account|app|auth|client|encryption|licen[cs]e|master|private|secret|service"
    r"|signing|subscription)[_.-]?key(?:_base)?)$",
    re.IGNORECASE,
)

_PRIVATE_KEY_MARKER = r"(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_UNMARKED_KEY_LINE = r"(?<![^\n\t:|-])(?<!sha384-)\+?(?P<line>[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?)(?=\r?\n|\Z)"
# Mapping every base64 character to "a" turns the search for long runs into one for a literal, which is much faster.
_BASE64_MASK = bytes(ord("a" if chr(code) in f"{ascii_letters}{digits}+/" else " ") for code in range(256))
_MASKED_BASE64_RUN = re.compile(b"a" * 64 + b"a*")
_PRIVATE_KEY_LINE = r"(?:(?<=\\n)|(?<![\w+/=\\]))(?P<line>[A-Za-z0-9+/]{4,}+={0,2})(?=[\s\"'`,]|\\[rn]|-*$)"


def find_formatted_secrets(text: str) -> Iterator[SecretMatch]:
    """Yield the secrets in `text` that have a known format. Matches may overlap and are not sorted."""
    automaton, matchers = _build_keyword_automaton()
    keywords = encode_by_character(text).lower()
    for keyword_index, start, _ in automaton.find_matches_as_indexes(keywords, overlapping=True):
        yield from matchers[keyword_index](text, start)
    yield from _find_unmarked_key_lines(text)


def encode_by_character(text: str) -> bytes:
    """Encode `text` with one byte for each character, so that an index in the result is an index in `text`."""
    return text.encode("latin-1", "replace")


@cache
def _build_keyword_automaton() -> tuple[BytesAhoCorasick, list[_Matcher]]:
    keywords: list[tuple[str, _Matcher]] = [
        (prefix, partial(_match_token, label, prefix, pattern))
        for label, prefixes, pattern in _TOKEN_FORMATS
        for prefix in prefixes.split()
    ]
    keywords += [(keyword, _match_assignment) for keyword in ("pass", "pwd", "secret", "token", "auth", "key")]
    keywords += [(keyword, partial(_match_context, label, pattern)) for label, keyword, pattern in _CONTEXT_FORMATS]
    keywords += [("://", _match_url_credentials), ("begin ", _match_private_key), ("--end ", _match_private_key)]
    return BytesAhoCorasick([keyword.lower().encode() for keyword, _ in keywords]), [entry[1] for entry in keywords]


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` on first use; compiling every format would add tens of milliseconds to the first request."""
    return re.compile(pattern, re.ASCII)


def _match_token(label: str, prefix: str, pattern: str, text: str, index: int) -> Iterator[SecretMatch]:
    if not text.startswith(prefix, index):
        return
    if match := _compile_pattern(_NOT_INSIDE_WORD + re.escape(prefix) + pattern).match(text, index):
        # A name such as `sk-fading-circle-v2` has only short segments, and a mask such as `ghp_xxxx` has only x.
        segments = re.findall("[A-Za-z0-9]+", match[0].removeprefix(prefix))
        if any(segment.strip("xX") and len(segment) >= (16 if segment.isalpha() else 8) for segment in segments):
            yield SecretMatch(*match.span(match.lastgroup or 0), label)


def _match_context(label: str, pattern: str, text: str, index: int) -> Iterator[SecretMatch]:
    if (match := _compile_pattern(pattern).match(text, index)) and is_random_text(match["value"]):
        yield SecretMatch(*match.span("value"), label)


def _match_url_credentials(text: str, index: int) -> Iterator[SecretMatch]:
    if not (match := _compile_pattern(_URL_CREDENTIALS).match(text, index)):
        return
    user, password = match["user"], match["password"]
    is_path = "/" in (password or "") and not is_random_text(password)
    if password and password != user and not (is_path or is_dummy_value(password)):
        yield SecretMatch(*match.span("password"), "password in a URL")
    if len(user) >= 20 and is_random_text(user):
        yield SecretMatch(*match.span("user"), "token in a URL")


def _match_assignment(text: str, index: int) -> Iterator[SecretMatch]:
    """Match `name = "value"` and its variants in code, JSON, YAML and shell, where `index` is inside the name."""
    if not (match := _ASSIGNMENT.match(text, index)):
        return
    prefix = _NAME_PREFIX.search(text, max(index - 64, 0), index)
    name = (prefix[0] if prefix else "") + match["name_end"]
    is_password = bool(_PASSWORD_NAME.search(name))
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    if not (is_password or _KEY_NAME.search(name)) or is_dummy_value(value) or "://" in value:
        return
    if is_password and not match["other_separator"]:
        # An unquoted value may be an expression in code, unless it is in a query string or follows a variable's name.
        is_in_query = text.endswith(("?", "&", ";"), 0, match.end("name_end") - len(name))
        is_literal = group == "quoted" or ((name.isupper() or is_in_query) and "." not in value)
        is_fixture = name.islower() and value.islower() and re.search("pass|pwd|secret|test", value)
        is_secret = is_random_text(value) or (is_literal and not is_fixture and re.search(r"[\d!@#$%^&*+]", value))
    else:
        is_secret = len(value) >= 16 and is_random_text(value)
    if is_secret:
        yield SecretMatch(*match.span(group), f"value of {name}")


def _find_unmarked_key_lines(text: str) -> Iterator[SecretMatch]:
    """Yield the base64 lines that have a private key's width and no marker, as `grep` and `sed` print them."""
    for run in _MASKED_BASE64_RUN.finditer(encode_by_character(text).translate(_BASE64_MASK)):
        if not (match := _compile_pattern(_UNMARKED_KEY_LINE).match(text, run.start())):
            continue
        start, end = match.span("line")
        marker_index = text.rfind("-----BEGIN ", max(start - MAX_PRIVATE_KEY_LENGTH, 0), start)
        is_in_block = marker_index >= 0 and text.find("-----END ", marker_index, start) < 0
        if not (is_in_block or match["line"].islower() or match["line"].isupper()):
            yield SecretMatch(start, end, "line that may be from a private key")


def _match_private_key(text: str, index: int) -> Iterator[SecretMatch]:
    """Yield each base64 line of a PEM private key, so that line numbers and line prefixes stay as they are.

    One marker is enough, because `head` and `tail` print only one of the two.
    """
    marker = _compile_pattern(_PRIVATE_KEY_MARKER).match(text, index + 2 * text.startswith("--", index))
    if not marker:
        return
    if marker[1] == "BEGIN":
        start = marker.end()
        end = start + len(text[start : start + MAX_PRIVATE_KEY_LENGTH].partition("----")[0])
    else:
        end = index
        start = end - len(text[max(end - MAX_PRIVATE_KEY_LENGTH, 0) : end].rstrip("-").rpartition("----")[2]) - 3
    previous_end = None
    for match in _compile_pattern(_PRIVATE_KEY_LINE).finditer(text, max(start, 0), end):
        line = match["line"]
        if len(line) % 2:  # base64 lines have even lengths, so this is a word or an added line of a diff
            line = line.removeprefix("+")
        is_full_line = len(line) >= 60 and not (line.islower() or line.isupper())
        # Only the last line is short. It directly follows a full line and is not a line number.
        follows_full_line = previous_end is not None and text.count("\n", previous_end, match.start()) <= 1
        if is_full_line or (follows_full_line and len(line) % 2 == 0 and not line.isdigit()):
            yield SecretMatch(match.end() - len(line), match.end(), "private key")
            previous_end = match.end() if is_full_line else None
