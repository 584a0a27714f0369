"""Renders the findings of a review."""

from workbench.core.events import ReviewFinished
from workbench.core.review import ReviewFinding, Severity
from workbench.core.text import format_count
from workbench.tui.render.markdown_stream import build_markdown_blocks
from workbench.tui.render.styled_text import ContentBlock, StyledSpan, WrappedTextBlock

SEVERITY_STYLES: dict[Severity, str] = {"high": "error", "medium": "warning", "low": "accent"}


def format_finding_message(finding: ReviewFinding) -> list[list[StyledSpan]]:
    """Return the lines of the message of `finding`, with the text between backticks styled as code."""
    return [
        [(text, "code" if index % 2 else "") for index, text in enumerate(line.split("`"))]
        if line.count("`") % 2 == 0
        else [(line, "")]
        for line in finding.message.strip().split("\n")
    ]


def build_review_result_blocks(review: ReviewFinished) -> list[ContentBlock]:
    """Return the transcript blocks for the verdict and the findings of `review`."""
    blocks: list[ContentBlock] = list(build_markdown_blocks(review.summary)) if review.summary.strip() else []
    for number, finding in enumerate(review.findings, 1):
        title = [(finding.severity, f"bold {SEVERITY_STYLES[finding.severity]}"), (f"  {finding.label}", "bold")]
        if finding.line_number and finding.line_text is None:
            title.append(("  not a line of the diff", "muted"))
        blocks.append(
            WrappedTextBlock(title, *format_finding_message(finding), bullet=(f"{number}. ", "muted"), gap=True)
        )
    footer = [("The model reported no findings.", "muted")]
    if review.findings:
        count = format_count(len(review.findings), "finding")
        footer = [("/diff", "accent"), (f" shows the {count} in the diff, to send to the agent.", "muted")]
    return [*blocks, WrappedTextBlock(footer, gap=True)]
