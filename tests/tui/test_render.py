import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from workbench.tui.render.command_output import split_terminal_lines
from workbench.tui.render.diff import build_diff_blocks
from workbench.tui.render.line_numbers import HunkLineIndex
from workbench.tui.render.markdown_stream import MarkdownStream, build_markdown_blocks
from workbench.tui.render.selection import TextPoint, TextSelection
from workbench.tui.render.styled_text import TAB_CELL, WrappedTextBlock, clip_spans, measure_width, wrap_spans
from workbench.tui.render.viewport import BlockViewport, ScrollPosition
from workbench.workspace.diff import diff_file

WIDE_TEXT = st.lists(st.sampled_from(["word", " ", "日本語", "e\u0301", "👩‍👩‍👧", "x" * 30]), max_size=30).map("".join)
MARKDOWN = st.lists(
    st.sampled_from(
        ["text ", "\n", "\n\n", "```py\n", "```\n", "- ", "> ", "# ", "| a | b |\n|-|-|\n", "**", "\r\n", "\x1b"]
    ),
    max_size=25,
).map("".join)


def render_lines(blocks, width=40):
    return [row.text.replace(TAB_CELL, " ").rstrip() for block in blocks for row in block.render_rows(width)]


def find_text_with_style(style, blocks, width=60):
    return [
        text
        for block in blocks
        for row in block.render_rows(width)
        for text, span_style in row.spans
        if style in span_style and text
    ]


@given(WIDE_TEXT, st.integers(2, 50))
def test_wrapping_fits_the_cell_width_and_preserves_all_text(text, width):
    rows = wrap_spans([(text, "")], width)
    assert "".join(row.text for row in rows) == text
    assert all(cell_len(row.text.rstrip(" ")) <= width for row in rows)
    assert not any(row.text.startswith(("\u0301", "\u200d")) for row in rows)


@given(WIDE_TEXT, st.integers(0, 50))
def test_clipping_returns_the_exact_width(text, width):
    assert measure_width(clip_spans([(text, "")], width)) == width


def test_control_characters_render_as_symbols():
    assert render_lines([WrappedTextBlock([("a\x1b[2J\r\x00\x9b\u202e", "")])]) == ["a␛[2J␍␀‹U+009B›‹U+202E›"]


def test_an_html_entity_cannot_produce_a_control_character():
    assert "\u202e" not in "".join(render_lines(build_markdown_blocks("a &#x202e; b")))


def test_progress_lines_show_their_last_state():
    assert split_terminal_lines("1%\r50%\rdone\n") == ["done"]
    assert split_terminal_lines("a\r\nb\r\n") == ["a", "b"]


def test_markdown_renders_to_the_expected_rows():
    source = (
        "# Title\n\n1. one\n   - deep `x`\n2. two\n\n> quote\n\n[docs](http://a.example) <T>\n\n|a|n|\n|-|-:|\n|b|100|"
    )
    assert render_lines(build_markdown_blocks(source)) == [
        *["", "Title", "", "1. one", "   • deep x", "2. two", "", "▎ quote"],
        *["", "docs (http://a.example) <T>", "", "a     n", "──  ───", "b   100"],
    ]


def test_table_wider_than_the_view_renders_as_records():
    table = "|first|second|third|\n|-|-|-|\n|alphabet|bracelet|cucumber|"
    assert render_lines(build_markdown_blocks(table), 18)[1:] == [
        "first: alphabet",
        "second: bracelet",
        "third: cucumber",
    ]


def test_code_is_highlighted_during_and_after_streaming():
    stream = MarkdownStream()
    stream.append_text("```python\ndef f():\n    return 1")
    assert find_text_with_style("keyword", stream.blocks) == ["def", "return"]
    assert find_text_with_style("string", build_markdown_blocks('```python\n"""a\nif b"""\n```')) == ['"""a', 'if b"""']


def test_a_python_name_with_non_ascii_letters_is_one_token():
    blocks = build_markdown_blocks("```python\ndef größe_名2(): pass\n```")
    assert find_text_with_style("function", blocks) == ["größe_名2"]


