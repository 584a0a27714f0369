import time
from datetime import date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from tests.support.usage import query_total_cost, record_usage
from workbench.core.usage import TokenUsage
from workbench.storage.usage import UsageTotals, get_start_of_today, summarize_usage


def get_past_timestamp(days, hour=12):
    return datetime.combine(date.today() - timedelta(days), datetime.min.time()).replace(hour=hour).timestamp()


def test_summary_is_empty_without_records(database):
    summary = summarize_usage(database, "all")
    assert (summary.total, summary.models, summary.days, query_total_cost(database)) == (UsageTotals(), [], {}, 0)
    assert summary.total.cache_hit_rate is None


def test_model_statistics_match_a_hand_computed_case(database):
    record_usage(
        database,
        usage=TokenUsage(1000, 800, 50, 100, 40),
        cost_usd=0.5,
        cache_saved_usd=0.2,
        seconds=3,
        first_token_s=1,
    )
    record_usage(database, usage=TokenUsage(1000, 0, 0, 500), cost_usd=0.25, seconds=6, first_token_s=2)
    record_usage(database, error="overloaded", seconds=60)
    record_usage(database, usage=TokenUsage(0), cost_usd=0.0)
    [model_usage] = summarize_usage(database, "today").models
    totals = model_usage.totals
    assert (totals.requests, totals.input_tokens, totals.output_tokens, totals.reasoning_tokens) == (4, 2000, 600, 40)
    assert (totals.cost_usd, totals.unpriced, totals.cache_saved_usd) == (0.75, 0, 0.2)
    assert (totals.cache_hit_rate, totals.first_token_s, totals.tokens_per_s, totals.error_rate) == (
        0.4,
        1.5,
        100,
        0.25,
    )
    assert (model_usage.failing, model_usage.last_error) == (False, "overloaded")


def test_unknown_cost_is_not_reported_as_zero(database):
    for model, costs in {"unknown": [None], "free": [0.0], "partly": [None, 2.0]}.items():
        for cost in costs:
            record_usage(database, model=model, cost_usd=cost)
    costs = {
        model_usage.model: (model_usage.totals.cost_usd, model_usage.totals.unpriced)
        for model_usage in summarize_usage(database, "all").models
    }
    assert costs == {"unknown": (None, 1), "free": (0, 0), "partly": (2, 1)}


def test_periods_are_whole_local_days(database, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "AAA-13")
        time.tzset()
        for index, (days, hour) in enumerate([(0, 0), (1, 23), (6, 0), (7, 23), (29, 0), (30, 23)]):
            record_usage(database, at=get_past_timestamp(days, hour), cost_usd=2**index)
        costs = [summarize_usage(database, period).total.cost_usd for period in ("today", "7d", "30d", "all")]
        today = query_total_cost(database, since=get_start_of_today())
    time.tzset()
    assert (costs, today) == ([1, 7, 31, 63], 1)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("pq"), st.integers(0, 3), st.integers(0, 9))))
def test_every_grouping_sums_to_the_recorded_total(database, requests):
    for table in ("requests", "totals"):
        database.fetch_rows(f"DELETE FROM {table}")
    for name, project, days, cost in requests:
        record_usage(
            database,
            conversation=name,
            project=project,
            model=project + name,
            at=get_past_timestamp(days),
            cost_usd=cost,
        )
    summary = summarize_usage(database, "all")
    for group_totals in (
        summary.days.values(),
        summary.projects.values(),
        [model_usage.totals for model_usage in summary.models],
    ):
        assert (
            sum(totals.priced_usd for totals in group_totals)
            == query_total_cost(database)
            == sum(cost for *_, cost in requests)
        )
    own = sum(cost for name, *_, cost in requests if name == "a")
    assert summarize_usage(database, "conversation", "a").total.priced_usd == query_total_cost(database, "a") == own
