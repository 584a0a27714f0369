"""Calls in the spellings of other agents."""

import json

import pytest

from tests.support.session_harness import SessionHarness, write_files
from workbench.agent.tool_calls import prepare_action
from workbench.core.errors import ToolError
from workbench.core.events import ApprovalRequested, CallFinished
from workbench.core.messages import ToolCall
from workbench.core.tool import Tool
from workbench.core.tool_sets import select_offered_tools
from workbench.tools.files import create_file_tools
from workbench.tools.search import create_search_tools
from workbench.tools.shell import ShellTools
from workbench.tools.tasks import create_task_tools
from workbench.tools.web.tools import create_web_tools
from workbench.workspace.workspace import Workspace

EDIT = {"path": "a", "old_text": "x", "new_text": "y"}
PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"
TRANSLATIONS = [
    ("Read", {"file_path": "a", "offset": "3", "limit": 2.0}, "read_fragment", {"path": "a", "offset": 3, "limit": 2}),
    ("read", {"filePath": "a", "limit": None}, "read_fragment", {"path": "a"}),
    ("read_file", {"absolute_path": "a", "offset": 0}, "read_fragment", {"path": "a", "offset": 1}),
    (
        "read_file",
        {"path": "a", "end_line": 9, "start_line": 5},
        "read_fragment",
        {"path": "a", "offset": 5, "limit": 5},
    ),
    ("ls", {}, "read_fragment", {"path": "."}),
    ("edit_file", {"file_path": "a", "old_string": "x", "new_string": "y", "explanation": "why"}, "edit_file", EDIT),
    ("edit", {"path": "a", "oldText": "x", "newText": "y"}, "edit_file", EDIT),
    ("Edit", EDIT | {"replace_all": "true", "old_text": 1}, "edit_file", EDIT | {"replace_all": True, "old_text": "1"}),
    ("replace", EDIT | {"expected_replacements": 2}, "edit_file", EDIT | {"expected_count": 2}),
    ("Write", {"file_path": "a", "content": {"é": 1}}, "write_file", {"path": "a", "content": '{\n  "é": 1\n}\n'}),
    (
        "Bash",
        {"command": "ls", "timeout": 500, "description": "List"},
        "run_command",
        {"command": "ls", "timeout_s": 0.5},
    ),
    ("bash", {"command": "ls", "timeout": 30}, "run_command", {"command": "ls", "timeout_s": 30}),
    ("bash", {"command": "ls", "timeout": 30_000}, "run_command", {"command": "ls", "timeout_s": 30}),
    ("shell", {"command": ["bash", "-lc", "ls"], "workdir": "a b"}, "run_command", {"command": "cd 'a b' && ls"}),
    ("shell", {"command": ["rm", "a b"], "timeout_ms": 2000}, "run_command", {"command": "rm 'a b'", "timeout_s": 2}),
    ("exec_command", {"cmd": "a; b", "workdir": "d", "tty": False}, "run_command", {"command": "cd d || exit\na; b"}),
    ("run_shell_command", {"command": "a", "is_background": True}, "run_command", {"command": "a", "background": True}),
    ("shell", {"command": ["apply_patch", PATCH]}, "apply_patch", {"input": PATCH}),
    (
        "Bash",
        {"command": f"cd d && apply_patch <<'E'\n{PATCH}\nE\n"},
        "apply_patch",
        {"input": PATCH, "directory": "d"},
    ),
    ("Bash", {"command": f"cat <<'E' | apply_patch\n{PATCH}\nE"}, "apply_patch", {"input": PATCH}),
    ("Grep", {"pattern": "x", "glob": ["*.c", "*.h"]}, "search_text", {"pattern": "x", "glob": "{*.c,*.h}"}),
    ("apply_patch", {"patchText": PATCH}, "apply_patch", {"input": PATCH}),
    (
        "Grep",
        {"pattern": "x", "-i": True, "-A": 2, "-n": True},
        "search_text",
        {"pattern": "x", "ignore_case": True, "after": 2},
    ),
    (
        "Grep",
        {"pattern": "x", "output_mode": "files_with_matches"},
        "search_text",
        {"pattern": "x", "files_only": True},
    ),
    (
        "grep_search",
        {"pattern": "x", "dir_path": "d"},
        "search_text",
        {"pattern": "x", "path": "d", "ignore_case": True},
    ),
    ("bash", {"command": "ls", "timeout": 1800}, "run_command", {"command": "ls", "timeout_s": 1800}),
    ("functions.shell", {"command": "ls", "timeout": 2000}, "run_command", {"command": "ls", "timeout_s": 2}),
    ("Read", {"file_path": "a", "allow_large": True}, "read_fragment", {"path": "a"}),
    ("str_replace_editor", {"command": "str_replace", "path": "a", "old_str": "x", "new_str": "y"}, "edit_file", EDIT),
    (
        "str_replace_based_edit_tool",
        {"command": "insert", "path": "a", "insert_line": 0, "insert_text": "x"},
        "insert_lines",
        {"path": "a", "line": 1, "content": "x"},
    ),
    ("apply_patch", {"operation": {"type": "delete_file", "path": "a"}}, "apply_patch", {"input": PATCH}),
    ("Glob", {"pattern": ["*.py"]}, "find_files", {"pattern": "*.py"}),
    (
        "update_plan",
        {"plan": [{"step": "a", "status": "in_progress"}]},
        "set_tasks",
        {"done": [], "doing": ["a"], "todo": []},
    ),
    ("set_tasks", {"todo": '["a"]', "doing": "b"}, "set_tasks", {"todo": ["a"], "doing": ["b"]}),
    ("WebFetch", {"url": "http://localhost/", "prompt": "x"}, "http_request", {"url": "http://localhost/"}),
]
REFUSALS = [
    ("Grep", {"pattern": "x", "-o": True}, "-o"),
    ("str_replace_editor", {"command": "undo_edit", "path": "a"}, "no tool named"),
    ("run_command", {"command": "ls", "env": {"A": "1"}}, "env"),
    ("write_file", {"path": "a", "content": "x", "append": True}, "append"),
    ("write_file", {"path": "a", "content": ["x", "y"]}, "content"),
    ("Read", {"path": "a", "file_path": "b"}, "different values for path"),
    ("TodoWrite", {"todos": [3]}, "todos"),
    ("Bash", {"command": f"apply_patch <<E && make\n{PATCH}\nE"}, "whole command"),
]


