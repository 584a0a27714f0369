import json
import threading

import pytest

from tests.support.loop_harness import LoopHarness, make_command_call, make_read_call, make_write_call
from tests.support.model_server import Metered, RawStream, Say, Stall, Status
from tests.support.session_harness import SessionHarness
from tests.support.wire_replies import encode_sse
from workbench.agent.observer import TurnObserver
from workbench.core.actions import ActionResult, InvokeAction, ReadAction
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallFinished, CallOutput, RequestStarted, Retrying, TurnFinished
from workbench.core.redaction import format_placeholder
from workbench.core.tool import Tool


@pytest.fixture
def harness(project, server):
    with LoopHarness(project, server) as harness:
        yield harness


def test_tool_result_is_sent_to_the_model_and_final_reply_ends_the_turn(harness, project, server):
    (project / "a.txt").write_text("hello\n")
    server.script(Say(calls=[make_read_call("a.txt")]), Say("It says hello."))
    assert harness.send().reason == "end_turn"
    assert server.requests[1]["messages"][-1]["content"] == "1|hello"
    assert harness.history.messages[-1].text == "It says hello."
    assert not harness.asked


def test_each_request_has_the_previous_request_as_prefix(harness, server):
    server.script(Say(calls=[make_read_call("nothing")]), Say("One."), Say("Two."))
    harness.send()
    harness.send()
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


def test_reads_in_one_reply_run_concurrently(project, server):
    barrier = threading.Barrier(3, timeout=20)

    def wait_at_barrier() -> ReadAction:
        return ReadAction("", lambda context: f"arrived {barrier.wait()}")

    server.script(Say(calls=[("wait_at_barrier", {})] * 3), Say("Met."))
    with LoopHarness(project, server, tools=[Tool.from_callable(wait_at_barrier)]) as harness:
        harness.send()
    assert sorted(result.result for result in harness.results) == ["arrived 0", "arrived 1", "arrived 2"]


def test_last_allowed_request_disables_tool_calls(project, server):
    server.script(Say(calls=[make_read_call("a")]), Say("So far so good.", calls=[make_write_call("late.txt", "x")]))
    with LoopHarness(project, server, max_turns=2) as harness:
        finished = harness.send()
    assert (finished.reason, finished.error) == ("max_turns", "")
    assert server.requests[1]["tool_choice"] == "none"
    assert server.requests[1]["tools"] == server.requests[0]["tools"]
    assert harness.states[-1] == "cancelled"
    assert not (project / "late.txt").exists()


@pytest.mark.parametrize(
    ("call", "expected_hint"),
    [
        (("read_fragments", {"path": "a"}), "Use: read_fragment"),
        (("read_fragment", {"source": "a"}), "does not support the argument 'source'"),
        (("read_fragment", ""), "path: Field required"),
        (("read_fragment", "[1]"), "one JSON object"),
        (("read_fragment", "[" * 100_000), "not valid JSON"),
    ],
    ids=["unknown tool", "wrong name", "no arguments", "not an object", "endless nesting"],
)
def test_invalid_call_returns_an_error_with_a_hint(harness, server, call, expected_hint):
    server.script(Say(calls=[call]), Say("Sorry."))
    assert harness.send().reason == "end_turn"
    assert harness.states == ["failed"]
    assert expected_hint in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("hit_limit", [True, False])
def test_call_with_truncated_arguments_is_not_run(harness, project, server, hit_limit):
    server.script(
        Metered(Say(calls=[("write_file", '{"path":"f","content":"def ma')]), hit_limit=hit_limit), Say("Oh.")
    )
    harness.send()
    assert "cut off" in harness.results[0].result
    assert not (project / "f").exists()
    assert json.loads(server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {}


def test_complete_call_runs_despite_finish_reason_stop(harness, project, server):
    call = {"id": "a", "function": {"name": "write_file", "arguments": {"path": "f", "content": "x"}}}
    chunk = {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]}
    server.script(RawStream(*encode_sse(chunk)), Say("Done."))
    assert harness.send().reason == "end_turn"
    assert (project / "f").read_text() == "x"


def test_a_model_that_repeats_a_failing_call_is_stopped(harness, server):
    server.default = Say(calls=[make_read_call("missing.txt")])
    finished = harness.send()
    assert finished.reason == "stuck"
    assert "read_fragment" in finished.error
    assert len(server.requests) == 4


def test_failing_command_between_edits_is_not_detected_as_a_loop(harness, server):
    for attempt in range(6):
        server.script(Say(calls=[make_write_call("a.txt", str(attempt))]), Say(calls=[make_command_call("exit 1")]))
    server.script(Say("Gave up."))
    assert harness.send().reason == "end_turn"


def test_refusal_during_a_tool_call_ends_the_turn_and_runs_nothing(harness, server, project):
    name, arguments = make_write_call("a.txt", "text")
    call = {"id": "a", "function": {"name": name, "arguments": arguments}}
    server.script(Status(200, {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "content_filter"}]}))

    assert (harness.send().reason, len(server.requests), (project / "a.txt").exists()) == ("refusal", 1, False)


