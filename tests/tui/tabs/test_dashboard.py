import time
from contextlib import closing
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual.app import App

from tests.support.app_harness import run_app
from tests.support.model_server import Metered, Say
from tests.support.usage import record_usage
from workbench.core.messages import ToolResult, UserMessage
from workbench.core.request import ToolSpec
from workbench.core.usage import TokenUsage
from workbench.session.budget_status import BudgetLimit, BudgetStatus
from workbench.session.reports.context import estimate_context_breakdown
from workbench.storage.comparisons import ModelStatistics
from workbench.storage.database import ConversationDatabase
from workbench.storage.usage import CostTotals, ModelUsage, UsageSummary, UsageTotals, summarize_usage
from workbench.tui.render.styled_text import measure_width
from workbench.tui.tabs.dashboard.sections import DashboardData, build_dashboard_blocks
from workbench.tui.themes import load_palette
from workbench.tui.widgets.block_view import BlockView

FIRST_DAY = date(2026, 3, 1)
CONTEXT_BREAKDOWN = {
    "system prompt": 900,
    "tools": 3000,
    "instructions": 700,
    "skills": 2500,
    "messages": 14_000,
    "tool output": 51_000,
}


def make_dashboard_data(days=30):
    sonnet = UsageTotals(412, 412, 0, 31.2, 4, 9_100_000, 7_400_000, 0, 310_000, 52_000, 19.9, 408, 367, 310_000, 4100)
    lab = UsageTotals(requests=20, unpriced=20, input_tokens=90_000, output_tokens=4000)
    models = [
        ModelUsage("claude", "sonnet", 0, False, "", None, sonnet),
        ModelUsage("lab", "coder", 0, True, "", None, lab),
    ]
    by_day = {FIRST_DAY + timedelta(day): CostTotals(1, 1, 0, day * 7 % 11 / 5) for day in range(days)}
    summary = UsageSummary(
        sonnet, models, by_day, {"/code/shop": CostTotals(1, 1, 0, 24), "/code/blog": CostTotals(2, 1, 1, 7.2)}
    )
    budget_statuses = [BudgetStatus(BudgetLimit("day", 10, None, 0), 7.5, 10, False)]
    return DashboardData(
        summary, None, CONTEXT_BREAKDOWN, 200_000, budget_statuses, [ModelStatistics("claude/sonnet", 5, 3, 4, 4, 0.21)]
    )


def render_text(data, width=158):
    return "\n".join(row.text for block in build_dashboard_blocks(data) for row in block.render_rows(width))


class DashboardApp(App):
    def __init__(self, theme):
        super().__init__()
        self.register_theme(load_palette(theme).to_textual_theme(theme))
        self.theme = theme

    def compose(self):
        yield BlockView(build_dashboard_blocks(make_dashboard_data()))


@pytest.mark.parametrize(("theme", "size"), [("dark", (160, 48)), ("light", (80, 24))])
def test_dashboard_snapshot(snap_compare, theme, size):
    assert snap_compare(DashboardApp(theme), terminal_size=size)


@given(st.integers(1, 200), st.integers(1, 900))
def test_any_date_range_renders_at_any_width(width, days):
    rows = [row for block in build_dashboard_blocks(make_dashboard_data(days)) for row in block.render_rows(width)]
    assert rows and (width < 40 or all(measure_width([(row.text.rstrip(), "")]) <= width for row in rows))


@given(st.integers(1, 10**7), st.integers(0, 5000))
def test_the_context_breakdown_sums_to_the_reported_token_count(reported, size):
    messages = [UserMessage("hi"), UserMessage('<skills loaded="a">\n…\n</skills>'), ToolResult("c", "x" * size)]
    messages.append(UserMessage("Use tabs."))
    parts = estimate_context_breakdown("Be brief.", [ToolSpec("ls", "Lists.", {})], messages, reported, {"Use tabs."})
    assert sum(parts.values()) == reported
    assert reported < 10_000 or all(parts.values())


def test_unpriced_free_and_failing_models_are_distinguished():
    with closing(ConversationDatabase()) as database:
        record_usage(database, model="odd", usage=TokenUsage(10))
        record_usage(database, provider="ollama", model="small", usage=TokenUsage(10), cost_usd=0.0)
        record_usage(database, model="down", error="overloaded \x1b[2J")
        text = render_text(make_dashboard_data()._replace(summary=summarize_usage(database, "all"), records=[]))
    rows = (line.split() for line in text.splitlines()[::-1] if line.startswith(("claude/", "ollama/")))
    costs = {cells[0]: cells[3] for cells in rows}
    assert costs == {"claude/odd": "unknown", "ollama/small": "free", "claude/down": "-"}
    assert "Spend by" not in text
    assert "failing" in text and "overloaded ␛[2J" in text and "No price for 1 request" in text


async def test_the_period_is_selected_by_key_and_by_mouse(project, server):
    server.default = Metered(Say("Hello."), 4000, 1000)
    flags = {"prices": {"openai/mock": {"input": "2", "output": "10"}}, "providers.openai.context_window": "10000"}
    async with run_app(project, server, size=(160, 48), flags=flags | {"skills.router": False}) as harness:
        await harness.press("f5")
        await harness.wait_for_text("No requests in this period")
        record_usage(harness.view.controller.session.database, at=time.time() - 20 * 86_400, cost_usd=2.0)
        harness.view.controller.send_prompt("hi")
        await harness.wait_for_text("$2.02")
        await harness.wait_for_text("5k of 10k tokens, 50%")
        await harness.press("1")
        await harness.wait_for_text("─ This conversation")
        assert "$0.018" in harness.get_screen_text() and "$2.0" not in harness.get_screen_text()
        await harness.click("All time")
        await harness.wait_for_text("$2.02")
        await harness.pilot.resize_terminal(1, 1)
        await harness.press("left")