@pytest.fixture
def tools(project):
    workspace = Workspace(project)
    shell = ShellTools(workspace)
    yield [
        *create_file_tools(workspace),
        *create_search_tools(workspace, lambda _: False),
        *shell.create_tools(),
        *create_task_tools(),
        *create_web_tools(),
    ]
    shell.close()


def translate_call(tools, name, arguments):
    call, _ = prepare_action(ToolCall("1", name, json.dumps(arguments)), {tool.name: tool for tool in tools}, False)
    return call.name, json.loads(call.arguments)


def test_unambiguous_calls_are_translated(tools):
    for name, arguments, *expected in TRANSLATIONS:
        assert translate_call(tools, name, arguments) == tuple(expected)


def test_arguments_that_cannot_be_honoured_are_refused(tools):
    for name, arguments, expected_message in REFUSALS:
        with pytest.raises(ToolError, match=expected_message):
            translate_call(tools, name, arguments)


def test_aliases_never_shadow_a_users_tool_or_reach_a_disabled_one(tools):
    user_tools = [Tool.from_callable(lambda file_path: "", name) for name in ("read", "Write", "apply_patch")]
    enabled_tools = [tool for tool in (*tools, *user_tools) if tool.name not in ("Write", "run_command")]
    offered_tools = select_offered_tools(enabled_tools, [*tools, *user_tools], "gpt-6", ())
    for name in ("read", "apply_patch"):
        assert translate_call(offered_tools, name, {"file_path": "a"}) == (name, {"file_path": "a"})
    assert "edit_file" in [tool.name for tool in offered_tools]
    for name in ("Write", "Bash"):
        with pytest.raises(ToolError, match="no tool named"):
            translate_call(offered_tools, name, {})


