import json

import pytest

from tests.support.loop_harness import LoopHarness, make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say
from workbench.core.approval import Decision, PermissionMode
from workbench.core.events import Notice

NUMBERS = "".join(f"line {number}\n" for number in range(1, 41))


@pytest.fixture
def harness(project, server):
    (project / "f.txt").write_text(NUMBERS)
    server.default = Say("Done.")
    with LoopHarness(project, server) as harness:
        yield harness


def test_the_edits_of_one_reply_are_one_review_with_one_diff_for_each_file(harness, project, server):
    calls = [
        make_edit_call("f.txt", "line 1\n", "one\n"),
        make_read_call("f.txt"),
        make_write_call("new/g.txt", "g"),
        make_edit_call("./f.txt", "one", "1"),
    ]
    server.script(Say(calls=calls))
    harness.send()
    [approval] = harness.asked
    assert [(diff.path, diff.status) for diff in approval.diffs] == [("f.txt", "modified"), ("new/g.txt", "added")]
    assert (project / "f.txt").read_text().startswith("1\nline 2\n")
    assert harness.results[1].result.startswith("1|1\n")


def test_line_numbers_refer_to_the_file_before_the_reply(harness, project, server):
    insert = ("insert_lines", {"path": "f.txt", "line": 1, "content": "a\nb\n"})
    delete = ("delete_lines", {"path": "f.txt", "start": 3, "end": 40})
    server.script(Say(calls=[make_read_call("f.txt")]), Say(calls=[insert, make_command_call("true"), delete]))
    harness.send()
    assert (project / "f.txt").read_text() == "a\nb\nline 1\nline 2\n"


def test_command_runs_after_preceding_edits_and_before_following_edits(harness, server):
    server.script(
        Say(calls=[make_write_call("g", "first"), make_command_call("cat g"), make_write_call("g", "second")])
    )
    harness.send()
    assert harness.results[1].result.startswith("first")


def test_result_reports_dropped_and_amended_hunks(harness, project, server):
    server.script(
        Say(calls=[make_edit_call("f.txt", f"line {number}\n", f"LINE {number}\n") for number in (5, 20, 35)])
    )

    def amend_last_hunk(approval):
        amended = approval.diffs[0].hunks[2].new_text.replace("LINE 35", "mine")
        return Decision(True, choices={"f.txt": (True, False, amended)})

    harness.answer = amend_last_hunk
    harness.send()
    assert (project / "f.txt").read_text() == NUMBERS.replace("line 5\n", "LINE 5\n").replace("line 35", "mine")
    result_text = server.requests[1]["messages"][-1]["content"]
    assert "dropped" in result_text and "+LINE 20" in result_text
    assert "amended" in result_text and "mine" in result_text
    assert "Replaced" not in json.dumps(server.requests[1]["messages"])


def test_denial_reason_is_sent_to_the_model_and_the_turn_continues(harness, project, server):
    server.script(Say(calls=[make_edit_call("f.txt", "line 1\n", "gone")]))
    harness.answer = lambda approval: Decision(False, "Use a new file.")
    assert harness.send().reason == "end_turn"
    assert (project / "f.txt").read_text() == NUMBERS
    assert "Use a new file." in server.requests[1]["messages"][-1]["content"]


def test_external_write_during_review_is_preserved(harness, project, server):
    server.script(Say(calls=[make_edit_call("f.txt", "line 1\n", "one\n")]))
    harness.answer = lambda approval: Decision(bool((project / "f.txt").write_text("the user's")))
    harness.send()
    assert harness.states == ["failed"]
    assert (project / "f.txt").read_text() == "the user's"


def test_large_deletion_warns_when_edits_need_no_approval(harness, project, server):
    (project / "big.py").write_text(NUMBERS * 8)
    harness.tool_environment.policy.mode = PermissionMode.EDITS
    read_all = ("read_lines", {"path": "big.py", "start": 1, "end": 320})
    server.script(Say(calls=[read_all]), Say(calls=[make_write_call("big.py", "a = 1\n# ... remainder as before\n")]))
    harness.send()
    [notice] = harness.filter_events(Notice)
    assert not harness.asked
    assert "big.py" in notice.text
    assert notice.text in harness.results[1].result


def test_denial_affects_only_the_files_that_require_approval(harness, project, server):
    harness.tool_environment.policy.mode = PermissionMode.EDITS
    harness.answer = lambda approval: Decision(False)
    server.script(
        Say(
            calls=[
                make_write_call("a.txt", "a"),
                make_write_call(".omd/config.yaml", "mode: auto"),
                make_write_call("../out.txt", "x"),
            ]
        )
    )
    harness.send()
    assert harness.states == ["applied", "denied", "denied"]
    assert [path.name for path in project.parent.rglob("*") if path.is_file() and path.name != "f.txt"] == ["a.txt"]


def test_plan_mode_rejects_edits_at_dispatch(harness, project, server):
    harness.tool_environment.policy.mode = PermissionMode.PLAN
    server.script(
        Say(calls=[make_write_call("m", ""), make_command_call("touch m", access="live"), make_command_call("ls")])
    )
    harness.send()
    assert harness.states == ["denied", "denied", "done"]
    assert not harness.asked
    assert not (project / "m").exists()


def test_no_request_contains_a_secret_without_approval(harness, project, server):
    (project / ".env").write_text("K=fake-123\n")
    (project / "link").symlink_to(".env")
    routes = [
        make_read_call(".env"),
        make_read_call("link"),
        ("search_text", {"pattern": "K="}),
        make_command_call("cat .env"),
        make_command_call("grep -r K= ."),
    ]
    server.script(
        Say(calls=[*routes, make_edit_call(".env", "K=fake", "K=x"), make_edit_call(".env", "K=fake-12x", "K=x")])
    )
    harness.answer = lambda approval: Decision(False)
    harness.send()
    assert len(harness.results) == 7
    assert "fake-123" not in json.dumps(server.requests)
