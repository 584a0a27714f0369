import os
import resource
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.core.actions import DeleteLines, EditAction, InsertLines, ReplaceText, RewriteFile
from workbench.core.errors import ToolError
from workbench.core.file_view import FileView
from workbench.system.file_io import compute_digest
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

BOM = b"\xef\xbb\xbf"
FIVE_LINES = b"1\n2\n3\n4\n5\n"


class StagingHarness:
    """A staging area for one model reply, with a default file named `f`."""

    def __init__(self, workspace):
        self.workspace, self.staging_area, self.file = workspace, StagingArea(), workspace.root / "f"

    def write_seen_file(self, data):
        self.file.write_bytes(data)
        self.workspace.read_digests[self.file] = FileView(compute_digest(data))
        return self

    def stage_edits(self, *operations, path="f"):
        for operation in operations:
            self.staging_area.stage_edit(
                EditAction(self.workspace.resolve_location(path), operation, self.workspace.read_digests)
            )
        return self

    def commit_changes(self, choices=None):
        for change in self.staging_area.list_pending_changes():
            self.staging_area.commit_change(change.apply_hunk_choices(choices) if choices else change)
        self.staging_area.discard_pending()
        return self.file.read_bytes()

    def start_next_reply(self):
        return StagingHarness(self.workspace)


@pytest.fixture
def harness(project):
    return StagingHarness(Workspace(project))


@pytest.mark.parametrize(
    ("before", "operation", "after"),
    [
        (b"a=1\r\nb=2\r\n", ReplaceText("a=1\nb=2", "a=1\nx=0\nb=2"), b"a=1\r\nx=0\r\nb=2\r\n"),
        (b"a\r\nb\r\n", ReplaceText("\nb", "\nc\nd"), b"a\r\nc\r\nd\r\n"),
        (b"a\r\nb\n5%\r9%\nc\n", ReplaceText("c", "d"), b"a\r\nb\n5%\r9%\nd\n"),
        (b"a\r\nb\nc\r\n", ReplaceText("a\nb\nc", "a\nB\nc"), b"a\r\nB\nc\r\n"),
        (BOM + b"k=1\r\n", ReplaceText("k=1", "k=2"), BOM + b"k=2\r\n"),
        (BOM + b"k=1\r\n", InsertLines(1, "j=0"), BOM + b"j=0\r\nk=1\r\n"),
        (BOM + b"k=1\r\n", RewriteFile("\ufeffx\ny\n"), BOM + b"x\r\ny\r\n"),
        (b"# na\xefve\nn=1\n", ReplaceText("n=1", "n=2"), b"# na\xefve\nn=2\n"),
        (b"# na\xefve\n", ReplaceText("# na\\xefve", "# so na\\xefve"), b"# so na\xefve\n"),
        (b"# na\xefve\nn=1\n", RewriteFile("# na\\xefve\nn=2\n"), b"# na\xefve\nn=2\n"),
        ("é\r\nn=1\r\n".encode("utf-16"), ReplaceText("n=1", "n=2\nü"), "é\r\nn=2\r\nü\r\n".encode("utf-16")),
        (b"a\nb", ReplaceText("a", "c"), b"c\nb"),
        (b"a\nb", InsertLines(3, "c"), b"a\nb\nc"),
        (b"a\n\n\n", ReplaceText("a", "b"), b"b\n\n\n"),
        (b"", InsertLines(1, "a"), b"a\n"),
        ("a\n\x0cb\nc\u2028d\ne\n".encode(), DeleteLines(4, 4), "a\n\x0cb\nc\u2028d\n".encode()),
        (b"a a\n", ReplaceText("a", r"\1 \g<0> $&", replace_all=True), rb"\1 \g<0> $& \1 \g<0> $&" + b"\n"),
        (b"a\n", RewriteFile("a\r\n"), b"a\r\n"),
        (b"a\n", RewriteFile(""), b""),
    ],
)
def test_an_edit_changes_only_the_targeted_bytes(harness, before, operation, after):
    assert harness.write_seen_file(before).stage_edits(operation).commit_changes() == after


