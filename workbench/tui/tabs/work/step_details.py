"""Builds the preview of a timeline step."""

import re
from collections.abc import Iterable

from workbench.core.diffs import Hunk
from workbench.core.formatting import format_duration, format_total_cost
from workbench.core.multiline_tokens import MultilineTokenIndex
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.tui.render.command_output import iter_diff_styles, split_terminal_lines
from workbench.tui.render.diff import build_diff_blocks
from workbench.tui.render.hunk import StreamingHunkLayout
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, WrappedTextBlock, build_text_blocks, wrap_spans
from workbench.tui.render.syntax_highlighting import highlight_excerpt, highlight_lines
from workbench.tui.render.transcript_blocks import STATE_MARKERS, format_job_end
from workbench.tui.state.steps import CallStep, RequestStep, TimelineStep, TurnStep
from workbench.tui.tabs.work.image_block import ImageBlock

_NUMBERED_LINE_PATTERN = re.compile(r"(\d+)\|(.*)", re.DOTALL)
_ISOLATION_LABELS = {"trial": "trial in the sandbox", "live": "live in the sandbox", "outside": "outside the sandbox"}


def format_step_title(step: TimelineStep) -> str:
    if isinstance(step, CallStep):
        return f"{step.verb} {step.title}"
    return f"{step.provider}/{step.model}" if isinstance(step, RequestStep) else f"Turn: {step.summary}"


def build_step_details(step: TimelineStep) -> list[ContentBlock]:
    """Return the preview blocks for `step`: its status, followed by its metrics, output or diffs."""
    if isinstance(step, RequestStep):
        return [_build_status_block(step), *_build_request_blocks(step)]
    if isinstance(step, TurnStep):
        usage = sum((meter.usage for meter in step.request_metrics), TokenUsage())
        details = [
            ("requests", str(len(step.request_metrics))),
            *_iter_usage_fields(usage),
            ("cost", format_total_cost(step.request_metrics)),
        ]
        return [
            _build_status_block(step),
            _build_fields_block(details),
            WrappedTextBlock([]),
            *build_diff_blocks(step.diffs),
        ]
    assert isinstance(step, CallStep)
    return [_build_status_block(step), *map(ImageBlock, step.images), *_build_call_blocks(step)]


def _build_status_block(step: TimelineStep) -> ContentBlock:
    marker, style = STATE_MARKERS[step.state]
    details = [
        format_duration(step.worked_s) if step.is_finished and step.worked_s else "",
        f"{format_duration(step.waited_s)} waiting for you" if step.waited_s else "",
    ]
    if isinstance(step, CallStep) and step.isolation:
        details.append(_ISOLATION_LABELS[step.isolation])
        if step.job_end:
            details.append(f"job {step.job_end.job_id} {format_job_end(step.job_end)}")
    return WrappedTextBlock(
        [(f"{marker} {step.state}", style), ("".join(f" · {detail}" for detail in details if detail), "muted")]
    )


def _build_request_blocks(step: RequestStep) -> list[ContentBlock]:
    blocks: list[ContentBlock] = [_build_fields_block(_iter_request_metrics(step.meter))] if step.meter else []
    if step.note:
        blocks.append(WrappedTextBlock([(step.note, "error" if step.state == "failed" else "")], gap=True))
    return blocks


def _iter_request_metrics(metrics: RequestMetrics) -> Iterable[tuple[str, str]]:
    yield from _iter_usage_fields(metrics.usage)
    if metrics.first_token_s is not None:
        yield "first token", format_duration(metrics.first_token_s)
        if (generation_s := metrics.seconds - metrics.first_token_s) > 0.05:
            yield "speed", f"{metrics.usage.output_tokens / generation_s:,.0f} tokens a second"
    yield (
        "cost",
        (format_total_cost([metrics]).removeprefix("cost ") or "-")
        + (" (tokens estimated)" if metrics.estimated else ""),
    )


def _iter_usage_fields(usage: TokenUsage) -> Iterable[tuple[str, str]]:
    def format_tokens(total: int, **parts: int) -> str:
        return f"{total:,} tokens" + "".join(f", {count:,} {name}" for name, count in parts.items() if count)

    yield "input", format_tokens(usage.input_tokens, cached=usage.cache_read_tokens, stored=usage.cache_write_tokens)
    yield "output", format_tokens(usage.output_tokens, reasoning=usage.reasoning_tokens)


def _build_fields_block(details: Iterable[tuple[str, str]]) -> ContentBlock:
    return WrappedTextBlock(*([(f"{name:<13}", "muted"), (value, "")] for name, value in details), gap=True)


def _build_call_blocks(step: CallStep) -> list[ContentBlock]:
    if step.verb in ("edit", "write") and step.state != "failed":
        return list(build_diff_blocks(step.diffs)) or _build_partial_edit_blocks(step)
    lines = split_terminal_lines(step.output)
    if step.verb == "read" and step.state == "done":
        path = str(step.partial_arguments.get("path"))
        tokens = MultilineTokenIndex(path, [f"{line}\n" for line in lines])
        return [
            NumberedLinesBlock(path, lines[start : start + 50], tokens.get_open_delimiter(start))
            for start in range(0, len(lines), 50)
        ]
    blocks = build_text_blocks([[span] for span in zip(lines, iter_diff_styles(lines), strict=True)])
    if step.verb == "run":
        command = highlight_lines((step.summary or step.title).split("\n"), "bash")
        blocks.insert(0, WrappedTextBlock(*command, bullet=("$ ", "accent")))
    return [*blocks, WrappedTextBlock([]), *build_diff_blocks(step.diffs)] if step.diffs else blocks


def _build_partial_edit_blocks(step: CallStep) -> list[ContentBlock]:
    """Return a diff of `step`'s arguments as streamed so far. It has no line numbers, since the file is not read."""
    arguments = step.partial_arguments
    sides = ("-", arguments.get("old_text")), ("+", arguments.get("new_text") or arguments.get("content"))
    lines = [f"{sign}{line}\n" for sign, text in sides if text for line in str(text).removesuffix("\n").split("\n")]
    layout = StreamingHunkLayout(str(arguments.get("path")), Hunk(1, 1, tuple(lines)), has_line_numbers=False)
    return list(layout.build_segments())


class NumberedLinesBlock(ContentBlock):
    """Lines of the file `path` in the read tool's `NUMBER|text` format, with syntax highlighting."""

    def __init__(self, path: str, lines: list[str], open_delimiter: str) -> None:
        self._open_delimiter = open_delimiter
        self._path = path
        self._lines = lines

    def render_rows(self, width: int) -> list[ScreenRow]:
        parts = [
            match.groups() if (match := _NUMBERED_LINE_PATTERN.fullmatch(line)) else ("", line) for line in self._lines
        ]
        highlighted_lines = highlight_excerpt([text for _, text in parts], self._path, self._open_delimiter)
        return [
            row
            for (number, text), spans in zip(parts, highlighted_lines, strict=True)
            for row in wrap_spans(
                spans if number else [(text, "muted")], width, [(f"{number:>4} ", "muted")], is_code=True
            )
        ]
