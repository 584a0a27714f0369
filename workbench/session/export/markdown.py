"""Renders a document as Markdown. Replies keep their formatting, but cannot inject HTML or leave a block open."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from workbench.core.text import format_code_block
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

_parser = MarkdownIt("commonmark").enable("table")


def render_markdown(document: ExportDocument) -> str:
    blocks = [f"# {_escape_markdown(document.title)}", _escape_markdown(document.metadata)]
    return (
        "\n\n".join([*blocks, *(block for section in document.sections for block in _render_section(section))]) + "\n"
    )


def _render_section(section: DocumentSection) -> Iterator[str]:
    match section:
        case PromptSection():
            yield from ("## You", _fence_if_unsafe(section.text), "## Agent")
        case ReplySection():
            yield _fence_if_unsafe(section.markdown)
        case ContextSection():
            yield from (f"**{_escape_markdown(section.label)}**", format_code_block(section.text))
        case ToolCallSection():
            yield (
                f"**{_escape_markdown(section.name)}** "
                f"{_escape_markdown(section.summary)} ({section.finish_event.state})"
            )
            if section.finish_event.result.strip():
                yield format_code_block(section.finish_event.result)
            for diff in section.finish_event.diffs:
                yield from (
                    _escape_markdown(format_diff_heading(diff)),
                    format_code_block("\n".join(iter_diff_lines(diff)), "diff"),
                )
        case _:
            yield f"*{_escape_markdown(section.text)}*"


def _fence_if_unsafe(markdown: str) -> str:
    """Return `markdown`, wrapped in a code block if it contains HTML, an image or an unclosed code block."""
    tokens = _parser.parse(f"{markdown}\n\n---")
    kinds = {inner.type for token in tokens for inner in (token, *(token.children or ()))}
    is_safe = tokens[-1].type == "hr" and not kinds & {"html_block", "html_inline", "image"}
    return markdown.strip("\n") if is_safe else format_code_block(markdown)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<&~#]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
