import gc
import os
import threading
from contextlib import closing

import pytest

from tests.skills.support import write_skill
from tests.support.loop_harness import make_write_call
from tests.support.model_server import Say, Stall
from tests.support.session_harness import SessionHarness
from tests.support.settings import write_settings
from tests.support.waiting import wait_until
from tests.tools.mcp.support import make_nonconforming_server, set_servers
from workbench.core.approval import Approval, Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError
from workbench.core.events import TurnStarted
from workbench.providers.client import Client
from workbench.session.approvals import ApprovalBroker
from workbench.session.model_resolution import make_client
from workbench.session.session import Session


@pytest.fixture
def clients(monkeypatch):
    """Return the set of clients that have sent a request since they were last closed."""
    in_use, send_request, close = set(), Client.send_request, Client.close
    monkeypatch.setattr(Client, "send_request", lambda self, *args: (send_request(self, *args), in_use.add(self))[0])
    monkeypatch.setattr(Client, "close", lambda self: (close(self), in_use.discard(self)))
    return in_use


def test_a_failed_launch_releases_its_conversation_and_stops_its_servers(project, server, tmp_path):
    with SessionHarness(project, server) as first:
        first.run_tool_calls()
    id, plain = first.session.conversation.id, make_nonconforming_server()
    set_servers(
        s={
            "command": "sh",
            "args": ["-c", f'echo $$ > {tmp_path}/pid; exec "$@"', "-", plain["command"], *plain["args"]],
        }
    )
    with pytest.raises(ConfigError, match="no tool") as failure:
        SessionHarness(project, server, resume=id, tools="mcp__s__misspelt")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    set_servers()
    with SessionHarness(project, server, resume=id) as again:
        assert again.session.conversation.id == id, failure


def test_model_switch_closes_the_previous_client_after_the_turn(project, server, clients):
    server.script(Stall(Say("Done.")))
    with SessionHarness(project, server) as harness:
        session = harness.session
        running = session.start_turn("go")
        assert server.stalled.wait(30)
        session.switch_client(make_client(session.settings), session.settings)
        server.release()
        assert running.result(30).reason == "end_turn"
        wait_until(lambda: not clients)


def test_the_clients_of_the_router_and_of_subagents_are_closed(project, server, home, clients):
    write_skill(home / "omd/skills", "zebra", "Draws zebras.")
    steps = [Say(calls=[("delegate", {"task": "look", "model": "small"})]), Say("Seen."), Say("Done.")]
    server.default = lambda request: steps.pop(0) if "tools" in request else Say("[]")
    with SessionHarness(project, server, skills={"router": True, "router_model": "mock"}) as harness:
        assert harness.send("a zebra please").reason == "end_turn"
        assert {client.model.name for client in clients} == {"mock"}
    assert not clients


def test_a_client_switch_does_not_call_gc_freeze(project, server, monkeypatch):
    frozen = []
    monkeypatch.setattr(gc, "freeze", lambda: frozen.append(True))
    with SessionHarness(project, server) as harness:
        threads = set(threading.enumerate())
        harness.session.switch_client(make_client(harness.session.settings), harness.session.settings)
        wait_until(lambda: set(threading.enumerate()) <= threads)
    assert not frozen


def test_a_new_conversation_drops_conversation_rules_without_reloading_settings(project, server):
    write_settings("permissions: {deny: [http_request]}")
    with SessionHarness(project, server) as harness:
        permissions = harness.session.permissions
        permissions.add_rules(Decision(True, rules=("run_command(ls *)",)))
        write_settings("permissions: [half edited")
        with closing(Session(harness.session.options, lambda _: None, project=harness.session.project)) as other:
            assert [rule.text for rule in other.permissions.rules] == ["http_request"]
            assert not other.permissions.policy.rules.allow_rules


def test_a_fork_shows_and_undoes_the_turns_that_it_inherited(project, server):
    with SessionHarness(project, server) as harness:
        session, original = harness.session, harness.session.conversation.id
        for name in "abc":
            harness.run_tool_calls([make_write_call(name, "x")])
        fork = session.conversation.fork(before_turn=harness.filter_events(TurnStarted)[-1].id)
        assert [diff.path for diff in session.journal.get_net_diffs(fork)] == ["a", "b"]
        session.journal.plan_undo(fork).apply()
        assert sorted(path.name for path in project.iterdir()) == ["a", "c"]
        assert [turn.undone for turn in session.journal.list_turns(original)] == [False, True, False]
        session.journal.plan_redo(fork).apply()
        session.journal.delete_conversation(original)
        for _ in "ba":
            session.journal.plan_undo(fork).apply()
    assert [path.name for path in project.iterdir()] == ["c"]


def test_the_copy_opened_by_a_second_window_undoes_inherited_turns(project, server):
    with SessionHarness(project, server) as first:
        first.run_tool_calls([make_write_call("a", "x")])
        with SessionHarness(project, server, resume="latest") as second:
            second.session.journal.plan_undo(second.session.conversation.id).apply()
    assert not (project / "a").exists()


def test_resuming_in_a_renamed_directory_notifies_the_user_before_any_tool_runs(project, server):
    with SessionHarness(project, server) as first:
        first.run_tool_calls()
    moved = project.rename(project.with_name("moved"))
    with SessionHarness(moved, server, resume=first.session.conversation.id) as second:
        assert f"now act on {moved}" in second.notices
        second.run_tool_calls([make_write_call("a", "x")])
    assert (moved / "a").exists() and not project.exists()


def test_a_decision_submitted_after_cancellation_is_discarded():
    broker, cancel = ApprovalBroker(), CancelToken()
    cancel.cancel()
    with pytest.raises(Cancelled):
        broker.wait_for_decision(Approval("late", "command"), cancel)
    broker.submit_decision("late", Decision(approved=True))
    assert not broker._decision_queues