@given(MARKDOWN, st.integers(1, 7), st.integers(1, 60))
def test_rendered_reply_is_independent_of_delta_boundaries(text, size, width):
    stream = MarkdownStream()
    for start in range(0, len(text) + 1, size):
        stream.append_text((text + "\n")[start : start + size])
    assert "".join(render_lines(stream.blocks, width)) == "".join(render_lines(build_markdown_blocks(text), width))


@pytest.mark.parametrize(
    "text",
    [
        "```python\n" + "".join(f"item{number} = 1\n" for number in range(3000)) + "```",
        "|a|b|\n|-|-|\n" + "".join(f"|item{number}|x|\n" for number in range(3000)),
        "".join(f"- item{number}\n" for number in range(3000)),
        " ".join(f"item{number}" for number in range(3000)),
    ],
    ids=["code", "table", "list", "one line"],
)
def test_long_content_is_split_into_small_blocks_without_loss(text):
    blocks = build_markdown_blocks(text)
    assert max(len(block.text) for block in blocks) <= 4000
    shown = [word for word in " ".join(render_lines(blocks)).split() if word.startswith("item")]
    assert shown == [f"item{number}" for number in range(3000)]


def test_a_diff_is_unified_when_narrow_and_side_by_side_when_wide():
    blocks = list(build_diff_blocks([diff_file("a.py", b"keep\nx = old\n", b"keep\nx = new\n")]))
    assert render_lines(blocks, 60)[1:] == ["  1   1   keep", "  2     − x = old", "      2 + x = new"]
    assert render_lines(blocks, 140)[2].split() == ["2", "−", "x", "=", "old", "│", "2", "+", "x", "=", "new"]
    assert find_text_with_style("_word", blocks) == ["old", "new"]


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        (b"a", b"b", "a", "b"),
        (b"a\n", b"a\r\n", "a  ‹LF›", "a  ‹CRLF›"),
        (b"a\n", b"a", "a  ‹LF›", "a  ‹no final newline›"),
        (b"a\n", b"a\rb\n", "a", "a␍b"),
    ],
)
def test_every_changed_byte_shows_in_a_diff(before, after, removed, added):
    assert render_lines(build_diff_blocks([diff_file("f.py", before, after)]), 80)[1:] == [
        f"  1     − {removed}",
        f"      1 + {added}",
    ]


def test_copied_text_has_no_gutters_or_wrap_breaks():
    code = "def f():\n\treturn " + "long_name + " * 9 + "1"
    viewport = BlockViewport(build_markdown_blocks(f"```\n{code}\n```"), auto_scroll=False)
    viewport.resize(30, 20)
    positions = [position for position, _ in viewport.get_visible_rows()]
    assert len(positions) > 5
    assert TextSelection(TextPoint(positions[-1], 29), TextPoint(positions[1], 0)).extract_text(viewport) == code


class LayoutCountingBlock(WrappedTextBlock):
    layouts = 0

    def render_rows(self, width):
        LayoutCountingBlock.layouts += 1
        return super().render_rows(width)


def test_only_visible_blocks_are_laid_out():
    viewport = BlockViewport(
        [LayoutCountingBlock([(f"line {number}", "")]) for number in range(50_000)], auto_scroll=True
    )
    viewport.resize(40, 10)
    assert viewport.get_visible_rows()[-1][1].text == "line 49999"
    viewport.scroll_to(ScrollPosition(25_000, 0))
    viewport.scroll_by(-5)
    assert viewport.get_visible_rows()[0][1].text == "line 24995"
    assert LayoutCountingBlock.layouts < 50


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d\n"]), max_size=120)] * 2)
def test_each_diff_line_has_the_correct_line_number(old, new):
    for hunk in diff_file("f", "".join(old).encode(), "".join(new).encode()).hunks:
        numbering = HunkLineIndex(hunk)
        listed = [numbering.get_line(index) for index in range(len(hunk.lines))]
        assert [line.sign + line.text for line in listed] == list(hunk.lines)
        assert all(old[line.old_number - 1] == line.text for line in listed if line.old_number)
        assert all(new[line.new_number - 1] == line.text for line in listed if line.new_number)
        assert {line for index in range(numbering.pair_count) for line in numbering.get_pair(index)} - {None} == set(
            listed
        )
