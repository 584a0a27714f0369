import json
import re
import subprocess
import sys
import threading

import pytest

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Metered, Say, Stall
from tests.support.session_harness import SessionHarness, write_files
from tests.support.usage import query_total_cost
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.core.approval import Decision
from workbench.core.events import (
    ApprovalRequested,
    CallFinished,
    CallStarted,
    RequestFinished,
    SteeringMessageSent,
    TurnFinished,
)

PRICES = {"openai/mock": {"input": 1, "output": 0}}
TOKENS_PER_DOLLAR = 10**6  # tokens


def script_subagents(server, job_count, make_reply, **arguments):
    """Make the parent delegate `job_count` jobs. `make_reply(job, step)` returns a reply, or None to report."""

    def select_reply(request):
        step = sum(message["role"] == "assistant" for message in request["messages"])
        if SUBAGENT_PROMPT in request["messages"][0]["content"]:
            job = int(re.search(r"job (\d+)", request["messages"][1]["content"])[1])
            return make_reply(job, step) or Say(f"report {job}")
        return (
            Say("Done.")
            if step
            else Say(calls=[("delegate", {"task": f"job {n}", **arguments}) for n in range(job_count)])
        )

    server.socket.listen(128)
    server.default = select_reply


def make_single_step_script(*calls):
    return lambda job, step: None if step else Say(calls=calls)


def list_parent_results(harness):
    return [event for event in harness.filter_events(CallFinished) if not event.parent]


def get_tool_names(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def test_a_subagent_has_its_own_context_model_and_tools(project, server):
    write_files(project, {"a.txt": "THE-DETAIL"})
    script_subagents(
        server, 1, make_single_step_script(make_read_call("a.txt")), tools=["read_fragment"], model="small"
    )
    with SessionHarness(project, server) as harness:
        harness.send("THE-PROMPT")
    _, _, subagent_request, parent_request = server.requests
    assert (subagent_request["model"], get_tool_names(subagent_request), parent_request["model"]) == (
        "small",
        {"read_fragment"},
        "mock",
    )
    assert ["THE-DETAIL" in str(subagent_request), "THE-PROMPT" in str(subagent_request)] == [True, False]
    assert ["THE-DETAIL" in str(parent_request), "report 0" in str(parent_request)] == [False, True]


def test_subagent_cannot_delegate_or_use_a_disabled_tool(project, server):
    script_subagents(server, 1, make_single_step_script(), tools=[])
    with SessionHarness(project, server, tools=["delegate", "ask_user", "read_fragment"]) as harness:
        harness.send()
    assert get_tool_names(server.requests[1]) == {"read_fragment"}
    assert "empty reply" in list_parent_results(harness)[0].result


@pytest.mark.parametrize("size", [12, 40])
def test_subagents_run_concurrently_and_are_billed_once(project, server, size):
    barrier, arrivals = threading.Barrier(12), iter(range(1000))

    def make_reply(job, step):
        if next(arrivals) < 12:
            barrier.wait(30)
        return None if step else Say(calls=[make_read_call(".")] * 4)

    script_subagents(server, size, make_reply)
    with SessionHarness(project, server, prices=PRICES) as harness:
        assert harness.send().reason == "end_turn"
        assert query_total_cost(harness.session.database) == pytest.approx((2 + 2 * size) * 100 / TOKENS_PER_DOLLAR)
    assert sorted(event.result for event in list_parent_results(harness)) == sorted(f"report {n}" for n in range(size))
    assert (len(harness.filter_events(TurnFinished)), server.rejections) == (1, [])


@pytest.mark.parametrize(("mode", "expected_kinds"), [("ask", ["edit", "command"]), ("plan", [])])
def test_subagent_uses_the_parents_policy(project, server, mode, expected_kinds):
    script_subagents(
        server,
        1,
        make_single_step_script(make_write_call("a.txt", "x"), make_command_call("touch b.txt", access="live")),
    )
    with SessionHarness(project, server, mode=mode) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        harness.send()
    assert [event.approval.kind for event in harness.filter_events(ApprovalRequested)] == expected_kinds
    assert not list(project.iterdir())


def test_concurrent_edits_are_not_lost_and_one_undo_reverts_all(project, server):
    original = "".join(f"old {n};\n" for n in range(12))
    write_files(project, {"a.txt": original})
    barrier = threading.Barrier(12)

    def make_reply(job, step):
        barrier.wait(30)
        return (
            None
            if step
            else Say(calls=[make_edit_call("a.txt", f"old {job};", "new"), make_write_call(f"{job}.txt", "x")])
        )

    script_subagents(server, 12, make_reply)
    with SessionHarness(project, server) as harness:
        harness.send()
        changed_paths = [diff.path for event in harness.filter_events(CallFinished) for diff in event.diffs]
        assert (project / "a.txt").read_text().count("new") == changed_paths.count("a.txt") > 0
        harness.undo()
    assert {path.name: path.read_text() for path in project.iterdir()} == {"a.txt": original}


@pytest.mark.parametrize(("approved", "questions", "reason"), [(True, 1, "end_turn"), (False, 1, "budget")])
def test_exhausted_budget_prompts_once_for_all_subagents(project, server, approved, questions, reason):
    script_subagents(server, 6, lambda job, step: None)
    answer = server.default
    server.script(lambda request: Metered(answer(request), output_tokens=TOKENS_PER_DOLLAR))
    prices = {"openai/mock": {"input": 0, "output": 1}}
    with SessionHarness(project, server, prices=prices, budget={"run_usd": 0.5}) as harness:
        harness.answer = lambda approval: Decision(approved)
        assert harness.send().reason == reason
    assert len(harness.filter_events(ApprovalRequested)) == questions
    assert len(harness.filter_events(RequestFinished)) == (8 if approved else 1)


def test_cancellation_stops_every_blocked_subagent(project, server):
    waiting = threading.Semaphore(0)

    def make_reply(job, step):
        if job % 2:
            return Say(calls=[make_command_call("touch a.txt", access="live")])
        waiting.release()
        return Stall()

    script_subagents(server, 6, make_reply)
    with SessionHarness(project, server) as harness:
        harness.answer = lambda approval: waiting.release()
        running = harness.session.start_turn("go")
        assert all(waiting.acquire(timeout=30) for _ in range(6))
        harness.session.cancel_turn()
        assert running.result(30).reason == "cancelled"
        assert [event.state for event in list_parent_results(harness)] == ["cancelled"] * 6
        assert isinstance(harness.events[-1], TurnFinished)
        assert harness.send().reason == "end_turn"


def test_conversation_resumes_after_a_kill_during_a_subagent(project, server):
    script_subagents(server, 1, lambda job, step: Stall() if step else Say(calls=[make_write_call("a.txt", "x")]))
    model = ["--provider", "openai", "--base-url", server.url, "--model", "mock", "--no-skill-router"]
    command = [sys.executable, "-m", "workbench", "-p", "go", "--mode", "edits", *model]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL) as process:
        stalled = server.stalled.wait(60)
        process.kill()
    assert stalled
    with SessionHarness(project, server, resume="latest") as harness:
        assert harness.send().reason == "end_turn"
        harness.undo()
    assert "interrupted" in harness.last_request
    assert not list(project.iterdir())


