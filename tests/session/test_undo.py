"""Undo of a session's commands, in each way that a command can run."""

import pytest

from tests.support.loop_harness import make_command_call
from tests.support.session_harness import SessionHarness, write_files
from tests.support.undo_harness import read_tree, require_no_reflinks, require_observation
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallFinished

COMMAND = "rm -rf data; echo x > app.sqlite; mkdir -p node_modules/left; echo x > node_modules/left/index.js"


@pytest.fixture
def ignored_files(project):
    require_observation()
    write_files(project, {".gitignore": "data\n*.sqlite\nnode_modules\n", "data/sub/b": "old", "app.sqlite": "old"})


@pytest.mark.parametrize(
    ("mode", "access", "approval_kinds"),
    [
        ("auto", "default", []),
        ("ask", "default", ["edit"]),
        ("ask", "live", ["command"]),
        ("ask", "outside", ["command"]),
    ],
)
def test_ignored_files_and_new_dependencies_are_restored(project, server, ignored_files, mode, access, approval_kinds):
    before = read_tree(project)
    with SessionHarness(project, server, mode=mode) as harness:
        if not harness.session.tool_environment.shell.get_sandbox_status().supports_trials:
            pytest.skip("trials are not available")
        harness.run_tool_calls([("run_command", {"command": COMMAND, "access": access})])
        assert [event.approval.kind for event in harness.filter_events(ApprovalRequested)] == approval_kinds
        assert "app.sqlite" in [diff.path for diff in harness.filter_events(CallFinished)[0].diffs]
        assert ((project / "data").exists(), (project / "node_modules/left/index.js").exists()) == (False, True)
        harness.undo()
    assert read_tree(project) == before


@pytest.mark.parametrize("is_approved", [False, True])
def test_the_user_is_asked_before_a_command_destroys_what_cannot_be_kept(project, server, is_approved):
    require_observation()
    require_no_reflinks(project.parent)
    with (project / "huge").open("wb") as file:
        file.truncate(2_000_000_000)  # sparse
    with SessionHarness(project, server, **{"permissions.allow": ["run_command"]}) as harness:
        harness.answer = lambda approval: Decision(is_approved)
        harness.run_tool_calls([make_command_call("echo x > huge")])
    [request] = harness.filter_events(ApprovalRequested)
    assert "about to change huge" in request.approval.verdict.reason
    assert (project / "huge").stat().st_size == (2 if is_approved else 2_000_000_000)
