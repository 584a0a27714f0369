"""Formats durations, counts, costs and retries for display."""

from collections.abc import Iterable

from workbench.core.events import Retrying
from workbench.core.usage import RequestMetrics


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes}m{remaining_seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def format_compact_number(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def format_cost(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd == 0:
        return "free"
    if usd < 0.00005:
        return "<$0.0001"
    if usd < 0.01:
        return f"${usd:.4f}"
    return f"${usd:.3f}" if usd < 1 else f"${usd:,.2f}"


def list_billed_costs(metrics: Iterable[RequestMetrics]) -> list[float | None]:
    """Return the cost of each request in `metrics`, with None for an unknown cost.

    A request with no tokens and no cost, such as a failed one, is omitted so that it does not make a total unknown.
    """
    return [item.cost_usd for item in metrics if item.cost_usd or item.usage.input_tokens or item.usage.output_tokens]


def format_total_cost(metrics: Iterable[RequestMetrics]) -> str:
    """Format the total cost of `metrics`, reporting unknown costs as "unknown" rather than as zero."""
    costs = list_billed_costs(metrics)
    known_total = sum(filter(None, costs))
    if None in costs:
        return f"{format_cost(known_total)} + unknown" if known_total else "cost unknown"
    return format_cost(known_total) if costs else ""


def format_retry(retry: Retrying, remaining_s: float | None) -> str:
    """Describe the failure and the next attempt of `retry`, with the time until it unless `remaining_s` is None."""
    countdown = "" if remaining_s is None else f" in {remaining_s:.0f}s"
    return f"{retry.reason} Attempt {retry.attempt} of {retry.attempts}{countdown}."
