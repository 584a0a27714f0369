"""Content blocks of the Skills tab: the list rows and the detail pane."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.core.formatting import format_compact_number
from workbench.core.text import truncate_middle
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import Skill, SkillState
from workbench.tui.render.markdown_stream import ProseChunk, build_markdown_blocks
from workbench.tui.render.report import KeyValueBlock
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    StyledSpan,
    WrappedTextBlock,
    clip_spans,
    justify_spans,
    measure_width,
)

_STATE_MARKERS = {SkillState.PINNED: ("◆", "accent"), SkillState.AUTO: ("●", "success"), SkillState.OFF: ("○", "muted")}
_MIN_NAME_WIDTH = 8
_HEADER_FIELDS = ("Name", "Description")
_SOFT_BREAK_PATTERN = re.compile(r"(?<=[^\n]{59}[^\s|])\n *(?![ \n]|[-*+] |\d+[.)] |[#>|])")


def format_columns(state: str, source: str, tokens: str, uses: str, style: str = "muted") -> list[StyledSpan]:
    return [(f" {state:<7}", style), (f"{source:<7}{tokens:>7}{uses:>6}", "muted")]


def render_entry_row(
    marker: StyledSpan, name: StyledSpan, note: StyledSpan, columns: Sequence[StyledSpan], width: int
) -> list[ScreenRow]:
    """Render one entry. A long `name` loses its middle, because the parts of one plugin differ only at the end."""
    name_width = max(width - measure_width(columns) - 3, _MIN_NAME_WIDTH)
    left = [(f"{marker[0]} ", marker[1]), (truncate_middle(name[0], name_width, "…"), name[1])]
    return [ScreenRow(tuple(justify_spans([*left, *([(f"  {note[0]}", note[1])] if note[0] else [])], columns, width)))]


@dataclass(eq=False)
class SectionHeading(ContentBlock):
    title: str
    is_first: bool = False
    has_columns: bool = True
    has_use_counts: bool = True

    def render_rows(self, width: int) -> list[ScreenRow]:
        right = (
            format_columns("state", "source", "tokens", "used" if self.has_use_counts else "")
            if self.has_columns
            else []
        )
        return [
            *([] if self.is_first else [BLANK_ROW]),
            ScreenRow(tuple(justify_spans([(self.title, "bold")], right, width))),
        ]


@dataclass(eq=False)
class SkillListEntry(ContentBlock):
    path: Path
    is_selectable = True


@dataclass(eq=False)
class SkillRow(SkillListEntry):
    skill: Skill
    registry: SkillRegistry
    use_count: int = 0
    note: str = ""

    @property
    def cache_key(self) -> Hashable:
        return self.registry.get_state(self.skill.name)

    def render_rows(self, width: int) -> list[ScreenRow]:
        skill, state = self.skill, self.registry.get_state(self.skill.name)
        marker, style = _STATE_MARKERS[state]
        right = format_columns(
            state,
            skill.source,
            format_compact_number(skill.token_count),
            format_compact_number(self.use_count) if self.use_count else "–",
            style,
        )
        name = (skill.name, "muted" if state is SkillState.OFF else "")
        return render_entry_row((marker, style), name, (self.note, "accent"), right, width)


@dataclass(eq=False)
class SkillErrorRow(SkillListEntry):
    """A skill file that failed to load or is shadowed by another skill."""

    marker: StyledSpan
    name: str
    reason: str
    details: dict[str, str] = field(default_factory=dict)

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [ScreenRow(tuple(clip_spans([self.marker, (f" {self.name}  ", ""), (self.reason, "muted")], width)))]


class HorizontalRule(ContentBlock):
    def render_rows(self, width: int) -> list[ScreenRow]:
        return [BLANK_ROW, ScreenRow((("─" * width, "faint"),))]


def format_skill_path(skill: Skill) -> str:
    return "built in" if skill.source == "builtin" else str(skill.path)


def build_skill_details(skill: Skill, details: Mapping[str, str]) -> list[ContentBlock]:
    if skill.source == "builtin":
        details = {**details, "Source": format_skill_path(skill)}
    return build_detail_blocks(details, skill.body)


def build_detail_blocks(details: Mapping[str, str], body: str) -> list[ContentBlock]:
    """Return the description in `details`, a table of its other fields, and the Markdown `body`."""
    table = KeyValueBlock(
        {title: value for title, value in details.items() if title not in _HEADER_FIELDS}, splits_lines=True
    )
    return [
        WrappedTextBlock([(details.get("Description", ""), "")], []),
        table,
        *([HorizontalRule(), *_build_body_blocks(body)] if body else []),
    ]


def _build_body_blocks(text: str) -> Sequence[ContentBlock]:
    """Render the Markdown `text` with hard-wrapped lines joined, so that it reflows to the pane's width."""
    blocks = build_markdown_blocks(text)
    for block in blocks:
        if isinstance(block, ProseChunk) and "```" not in block.text:
            block.text = _SOFT_BREAK_PATTERN.sub(" ", block.text)
    return blocks


def build_error_details(row: SkillErrorRow) -> list[ContentBlock]:
    return [WrappedTextBlock([(row.reason, row.marker[1])], []), KeyValueBlock(row.details)]
