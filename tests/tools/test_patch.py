"""`apply_patch`, near matches, and the reports of failed edits."""

import pytest

from tests.support.session_harness import SessionHarness, write_files
from workbench.core.approval import Decision
from workbench.core.errors import ToolError
from workbench.core.events import CallFinished
from workbench.tools.files import create_file_tools
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

FILES = {"a.py": b"\xef\xbb\xbfa = 1\r\nb = 2\r\n", "run.sh": b"echo 1\n", "logo.bin": b"\0\1"}
SECTIONS = (
    "*** Update File: a.py\n@@\n a = 1\n-b = 2\n+b = 3\n*** Add File: new/c.txt\n+c\n*** Delete File: logo.bin\n"
    "*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-echo 1\n+echo 2\n"
)
PATCHED_FILES = {"a.py": b"\xef\xbb\xbfa = 1\r\nb = 3\r\n", "new/c.txt": b"c\n", "bin/run.sh": b"echo 2\n"}
TWO_FUNCTIONS = "def f():\n    return 1\n\ndef g():\n    return 1\n"


def make_patch_call(sections):
    return "apply_patch", {"input": f"*** Begin Patch\n{sections}*** End Patch\n"}


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def apply_call(project, content, name, arguments):
    (project / "f").write_bytes(content.encode())
    action = next(tool for tool in create_file_tools(Workspace(project)) if tool.name == name).prepare(arguments)
    staging_area = StagingArea()
    for edit in getattr(action, "edits", [action]):
        staging_area.stage_edit(edit)
    return staging_area.list_pending_changes()[0].after.decode()


def apply_hunks(project, content, hunks):
    return apply_call(project, content, *make_patch_call(f"*** Update File: f\n{hunks}"))


def replace_text(project, content, old_text, new_text):
    return apply_call(project, content, "edit_file", {"path": "f", "old_text": old_text, "new_text": new_text})


def test_patch_is_reviewed_once_and_undone_as_a_whole(project, server, tmp_path):
    write_files(project, FILES)
    (project / "run.sh").chmod(0o750)
    hooks = {"log": {"on": "after_tool", "tools": ["edit_file"], "command": f'echo "$OMD_FILE" >> {tmp_path}/log'}}
    approvals = []
    with SessionHarness(project, server, mode="ask", hooks=hooks) as harness:
        harness.answer = lambda approval: approvals.append(approval) or Decision(approved=True)
        command = f"apply_patch <<'EOF'\n{make_patch_call(SECTIONS)[1]['input']}EOF"
        [result] = harness.run_tool_calls([("run_command", {"command": command})])
        assert (
            result == "Updated a.py.\nWrote 1 line to new/c.txt.\nDeleted logo.bin.\n"
            "Updated run.sh.\nMoved run.sh to bin/run.sh."
        )
        assert read_files(project) == PATCHED_FILES
        assert (project / "bin/run.sh").stat().st_mode & 0o777 == 0o750
        assert [len(approval.diffs) for approval in approvals] == [5]
        assert approvals[0].diffs[3].note == "moved to bin/run.sh with changes"
        assert len((tmp_path / "log").read_text().split()) == 5
        harness.undo()
    assert read_files(project) == FILES
    assert (project / "run.sh").stat().st_mode & 0o777 == 0o750


def test_patch_applies_entirely_or_not_at_all(project, server):
    write_files(project, FILES)
    (project / "link").symlink_to("a.py")
    original_files = read_files(project)

    def save_file_during_review(approval):
        (project / "run.sh").write_bytes(b"mine\n")
        return Decision(approved=True)

    with SessionHarness(project, server, permissions={"deny": ["edit_file(locked/**)"]}) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        extra_sections = [
            "*** Update File: a.py\n-missing\n+x\n",
            "*** Update File: a.py\n*** Move to: locked/a.py\n",
            "*** Update File: a.py\n*** Move to: new/c.txt\n",
            "*** Delete File: link\n",
            "*** Add File: .omd/config.yaml\n+mode: auto\n",
        ]
        harness.run_tool_calls(*([make_patch_call(SECTIONS + section)] for section in extra_sections))
        assert read_files(project) == original_files
        harness.answer = save_file_during_review
        harness.run_tool_calls([make_patch_call(SECTIONS + extra_sections[-1])])
        states = [event.state for event in harness.filter_events(CallFinished)]
    assert states == ["failed", "denied", "failed", "failed", "denied", "failed"]
    assert read_files(project) == original_files | {"run.sh": b"mine\n"}
    assert not (project / "new").exists()


