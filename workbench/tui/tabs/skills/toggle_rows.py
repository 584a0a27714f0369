"""The Skills tab's rows for subagents and plugins, which are either on or off."""

from dataclasses import dataclass
from pathlib import Path

from workbench.config.consent import Consent
from workbench.core.formatting import format_compact_number
from workbench.session.plugins.contents import PluginContents, describe_plugin, format_plugin_state
from workbench.session.subagents.description import describe_subagent
from workbench.skills.subagents.definition import SubagentDefinition
from workbench.tui.render.styled_text import ContentBlock, ScreenRow
from workbench.tui.tabs.skills.blocks import SkillListEntry, build_detail_blocks, format_columns, render_entry_row

_STATE_MARKERS = {"on": ("●", "success"), "off": ("○", "muted"), "failed": ("✗", "error")}
_ORIGIN_LABELS = {"omd-tui": "added", "Claude Code": "claude", "Codex": "codex"}


@dataclass(eq=False)
class SubagentRow(SkillListEntry):
    definition: SubagentDefinition
    is_enabled: bool

    @property
    def name(self) -> str:
        return self.definition.name

    def render_rows(self, width: int) -> list[ScreenRow]:
        state = "on" if self.is_enabled else "off"
        return _render_row(self.name, "", state, self.definition.source, self.definition.token_count, width)

    def build_details(self, root: Path) -> list[ContentBlock]:
        return build_detail_blocks(describe_subagent(self.definition, Consent(root)), self.definition.prompt)


@dataclass(eq=False)
class PluginRow(SkillListEntry):
    contents: PluginContents

    @property
    def name(self) -> str:
        return self.contents.plugin.name

    def render_rows(self, width: int) -> list[ScreenRow]:
        plugin, note = self.contents.plugin, "runs programs" if self.contents.programs else ""
        origin = _ORIGIN_LABELS[plugin.origin]
        return _render_row(self.name, note, format_plugin_state(plugin), origin, self.contents.token_count, width)

    def build_details(self, root: Path) -> list[ContentBlock]:
        return build_detail_blocks(describe_plugin(self.contents, Consent(root)), "")


def _render_row(name: str, note: str, state: str, source: str, token_count: int, width: int) -> list[ScreenRow]:
    marker, style = _STATE_MARKERS[state]
    columns = format_columns(state, source, format_compact_number(token_count), "", style)
    return render_entry_row(
        (marker, style), (name, "" if state == "on" else "muted"), (note, "warning"), columns, width
    )
