"""Syntax highlighting with Pygments."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import PurePath

lazy from pygments import unistring
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
lazy from pygments.util import ClassNotFound

from workbench.core.multiline_tokens import CLOSING_DELIMITERS, MultilineTokenIndex
from workbench.tui.render.styled_text import StyledSpan, split_span_lines

_MAX_HIGHLIGHT_LINE_CHARS = 2000  # longer lines are data or minified code, and some lexers take quadratic time
_TOKEN_STYLES = {
    "Comment": "comment",
    "Keyword": "keyword",
    "Keyword.Constant": "number",
    "Keyword.Type": "type",
    "Operator.Word": "keyword",
    "Literal": "string",
    "Literal.Number": "number",
    "Name.Attribute": "function",
    "Name.Builtin": "type",
    "Name.Class": "type",
    "Name.Decorator": "function",
    "Name.Function": "function",
    "Name.Tag": "keyword",
    "Generic.Deleted": "error",
    "Generic.Heading": "bold",
    "Generic.Inserted": "success",
    "Generic.Subheading": "accent",
}


def highlight_lines(lines: Sequence[str], language: str) -> list[list[StyledSpan]]:
    """Return styled spans for each of `lines`. They are unstyled if `language` is unknown or lexing alters the text."""
    lexer = _get_lexer(language) if language and max(map(len, lines), default=0) <= _MAX_HIGHLIGHT_LINE_CHARS else None
    if lexer is None or not lines:
        return [[(line, "")] for line in lines]
    spans: list[StyledSpan] = []
    # `get_tokens` would rewrite carriage returns and drop a BOM, and a reviewer must see those.
    for _, token, text in lexer.get_tokens_unprocessed("\n".join(lines) + "\n"):
        style = _get_token_style(token)
        if spans and spans[-1][1] == style:
            spans[-1] = (spans[-1][0] + text, style)
        else:
            spans.append((text, style))
    colored = split_span_lines(spans)[:-1]
    is_text_preserved = ["".join(text for text, _ in line) for line in colored] == list(lines)
    return colored if is_text_preserved else highlight_lines(lines, "")


def highlight_excerpt(lines: Sequence[str], path: str, delimiter: str = "") -> list[list[StyledSpan]]:
    """Highlight `lines` of the file `path`, which start inside the multi-line token that `delimiter` opened."""
    tokens = MultilineTokenIndex(path, [f"{line}\n" for line in lines], delimiter)
    closing_delimiter = CLOSING_DELIMITERS.get(tokens.get_open_delimiter(len(lines)), "")
    prefix, suffix = ([text] if text else [] for text in (delimiter, closing_delimiter))
    return highlight_lines([*prefix, *lines, *suffix], detect_language(path))[len(prefix) :][: len(lines)]


@lru_cache(256)
def highlight_line(line: str, language: str) -> list[StyledSpan]:
    """Highlight `line` without context, and cache the result. Used for code that is still streaming."""
    return highlight_lines([line], language)[0]


def detect_language(path: str) -> str:
    name = PurePath(path)
    # Most suffixes are lexer aliases, and lookup by alias is much faster than by file name.
    if (suffix := name.suffix[1:].lower()) and _get_lexer(suffix):
        return suffix
    return _find_language_by_filename(f"file{name.suffix}" if name.suffix else name.name)


@lru_cache(64)
def _find_language_by_filename(name: str) -> str:
    lexer_class = find_lexer_class_for_filename(name)
    return lexer_class.aliases[0] if lexer_class and lexer_class.aliases else ""


@lru_cache(64)
def _get_lexer(language: str) -> Lexer | None:
    # Python's lexer compiles these lists of all Unicode letters many times, which would delay its first frame.
    unistring.xid_start, unistring.xid_continue = r"^\W\d", r"\w"  # type: ignore[misc]
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@cache
def _get_token_style(token: tuple[str, ...]) -> str:
    return _TOKEN_STYLES.get(".".join(token[:2])) or _TOKEN_STYLES.get(".".join(token[:1]), "")
