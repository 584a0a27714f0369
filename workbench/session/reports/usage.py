"""Usage, cost and speed statistics, as JSON records and as tables."""

from collections.abc import Callable
from typing import Any, Literal

from workbench.core.formatting import format_cost
from workbench.core.messages import Json
from workbench.core.text import format_count
from workbench.session.reports.report import TableReport
from workbench.storage.usage import CostTotals, UsagePeriod, UsageSummary, UsageTotals

UsageGrouping = Literal["model", "day", "project"]
PERIOD_TITLES: dict[UsagePeriod, str] = {
    "conversation": "This conversation",
    "today": "Today",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "all": "All time",
}
_SPEND_FIELDS = ("requests", "cost_usd", "unpriced")
_TOKEN_FIELDS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_TOTAL_FIELDS = (
    *_SPEND_FIELDS,
    *_TOKEN_FIELDS,
    "cache_hit_rate",
    "cache_saved_usd",
    "first_token_s",
    "tokens_per_s",
    "error_rate",
)
RECORD_FIELDS: dict[UsageGrouping, tuple[str, ...]] = {
    "model": ("provider", "model", *_TOTAL_FIELDS, "state", "last_error"),
    "day": ("day", *_SPEND_FIELDS),
    "project": ("project", *_SPEND_FIELDS),
}
MODEL_COLUMNS: dict[str, Callable[[UsageTotals], str]] = {
    "Requests": lambda totals: f"{totals.requests:,}",
    "Input": lambda totals: f"{totals.input_tokens:,}",
    "Cached": lambda totals: _format_optional(totals.cache_hit_rate, "{:.0%}"),
    "Output": lambda totals: f"{totals.output_tokens:,}",
    "Reasoning": lambda totals: f"{totals.reasoning_tokens:,}",
    "Cost": lambda totals: format_spend(totals),
    "Saved": lambda totals: format_cache_savings(totals),
    "First token": lambda totals: _format_optional(totals.first_token_s, "{:.2f}s"),
    "Tokens/s": lambda totals: _format_optional(totals.tokens_per_s, "{:,.0f}"),
    "Errors": lambda totals: _format_optional(totals.error_rate, "{:.0%}"),
}


def build_usage_records(summary: UsageSummary, group_by: UsageGrouping) -> list[Json]:
    if group_by != "model":
        return [
            {group_by: name, **_select_fields(spend, _SPEND_FIELDS)}
            for name, spend in _group_spend(summary, group_by).items()
        ]
    return [
        {"provider": model_usage.provider, "model": model_usage.model, **build_totals_record(model_usage.totals)}
        | {"state": "failing" if model_usage.failing else "ok", "last_error": model_usage.last_error}
        for model_usage in summary.models
    ]


def build_totals_record(totals: UsageTotals) -> Json:
    return _select_fields(totals, _TOTAL_FIELDS)


def build_usage_report(summary: UsageSummary, period: UsagePeriod, group_by: UsageGrouping = "model") -> TableReport:
    total = summary.total
    if not total.requests:
        return TableReport(PERIOD_TITLES[period], notes=["No requests."])
    notes = [f"Total: {format_count(total.requests, 'request')}, {format_spend(total)}"]
    if total.unpriced:
        hint = "Set a chat model's price under `prices` in the settings."
        notes.append(f"No price is known for {format_count(total.unpriced, 'request')}. {hint}")
    notes += [
        f"{usage.provider}/{usage.model} last failed: {usage.last_error}" for usage in summary.models if usage.failing
    ]
    if group_by == "model":
        columns = ["Model", *MODEL_COLUMNS]
        rows = [
            [f"{usage.provider}/{usage.model}", *(format_cell(usage.totals) for format_cell in MODEL_COLUMNS.values())]
            for usage in summary.models
        ]
    else:
        columns = [group_by.title(), "Requests", "Cost"]
        rows = [
            [name, f"{spend.requests:,}", format_spend(spend)]
            for name, spend in _group_spend(summary, group_by).items()
        ]
    return TableReport(PERIOD_TITLES[period], columns, rows, notes)


def format_spend(spend: CostTotals) -> str:
    if spend.cost_usd is None:
        return "unknown"
    if not spend.cost_usd:
        return "free" if spend.priced else "-"
    return format_cost(spend.cost_usd) + (" + unknown" if spend.unpriced else "")


def format_cache_savings(totals: UsageTotals) -> str:
    """Format the cost saved by prompt caching. It is negative if cache writes cost more than reads saved."""
    saved = totals.cache_saved_usd
    sign = "-" if saved < 0 else ""
    return sign + format_cost(abs(saved)) if saved else "-"


def _group_spend(summary: UsageSummary, group_by: UsageGrouping) -> dict[str, CostTotals]:
    return {day.isoformat(): spend for day, spend in summary.days.items()} if group_by == "day" else summary.projects


def _select_fields(spend: CostTotals, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(spend, name) for name in names}
    return {name: round(value, 10) if isinstance(value, float) else value for name, value in values.items()}


def _format_optional(value: float | None, template: str) -> str:
    return "-" if value is None else template.format(value)