@pytest.mark.parametrize(
    ("decision", "expected_text"), [(Decision(True, "Blue"), "answers: Blue"), (Decision(False), "no answer")]
)
def test_ask_user_prompts_the_user_in_plan_mode(project, server, decision, expected_text):
    with SessionHarness(project, server, mode="plan") as harness:
        harness.answer = lambda approval: decision
        [result] = harness.run_tool_calls([("ask_user", {"question": "Which?", "options": ["Red", "Blue"]})])
    [question] = [event.approval for event in harness.filter_events(ApprovalRequested)]
    assert (question.kind, question.subject, question.options) == ("question", "Which?", ("Red", "Blue"))
    assert expected_text in result


def test_steering_message_is_sent_to_the_parent_after_all_results(project, server):
    script_subagents(server, 2, make_single_step_script(make_read_call("."), make_read_call(".")))
    with SessionHarness(project, server) as harness:
        harness.on_event = lambda event: isinstance(event, CallStarted) and harness.session.queue_message("STEER")
        harness.send()
    assert [event.parent for event in harness.filter_events(SteeringMessageSent)] == [""] * 6
    kinds = [type(message).__name__ for message in harness.session.conversation.history.messages]
    assert kinds[2:6] == ["AssistantMessage", "ToolResult", "ToolResult", "UserMessage"]
    assert ["STEER" in json.dumps(request) for request in server.requests] == [False] * 5 + [True]


def test_declining_a_subagents_unpriced_model_does_not_stop_the_parent(project, server):
    script_subagents(server, 3, lambda job, step: None, model="unheard-of")
    with SessionHarness(project, server, prices=PRICES, budget={"run_usd": 5}) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        assert harness.send().reason == "end_turn"
    assert len(harness.filter_events(ApprovalRequested)) == 1
    assert [event.state for event in list_parent_results(harness)] == ["failed"] * 3


def test_ask_user_rejects_more_than_nine_options(project, server):
    with SessionHarness(project, server) as harness:
        [result] = harness.run_tool_calls([("ask_user", {"question": "Which?", "options": list("abcdefghij")})])
    assert "at most 9 items, not 10" in result
