import re

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say
from workbench.tui.render.command_output import iter_diff_styles
from workbench.tui.render.diff import build_diff_blocks
from workbench.workspace.diff import diff_file


def render_diff(path, before, after, width):
    blocks = build_diff_blocks([diff_file(path, before.encode(), after.encode())])
    return [row for block in blocks for row in block.render_rows(width)]


def get_styles(rows, word):
    return {style.split()[0] for row in rows for text, style in row.spans if word in text and style}


@pytest.mark.parametrize(
    ("path", "opening", "closing", "style"),
    [
        ("a.py", '# a """ in a comment\nr"""', '"""', "string"),
        ("a.js", "/*", "*/", "comment"),
        ("a.ts", "x = /`/; y = `", "`", "string"),
    ],
)
def test_a_hunk_or_segment_that_starts_inside_a_multiline_token_is_highlighted(path, opening, closing, style):
    text = f"{opening}\n{'prose\n' * 70}{closing}\nreturn 1\n"
    for before in (text.replace("return 1", "return 2"), ""):
        rows = render_diff(path, before, text, 80)
        assert (get_styles(rows, "prose"), get_styles(rows, "return")) == ({style}, {"keyword"})


@pytest.mark.parametrize("width", [60, 80, 160])
def test_long_lines_wrap_between_identifiers(width):
    line = "    total = " + "+".join(["compute_subtotal(customer_items)"] * 6)
    rows = render_diff("a.py", "a = 1\n", f"{line}\n", width)
    words = set(re.findall(r"[a-z_]{2,}", "\n".join(row.text for row in rows[1:])))
    assert words == {"total", "compute_subtotal", "customer_items"}


def test_only_the_lines_of_a_hunk_are_coloured_in_command_output():
    lines = ["- item", "--- a/x", "+++ b/x", "@@ -1,2 +1,2 @@", " same", "--- old", "+new", "+ trace"]
    assert list(iter_diff_styles(lines)) == ["", "bold text", "bold text", "accent", "", "error", "success", ""]


async def test_the_review_shows_the_explanation_and_the_transcript_one_foldable_diff_per_file(project):
    (project / "a.txt").write_text("one\ntwo\n")
    rows = "".join(f"row {number}\n" for number in range(30))
    calls = [
        ("edit_file", {"path": "a.txt", "old_text": "one\n", "new_text": rows}),
        ("edit_file", {"path": "a.txt", "old_text": "two", "new_text": "last"}),
    ]
    with ModelServer() as server:
        server.script(Say("The list was too short.", calls=calls), Say("Done."))
        async with run_app(project, server, size=(80, 24)) as harness:
            await harness.send("go")
            await harness.wait_for_approval()
            assert "▎ The list was too short." in harness.get_screen_text()
            assert "+ row 13" in harness.get_screen_text()
            await harness.answer("y")
            await harness.wait_for_text("Done.")
            await harness.wait_until_idle()
            assert re.findall(r"edit a\.txt.*\d", harness.get_screen_text()) == ["edit a.txt  +31 −2"]
            assert "▸ 25 more changed lines" in harness.get_screen_text()
            await harness.press("ctrl+o")
            await harness.wait_for_text("+ last")
            await harness.press("ctrl+o")
            await harness.wait_until(lambda: "+ row" not in harness.get_screen_text())