@pytest.mark.parametrize("text", ["", "\n\n"])
def test_empty_reply_is_retried_then_reported_and_omitted_from_later_requests(harness, server, text, monkeypatch):
    monkeypatch.setattr("workbench.providers.retry_policy.INITIAL_RETRY_DELAY_S", 0.001)
    server.script(*[Say(text)] * 4, Say("Here."))
    assert "empty reply" in harness.send().error
    assert harness.send().reason == "end_turn"
    assert not server.rejections


def test_turn_that_fails_before_any_reply_leaves_history_unchanged(harness, server):
    server.script(Status(401, {"error": {"message": "bad key test-key-123"}}))
    finished = harness.send()
    assert finished.withdrawn
    assert "test-key-123" not in finished.error
    assert harness.history.messages == []


@pytest.mark.parametrize("provider", ["openai", "claude", "xai"])
@pytest.mark.parametrize("interruption", ["cancel", "deny"])
def test_every_call_has_one_result_after_an_interruption(project, server, provider, interruption):
    (project / "a.txt").write_text("real output\n")
    server.script(
        Say(
            calls=[
                make_read_call("a.txt"),
                make_command_call("echo started; touch m; sleep 60", access="live"),
                make_read_call("a.txt"),
            ]
        )
    )
    server.default = Say("Going on.")
    with LoopHarness(project, server, provider) as harness:
        harness.answer = lambda approval: Decision(approved=interruption == "cancel")
        harness.on_event = lambda event: isinstance(event, CallOutput) and harness.cancel.cancel()
        harness.send()
        assert harness.send("go on").reason == "end_turn"
    assert (
        harness.states
        == {"cancel": ["done", "cancelled", "cancelled"], "deny": ["done", "denied", "done"]}[interruption]
    )
    assert "real output" in json.dumps(server.requests[-1])
    assert not server.rejections


def test_cancellation_before_the_first_token_emits_one_final_event(harness, server):
    server.script(Stall(), Say("Back."))
    threading.Thread(target=lambda: server.stalled.wait(20) and harness.cancel.cancel()).start()
    assert harness.send().reason == "cancelled"
    assert len(harness.filter_events(TurnFinished)) == 1
    assert harness.send().reason == "end_turn"


def test_cancellation_interrupts_retry_backoff(harness, server):
    server.script(Status(429, headers={"Retry-After": "100"}))
    harness.on_event = lambda event: isinstance(event, Retrying) and harness.cancel.cancel()
    assert harness.send().reason == "cancelled"
    assert len(harness.filter_events(RequestStarted)) == 1


def test_tool_exception_is_returned_as_the_call_result(project, server):
    def raise_error() -> str:
        raise KeyError("gone")

    server.script(Say(calls=[("raise_error", {})]), Say("Noted."))
    with LoopHarness(project, server, tools=[Tool.from_callable(raise_error)]) as harness:
        assert harness.send().reason == "end_turn"
    assert harness.results[0].result == "KeyError: 'gone'"


def test_logged_traceback_contains_no_api_key(project, server, caplog):
    def raise_error() -> str:
        raise RuntimeError(f"refused {harness.client.model.api_token}")

    caplog.set_level("DEBUG", "workbench")
    server.script(Say(calls=[("raise_error", {})]), Say("Noted."))
    with LoopHarness(project, server, tools=[Tool.from_callable(raise_error)]) as harness:
        harness.send()
    assert f"RuntimeError: refused {format_placeholder('test-key-123')}" in caplog.text
    assert "test-key-123" not in caplog.text + json.dumps(server.requests)


def test_exception_in_an_observer_still_finishes_the_turn(project, server):
    class FailingObserver(TurnObserver):
        def before_request(self, turn):
            return 1 / 0

    with LoopHarness(project, server, observers=[FailingObserver()]) as harness:
        assert "ZeroDivisionError" in harness.send().error
    assert len(harness.filter_events(TurnFinished)) == 1


def test_a_lone_surrogate_in_arguments_is_replaced(harness, project, server):
    server.script(Say(calls=[("write_file", r'{"path": "f", "content": "a\ud83d"}')]), Say("Done."))
    assert harness.send().reason == "end_turn"
    assert (project / "f").read_text() == "a\ufffd"


def test_a_lone_surrogate_deep_in_arguments_is_replaced(project, server):
    server.script(Say(calls=[("ask_user", r'{"question": "Which?", "options": ["a\ud83d"]}')]), Say("Done."))
    with SessionHarness(project, server) as harness:
        harness.send()
        [request] = harness.filter_events(ApprovalRequested)
    assert request.approval.options == ("a\ufffd",)


def test_multi_step_call_reports_earlier_changes_when_the_last_step_is_denied(project, server):
    def run_two_steps() -> InvokeAction:
        def run_first_step(context):
            (project / "made.txt").write_text("x\n")
            return ActionResult("Half way.", next_action=InvokeAction("second", lambda context: "Never."))

        return InvokeAction("first", run_first_step)

    with SessionHarness(project, server) as harness:
        harness.session.list_extension_tools = lambda: [Tool.from_callable(run_two_steps)]
        harness.answer = lambda approval: Decision(approved="first" in approval.subject)
        harness.run_tool_calls([("run_two_steps", {})])
        [finished] = harness.filter_events(CallFinished)
    assert (finished.state, [diff.path for diff in finished.diffs]) == ("denied", ["made.txt"])
