"""Budgets are enforced across concurrent requests, retries and fallbacks."""

import threading

import pytest

from tests.agent.test_subagents import script_subagents
from tests.support.comparison_harness import ComparisonHarness
from tests.support.model_server import Disconnect, Metered, Say, Stall, Status
from tests.support.session_harness import SessionHarness
from tests.support.usage import query_total_cost
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallStarted, Retrying

PRICES = {"openai/mock": {"input": 1, "output": 10}}
TIMEOUT_S = 30


def delay_reply(reply):
    """Keep the request in flight, so that any request which is not blocked overlaps with it."""
    threading.Event().wait(0.3)
    return reply


def deny_approvals(session_harness):
    session_harness.answer = lambda approval: Decision(approved=False)


@pytest.mark.parametrize("scope", ["run_usd", "conversation_usd", "day_usd"])
@pytest.mark.parametrize("usage", [(100_000, 0), (1, 10_000)], ids=["input", "output"])
def test_twenty_subagents_end_within_one_request_of_the_budget(project, server, scope, usage):
    script_subagents(server, 20, lambda job, step: delay_reply(Metered(Say("Report."), *usage)))
    with SessionHarness(project, server, prices=PRICES, budget={scope: 0.25}) as session_harness:
        deny_approvals(session_harness)
        assert session_harness.send().reason == "budget"
        assert query_total_cost(session_harness.session.database) == pytest.approx(0.30, abs=0.001)
    assert len(session_harness.filter_events(ApprovalRequested)) == 1


def test_low_cost_first_subagent_does_not_unblock_all_high_cost_subagents(project, server):
    output_tokens = iter([1, *[10_000] * 19])
    script_subagents(server, 20, lambda job, step: delay_reply(Metered(Say("Report."), 1, next(output_tokens))))
    with SessionHarness(project, server, prices=PRICES, budget={"run_usd": 0.25}) as session_harness:
        deny_approvals(session_harness)
        assert session_harness.send().reason == "budget"
        assert query_total_cost(session_harness.session.database) == pytest.approx(0.30, abs=0.001)


def test_requests_wait_for_reservations_and_all_finish_under_a_small_budget(project, server):
    script_subagents(server, 20, lambda job, step: None)
    with SessionHarness(project, server, prices=PRICES, budget={"run_usd": 0.01}) as session_harness:
        assert session_harness.send().reason == "end_turn"
    assert (len(server.requests), session_harness.filter_events(ApprovalRequested)) == (22, [])


def test_subagents_run_concurrently_after_the_first_under_a_large_budget(project, server):
    barrier, arrivals = threading.Barrier(5), iter(range(6))

    def wait_for_peers(job, step):
        if next(arrivals):
            barrier.wait(TIMEOUT_S)

    script_subagents(server, 6, wait_for_peers)
    with SessionHarness(project, server, prices=PRICES, budget={"run_usd": 5}) as session_harness:
        assert session_harness.send().reason == "end_turn"
    assert not barrier.broken and len(server.requests) == 8


def test_cancel_wakes_waiting_requests_and_releases_their_reservations(project, server):
    script_subagents(server, 4, lambda job, step: Stall())
    started_calls = threading.Semaphore(0)
    with SessionHarness(project, server, prices=PRICES, budget={"run_usd": 0.25}) as session_harness:
        session_harness.on_event = lambda event: isinstance(event, CallStarted) and started_calls.release()
        running = session_harness.session.start_turn("go")
        assert server.stalled.wait(TIMEOUT_S) and all(started_calls.acquire(timeout=TIMEOUT_S) for _ in range(4))
        session_harness.session.cancel_turn()
        assert running.result(TIMEOUT_S).reason == "cancelled"
        assert len(server.requests) == 2
        assert session_harness.send().reason == "end_turn"


@pytest.mark.parametrize("fallbacks", [[], ["openai/other"]])
def test_no_retry_or_fallback_follows_a_failed_attempt_that_used_the_budget(project, server, fallbacks):
    if fallbacks:
        server.script(Status(529, headers={"Retry-After": "0"}))
    server.default = Disconnect(Say("word " * 800))
    prices = {spec: {"input": 0, "output": 1000} for spec in ("openai/mock", "openai/other")}
    with SessionHarness(
        project, server, prices=prices, fallbacks=fallbacks, budget={"run_usd": 0.25}
    ) as session_harness:
        deny_approvals(session_harness)
        assert session_harness.send().reason == "budget"
    assert (len(server.requests), len(session_harness.filter_events(Retrying))) == (1 + len(fallbacks), 1)


@pytest.mark.parametrize("models", ["abcdef", "aaaaaa"])
def test_comparison_candidates_end_within_one_request_of_the_budget(project, server, home, capsys, models):
    harness = ComparisonHarness(server, project, home, capsys)
    server.default = lambda request: delay_reply(Metered(Say("Done."), 6000 // ("abcdef".index(request["model"]) + 1)))
    candidates = [argument for name in models for argument in ("--with", f"lab/{name}")]
    harness.run_cli("compare", "Go", *candidates, "--max-cost", "1")
    assert len(server.requests) == 2  # at $0.60 each