def test_rules_and_hooks_see_the_translated_call(project, server, tmp_path):
    write_files(project, {"a": "1\n2\n", "private/b": "hidden\n", "sub/c": ""})
    hooks = {"log": {"on": "before_tool", "tools": ["edit_file"], "command": f"cat >> {tmp_path}/log"}}
    permissions = {"deny": ["read_fragment(private/**)", "run_command(touch *)"]}
    edits = [{"old_string": "1", "new_string": "one"}, {"old_string": "2", "new_string": "two"}]
    with SessionHarness(project, server, hooks=hooks, permissions=permissions) as harness:
        results = harness.run_tool_calls(
            [("Read", {"file_path": "private/b"})],
            [("exec_command", {"cmd": "true; touch x", "workdir": "sub"})],
            [("shell", {"command": ["ls"], "workdir": str(project / "sub")})],
            [("MultiEdit", {"file_path": "a", "edits": [*edits, {"old_string": "3", "new_string": ""}]})],
            [("MultiEdit", {"file_path": "a", "edits": edits})],
        )
        states = [event.state for event in harness.filter_events(CallFinished)]
    assert states == ["denied", "denied", "done", "failed", "applied"]
    assert (results[2], (project / "a").read_text()) == ("c", "one\ntwo\n")
    assert '"tool_name": "edit_file"' in (tmp_path / "log").read_text()


def test_allow_rule_matches_a_command_list_with_a_workdir(project, server):
    write_files(project, {"sub/run.sh": "echo ran >> log\n"})
    command = {"cmd": "sh run.sh; sh run.sh", "sandbox_permissions": "require_escalated"}
    with SessionHarness(project, server, permissions={"allow": ["run_command(sh *)"]}) as harness:
        harness.run_tool_calls(*([("exec_command", command | {"workdir": name})] for name in ("sub", "missing")))
        assert harness.filter_events(ApprovalRequested) == []
        assert [event.state for event in harness.filter_events(CallFinished)] == ["done", "failed"]
    assert ((project / "sub/log").read_text(), (project / "log").exists()) == ("ran\nran\n", False)


def test_edit_with_empty_old_text_creates_only_a_missing_file(project, server):
    calls = [[("Edit", {"file_path": "new", "old_string": "", "new_string": text})] for text in ("first", "second")]
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls(*calls)
    assert (project / "new").read_text() == "first"


@pytest.mark.parametrize(
    ("flags", "expected_tools"),
    [
        ({"model": "gpt-6.2-sol"}, {"read_fragment", "apply_patch"}),
        ({"model": "qwen"}, {"read_fragment", "edit_file", "write_file"}),
        ({"model": "gpt-6.2-sol", "tools": ["read_lines", "insert_lines"]}, {"read_lines", "insert_lines"}),
    ],
)
def test_each_family_has_one_tool_for_each_job_and_released_names_work(project, server, flags, expected_tools):
    file_tool_names = {tool.name for tool in create_file_tools(Workspace(project))}
    write_files(project, {"a": "1\n"})
    with SessionHarness(project, server, **flags) as harness:
        results = harness.run_tool_calls(
            [("read_lines", {"path": "a", "start": 1, "end": 1})],
            [("insert_lines", {"path": "a", "line": 1, "content": "0"})],
            [("Write", {"file_path": "b", "content": ""})],
        )
    request = json.dumps(server.requests[0], separators=(",", ":"))
    assert {name for name in file_tool_names if name in request} == expected_tools
    assert len(request) < 9000
    assert (results[0], (project / "a").read_text()) == ("1|1", "0\n1\n")
    assert (project / "b").exists() == ("tools" not in flags)
