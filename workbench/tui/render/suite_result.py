"""Renders a stored benchmark result as one selectable row."""

from datetime import datetime
from pathlib import PurePath

from workbench.core.text import format_count
from workbench.storage.suites import SuiteResult
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, clip_spans, justify_spans

_MAX_WIDTH = 110


class SuiteResultBlock(ContentBlock):
    is_selectable = True

    def __init__(self, result: SuiteResult) -> None:
        self.result = result

    def render_rows(self, width: int) -> list[ScreenRow]:
        result = self.result
        date = f"{datetime.fromtimestamp(result.updated_at):%d %b %H:%M}" if result.updated_at else "earlier"
        left = [
            (" ", ""),
            *clip_spans([(date, "muted")], 15),
            (PurePath(result.task_file).name, "bold"),
            (f"  {', '.join(result.plan.specs)}", "muted"),
        ]
        return [ScreenRow(tuple(justify_spans(left, [(" ", ""), self._format_status()], min(width, _MAX_WIDTH))))]

    def _format_status(self) -> StyledSpan:
        result = self.result
        if not result.is_complete:
            return f"■ {format_count(result.finished_count, 'run')}, unfinished ", "warning"
        return f"✓ {format_count(result.finished_count, 'run')} ", "success"
