import json
import os
import tracemalloc

import msgspec
import pytest

from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.tool_sets import select_offered_tools
from workbench.tools.files import create_file_tools
from workbench.tools.search import create_search_tools
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

CONTEXT = CallContext(CancelToken(), print)


@pytest.fixture
def tools(project):
    return {tool.name: tool for tool in create_file_tools(Workspace(project))}


@pytest.fixture
def read_fragment(tools):
    return lambda path="f", **arguments: tools["read_fragment"].prepare({"path": path, **arguments}).run(CONTEXT)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbfa\r\nb", "1|a\n2|b"),
        ("é\r\n".encode("utf-16"), "1|é"),
        ("a\n\x0cb\nc\u2028d\ne\n".encode(), "1|a\n2|\x0cb\n3|c\u2028d\n4|e"),
        (b"", "f is empty."),
    ],
)
def test_encodings_and_line_endings_are_normalized(project, read_fragment, data, expected):
    (project / "f").write_bytes(data)
    assert read_fragment() == expected


def test_undecodable_bytes_are_escaped_and_the_cause_is_reported(project, read_fragment):
    (project / "f").write_bytes(b"na\xefve\n")
    row, note = read_fragment().split("\n")
    assert row == r"1|na\xefve"
    assert note.startswith("[This file is not UTF-8.")


def test_excerpt_includes_the_next_line_number(project, tools, read_fragment):
    (project / "f").write_text("".join(f"line {number}\n" for number in range(1, 30_001)))
    excerpt = tools["read_lines"].prepare({"path": "f", "start": 20_000, "end": 20_001}).run(CONTEXT)
    assert excerpt == "20000|line 20000\n20001|line 20001\n[Lines 20000-20001 of 30000. Read on from line 20002.]"
    rows = read_fragment(offset=6000, limit=2000).split("\n")
    assert rows[:-1] == [f"{number}|line {number}" for number in range(6000, 8000)]
    with pytest.raises(ToolError, match="only 30,000 lines"):
        read_fragment(offset=30_001)


def test_reading_a_very_long_line_uses_bounded_memory(project, read_fragment):
    (project / "f").write_bytes(b"x" * 50_000_000 + b"\nend\n")
    tracemalloc.start()
    text = read_fragment()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.endswith("x [cut: 49,998,000 more characters]\n2|end")
    assert peak < 2_000_000


def test_special_and_binary_files_are_rejected(project, read_fragment):
    os.mkfifo(project / "pipe")
    (project / "f").write_bytes(b"\x7fELF\0\0")
    with pytest.raises(ToolError, match="not a regular file"):
        read_fragment("pipe")
    with pytest.raises(ToolError, match="binary"):
        read_fragment()


def test_a_directory_is_listed_and_a_missing_path_gets_suggestions(project, read_fragment):
    (project / "src").mkdir()
    (project / "src/cart.py").touch()
    assert read_fragment(".") == ". is a directory of 1 item:\nsrc/"
    with pytest.raises(ToolError, match=r"Did you mean src/cart.py\?"):
        read_fragment("crat.py")


def test_a_symlink_created_after_the_permission_check_is_not_followed(project, tools):
    action = tools["read_fragment"].prepare({"path": "f"})
    (project.parent / "private").write_text("x")
    (project / "f").symlink_to(project.parent / "private")
    with pytest.raises(ToolError, match="link"):
        action.run(CONTEXT)


def test_rereading_a_file_reenables_line_edits(project, tools, read_fragment):
    (project / "f").write_text("a\n")
    read_fragment()
    (project / "f").write_text("b\na\n")
    edit = tools["delete_lines"].prepare({"path": "f", "start": 1, "end": 1})
    with pytest.raises(ToolError, match="read it again"):
        StagingArea().stage_edit(edit)
    read_fragment()
    assert StagingArea().stage_edit(edit) == "Deleted lines 1-1 of f."


def test_tool_definition_size_is_bounded(project, tools):
    tools = [*tools.values(), *create_search_tools(Workspace(project), bool)]
    specs = [tool.spec for tool in select_offered_tools(tools, tools, "", ())]
    assert len(json.dumps(msgspec.to_builtins(specs))) < 2500
