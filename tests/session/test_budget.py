import json
import subprocess
import sys

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import Metered, Say, Status
from tests.support.settings import write_settings
from tests.support.usage import record_usage
from workbench.agent.history import MessageHistory
from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.config.loader import load_settings
from workbench.core.approval import Decision
from workbench.core.errors import ConfigError
from workbench.session.budget import BudgetEnforcer
from workbench.session.ledger import Ledger
from workbench.session.model_resolution import iter_router_models, make_client

FIND_FILES_REPLY = Say(calls=[("find_files", {"pattern": "*"})])
THREE_CENTS = Metered(FIND_FILES_REPLY, input_tokens=10_000, output_tokens=1_000)


@pytest.fixture(autouse=True)
def write_config(server):
    def write_budget_settings(more=""):
        write_settings(f"""
            provider: lab
            skills: {{router: false}}
            providers:
              lab: {{base_url: "{server.url}", model: mock}}
              claude: {{base_url: "{server.url}"}}
              ollama: {{base_url: "{server.url}"}}
            prices:
              lab/mock: {{input: 2, output: 10, cache_read: 0.2}}
              claude/dear: {{input: 3, output: 15, cache_read: 0.3}}
            {more}
        """)

    write_budget_settings()
    return write_budget_settings


@pytest.fixture
def run_headless(project):
    def run_process(*flags):
        command = [sys.executable, "-m", "workbench", "-p", "go", "--output-format", "json", *flags]
        process = subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        return process.returncode, json.loads(process.stdout)

    return run_process


@pytest.fixture
def make_enforcer(project, database):
    def create_enforcer(flags, spec=None, since=0.0, earlier=None):
        settings = load_settings(project, flags)
        client = make_client(settings, spec)
        others = [*client.fallbacks, *iter_router_models(settings)]
        return BudgetEnforcer(settings.budget, Ledger(database), "c", [client.model, *others], since, earlier)

    return create_enforcer


def collect_prompts(enforcer, approved=True):
    subjects = []

    def answer_approval(approval, _):
        subjects.append(approval.subject)
        return Decision(approved)

    enforcer.enforce_limits(AgentTurn("go", MessageHistory(), lambda _: None, answer_approval))
    return subjects


def test_headless_stops_at_the_budget_even_with_permissions_skipped(server, run_headless):
    server.default = THREE_CENTS
    status, result = run_headless("--max-cost", "0.05", "--dangerously-skip-permissions")
    assert (status, result["stop_reason"], result["total_cost_usd"], len(server.requests)) == (1, "budget", 0.06, 2)
    assert "has cost $0.060, and its budget is $0.050" in result["error"]


def test_cost_persists_across_a_resume_at_its_original_price(server, run_headless, write_config, database):
    server.script(
        Metered(FIND_FILES_REPLY, 1000, 0, cached_tokens=800), Metered(Say("a"), 12_345, 678, cached_tokens=10_000)
    )
    # 200 * 2 + 800 * 0.2, then 2,345 * 2 + 10,000 * 0.2 + 678 * 10, per million
    assert run_headless()[1]["total_cost_usd"] == pytest.approx(0.00056 + 0.01347, abs=1e-9)
    write_config("budget: {conversation_usd: 0.02}")
    server.script(Metered(FIND_FILES_REPLY, 5000, 200, cached_tokens=4000))
    status, result = run_headless("-c", "--provider", "claude", "--model", "dear")
    # 1,000 * 3 + 4,000 * 0.3 + 200 * 15
    assert (status, result["stop_reason"], result["total_cost_usd"]) == (1, "budget", 0.0072)
    assert database.fetch_rows("SELECT round(total(cost_usd), 8) FROM requests") == [(0.02123,)]


def test_fallback_cost_counts_toward_the_budget(server, run_headless, write_config):
    write_config("fallbacks: [claude/dear]")
    server.script(Status(402, {"error": {"message": "insufficient credit"}}), THREE_CENTS)
    _, result = run_headless("--max-cost", "0.04")
    assert (result["stop_reason"], result["total_cost_usd"]) == ("budget", 0.045)


