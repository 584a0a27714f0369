import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.system.text_file import escape_undecodable_bytes, split_lines
from workbench.workspace.changes.patch import format_patch
from workbench.workspace.diff import apply_choices, diff_file

LINES = st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"}\n", b"na\xefve\n", b"\x0c\xe2\x80\xa8\n", b"x\ry\n"])


@st.composite
def generate_versions(draw):
    old = draw(st.lists(LINES | st.integers(0, 99).map(b"%d\n".__mod__), min_size=20, max_size=70))
    new = list(old)
    for index in draw(st.lists(st.integers(0, len(old)), min_size=1, max_size=6)):
        new[index : index + draw(st.integers(0, 2))] = draw(st.lists(LINES, max_size=3))
    return [b"".join(lines) + draw(st.sampled_from([b"", b"end"])) for lines in (old, new)]


def decode_for_display(data):
    return escape_undecodable_bytes(data.decode("utf-8", "surrogateescape"))


def get_diff_lines(before, after):
    return [line for hunk in diff_file("f", before, after).hunks for line in hunk.lines]


@given(generate_versions(), st.data())
def test_any_subset_of_hunks_produces_the_previewed_bytes(pair, data):
    hunks = diff_file("f", *pair).hunks
    choices = [data.draw(st.sampled_from([True, False, hunk.new_text, "typed\n"])) for hunk in hunks] or [True]
    previewed = split_lines(decode_for_display(pair[0]))
    for hunk, choice in reversed(list(zip(hunks, choices, strict=False))):
        if choice:
            start = hunk.old_start - 1
            previewed[start : start + len(hunk.lines) - hunk.added] = [hunk.new_text if choice is True else choice]
    result = apply_choices(*pair, choices)
    assert decode_for_display(result).replace("typed\r\n", "typed\n") == "".join(previewed)
    assert b"\\x" not in result


def test_only_a_line_feed_ends_a_line():
    kept = ["a\n", "\x0cb\n", "c\u2028d\n"]
    [hunk] = diff_file("f", "".join([*kept, "e\n"]).encode(), "".join(kept).encode()).hunks
    assert (hunk.old_start, list(hunk.lines)) == (1, [*(f" {line}" for line in kept), "-e\n"])


def test_lines_without_a_final_newline_are_not_joined():
    assert get_diff_lines(b"a", b"b") == ["-a", "+b"]


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        (b"a\r\n", b"a\n", "CRLF → LF"),
        (b"a\n", b"\xef\xbb\xbfa\n", "with a BOM"),
        (b"a\n", "a\n".encode("utf-16"), "UTF-16"),
        (b"\xe9\n", b"\xe8\n", r"\xNN"),
        (b"\0a", b"\0b", "binary"),
        (b"\xff\xfea", b"\xff\xfeb", "binary"),
        (None, b"", "empty"),
    ],
)
def test_changes_invisible_in_line_diffs_add_a_note(before, after, note):
    diff = diff_file("\udcff", before, after)
    assert note in diff.note
    assert msgspec.json.encode(diff)


def test_a_hunk_has_three_lines_of_context_and_keeps_common_lines():
    assert get_diff_lines(b"1\n2\n3\n4\na\nb\n5\n6\n7\n8\n", b"1\n2\n3\n4\nb\na\n5\n6\n7\n8\n").count(" 2\n") == 1
    assert get_diff_lines(b"a\nb\n", b"b\nc\n") == ["-a\n", " b\n", "+c\n"]


def test_an_added_function_shows_as_one_whole_block():
    def build_source(*names):
        return b"".join(b"@test\nfn %s() {\n    go()\n}\n\n" % name for name in names)

    added = [
        row[1:] for row in get_diff_lines(build_source(b"a", b"c"), build_source(b"a", b"b", b"c")) if row[0] == "+"
    ]
    assert "".join(added).encode() == build_source(b"b")


def test_a_long_repetitive_file_shows_only_its_changes():
    old = [b"%d\n" % (number % 7) for number in range(20_000)]
    new = [line for number, line in enumerate(old) if number % 1000 != 500]
    diff = diff_file("f", b"".join(old), b"".join(new))
    assert (diff.added, diff.removed, len(diff.hunks)) == (0, 20, 20)


@pytest.mark.parametrize("amendment", ["na\\xefve\nmine\nz\n", "na\\xefve\r\nmine\r\nz\r\n"])
def test_an_amended_hunk_keeps_the_bytes_around_it(amendment):
    before, after = b"\xef\xbb\xbfna\xefve\r\nold\r\nz\n", b"\xef\xbb\xbfna\xefve\r\nnew\r\nz\n"
    assert apply_choices(before, after, [amendment]) == before.replace(b"old", b"mine")


def test_an_amended_hunk_is_not_joined_to_the_next_line():
    tail = b"1\n2\n3\n4\n"
    assert apply_choices(b"a\n" + tail, b"b\n" + tail, ["c\n1\n2\n3"]) == b"c\n" + tail


def test_new_and_deleted_files_are_accepted_or_rejected_whole():
    assert apply_choices(None, b"a\n", [False]) is None
    assert apply_choices(None, b"a\n", [""]) == b""
    assert apply_choices(None, b"", [True]) == b""
    assert apply_choices(b"a\n", None, [True]) is None


def test_git_applies_the_patch(project):
    files = {
        "plain": (b"a\r\nb\n" * 9 + b"end", b"x\r\n" + b"a\r\nb\n" * 9 + b"\xff"),
        'odd "é" name': (b"\xef\xbb\xbfa\n", b"a\n"),
        "with space": (b"a\n", b""),
        "in/new": (None, b"a\n"),
        "empty": (None, b""),
        "gone": (b"a\n", None),
        "binary": (b"\0a", bytes(range(256))),
        "wide": (None, "a\n".encode("utf-16")),
    }
    for name, (before, _) in files.items():
        if before is not None:
            (project / name).write_bytes(before)
    patch = b"".join(format_patch(name, *pair) for name, pair in files.items())
    subprocess.run(["git", "apply"], input=patch, cwd=project, check=True)
    for name, (_, after) in files.items():
        assert ((project / name).read_bytes() if (project / name).exists() else None) == after