@pytest.mark.parametrize(
    ("before", "operation", "message"),
    [
        (b"all:\n\tcc m.c\n", ReplaceText("all:\n    cc m.c", "x"), r"line 2: '\\tcc m.c'"),
        (b"a\nb\na\n", ReplaceText("a", "x"), r"2 times in f \(line 1, 3\)"),
        (b"aaa", ReplaceText("aa", "x"), "2 times"),
        (b"a", ReplaceText("", "x"), "empty"),
        (b"", ReplaceText("a", "x"), "not in f"),
        (b"\0a", RewriteFile("x"), "binary"),
        (FIVE_LINES, InsertLines(7, "x"), "had 5 lines"),
        (FIVE_LINES, InsertLines(0, "x"), "range"),
        (FIVE_LINES, DeleteLines(5, 6), "range"),
        (FIVE_LINES, DeleteLines(3, 2), "before start"),
    ],
)
def test_an_invalid_edit_is_reported_and_changes_nothing(harness, before, operation, message):
    with pytest.raises(ToolError, match=message):
        harness.write_seen_file(before).stage_edits(operation)
    assert harness.staging_area.list_pending_changes() == []


def test_edits_to_two_paths_of_one_file_make_one_change(harness):
    harness.write_seen_file(b"a\n").stage_edits(ReplaceText("a", "b")).stage_edits(ReplaceText("b", "c"), path="./f")
    assert [(change.before, change.after) for change in harness.staging_area.list_pending_changes()] == [
        (b"a\n", b"c\n")
    ]


@given(st.lists(st.sampled_from("idrk"), min_size=1, max_size=8), st.randoms())
def test_line_numbers_refer_to_the_original_file_in_any_edit_order(tmp_path_factory, kinds, random):
    operations, expected = [], ""
    for number, kind in enumerate(kinds, 1):
        if random.random() < 0.5 or kind == "i":
            operations.append(InsertLines(number, f"new {number}"))
            expected += f"new {number}\n"
        operations += {"d": [DeleteLines(number, number)], "r": [ReplaceText(f"<{number}>", "x\ny")]}.get(kind, [])
        expected += {"d": "", "r": "x\ny\n"}.get(kind, f"<{number}>\n")
    random.shuffle(operations)
    harness = StagingHarness(Workspace(tmp_path_factory.mktemp("lines")))
    harness.write_seen_file("".join(f"<{number + 1}>\n" for number in range(len(kinds))).encode())
    assert harness.stage_edits(*operations).commit_changes().decode() == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DeleteLines(2, 4), DeleteLines(4, 5)),
        (DeleteLines(2, 4), InsertLines(3, "x")),
        (InsertLines(3, "x"), DeleteLines(2, 4)),
        (ReplaceText("3", "x"), DeleteLines(3, 3)),
        (ReplaceText("2\n", "x"), DeleteLines(3, 3)),
        (RewriteFile("a\nb\n"), InsertLines(1, "x")),
    ],
)
def test_line_edits_that_conflict_are_rejected(harness, first, second):
    pending = harness.write_seen_file(FIVE_LINES).stage_edits(first).staging_area.list_pending_changes()
    with pytest.raises(ToolError, match=r"overlaps|read it again"):
        harness.stage_edits(second)
    assert harness.staging_area.list_pending_changes() == pending


def test_line_numbers_remain_valid_across_the_reviews_of_one_reply(harness):
    harness.write_seen_file(FIVE_LINES).stage_edits(DeleteLines(1, 1)).commit_changes()
    harness.stage_edits(DeleteLines(2, 2)).staging_area.discard_pending()
    assert harness.stage_edits(DeleteLines(4, 4)).commit_changes() == b"2\n3\n5\n"
    assert harness.start_next_reply().stage_edits(DeleteLines(1, 1)).commit_changes() == b"3\n5\n"


@pytest.mark.parametrize("operation", [DeleteLines(1, 1), InsertLines(1, "x"), RewriteFile("x")])
def test_unread_external_change_is_never_overwritten(harness, operation):
    harness.write_seen_file(FIVE_LINES).file.write_bytes(b"mine\n" + FIVE_LINES)
    with pytest.raises(ToolError, match="read it again"):
        harness.stage_edits(operation)
    assert harness.stage_edits(ReplaceText("5", "6")).commit_changes() == b"mine\n1\n2\n3\n4\n6\n"
    with pytest.raises(ToolError, match="read it again"):
        harness.start_next_reply().stage_edits(operation)


