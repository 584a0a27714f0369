import pytest

from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness
from tests.support.usage import query_total_cost
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallFinished
from workbench.session.model_resolution import iter_settings_errors

IMAGE_CALL = "generate_image", {"prompt": "A fox"}


@pytest.fixture
def open_session(project, server, vendors):
    def create_harness(prices, approve_budget=False):
        prices = {"openai/mock": {"input": 0, "output": 0}, **prices}
        harness = SessionHarness(
            project, server, packs="media", prices=prices, budget={"run_usd": 0.25}, **vendors.settings
        )
        harness.answer = lambda approval: Decision(approval.kind != "budget" or approve_budget)
        return harness

    return create_harness


def list_budget_prompts(harness):
    return [
        event.approval.subject for event in harness.filter_events(ApprovalRequested) if event.approval.kind == "budget"
    ]


def test_priced_images_are_counted_and_never_exceed_the_budget(open_session, vendors):
    with open_session({"stability/ultra": {"per_request": 0.08}}) as harness:
        results = harness.run_tool_calls([IMAGE_CALL] * 5)
        assert query_total_cost(harness.session.database) == pytest.approx(0.24)
        assert not list(iter_settings_errors(harness.session.settings))
    assert len(vendors.paid) == 3 and "The next request costs $0.080" in results[-1]
    assert "costs $0.080" in harness.filter_events(ApprovalRequested)[0].approval.subject
    assert len(list_budget_prompts(harness)) == 1


@pytest.mark.parametrize(("arguments", "expected_usd"), [({"duration_s": 4}, 0.4), ({}, 1.5)])
def test_a_video_is_priced_by_its_duration_or_else_the_maximum(open_session, arguments, expected_usd):
    with open_session({"google/gemini-omni-1.2-flash": {"per_second": 0.1}}, approve_budget=True) as harness:
        harness.run_tool_calls([("generate_video_veo", {"prompt": "A wave", **arguments})])
        assert query_total_cost(harness.session.database) == pytest.approx(expected_usd)
    assert len(list_budget_prompts(harness)) == 1


@pytest.mark.parametrize(("approved", "expected_requests"), [(False, 0), (True, 2)])
def test_unpriced_request_prompts_once(open_session, vendors, approved, expected_requests):
    with open_session({}, approved) as harness:
        harness.run_tool_calls([IMAGE_CALL] * 2)
    [prompt] = list_budget_prompts(harness)
    assert "Set prices.stability/ultra to {per_request: USD}" in prompt
    assert len(vendors.paid) == expected_requests


def test_rejected_request_is_not_billed(open_session, server, vendors):
    vendors.script.append((400, {"errors": ["bad prompt"]}))
    server.script(Say(calls=[IMAGE_CALL] * 2), Say("Done."))
    with open_session({"stability/ultra": {"per_request": 0.2}}) as harness:
        harness.send()
        assert query_total_cost(harness.session.database) == pytest.approx(0.2)
    assert [event.state for event in harness.filter_events(CallFinished)] == ["failed", "done"]