def test_rejecting_the_target_of_a_move_keeps_its_source(project, server):
    write_files(project, FILES)
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda approval: Decision(approved=True, choices={"bin/run.sh": (False,)})
        [result] = harness.run_tool_calls([make_patch_call(SECTIONS)])
    assert read_files(project).keys() == {"a.py", "new/c.txt", "run.sh"}
    assert "The user left run.sh as it was." in result


@pytest.mark.parametrize(
    "flags", [{"mode": "plan"}, {"permissions": {"deny": ["write_file"]}}, {"tools": ["run_command"]}]
)
def test_patch_in_a_command_obeys_the_limits_on_edits(project, server, flags):
    with SessionHarness(project, server, **flags) as harness:
        command = "apply_patch <<EOF\n*** Begin Patch\n*** Add File: x\n+x\n*** End Patch\nEOF"
        harness.run_tool_calls([("run_command", {"command": command})])
        assert harness.filter_events(CallFinished)[0].is_error
    assert not read_files(project)


def test_hunks_are_located_by_context_and_anchors(project):
    for content, hunks, expected in [
        (TWO_FUNCTIONS, "@@ def g():\n-    return 1\n+    return 2\n", TWO_FUNCTIONS[:-2] + "2\n"),
        (TWO_FUNCTIONS, "-    return 1\n+    return 2\n*** End of File\n", TWO_FUNCTIONS[:-2] + "2\n"),
        ("x\nx\n", "@@\n-x\n+a\n@@\n-x\n+b\n", "a\nb\n"),
        ("a\n\nb", " a\n\n b\n+c\n", "a\n\nb\nc"),
        ("a\n", "@@\n+b\n", "a\nb\n"),
        ("a\r\nb\nc\r\n", "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n", "a\r\nB\nc\r\n"),
        ("“a”  \nit’s 1\n", " \"a\"\n-it's 1\n+it's 2\n", "“a”  \nit’s 2\n"),
    ]:
        assert apply_hunks(project, content, hunks) == expected
    for hunks, expected_message in [
        ("-    return 1\n+    return 2\n", "matches f at lines 2, 5"),
        (" def g():\n-    return 3\n", "Nearest is line 5"),
        ("@@ def h():\n-    return 1\n", "anchor"),
        ("return 1\n", "must start with"),
    ]:
        with pytest.raises(ToolError, match=expected_message):
            apply_hunks(project, TWO_FUNCTIONS, hunks)


def test_unique_near_match_applies_and_unchanged_characters_keep_their_bytes(project):
    for content, old_text, new_text, expected in [
        ("It’s “on” – 1…\n", 'It\'s "on" - 1...', 'It\'s "off" - 2...', "It’s “off” – 2…\n"),
        ("a\u00a0b  \r\nc\r\n", "a b\nc", "a b\nd", "a\u00a0b  \r\nd\r\n"),
        ("cafe\u0301 1\n", "café 1", "café 2", "cafe\u0301 2\n"),
        ("it's 1\n", "it’s 1", "it’s 2", "it's 2\n"),
        ("it’s\nit's\n", "it's", "is", "it’s\nis\n"),
    ]:
        assert replace_text(project, content, old_text, new_text) == expected
    with pytest.raises(ToolError, match="occurs 2 times"):
        replace_text(project, "it’s\nit‘s\n", "it's", "is")


def test_failed_edit_points_at_the_intended_lines_in_repetitive_code(project):
    template = "def handle_{0}(request):\n    validate_the_request_and_its_headers(request)\n    return {0}\n\n"
    content = "".join(map(template.format, range(100)))
    with pytest.raises(ToolError, match=r"Nearest is line 283: '    return 70'(?s:.*)\n281\|def handle_70"):
        replace_text(project, content, template.format(70).replace("return 70", "return 70 + 1"), "")
    with pytest.raises(ToolError, match="Nearest is line 1: 'def f"):
        replace_text(
            project,
            'def f() -> None:\n    """Pop it."""\n    _local.stack.pop()\n',
            "def f():\n    _local.stack.pop()",
            "",
        )