def test_external_write_during_review_is_preserved(harness):
    status = harness.write_seen_file(b"a\n").stage_edits(ReplaceText("a", "b")).file.stat()
    harness.file.write_bytes(b"c\n")
    os.utime(harness.file, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ToolError, match="read it again"):
        harness.commit_changes()
    assert harness.file.read_bytes() == b"c\n"


def test_a_symlink_created_during_the_review_is_not_followed(harness, project):
    harness.stage_edits(RewriteFile("x"), path="sub/new")
    (project / "sub").symlink_to(project.parent)
    with pytest.raises(ToolError, match="link"):
        harness.commit_changes()
    assert not (project.parent / "new").exists()


def test_a_partly_approved_change_is_written_as_approved_and_is_described(harness):
    before = "".join(f"<{number}>\n" for number in range(30))
    harness.write_seen_file(before.encode()).stage_edits(
        ReplaceText("<1>", "one"), ReplaceText("<15>", "two"), ReplaceText("<29>", "three")
    )
    [change] = harness.staging_area.list_pending_changes()
    choices = [True, False, change.diff.hunks[2].new_text.replace("three", "mine")]
    review = change.apply_hunk_choices(choices).review_feedback
    assert "dropped the hunk at line 13:\n-<15>\n+two" in review
    assert review.endswith("mine")
    assert harness.commit_changes(choices).decode() == before.replace("<1>", "one").replace("<29>", "mine")
    with pytest.raises(ToolError, match="read it again"):
        harness.start_next_reply().stage_edits(DeleteLines(1, 1))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("line\n" * 5 + "# ... remainder as before\n", "from 300 lines to 6"),
        ("line\n" * 280 + "// ... rest of the file\n", "placeholder"),
        ("", "empties"),
    ],
)
def test_a_large_deletion_is_flagged(harness, content, warning):
    assert (
        warning
        in harness.write_seen_file(b"line\n" * 300)
        .stage_edits(RewriteFile(content))
        .staging_area.list_pending_changes()[0]
        .warning
    )


def test_an_ordinary_deletion_is_not_flagged(harness):
    assert (
        harness.write_seen_file(b"line\n" * 300)
        .stage_edits(DeleteLines(1, 40))
        .staging_area.list_pending_changes()[0]
        .warning
        == ""
    )


@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_file_modes_are_preserved(harness, mode):
    harness.write_seen_file(b"a").file.chmod(mode)
    harness.stage_edits(RewriteFile("b")).commit_changes()
    assert harness.file.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_edit_preserves_links(harness, project, link):
    link(harness.write_seen_file(b"long").file, project / "link")
    assert harness.stage_edits(RewriteFile("b"), path="link").commit_changes() == b"b"
    assert (project / "link").samefile(harness.file)


def test_new_file_requires_write_file_and_creates_parent_directories(harness, project):
    with pytest.raises(ToolError, match="does not exist"):
        harness.stage_edits(InsertLines(1, "a"), path="a/b/c")
    harness.write_seen_file(b"").stage_edits(RewriteFile(""), path="a/b/c").commit_changes()
    assert (project / "a/b/c").read_bytes() == b""


@contextmanager
def limit_file_size(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("hard_linked", [False, True])
def test_partial_write_failure_preserves_the_original_file(harness, project, hard_linked):
    harness.write_seen_file(FIVE_LINES).stage_edits(RewriteFile("x" * 10_000))
    if hard_linked:
        os.link(harness.file, project.parent / "hard_link")
    with pytest.raises(ToolError, match="Cannot write f"), limit_file_size(5000):
        harness.commit_changes()
    assert [(file.name, file.read_bytes()) for file in project.iterdir()] == [("f", FIVE_LINES)]


@pytest.mark.parametrize(
    ("data", "new_text", "message"),
    [
        (b"a" * 90_000, "b" * 10**6, "larger than"),
        (b"a" * 200_000, "b", "occurs over"),
        (b"\n" * 3_000_000, "b", "lines"),
    ],
    ids=["result", "occurrences", "lines"],
)
def test_edit_exceeding_the_size_limit_is_rejected_before_allocation(harness, data, new_text, message):
    with pytest.raises(ToolError, match=message):
        harness.write_seen_file(data).stage_edits(ReplaceText("a", new_text, True))