def test_headless_sends_no_request_if_the_budget_cannot_be_enforced(server, run_headless):
    status, result = run_headless("--max-cost", "1", "--model", "unheard-of")
    assert status == 2 and not server.requests
    assert "prices.lab/unheard-of" in result["error"]


@pytest.mark.parametrize("flags", [{"model": "odd"}, {"fallbacks": "lab/odd"}, {"skills.router_model": "lab/odd"}])
def test_any_unpriced_model_prompts_once(make_enforcer, flags):
    flags = {"skills.router": True, **flags}
    assert not collect_prompts(make_enforcer(flags))
    flags["budget.day_usd"] = "1"
    with pytest.raises(ConfigError, match=r"prices\.lab/odd"):
        make_enforcer(flags).require_prices()
    [question] = collect_prompts(first := make_enforcer(flags))
    assert "prices.lab/odd" in question
    assert not collect_prompts(first) and not collect_prompts(make_enforcer(flags, earlier=first))


def test_approval_raises_the_limit_by_exactly_the_stated_amount(make_enforcer, database):
    flags = {"budget.day_usd": "0.8", "budget.conversation_usd": "0.5"}
    record_usage(database, cost_usd=0.7)
    record_usage(database, conversation="other", cost_usd=0.1)
    [question] = collect_prompts(first := make_enforcer(flags))
    assert "This conversation has cost $0.700" in question and "Today has cost $0.800" in question
    assert "up to $0.500 more" in question
    record_usage(database, cost_usd=0.49)
    second = make_enforcer(flags, earlier=first)
    assert not collect_prompts(second)
    record_usage(database, cost_usd=0.01)
    with pytest.raises(TurnAbortedError):
        collect_prompts(second, approved=False)


def test_a_run_grant_expires_with_the_run_and_earlier_days_are_not_counted(make_enforcer, database):
    flags = {"budget.run_usd": "1", "budget.day_usd": "1"}
    record_usage(database, at=100, cost_usd=5)
    [question] = collect_prompts(first := make_enforcer(flags, since=50))
    assert "Today" not in question
    record_usage(database, at=300, cost_usd=1)
    assert collect_prompts(make_enforcer(flags, since=200, earlier=first))


def test_a_free_model_is_not_stopped_by_the_limit(make_enforcer, database):
    record_usage(database, cost_usd=5)
    assert not collect_prompts(make_enforcer({"budget.day_usd": "1"}, "ollama/mock"))


async def test_the_app_prompts_once_and_shows_a_budget_gauge(project, server):
    server.script(THREE_CENTS, THREE_CENTS, THREE_CENTS, Metered(Say("Finished."), 5000, 0))
    async with run_app(project, flags={"budget.run_usd": "0.05"}) as harness:
        await harness.wait_for_text("run budget ▱▱▱▱▱ 0%")
        await harness.send("go")
        await harness.wait_for_text("up to $0.050 more")
        assert len(server.requests) == 2
        await harness.answer("y")
        await harness.wait_for_text("Finished.")
        await harness.wait_for_text("run budget ▰▰▰▰▰ 91%")


async def test_a_conversation_grant_applies_in_the_next_turn(project, server):
    server.default = Metered(Say("Hello."), 10_000, 1_000)
    async with run_app(project, flags={"budget.conversation_usd": "0.05"}) as harness:
        for number in range(1, 5):
            await harness.send("go")
            if number == 3:
                await harness.answer("y")
            await harness.wait_until(lambda number=number: len(server.requests) == number)
            await harness.wait_until_idle()
        await harness.wait_for_text("conversation budget ▰▰▰▰▰ 109%")


async def test_the_app_prompts_for_an_unknown_price_and_never_shows_it_as_zero(project, server):
    server.default = Say("Hello.")
    async with run_app(project, flags={"budget.day_usd": "1", "model": "odd"}) as harness:
        await harness.send("go")
        await harness.wait_for_text("no price is known for lab/odd")
        await harness.answer("y")
        await harness.wait_for_text("cost unknown  day budget ▱▱▱▱▱ unknown")
