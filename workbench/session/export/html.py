"""Renders a document as a self-contained HTML page, with no scripts or network requests."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape

from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from workbench.core.diffs import FileDiff
from workbench.core.messages import ImageAttachment
from workbench.session.export.document import (
    ContextSection,
    DocumentSection,
    ExportDocument,
    PromptSection,
    ReplySection,
    ToolCallSection,
    format_diff_heading,
    iter_diff_lines,
)
from workbench.session.export.page import render_page

_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk-header", " ": "same"}
_MAX_HIGHLIGHT_CHARS = 50_000


def render_html(document: ExportDocument) -> str:
    return render_page(document.title, document.metadata, map(_render_section, document.sections))


def _highlight_code(code: str, language: str, _: str) -> str:
    """Return `code` as highlighted HTML, or "" to make markdown-it escape it as plain text."""
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    return highlight(code, lexer, HtmlFormatter(nowrap=True)) if len(code) <= _MAX_HIGHLIGHT_CHARS else ""


_parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlight_code}).disable(["image", "reference"])


def _render_section(section: DocumentSection) -> str:
    match section:
        case PromptSection():
            return f'<div class="prompt">{escape(section.text)}</div>'
        case ReplySection():
            return f'<div class="reply">{_parser.render(section.markdown)}</div>'
        case ContextSection():
            return _render_details(escape(section.label), section.text) + _render_images(section.images)
        case ToolCallSection(finish_event=finish_event):
            state = f'<span class="{"failed" if finish_event.is_error else "done"}">{finish_event.state}</span>'
            heading = f"<b>{escape(section.name)}</b> {escape(section.summary)} {state}"
            return (
                _render_details(heading, finish_event.result)
                + "".join(map(_render_diff, finish_event.diffs))
                + _render_images(finish_event.images)
            )
    return f'<p class="note">{escape(section.text)}</p>'


def _render_details(heading: str, text: str) -> str:
    return f"<details><summary>{heading}</summary><pre>{escape(text)}</pre></details>"


def _render_diff(diff: FileDiff) -> str:
    lines = "".join(f'<span class="{_LINE_CLASSES[line[0]]}">{escape(line)}\n</span>' for line in iter_diff_lines(diff))
    return f"<figure><figcaption>{escape(format_diff_heading(diff))}</figcaption><pre>{lines}</pre></figure>"


def _render_images(images: Iterable[ImageAttachment]) -> str:
    sources = ((image.name, f"data:{image.media_type};base64,{b64encode(image.data).decode()}") for image in images)
    return "".join(f'<img alt="{escape(name)}" src="{escape(source)}">' for name, source in sources)
