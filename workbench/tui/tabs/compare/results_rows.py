"""Renders a comparison's results table as screen rows."""

from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.compare.results_table import (
    RESULT_COLUMNS,
    describe_baseline,
    explain_review,
    format_metrics,
    format_test_change_warning,
)
from workbench.core.text import truncate_line
from workbench.tui.render.styled_text import ScreenRow, StyledSpan, clip_spans, measure_width
from workbench.tui.render.table import render_table
from workbench.tui.render.transcript_blocks import STATE_MARKERS

HEADER_ROWS = 2
_COLUMN_DROP_ORDER = ("First token", "Errors", "Calls", "Tokens", "Files", "Lines", "Time", "Cost")
_BLIND_ERROR = "The candidate failed. The error is hidden until you choose, because it could reveal the model."


def format_candidate_status(candidate: CandidateRun) -> StyledSpan:
    if candidate.pending_approval or candidate.is_active:
        marker, style = STATE_MARKERS["waiting" if candidate.pending_approval else "running"]
    elif candidate.phase == "cancelled":
        marker, style = STATE_MARKERS["cancelled"]
    elif candidate.completed and candidate.check_result and candidate.check_result.needs_review:
        marker, style = STATE_MARKERS["waiting"]
    else:
        marker, style = STATE_MARKERS["done" if candidate.completed and candidate.succeeded is not False else "failed"]
    return f"{marker} {candidate.outcome.removesuffix(' with the original tests')}", style


def mask_blind_error(comparison: Comparison, error_message: str) -> str:
    return _BLIND_ERROR if error_message and comparison.is_blind else error_message


def render_results_rows(comparison: Comparison, selected: CandidateRun, width: int) -> list[ScreenRow]:
    """Render one row per candidate. Columns that do not fit `width` are listed below for the `selected` one."""
    body = [
        _build_row_cells(comparison, candidate, candidate is selected, width) for candidate in comparison.candidates
    ]
    column_widths = {
        title: max(len(title), *(measure_width(line[title]) for line in body)) + 2 for title in RESULT_COLUMNS
    }
    for title in _COLUMN_DROP_ORDER:
        if sum(column_widths.values()) - 2 > width:
            del column_widths[title]
    header = [[(title, "muted")] for title in column_widths]
    right_aligned = [index > 1 for index in range(len(column_widths))]
    rows = render_table(
        header,
        [[line[title] for title in column_widths] for line in body],
        max(width, sum(column_widths.values())),
        right_aligned,
    )
    selected_index = comparison.candidates.index(selected)
    rows[HEADER_ROWS + selected_index] = rows[HEADER_ROWS + selected_index]._replace(fill_style="on_selection")
    dropped_values = [
        f"{title.lower()} {body[selected_index][title][0][0]}" for title in RESULT_COLUMNS if title not in column_widths
    ]
    rows.append(
        ScreenRow(
            tuple(clip_spans(_format_warnings(comparison, selected) or [(" · ".join(dropped_values), "muted")], width))
        )
    )
    if note := describe_baseline(comparison):
        rows.append(ScreenRow(tuple(clip_spans([(note, "warning")], width))))
    return rows


def _build_row_cells(
    comparison: Comparison, candidate: CandidateRun, is_selected: bool, width: int
) -> dict[str, list[StyledSpan]]:
    name = [
        ("▸ " if is_selected else "  ", "accent"),
        (truncate_line(comparison.get_display_name(candidate), max(width // 3, 8)), "bold"),
    ]
    result = [format_candidate_status(candidate)]
    if candidate.changed_tests:
        result.append((" ⚑" if explain_review(candidate) else " ⚑ changed tests", "warning"))
    if candidate is comparison.winner:
        result.append((" ★ kept", "bold accent"))
    elif not (comparison.is_active or comparison.winner) and candidate is comparison.best_candidate:
        result.append((" ★ best", "bold accent"))
    return dict(zip(RESULT_COLUMNS, [name, result, *([(text, "")] for text in format_metrics(candidate))], strict=True))


def _format_warnings(comparison: Comparison, candidate: CandidateRun) -> list[StyledSpan]:
    if candidate.phase == "failed":
        return [(truncate_line(mask_blind_error(comparison, candidate.error_message), 400), "error")]
    if not candidate.changed_tests:
        return []
    if reason := explain_review(candidate):
        return [(f"⚑ {reason} (d)", "warning")]
    check_result = candidate.check_result
    check_note = ""
    if check_result:
        check_note = "; passed with the originals too" if check_result.passed else f"; {check_result.status_text}"
    return [(f"⚑ {format_test_change_warning(candidate)}{check_note}", "warning")]
