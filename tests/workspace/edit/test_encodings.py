"""No edit, review or merge mixes encodings."""

import pytest

from tests.support.comparison_harness import ComparisonHarness
from tests.support.loop_harness import make_edit_call, make_read_call, make_write_call
from tests.support.session_harness import write_files
from tests.support.undo_harness import UndoHarness
from workbench import Agent, Decision, Say, ToolError, make_file_tools, scripted_client, tools
from workbench.compare.apply import PendingMerge
from workbench.core.actions import ReplaceText
from workbench.workspace.diff import apply_choices

LATIN_1 = b"caf\xe9\nn=1\n"
NUMBERED_LINES = b"".join(b"<%d>\n" % number for number in range(30))


def make_insert_call(content):
    return "insert_lines", {"path": "f", "line": 1, "content": content}


def run_edit(project, data, call, approve=None):
    """Read `data` from a file, make `call`, and return the call's result and the file's bytes."""
    (project / "f").write_bytes(data)
    client = scripted_client([Say(calls=[make_read_call("f")]), Say(calls=[call]), Say("Done.")])
    messages = Agent(client, make_file_tools(project), approve=approve).run("go")
    return messages[-2]["content"], (project / "f").read_bytes()


@pytest.mark.parametrize(
    ("data", "call"),
    [
        (LATIN_1, make_insert_call("Grüße")),
        (LATIN_1, make_edit_call("f", "n=1", "n=ü")),
        (LATIN_1, make_write_call("f", "caf\\xe9\nGrüße\n")),
        (LATIN_1, make_write_call("f", "café\nn=1\n")),
        (LATIN_1, make_write_call("f", "caf\ufffd\nn=2\n")),
        (LATIN_1, make_edit_call("f", "caf\\xe9", "caf\\xe8")),
        (LATIN_1, make_edit_call("f", "caf\\xe9", "the caf\\xE9")),
        (LATIN_1, make_insert_call("caf\\xe9")),
        (b"a\xe9 = '\\xe9'\n", make_write_call("f", "b\\xe9 = '\\xe9'\n")),
        (b"\xef\xbb\xbf" + LATIN_1, make_insert_call("ü")),
        ("日本語\n".encode("shift-jis"), make_insert_call("語")),
        ("眉中\n".encode("gbk"), make_insert_call("ü")),  # the first character's bytes are also UTF-8 for ü
    ],
)
def test_edit_that_would_mix_encodings_is_rejected(project, data, call):
    result, stored = run_edit(project, data, call)
    assert stored == data
    assert "not valid UTF-8" in result
    assert "iconv" in result


@pytest.mark.parametrize(
    ("data", "call", "expected"),
    [
        (LATIN_1, make_insert_call("x"), b"x\n" + LATIN_1),
        (LATIN_1, make_edit_call("f", "caf\\xe9", "le caf\\xe9"), b"le " + LATIN_1),
        (LATIN_1, make_write_call("f", "caf\\xe9\nn=2\n"), b"caf\xe9\nn=2\n"),
        (LATIN_1, ("delete_lines", {"path": "f", "start": 1, "end": 1}), b"n=1\n"),
        ("眉中=1\n".encode("gbk"), make_edit_call("f", "=1", "=2"), "眉中=2\n".encode("gbk")),
        ("é\n".encode("utf-16"), make_insert_call("Grüße"), "Grüße\né\n".encode("utf-16")),
        (b"a\n", make_insert_call("ü \\xe9"), "ü \\xe9\na\n".encode()),
    ],
)
def test_an_edit_that_cannot_mix_encodings_keeps_the_other_bytes(project, data, call, expected):
    assert run_edit(project, data, call)[1] == expected


def test_library_function_rejects_mixed_encodings(project):
    (project / "f").write_bytes(LATIN_1)
    with pytest.raises(ToolError, match="mix encodings"):
        tools.insert_lines(project / "f", 1, "Grüße")
    assert (project / "f").read_bytes() == LATIN_1


def test_a_read_reports_invalid_utf8_outside_the_requested_lines(project):
    (project / "f").write_bytes(b"ascii\n" * 50_000 + LATIN_1)
    assert "not UTF-8" in tools.read_lines(project / "f", 1, 2)


def test_amended_hunk_that_would_mix_encodings_is_rejected(project):
    def amend_hunk(approval):
        return Decision(True, choices={"f": (approval.diffs[0].hunks[0].new_text + "Grüße\n",)})

    result, stored = run_edit(project, LATIN_1, make_edit_call("f", "n=1", "n=2"), amend_hunk)
    assert stored == LATIN_1
    assert "mix encodings" in result


def test_partial_conversion_to_utf8_is_rejected():
    text = f"é\n{NUMBERED_LINES.decode()}ü\n"
    with pytest.raises(ToolError, match="mix encodings"):
        apply_choices(text.encode("latin-1"), text.encode(), [True, False])


def test_a_comparison_does_not_merge_two_encodings(server, project, home):
    write_files(project, {"f": NUMBERED_LINES})
    harness = ComparisonHarness(server, project, home)
    harness.script(a=[Say(calls=[make_edit_call("f", "<29>", "Grüße")])])
    with harness.run_comparison() as comparison:
        write_files(project, {"f": LATIN_1 + NUMBERED_LINES})
        pending_merge = PendingMerge(comparison, comparison.candidates[0])
        assert "mix encodings" in pending_merge.merge_plan.conflicts["f"]
        pending_merge.apply_as_winner({})
    assert (project / "f").read_bytes() == NUMBERED_LINES.replace(b"<29>", "Grüße".encode())


def test_undo_does_not_merge_two_encodings(project):
    (project / "f").write_bytes("Grüße\n".encode() + NUMBERED_LINES)
    harness = UndoHarness(project)
    harness.edit_file("f", ReplaceText("Grüße", "hello"))
    (project / "f").write_bytes(saved := b"hello\n" + NUMBERED_LINES + LATIN_1)
    [conflict] = harness.undo_turn().conflicts
    assert "mix encodings" in conflict.reason
    assert (project / "f").read_bytes() == saved
