"""Several sessions on one project."""

from contextlib import ExitStack, closing

import pytest

from tests.support.app_harness import make_session_options
from tests.support.model_server import Say
from tests.support.waiting import TIMEOUT_S
from workbench.core.approval import Decision, PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.session.project import Project
from workbench.session.session import Session


@pytest.fixture
def sessions(project, server):
    options = make_session_options(project, server, {"skills": {"router": False}})
    with ExitStack() as stack:
        shared = stack.enter_context(closing(Project(project, options.settings)))
        yield [stack.enter_context(closing(Session(options, lambda _: None, project=shared))) for _ in range(2)]


def evaluate_command(session, command):
    environment = session.tool_environment
    return environment.evaluate_action("run_command", environment.shell.run_command(command, access="live")).ruling


def test_each_session_has_its_own_history_and_works_after_the_other_closes(sessions, server):
    first, second = sessions
    server.script(Say("One."), Say("Two."))

    first.start_turn("first prompt").result(TIMEOUT_S)
    first.close()
    assert second.start_turn("second prompt").result(TIMEOUT_S).reason == "end_turn"

    assert "first prompt" not in str(server.requests[-1])
    assert {record.title for record in second.project.conversations.list_records()} == {"first prompt", "second prompt"}


def test_project_rules_apply_to_all_sessions_and_conversation_rules_to_one(sessions):
    first, second = sessions

    first.permissions.add_rules(Decision(True, rules=("run_command(mkdir *)",), scope="project"))
    first.permissions.add_rules(Decision(True, rules=("run_command(touch *)",), scope="conversation"))

    assert [evaluate_command(session, "mkdir a") for session in sessions] == ["allow", "allow"]
    assert [evaluate_command(session, "touch a") for session in sessions] == ["allow", "ask"]
    [project_rule] = second.permissions.rules
    second.permissions.remove_rule(project_rule)
    assert [evaluate_command(session, "mkdir a") for session in sessions] == ["ask", "ask"]


def test_each_session_has_its_own_mode(sessions):
    sessions[0].tool_environment.policy.mode = PermissionMode.PLAN

    assert [evaluate_command(session, "touch a") for session in sessions] == ["refuse", "ask"]


def test_a_cancellation_before_the_turn_starts_sends_no_request(sessions, server):
    cancel = CancelToken()
    cancel.cancel()

    assert sessions[0].start_turn("go", cancel).result(TIMEOUT_S).reason == "cancelled"
    assert server.requests == []
