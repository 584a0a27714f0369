import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.secrets import GITHUB_TOKEN, PRIVATE_KEY, PRIVATE_KEY_LINES
from workbench.core.redaction import format_placeholder, register_credential
from workbench.system import command_output
from workbench.system.command_output import OutputBuffer, OutputSanitizer, OutputThrottle

KEY = "sk-fake 456é"
PIECES = {
    "plain ": "plain ",
    "日本語": "日本語",
    "sk-fa!": "sk-fa!",
    KEY: "<placeholder>",
    f"{KEY[:4]}\x1b[01;31m\x1b[K{KEY[4:]}": "<placeholder>",
    "\x1b]52;c;eA==\x07": "",
    "\x1b]8;;http://localhost\x1b\\": "",
    "\x1b(B\x00\x9b": "",
    "\r\n": "\n",
    "\n1%\r50%\x1b[1Gdone": "\ndone",
}


@given(st.lists(st.sampled_from(list(PIECES))), st.integers(1, 9))
def test_output_is_independent_of_chunk_boundaries(pieces, size):
    data, sanitizer, output_buffer = "".join(pieces).encode(), OutputSanitizer(), OutputBuffer()
    register_credential(KEY)
    placeholder = format_placeholder(KEY)
    for start in range(0, len(data), size):
        output_buffer.write(sanitizer.sanitize_chunk(data[start : start + size]))
    output_buffer.write(sanitizer.sanitize_chunk(b"", final=True), final=True)
    assert output_buffer.read_excerpt()[0] == "".join(PIECES[piece] for piece in pieces).replace(
        "<placeholder>", placeholder
    )
    output_buffer.close()


@pytest.fixture
def output_buffer():
    output_buffer = OutputBuffer()
    yield output_buffer
    output_buffer.close()


def read_all_pages(output_buffer):
    pages, offset = [], 0
    while offset < output_buffer.size:
        page, offset = output_buffer.read_page(offset)
        pages.append(page)
    return "".join(pages)


def test_pages_of_one_long_line_split_no_character(output_buffer):
    output_buffer.write("x" + "日" * 50_000, final=True)
    assert read_all_pages(output_buffer) == "x" + "日" * 50_000


def test_head_and_tail_are_stored_beyond_the_size_limit(output_buffer, monkeypatch):
    monkeypatch.setattr(command_output, "MAX_STORED_BYTES", 20_000)
    output_buffer.write("a\n" * 10_000 + "b\n" * 5_000 + "c\n" * 32_000)
    assert read_all_pages(output_buffer) == "a\n" * 10_000 + "[… 10,000 bytes not kept …]" + "c\n" * 32_000


def test_omitted_byte_count_is_exact(output_buffer):
    output_buffer.write("123456789\n" * 10_000)
    head, note, tail = output_buffer.read_excerpt()[0].replace("…]\n", "[… ").split("[… ")
    assert note == f"{100_000 - len(head) - len(tail):,} bytes left out "


def test_unterminated_progress_line_shows_its_latest_text(output_buffer):
    output_buffer.write("start\n10%\r20%\r")
    assert output_buffer.read_excerpt()[0] == "start\n20%"


def test_throttle_limits_the_rate_and_always_emits_the_tail():
    throttle, shown = OutputThrottle(), ""
    for _ in range(200):
        throttle.write("y\n" * 5_000)
        shown += throttle.drain_text()
    throttle.write("the end")
    shown += throttle.drain_text(final=True)
    assert len(shown) < 2 * command_output.LIVE_BURST_CHARS
    assert "characters not shown" in shown
    assert shown.endswith("the end")


@pytest.mark.parametrize("shift", [5, 100, 200])
def test_page_and_excerpt_boundaries_do_not_expose_part_of_a_secret(output_buffer, shift):
    output_buffer.write("x" * shift + " " + f"{GITHUB_TOKEN} " * 1_000 + "\n" + PRIVATE_KEY * 100, final=True)
    for text in (output_buffer.read_excerpt()[0], read_all_pages(output_buffer)):
        assert GITHUB_TOKEN[:6] not in text and GITHUB_TOKEN[-6:] not in text
        assert not any(line in text for line in PRIVATE_KEY_LINES)


def test_partially_written_secret_is_not_shown(output_buffer):
    throttle = OutputThrottle()
    for target in (output_buffer, throttle):
        target.write(f"token {GITHUB_TOKEN[:15]}")
    assert output_buffer.read_excerpt()[0] == throttle.drain_text() == "token "
    throttle.write(f"{GITHUB_TOKEN[15:]}\n")
    assert throttle.drain_text() == f"{format_placeholder(GITHUB_TOKEN)}\n"
