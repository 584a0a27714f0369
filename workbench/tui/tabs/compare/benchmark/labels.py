"""The markers and short texts that the benchmark's views share."""

from workbench.compare.reports.tables import format_price
from workbench.core.formatting import format_duration
from workbench.tui.render.styled_text import StyledSpan
from workbench.tui.render.transcript_blocks import STATE_MARKERS
from workbench.tui.tabs.compare.benchmark.state import RunEntry

_CANDIDATE_STYLES = ("accent", "keyword", "type", "number", "string", "warning")


def get_candidate_style(index: int) -> str:
    return _CANDIDATE_STYLES[index % len(_CANDIDATE_STYLES)]


def format_candidate_badge(index: int) -> StyledSpan:
    """Return the number that identifies candidate `index` in the grid, the plot and the table."""
    return f" {index + 1} ", f"bold reverse {get_candidate_style(index)}"


def format_run_marker(entry: RunEntry | None) -> StyledSpan:
    if not entry:
        return "·", "muted"
    if not entry.record:
        return STATE_MARKERS["running"]
    if not entry.record.is_scored:
        return STATE_MARKERS["denied"]
    return STATE_MARKERS["done" if entry.record.passed else "failed"]


def format_run_status(entry: RunEntry) -> StyledSpan:
    marker, style = format_run_marker(entry)
    return f"{marker} {entry.record.outcome if entry.record else 'running'}", style


def format_run_summary(entry: RunEntry) -> list[StyledSpan]:
    """Return the status of `entry` and, once it has finished, its cost and duration."""
    record = entry.record
    metrics = f" · {format_price(record.cost_usd)} · {format_duration(record.seconds)}" if record else ""
    return [format_run_status(entry), (metrics, "muted")]


def render_progress_bar(fraction: float, width: int) -> list[StyledSpan]:
    filled_width = int(min(fraction, 1) * width)
    return [("━" * filled_width, "accent"), ("─" * (width - filled_width), "faint")]
