"""Formatting of an HTTP response for the model."""

import re

import httpx

from workbench.core.cancellation import CancelToken
from workbench.core.hints import join_text, mark_hint
from workbench.core.redaction import redact_secrets
from workbench.core.text import format_count, replace_lone_surrogates, truncate_line
from workbench.system.command_output import OutputSanitizer
from workbench.tools.web.client import HttpFetcher
from workbench.tools.web.html_to_text import convert_html_to_text

MAX_PAGE_CHARS = 30_000
_MAX_HEADERS = 30
_OMITTED_HEADER_PATTERN = re.compile(
    r"accept-ranges|age|alt-svc|connection|content-encoding|date|keep-alive|nel|report-to|reporting-endpoints"
    r"|server-timing|transfer-encoding|via|(cf|x-amz-cf|x-fastly|x-cache|x-served|x-timer)(-.*)?"
)
_PAGE_HEADERS = {"content-type", "last-modified", "location", "set-cookie"}
_META_CHARSET_PATTERN = re.compile(rb"""<meta[^>]{1,200}charset=["']?([\w-]+)""", re.IGNORECASE)


def format_response(fetcher: HttpFetcher, response: httpx.Response, offset: int, cancel: CancelToken) -> str:
    """Return the status line, the headers and `MAX_PAGE_CHARS` of the body from `offset`, with secrets redacted."""
    is_html = "html" in response.headers.get("content-type", "").lower()
    lines = [f"{response.status_code} {response.reason_phrase}".strip()]
    if response.url != fetcher.request.url:
        lines.append(f"url: {response.url}")
    lines += _format_headers(response, is_page=is_html and response.is_success and response.request.method == "GET")
    body = _strip_control_sequences(_decode_body(bytes(fetcher.body), response, is_html, cancel))
    end = offset + MAX_PAGE_CHARS
    lines += ["", redact_secrets(body, offset, end)]
    notes = []
    if offset or end < len(body):
        next_page_hint = mark_hint(f"; the same call with offset={end} reads more" if end < len(body) else "")
        notes.append(
            f"[Characters {min(offset, len(body))} to {min(end, len(body))} of {len(body)}" + next_page_hint + "]"
        )
    if fetcher.failure_reason:
        notes.append(_strip_control_sequences(f"[{fetcher.failure_reason}]"))
    text = _strip_control_sequences("\n".join(lines))
    return join_text([text, *notes], "\n") if notes else text.rstrip()


def _format_headers(response: httpx.Response, is_page: bool) -> list[str]:
    """Return header lines: only `_PAGE_HEADERS` if `is_page`, and otherwise nearly all, for API testing."""
    return [
        f"{name}: {truncate_line(redact_secrets(value), 1_000)}"
        for name, value in response.headers.multi_items()
        if (name in _PAGE_HEADERS if is_page else not _OMITTED_HEADER_PATTERN.fullmatch(name))
    ][:_MAX_HEADERS]


def _decode_body(data: bytes, response: httpx.Response, is_html: bool, cancel: CancelToken) -> str:
    """Return `data` as text in the charset that the response declares, or a placeholder if it is binary."""
    meta_charset = _META_CHARSET_PATTERN.search(data[:2_048]) if is_html else None
    charset = response.charset_encoding or (meta_charset[1].decode() if meta_charset else "utf-8")
    try:
        text = data.decode(charset, "replace")
    except LookupError, ValueError:
        text = data.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    if "\0" in text[:8_192] or text.startswith("%PDF-"):
        return f"[{format_count(len(data), 'byte')} of binary data, not shown]"
    return convert_html_to_text(text, str(response.url), cancel) if is_html else text


def _strip_control_sequences(text: str) -> str:
    return OutputSanitizer().sanitize_chunk(replace_lone_surrogates(text).encode(), final=True)
