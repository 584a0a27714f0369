"""Draws each candidate's pass rate against its cost per run, as inline SVG."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from workbench.compare.reports.candidates import CandidateStatistics
from workbench.compare.reports.tables import format_price
from workbench.session.reports.report import escape_for_terminal

_WIDTH, _HEIGHT = 800, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 660, 24, 320  # the edges of the area that has a cost axis
_UNPRICED_X = 735  # a separate column, because an unknown cost has no position on the axis
_MARKER_RADIUS = 10
_COST_STEP_COUNT = 5


def render_plot(candidates: Sequence[CandidateStatistics]) -> str:
    """Return a figure with a numbered marker for each competing candidate that has a pass rate, or "" if none has."""
    plotted = [item for item in candidates if item.pass_rate is not None and not item.is_reference]
    if not plotted:
        return ""
    max_cost_usd = max(item.cost_per_run_usd or 0.0 for item in plotted) or 1.0
    cost_step_usd = choose_tick_step(max_cost_usd / _COST_STEP_COUNT)
    positions = _compute_positions(plotted, cost_step_usd * _COST_STEP_COUNT)
    shapes = list(_iter_axis_shapes(cost_step_usd, any(item.cost_per_run_usd is None for item in plotted)))
    legend_items = []
    for number, (candidate, (x, y)) in enumerate(zip(plotted, positions, strict=True), 1):
        price = format_price(candidate.cost_per_run_usd) + (" per run" if candidate.cost_per_run_usd else "")
        label = escape(f"{escape_for_terminal(candidate.spec)}: {candidate.pass_rate:.0%}, {price}")
        low_y, high_y = map(_get_rate_y, candidate.interval)
        shapes.append(
            f'<g class="series-{number}"><title>{label}</title>'
            f'<path d="M{x:.0f} {low_y:.0f}m-5 0h10m-5 0V{high_y:.0f}m-5 0h10"/>'
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{_MARKER_RADIUS}"/>{_render_text(x, y, str(number))}</g>'
        )
        legend_items.append(f'<li><b class="series-{number}">{number}</b> {label}</li>')
    return (
        f'<figure class="plot"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Pass rate against cost">'
        f"{''.join(shapes)}</svg><figcaption><ol>{''.join(legend_items)}</ol></figcaption></figure>"
    )


def choose_tick_step(min_step_usd: float) -> float:
    """Return the smallest round interval between the ticks of a cost axis that is at least `min_step_usd`."""
    magnitude = 10.0 ** math.floor(math.log10(min_step_usd))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step_usd)


def format_tick(index: int, step_usd: float) -> str:
    """Return the label of the tick `index`, with as many decimals as `step_usd` needs."""
    return f"${index * step_usd:,.{max(2, -math.floor(math.log10(step_usd)))}f}"


def _compute_positions(candidates: Sequence[CandidateStatistics], max_cost_usd: float) -> list[tuple[float, float]]:
    """Return the centre of each marker. One that would hide another's number is shifted to the right."""
    positions: list[tuple[float, float]] = []
    for candidate in candidates:
        cost_usd, y = candidate.cost_per_run_usd, _get_rate_y(candidate.pass_rate or 0.0)
        x = _UNPRICED_X if cost_usd is None else _LEFT + (_RIGHT - _LEFT) * cost_usd / max_cost_usd
        while any(math.dist((x, y), other) < _MARKER_RADIUS * 1.4 for other in positions):
            x += 1
        positions.append((x, y))
    return positions


def _iter_axis_shapes(cost_step_usd: float, has_unpriced: bool) -> Iterator[str]:
    for rate in (0, 0.25, 0.5, 0.75, 1):
        y = _get_rate_y(rate)
        unpriced_segment = f"M{_UNPRICED_X - 35} {y:.0f}h70" if has_unpriced else ""
        yield f'<path class="grid" d="M{_LEFT} {y:.0f}H{_RIGHT}{unpriced_segment}"/>'
        yield _render_text(_LEFT - 28, y, f"{rate:.0%}")
    for index in range(_COST_STEP_COUNT + 1):
        x = _LEFT + (_RIGHT - _LEFT) * index / _COST_STEP_COUNT
        yield f'<path class="grid" d="M{x:.0f} {_TOP}V{_BOTTOM}"/>'
        yield _render_text(x, _BOTTOM + 20, format_tick(index, cost_step_usd))
    if has_unpriced:
        yield _render_text(_UNPRICED_X, _BOTTOM + 20, "unpriced")
    yield _render_text((_LEFT + _RIGHT) / 2, _BOTTOM + 44, "Mean cost per run")
    yield f'<g transform="rotate(-90)">{_render_text(-(_TOP + _BOTTOM) / 2, 12, "Pass rate, with 95% interval")}</g>'


def _get_rate_y(rate: float) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * rate


def _render_text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}">{text}</text>'
