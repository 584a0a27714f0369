"""Builds the Skills tab's list: all skills, search results, or the router's shortlist."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.agent.skill_router import RoutingResult
from workbench.config.setup_items import SetupItem
from workbench.core.text import format_count
from workbench.session.plugins.contents import PluginContents
from workbench.skills.catalog import DuplicateSkill
from workbench.skills.discovery import get_skill_directory
from workbench.skills.ranking import rank_skills
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import Skill, SkillDiagnostic
from workbench.skills.subagents.registry import SubagentCatalog, filter_subagents
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.tabs.skills.blocks import SectionHeading, SkillErrorRow, SkillRow, format_skill_path
from workbench.tui.tabs.skills.toggle_rows import PluginRow, SubagentRow


@dataclass
class SkillListModel:
    """The data behind the skill list. It performs no file I/O if `registry` has already been scanned."""

    registry: SkillRegistry
    use_counts: Mapping[str, int] = field(default_factory=dict)
    load_reasons: Mapping[str, str] = field(default_factory=dict)  # why each loaded skill was loaded, by name
    subagents: SubagentCatalog = field(default_factory=lambda: SubagentCatalog((), {}))
    plugins: Sequence[PluginContents] = ()

    @property
    def summary(self) -> str:
        duplicates, failures = len(self.registry.duplicates), len(self.registry.problems) + len(self.subagents.problems)
        other_counts = {"subagent": len(self.subagents.definitions), "plugin": len(self.plugins)}
        parts = [
            format_count(len(list(self.registry)), "skill"),
            *(format_count(count, noun) for noun, count in other_counts.items() if count),
            format_count(duplicates, "duplicate") if duplicates else "",
            f"✗ {failures:,} failed" if failures else "",
        ]
        return " · ".join(filter(None, parts))

    def build_search_blocks(self, query: str) -> list[ContentBlock]:
        matches = self.registry.search(query)
        error_rows: dict[str, Iterable[SkillErrorRow]] = {
            "Shadowed duplicates": map(_build_duplicate_row, self.registry.duplicates),
            "Failed to load": [
                *map(_build_error_row, self.registry.problems),
                *map(_build_subagent_error_row, self.subagents.problems),
            ],
        }
        blocks: list[ContentBlock] = []
        for title, skills in [
            ("In this conversation", [skill for skill in matches if skill.name in self.load_reasons]),
            ("Available", [skill for skill in matches if skill.name not in self.load_reasons]),
        ]:
            blocks += (
                [SectionHeading(title, not blocks), *self._build_skill_rows(skills, self.load_reasons)]
                if skills
                else []
            )
        for title, toggle_rows in self._build_toggle_rows(query).items():
            blocks += [SectionHeading(title, not blocks, has_use_counts=False), *toggle_rows] if toggle_rows else []
        for title, rows in error_rows.items():
            matching_rows = [row for row in rows if query.casefold() in row.name.casefold()]
            blocks += [SectionHeading(title, not blocks, has_columns=False), *matching_rows] if matching_rows else []
        return blocks or [_build_hint("No skill matches. Esc clears the search.")]

    def build_routing_blocks(self, request: str, routing_result: RoutingResult | str) -> list[ContentBlock]:
        """List the router's shortlist for `request`. `routing_result` is its choice, or a status message."""
        shortlist = rank_skills(request, self.registry.list_routable())
        if not shortlist:
            return [_build_hint("No automatic skill resembles this request.")]
        if isinstance(routing_result, str):
            return [
                SectionHeading("Shortlist", True),
                *self._build_skill_rows(shortlist, {}),
                _build_hint(routing_result, gap=True),
            ]
        rows = self._build_skill_rows(shortlist, dict.fromkeys(routing_result.names, "✓ picked"))
        return [
            SectionHeading("Shortlist", True),
            *rows,
            WrappedTextBlock([("The router picks ", "bold"), (routing_result.summary, "")], gap=True),
        ]

    def _build_toggle_rows(self, query: str) -> dict[str, Sequence[ContentBlock]]:
        definitions = filter_subagents(query, self.subagents.definitions.values())
        return {
            "Subagents": [SubagentRow(each.path, each, self.subagents.is_enabled(each)) for each in definitions],
            "Plugins": [
                PluginRow(contents.plugin.root, contents)
                for contents in self.plugins
                if query.casefold() in f"{contents.plugin.name} {contents.plugin.get_text('description')}".casefold()
            ],
        }

    def _build_skill_rows(self, skills: Iterable[Skill], notes: Mapping[str, str]) -> list[ContentBlock]:
        uses = self.use_counts
        return [
            SkillRow(skill.path, skill, self.registry, uses.get(skill.command_name, 0), notes.get(skill.name, ""))
            for skill in skills
        ]


def _build_hint(text: str, gap: bool = False) -> ContentBlock:
    return WrappedTextBlock([(text, "muted")], gap=gap)


def _build_duplicate_row(pair: DuplicateSkill) -> SkillErrorRow:
    reason = f"{_format_location(pair.active)} wins over {_format_location(pair.shadowed)}"
    details = {"In use": format_skill_path(pair.active), "Not used": format_skill_path(pair.shadowed)}
    return SkillErrorRow(pair.shadowed.path, ("≠", "warning"), pair.shadowed.name, reason, details)


def _format_location(skill: Skill) -> str:
    return "the built-in" if skill.source == "builtin" else "/".join(skill.path.parts[-4:-2])


def _build_subagent_error_row(item: SetupItem) -> SkillErrorRow:
    return SkillErrorRow(item.file, ("✗", "error"), item.name or item.file.name, item.problem, {"File": str(item.file)})


def _build_error_row(problem: SkillDiagnostic) -> SkillErrorRow:
    details = {"File": str(problem.path), "Line": str(problem.line)}
    return SkillErrorRow(problem.path, ("✗", "error"), get_skill_directory(problem.path).name, problem.reason, details)
