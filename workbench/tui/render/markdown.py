"""Renders a short Markdown text as screen rows."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token
lazy from markdown_it.tree import SyntaxTreeNode

from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ScreenRow,
    StyledSpan,
    add_style,
    measure_width,
    split_span_lines,
    wrap_spans,
)
from workbench.tui.render.syntax_highlighting import highlight_lines
from workbench.tui.render.table import render_table

_INLINE_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline accent", "code_inline": "code"}


@cache
def _get_parser(*disabled_rules: str) -> MarkdownIt:
    # HTML and link definitions are disabled, so that `<T>` or `[1]: note` is displayed as text.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["reference", *disabled_rules])


def _parse_blocks(source: str) -> list[Token]:
    """Parse the structure of `source`, and leave the content of its paragraphs and cells to `_parse_inline`."""
    return _get_parser("inline").parse(source)


@lru_cache(512)  # a list or a table that is streaming is rendered again for each frame
def _parse_inline(content: str, style: str = "") -> tuple[StyledSpan, ...]:
    return tuple(_render_inline(SyntaxTreeNode(_get_parser().parseInline(content)), style))


def render_markdown_rows(source: str, width: int) -> list[ScreenRow]:
    return _render_nodes(SyntaxTreeNode(_parse_blocks(source)).children, width)


def extract_code_blocks(source: str) -> list[str]:
    return [token.content.removesuffix("\n") for token in _parse_blocks(source) if token.type == "fence"]


def render_code_rows(lines: Sequence[Sequence[StyledSpan]], width: int) -> list[ScreenRow]:
    return [row for line in lines for row in wrap_spans(line, width, [(" ", "")], fill="on_surface", is_code=True)]


def _render_nodes(nodes: Sequence[SyntaxTreeNode], width: int) -> list[ScreenRow]:
    rows: list[ScreenRow] = []
    tight = True
    for node in nodes:
        if not tight:
            rows.append(BLANK_ROW)
        rows += _render_block(node, width)
        tight = node.hidden  # the parser hides the paragraphs of a list that has no blank lines
    return rows


def _render_block(node: SyntaxTreeNode, width: int) -> list[ScreenRow]:
    match node.type:
        case "heading":
            return _render_paragraph(node, width, "bold accent" if node.tag in ("h1", "h2") else "bold")
        case "fence" | "code_block":
            language = node.info.strip().partition(" ")[0]
            return render_code_rows(highlight_lines(node.content.removesuffix("\n").split("\n"), language), width)
        case "bullet_list" | "ordered_list":
            return list(_render_list_items(node, width))
        case "blockquote":
            return [_indent_row(row, ("▎ ", "muted")) for row in _render_nodes(node.children, width - 2)]
        case "table":
            table_rows = (row for part in node.children for row in part.children)
            grid = [[_parse_inline(cell.children[0].content) for cell in row.children] for row in table_rows]
            right_aligned = ["right" in str(cell.attrs.get("style")) for cell in node.children[0].children[0].children]
            return render_table([add_style(cell, "bold") for cell in grid[0]], grid[1:], width, right_aligned)
        case "hr":
            return [ScreenRow((("─" * width, "faint"),))]
    return _render_paragraph(node, width)


def _render_paragraph(node: SyntaxTreeNode, width: int, style: str = "") -> list[ScreenRow]:
    lines = split_span_lines(_parse_inline(node.children[0].content, style))
    return [row for line in lines for row in wrap_spans(line, width)]


def _render_list_items(node: SyntaxTreeNode, width: int) -> Iterator[ScreenRow]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        marker = f"{number}. " if node.type == "ordered_list" else "• "
        first, *others = _render_nodes(item.children, width - len(marker)) or [BLANK_ROW]
        yield first._replace(spans=((marker, "accent"), *first.spans))
        yield from (_indent_row(row, (" " * len(marker), "")) for row in others)


def _indent_row(row: ScreenRow, margin: StyledSpan) -> ScreenRow:
    return row._replace(spans=(margin, *row.spans), gutter_width=row.gutter_width + measure_width([margin]))


def _render_inline(node: SyntaxTreeNode, style: str = "") -> Iterator[StyledSpan]:
    for child in node.children:
        child_style = f"{style} {_INLINE_STYLES[child.type]}" if child.type in _INLINE_STYLES else style
        if child.type in ("softbreak", "hardbreak"):
            yield "\n", style
        elif child.type in ("text", "code_inline"):
            yield child.content, child_style
        else:
            spans = list(_render_inline(child, child_style))
            yield from spans
            # Always show the URL, so that link text cannot disguise it.
            url = child.attrs.get("href") or child.attrs.get("src")
            if url and url != "".join(text for text, _ in spans):
                yield f" ({url})", "muted"
