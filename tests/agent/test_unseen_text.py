"""No edit overwrites text that is not in the model's context."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.support.app_harness import make_session_options
from tests.support.loop_harness import LoopHarness, make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say
from workbench import Agent, make_file_tools, scripted_client
from workbench.core.approval import PermissionMode
from workbench.core.events import Compacted, ConversationRewound, TurnStarted
from workbench.session.session import Session

TEXT = "".join(f"line {number}\n" for number in range(1, 41))
REWRITE = make_write_call("f", "new\n")


def make_read_lines_call(start, end):
    return "read_lines", {"path": "f", "start": start, "end": end}


def make_delete_lines_call(start, end):
    return "delete_lines", {"path": "f", "start": start, "end": end}


def make_insert_line_call(line):
    return "insert_lines", {"path": "f", "line": line, "content": "inserted"}


def make_replies(*calls):
    return [*(Say(calls=[call]) for call in calls), Say("Done.")]


@pytest.fixture
def file(project):
    (project / "f").write_text(TEXT)
    return project / "f"


@pytest.fixture
def harness(project, server, file):
    with LoopHarness(project, server) as harness:
        yield harness


@pytest.fixture
def send_calls(harness, server):
    """Return a function that runs one turn with a reply for each call and returns the last call's state."""

    def run_calls(*calls):
        server.script(*make_replies(*calls))
        harness.send()
        return harness.states[-1]

    return run_calls


@pytest.fixture
def session(project, server, file):
    with closing(Session(make_session_options(project, server, is_interactive=False), lambda _: None)) as session:
        session.tool_environment.policy.mode = PermissionMode.EDITS
        yield session


@pytest.mark.parametrize(
    "calls",
    [
        [REWRITE],
        [make_delete_lines_call(1, 1)],
        [make_command_call("cat f"), REWRITE],
        [make_read_lines_call(1, 39), REWRITE],
        [make_read_lines_call(1, 10), make_read_lines_call(12, 40), REWRITE],
        [make_read_lines_call(1, 10), make_delete_lines_call(10, 11)],
        [make_edit_call("f", "line 1\n", "one\n"), REWRITE],
        [make_insert_line_call(1), REWRITE],
        [make_read_lines_call(5, 10), make_insert_line_call(1), make_delete_lines_call(5, 5)],
    ],
)
def test_unread_lines_cannot_be_overwritten_until_read(send_calls, harness, file, calls):
    assert send_calls(*calls) == "failed"
    assert "Read them and then send the edit again" in harness.results[-1].result
    assert file.read_text().endswith(TEXT.removeprefix("line 1\n"))
    assert send_calls(make_read_call("f"), calls[-1]) == "applied"


@pytest.mark.parametrize(
    "calls",
    [
        [make_read_lines_call(21, 40), make_read_lines_call(1, 20), REWRITE],
        [make_read_call("f"), make_edit_call("f", "line 1\n", "one\n"), REWRITE, make_write_call("f", "newer\n")],
        [make_read_lines_call(5, 10), make_insert_line_call(1), make_delete_lines_call(6, 11)],
        [make_read_lines_call(5, 10), make_edit_call("f", "line 5", "five"), make_delete_lines_call(5, 5)],
        [make_write_call("g", "first"), make_write_call("g", "second")],
        [make_command_call("touch g"), make_write_call("g", "was empty")],
        [make_insert_line_call(3)],
    ],
)
def test_an_edit_that_overwrites_only_seen_lines_is_applied(send_calls, calls):
    assert send_calls(*calls) == "applied"


def test_external_write_after_a_shell_read_is_preserved(send_calls, file):
    send_calls(make_command_call("cat f"))
    file.write_text("saved\n")
    assert (send_calls(REWRITE), file.read_text()) == ("failed", "saved\n")


def test_partial_read_after_external_write_does_not_revalidate_an_earlier_read(send_calls, file):
    send_calls(make_read_call("f"))
    file.write_text(TEXT + "saved\n")
    assert send_calls(make_read_lines_call(1, 1), REWRITE) == "failed"


def test_truncated_line_is_not_marked_as_read(send_calls, harness, file):
    file.write_text("x" * 3000 + "\n")
    assert send_calls(make_read_call("f"), REWRITE) == "failed"
    assert "cuts lines" in harness.results[-1].result


def test_read_in_the_same_reply_does_not_authorize_an_overwrite(harness, server, file):
    server.script(Say(calls=[make_read_call("f"), REWRITE, make_command_call("true"), REWRITE]), Say("Done."))
    harness.send()
    assert file.read_text() == TEXT


@pytest.mark.parametrize(
    ("compaction", "expected"),
    [
        (Compacted(1, longest_kept=10_000), TEXT),
        (Compacted(1, summary="Notes.", longest_kept=10_000), TEXT),
        (Compacted(3, summary="Notes.", longest_kept=10_000), "new\n"),
    ],
)
def test_read_is_valid_after_compaction_only_if_untruncated(send_calls, harness, file, compaction, expected):
    send_calls(make_read_call("f"))
    harness.history.apply_event(compaction)
    send_calls(REWRITE)
    assert file.read_text() == expected


@pytest.mark.parametrize("forgotten_call", [make_read_lines_call(40, 40), make_edit_call("f", "line 40\n", "")])
def test_rewound_call_does_not_mark_lines_as_read(send_calls, harness, forgotten_call):
    send_calls(make_read_lines_call(1, 39))
    send_calls(forgotten_call)
    harness.history.apply_event(ConversationRewound(harness.filter_events(TurnStarted)[-1].id))
    assert send_calls(REWRITE) == "failed"


@pytest.mark.parametrize(("prompt", "expected"), [("Rewrite @f", "new\n"), ("Rewrite @f:1-5", TEXT)])
def test_mention_marks_the_attached_lines_as_read(session, server, file, prompt, expected):
    server.script(*make_replies(REWRITE))
    assert not session.start_turn(prompt).result(30).error
    assert file.read_text() == expected


def test_subagent_read_does_not_mark_lines_as_read_for_the_parent(session, server, file):
    server.script(
        Say(calls=[("delegate", {"task": "Read f."})]), *make_replies(make_read_call("f")), *make_replies(REWRITE)
    )
    assert not session.start_turn("go").result(30).error
    assert file.read_text() == TEXT


def test_external_write_between_runs_is_preserved(session, server, file):
    server.script(*make_replies(make_read_call("f")), *make_replies(REWRITE))
    session.start_turn("Read it.").result(30)
    conversation_id = session.conversation.id
    session.conversation.close()
    file.write_text("saved\n")
    options = replace(session.options, resume=conversation_id)
    with closing(Session(options, lambda _: None, project=session.project)) as resumed:
        resumed.client = session.client
        assert not resumed.start_turn("Rewrite it.").result(30).error
    assert file.read_text() == "saved\n"


@pytest.mark.parametrize(("continues", "expected"), [(True, "new\n"), (False, TEXT)])
def test_library_read_is_scoped_to_its_conversation(project, file, continues, expected):
    agent = Agent(
        scripted_client([*make_replies(make_read_call("f")), *make_replies(REWRITE)]), make_file_tools(project)
    )
    prompt = {"role": "user", "content": "go"}
    first_run = [prompt, *agent.run([prompt])]
    agent.run([*(first_run if continues else ()), prompt])
    assert file.read_text() == expected
