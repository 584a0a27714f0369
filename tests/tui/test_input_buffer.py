import pytest
from textual.events import Key, Paste

from workbench.tui.input_buffer import InputBuffer, TextBurst

START, END = "\x1b[200~", "\x1b[201~"
MOUSE_MOVE, FOCUS_IN = "\x1b[<35;10;5M", "\x1b[I"
LONG_LINE = "word " * 1000


def create_buffer():
    return InputBuffer(lambda text: [Key("unparsed", text)] if text else [], escape_timeout_s=0.025)


def describe_message(message):
    if isinstance(message, TextBurst):
        return "burst", [describe_message(event) for event in message.events]
    return ("paste", message.text) if isinstance(message, Paste) else ("keys", message.character)


def parse_reads(*reads):
    """Feed `reads` to a buffer, each before any nonzero timeout expires, and return the parsed messages."""
    buffer, messages = create_buffer(), []
    for text in reads:
        buffer.append(text)
        if buffer.get_timeout() == 0:
            messages += buffer.flush()
    return [describe_message(message) for message in [*messages, *buffer.flush()]]


@pytest.mark.parametrize("keys", ["a", "é", "\r", "\n", "\t", "\t\t", "\x03", "\x1b[A", "\x1b[13u", MOUSE_MOVE * 200])
def test_keys_and_reports_are_not_delayed(keys):
    buffer = create_buffer()
    buffer.append(keys)
    assert buffer.get_timeout() == 0
    assert parse_reads(keys) == [("keys", keys)]


@pytest.mark.parametrize("keys", ["\x1b", "\x1b\r", "\x1b[B\r\x1b[B\r", "\x15task\r", "\x1b[97;;97u\r\x1b[98;;98u"])
def test_key_sequences_are_not_pastes(keys):
    assert parse_reads(keys) == [("keys", keys)]


@pytest.mark.parametrize(
    "reads",
    [["a\rb"], ["a\r\n"], ["a\n"], ["a\r\r"], ["\rb"], ["\r\r"], ["a\r", "b\r", "\r"], [LONG_LINE, "\r", "b\r"]],
    ids=lambda reads: repr(reads)[-30:],
)
def test_unmarked_text_with_line_breaks_is_one_paste(reads):
    assert parse_reads(*reads) == [("paste", "".join(reads))]


@pytest.mark.parametrize("split_index", range(1, 15))
def test_a_bracketed_paste_may_be_split_anywhere(split_index):
    text = f"{START}a\rb{END}"
    assert parse_reads(text[:split_index], text[split_index:]) == [("paste", "a\rb")]


def test_an_end_marker_inside_a_paste_does_not_end_it():
    assert parse_reads(f"{START}a{END}\r!b\r{END}") == [("paste", "a\r!b\r")]


def test_keys_and_reports_around_a_paste_keep_their_order():
    assert parse_reads(f"x{START}a{END}\r") == [("keys", "x"), ("paste", "a"), ("keys", "\r")]
    assert parse_reads(f"{FOCUS_IN}a\r{MOUSE_MOVE}b") == [("keys", FOCUS_IN), ("paste", "a\rb"), ("keys", MOUSE_MOVE)]


def test_trailing_enter_after_scripted_text_is_a_key_event():
    assert parse_reads("task\r") == [("burst", [("keys", "task\r")])]
    for text in (LONG_LINE, "a\nb"):
        assert parse_reads(f"{text}\r") == [("burst", [("paste", text), ("keys", "\r")])]
