"""Renders the dashboard's sections: totals, spending charts, models, context window, budgets and comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from workbench.core.formatting import format_compact_number, format_cost
from workbench.core.text import format_count, truncate_line
from workbench.session.budget_status import BudgetStatus
from workbench.session.reports.usage import MODEL_COLUMNS, format_cache_savings, format_spend
from workbench.storage.comparisons import ModelStatistics
from workbench.storage.usage import CostTotals, ModelUsage, UsageSummary, UsageTotals
from workbench.tui.render.report import CallbackBlock, render_text_table
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    StyledSpan,
    justify_spans,
    measure_width,
    render_gauge,
    wrap_spans,
)
from workbench.tui.status_metrics import format_budget_usage
from workbench.tui.tabs.dashboard.charts import (
    DataPoint,
    RowRenderer,
    render_bar_chart,
    render_clipped_row,
    render_column_chart,
    render_heading,
    render_side_by_side,
    render_stacked_bar,
)

_SIDE_BY_SIDE_MIN_WIDTH = 110
_METRICS_TABLE_WIDTH = 112  # width of the unsplit model table, excluding the name column
_MAX_BARS = 7
_MAX_MODELS = 20
CONTEXT_PART_STYLES = ("keyword", "type", "error", "success", "accent", "number")
_COLUMNS = MODEL_COLUMNS | {
    "Input": lambda totals: format_compact_number(totals.input_tokens),
    "Cached": lambda totals: format_compact_number(totals.cache_read_tokens),
    "Hits": MODEL_COLUMNS["Cached"],
    "Output": lambda totals: format_compact_number(totals.output_tokens),
    "Reasoning": lambda totals: format_compact_number(totals.reasoning_tokens),
}
_TOKEN_COLUMNS = ("Input", "Cached", "Hits", "Output", "Reasoning")
_COST_COLUMNS = ("Requests", "Cost", "Saved")
_SPEED_COLUMNS = ("First token", "Tokens/s", "Errors")


class DashboardData(NamedTuple):
    summary: UsageSummary
    date_range: tuple[date, date] | None  # the period's first and last day; None derives them from the requests
    context_breakdown: Mapping[str, int]
    context_window: int | None
    budget_statuses: Sequence[BudgetStatus]
    records: Sequence[ModelStatistics]


def build_dashboard_blocks(data: DashboardData) -> list[ContentBlock]:
    summary = data.summary
    current_state = [
        partial(_render_context_usage, data.context_breakdown, data.context_window),
        partial(_render_budgets, data.budget_statuses),
    ]
    sections: list[Sequence[RowRenderer]] = [[_render_empty_state], current_state]
    if summary.total.requests:
        rankings = [partial(_render_model_spend, summary), partial(_render_project_spend, summary)]
        by_day = partial(_render_daily_spend, summary.days, data.date_range)
        charts: list[Sequence[RowRenderer]] = [[by_day], rankings] if summary.total.priced_usd else []
        sections = [
            [partial(_render_totals, summary.total)],
            *charts,
            [partial(_render_model_table, summary.models)],
            current_state,
        ]
    if data.records:
        sections.append([partial(_render_comparisons, data.records)])
    return [CallbackBlock(partial(_render_section, parts)) for parts in sections]


def _render_section(parts: Sequence[RowRenderer], width: int) -> list[ScreenRow]:
    width = max(width - 1, 12)
    if width >= _SIDE_BY_SIDE_MIN_WIDTH:
        return [*render_side_by_side(parts, width), BLANK_ROW]
    return [row for render in parts for row in (*render(width), BLANK_ROW)]


def _render_empty_state(width: int) -> list[ScreenRow]:
    return wrap_spans(
        [("No requests in this period. Each one appears here with its tokens, cost and speed.", "muted")], width
    )


def _render_totals(total: UsageTotals, width: int) -> list[ScreenRow]:
    tiles = {
        "spent": format_spend(total),
        "requests": f"{total.requests:,}",
        "tokens in": format_compact_number(total.input_tokens),
        "tokens out": format_compact_number(total.output_tokens),
        "cache hits": _COLUMNS["Hits"](total),
        "cache saved": format_cache_savings(total),
        "first token": _COLUMNS["First token"](total),
        "errors": _COLUMNS["Errors"](total),
    }
    values: list[StyledSpan] = []
    labels: list[StyledSpan] = []
    for label, value in tiles.items():
        min_width = max(len(label), len(value))
        if measure_width(values) + min_width <= width:
            size = max(min_width + 2, (width - 10) // len(tiles))
            values.append((value.ljust(size), "bold" if values else "bold accent"))
            labels.append((label.ljust(size), "muted"))
    rows = [ScreenRow(tuple(values)), ScreenRow(tuple(labels))]
    if total.unpriced:
        hint = "/config set prices.PROVIDER/MODEL {input: USD, output: USD}"
        rows += wrap_spans(
            [(f"No price for {format_count(total.unpriced, 'request')}. For a chat model: {hint}", "warning")], width
        )
    return rows


def _render_daily_spend(
    days: Mapping[date, CostTotals], bounds: tuple[date, date] | None, width: int
) -> list[ScreenRow]:
    first, last = bounds or (min(days), max(days))
    count = (last - first).days + 1
    if count <= _MAX_BARS:
        data = [_to_data_point(f"{day:%a %d %b}", days.get(day, CostTotals())) for day in _iter_dates(first, count, 1)]
        return [render_heading("Spend by day", width), *render_bar_chart(data, width, "accent")]
    step = -(-count // width)
    totals = dict.fromkeys(_iter_dates(first, count, step), 0.0)
    for day, spend in days.items():
        if day <= last:
            totals[day - timedelta((day - first).days % step)] += spend.priced_usd
    data = [DataPoint(f"{day:%d %b %Y}", usd, format_cost(usd)) for day, usd in totals.items()]
    peak = max(data, key=lambda datum: datum.value)
    right_text = f"most: {peak.value_text} {'on' if step == 1 else 'from'} {peak.label}"
    title = "Spend by day" if step == 1 else f"Spend by {step} days"
    return [
        render_heading(title, width, right_text),
        *render_column_chart(data, width, 7 if width >= _SIDE_BY_SIDE_MIN_WIDTH else 5),
    ]


def _iter_dates(first: date, count: int, step: int) -> Iterator[date]:
    return (first + timedelta(offset) for offset in range(0, count, step))


def _to_data_point(label: str, spend: CostTotals) -> DataPoint:
    return DataPoint(label, spend.priced_usd, format_spend(spend))


def _render_model_spend(summary: UsageSummary, width: int) -> list[ScreenRow]:
    return _render_spend_ranking(
        "Spend by model",
        [(_format_model_spec(model_usage), model_usage.totals) for model_usage in summary.models],
        width,
        "type",
    )


def _render_project_spend(summary: UsageSummary, width: int) -> list[ScreenRow]:
    named = [("/".join(PurePath(path).parts[1:][-2:]) or path, spend) for path, spend in summary.projects.items()]
    return _render_spend_ranking("Spend by project", named, width, "keyword")


def _render_spend_ranking(
    title: str, spends: Sequence[tuple[str, CostTotals]], width: int, style: str
) -> list[ScreenRow]:
    if len(spends) > _MAX_BARS:
        rest = [spend for _, spend in spends[_MAX_BARS - 1 :]]
        others = CostTotals(
            **{name: sum(getattr(spend, name) for spend in rest) for name in CostTotals.__struct_fields__}
        )
        spends = [*spends[: _MAX_BARS - 1], (f"{len(rest)} others", others)]
    return [render_heading(title, width), *render_bar_chart([_to_data_point(*named) for named in spends], width, style)]


def _render_model_table(models: Sequence[ModelUsage], width: int) -> list[ScreenRow]:
    listed_models = models[:_MAX_MODELS]
    right_text = (
        f"the {len(listed_models)} costliest of {len(models)}; omd-tui usage lists all" if models[_MAX_MODELS:] else ""
    )
    rows = [render_heading("Models", width, right_text)]
    fits = width >= _METRICS_TABLE_WIDTH + max(
        (len(_format_model_spec(model_usage)) for model_usage in listed_models), default=0
    )
    groups = (
        [(*_COST_COLUMNS, *_TOKEN_COLUMNS, *_SPEED_COLUMNS)]
        if fits
        else [_COST_COLUMNS, _TOKEN_COLUMNS, _SPEED_COLUMNS]
    )
    for index, names in enumerate(groups):
        body = [
            [
                truncate_line(_format_model_spec(model_usage), width * 9 // 20),
                _format_model_state(model_usage),
                *(_COLUMNS[name](model_usage.totals) for name in names),
            ]
            for model_usage in listed_models
        ]
        header, *body = [row[:1] + row[2:] if index else row for row in [["Model", "State", *names], *body]]
        rows += ([BLANK_ROW] if index else []) + render_text_table(header, body, width)
    return rows + [row for model_usage in listed_models for row in _render_last_error(model_usage, width)]


def _format_model_spec(model_usage: ModelUsage) -> str:
    return f"{model_usage.provider}/{model_usage.model}"


def _format_model_state(model_usage: ModelUsage) -> str:
    return "failing" if model_usage.failing else "ok"


def _render_last_error(model_usage: ModelUsage, width: int) -> list[ScreenRow]:
    if not model_usage.last_error_at:
        return []
    text = (
        f"{_format_model_spec(model_usage)} last failed "
        f"{datetime.fromtimestamp(model_usage.last_error_at):%d %b %H:%M}: {model_usage.last_error}"
    )
    style = "error" if model_usage.failing else "muted"
    return wrap_spans([(truncate_line(text, 300), style)], width, [("✗ " if model_usage.failing else "· ", style)])


def render_context_bar(parts: Mapping[str, int], window: int | None, width: int) -> list[ScreenRow]:
    """Return a heading with the sum of `parts`, and a bar of their shares of `window`."""
    used_tokens = sum(parts.values())
    size = (
        f"of {format_compact_number(window)} tokens, {used_tokens / window:.0%}"
        if window
        else "tokens; the limit is unknown"
    )
    bar = render_stacked_bar(
        list(zip(parts.values(), CONTEXT_PART_STYLES, strict=True)), max(window or 0, used_tokens, 1), width
    )
    return [render_heading("Context window", width, f"{format_compact_number(used_tokens)} {size}"), bar]


def _render_context_usage(parts: Mapping[str, int], window: int | None, width: int) -> list[ScreenRow]:
    legend: list[StyledSpan] = []
    for (name, tokens), style in zip(parts.items(), CONTEXT_PART_STYLES, strict=True):
        legend += [
            ("■", style),
            (f" {name} ".replace(" ", "\xa0"), "muted"),
            (f"{format_compact_number(tokens)}  ", ""),
        ]
    return [*render_context_bar(parts, window, width), *wrap_spans(legend, width)]


def _render_budgets(budget_statuses: Sequence[BudgetStatus], width: int) -> list[ScreenRow]:
    if not budget_statuses:
        return [
            render_heading("Budgets", width),
            render_clipped_row([("None. Try /config set budget.day_usd 10", "muted")], width),
        ]
    available_width = max(min(width - 16 - max(len(format_budget_usage(status)) for status in budget_statuses), 40), 1)
    rows = (
        justify_spans(
            [(f"{status.limit.scope:<14}", ""), render_gauge(status.spent_fraction, available_width)],
            [(format_budget_usage(status), "")],
            width,
        )
        for status in budget_statuses
    )
    return [render_heading("Budgets", width), *(ScreenRow(tuple(spans)) for spans in rows)]


def _render_comparisons(records: Sequence[ModelStatistics], width: int) -> list[ScreenRow]:
    body = [
        [
            record.spec,
            *(f"{count:,}" for count in (record.runs, record.wins, record.checked, record.passed)),
            _format_cost_per_pass(record),
        ]
        for record in records[:_MAX_MODELS]
    ]
    header = ["Model", "Runs", "Wins", "Checked", "Passed", "Cost per pass"]
    return [render_heading("Comparisons", width, "in this project, all time"), *render_text_table(header, body, width)]


def _format_cost_per_pass(record: ModelStatistics) -> str:
    return format_cost(record.cost_per_pass_usd) if record.passed else "-"
