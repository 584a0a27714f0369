"""Conversion of HTML to Markdown-like text that keeps headings, lists, tables, code and links."""

import re
from html.parser import HTMLParser
from urllib.parse import urljoin

from workbench.core.cancellation import CancelToken

_SKIPPED_TAGS = {"script", "style", "svg", "template", "nav", "select", "iframe"}
_PARAGRAPH_TAGS = {"title", "p", "table", "blockquote", "dl", "figure", "hr", "section", "article", "main", "footer"}
_LINE_BREAK_TAGS = {"div", "br", "tr", "dt", "dd", "li", "ul", "ol", "header", "aside", "form", "summary", "caption"}
_HEADING_PREFIXES = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_WHITESPACE_PATTERN = re.compile(r"\s+")
_MAX_INDENT_LEVELS = 8
_MAX_LINK_CHARS = 500
_CHUNK_CHARS = 16_384
_MAX_ATTRIBUTES = 100_000


def convert_html_to_text(html: str, url: str, cancel: CancelToken) -> str:
    """Return `html` as text, with links resolved against `url`. Check `cancel` between chunks."""
    parser, start = _HtmlTextExtractor(url), 0
    while start < len(html):
        cancel.raise_if_cancelled()
        chunk_size = max(
            _CHUNK_CHARS, len(parser.rawdata)
        )  # Grow the chunk, since each feed reparses an unfinished tag.
        parser.feed(html[start : start + chunk_size])
        start += chunk_size
        if not parser.cdata_elem and _is_oversized_tag(parser.rawdata):
            parser.rawdata = ""
    parser.close()
    return "".join(parser.parts).strip()


def _is_oversized_tag(unparsed_text: str) -> bool:
    """Return whether `unfinished` is a tag that may exceed `_MAX_ATTRIBUTES`. Each attribute uses 600 bytes."""
    return unparsed_text[1:2].isalpha() and sum(map(unparsed_text.count, " \t\r\n\f\"'/")) > _MAX_ATTRIBUTES


class _HtmlTextExtractor(HTMLParser):
    """An HTML parser that collects text in `parts`.

    Whitespace and opening markup are deferred until the next text, so that empty elements produce no output.
    """

    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._url = url
        self._skipped_tags: list[str] = []  # The skipped element's tag, repeated for each nesting level.
        self._pending_newlines = 0
        self._pending_space = ""
        self._pending_prefix = ""
        self._link_url = ""
        self._list_counters: list[int | None] = []  # The last number of each open list, or None if unordered.
        self._in_row = False
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._skipped_tags or tag in _SKIPPED_TAGS:
            if not self._skipped_tags or tag == self._skipped_tags[0]:
                self._skipped_tags.append(tag)
        elif self._in_pre:
            if tag == "br":
                self.parts.append("\n")
        else:
            self._queue_line_break(tag)
            self._open_element(tag, dict(attrs))

    def handle_endtag(self, tag: str) -> None:
        if self._skipped_tags:
            if tag == self._skipped_tags[0]:
                self._skipped_tags.pop()
        elif tag == "pre" and self._in_pre:
            self.parts.append("```" if self.parts[-1].endswith("\n") else "\n```")
            self._in_pre, self._pending_newlines = False, 2
        elif not self._in_pre:
            self._close_element(tag)
            self._queue_line_break(tag)

    def handle_data(self, data: str) -> None:
        if self._skipped_tags:
            return
        if self._in_pre:
            self.parts.append(data.replace("\r\n", "\n"))
            return
        text = _WHITESPACE_PATTERN.sub(" ", data)
        self._pending_space = self._pending_space or (" " if text.startswith(" ") else "")
        if text.strip():
            self._write_text(text.strip())
            self._pending_space = " " if text.endswith(" ") else ""

    def _open_element(self, tag: str, attributes: dict[str, str | None]) -> None:
        if tag in _HEADING_PREFIXES:
            self._pending_prefix = _HEADING_PREFIXES[tag]
        elif tag in ("ul", "ol"):
            self._list_counters.append(0 if tag == "ol" else None)
        elif tag == "li":
            self._pending_prefix = self._format_list_marker()
        elif tag in ("td", "th"):
            self._pending_space = " "
            self._write_text("|")
            self._pending_space, self._in_row = " ", True
        elif tag == "pre":
            self._pending_newlines, self._in_pre = 2, True
            self._write_text("```\n")
        elif tag == "code":
            self._pending_prefix += "`"
        elif tag == "img":
            self.handle_data(f" {attributes.get('alt') or ''} ")
        elif tag == "a" and not self._link_url and (link := self._resolve_link(attributes.get("href") or "")):
            self._link_url, self._pending_prefix = link, self._pending_prefix + "["

    def _close_element(self, tag: str) -> None:
        if tag in ("ul", "ol") and self._list_counters:
            self._list_counters.pop()
        elif tag == "li" or tag in _HEADING_PREFIXES:
            self._pending_prefix = ""
        elif tag == "code":
            self._close_inline_markup("`", "`")
        elif tag == "a" and self._link_url:
            self._close_inline_markup("[", f"]({self._link_url})")
            self._link_url = ""

    def _close_inline_markup(self, opening: str, closing: str) -> None:
        if self._pending_prefix.endswith(opening):
            self._pending_prefix = self._pending_prefix.removesuffix(opening)
        else:
            self.parts.append(closing)

    def _queue_line_break(self, tag: str) -> None:
        if tag in ("tr", "table"):
            self._in_row = False
        newline_count = 2 if tag in _PARAGRAPH_TAGS or tag in _HEADING_PREFIXES else int(tag in _LINE_BREAK_TAGS)
        if newline_count and self._in_row:
            self._pending_space = " "
        else:
            self._pending_newlines = max(
                self._pending_newlines, min(newline_count, 1) if self._list_counters else newline_count
            )

    def _format_list_marker(self) -> str:
        indent = "  " * min(len(self._list_counters) - 1, _MAX_INDENT_LEVELS)
        if not self._list_counters or self._list_counters[-1] is None:
            return f"{indent}- "
        self._list_counters[-1] += 1
        return f"{indent}{self._list_counters[-1]}. "

    def _resolve_link(self, href: str) -> str:
        try:
            url = "" if href.startswith("#") or not href else urljoin(self._url, href.strip())
        except ValueError:
            return ""
        return url if url.startswith(("http://", "https://")) and len(url) <= _MAX_LINK_CHARS else ""

    def _write_text(self, text: str) -> None:
        self.parts.append(("\n" * self._pending_newlines or self._pending_space) + self._pending_prefix + text)
        self._pending_newlines, self._pending_space, self._pending_prefix = 0, "", ""
