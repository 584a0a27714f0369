"""Tells the main agent which subagents exist, within a fixed size, and gives a subagent its skills."""

from collections.abc import Iterable, Sequence

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core.events import ContextAdded, Notice
from workbench.core.messages import UserMessage
from workbench.core.text import sanitize_text, truncate_line
from workbench.skills.messages import find_loaded_skills, render_skill
from workbench.skills.registry import SkillRegistry
from workbench.skills.subagents.definition import SubagentDefinition
from workbench.skills.subagents.registry import SubagentRegistry

MAX_LIST_BYTES = 2000
MAX_SUGGESTED_SUBAGENTS = 4

_HEADING = "Subagents for the `agent` argument of delegate"
_SUGGESTION_WIDTH = 120
_DESCRIPTION_WIDTHS = (400, 200, 100, 40)  # the first at which every subagent fits is used


class SubagentAnnouncer(TurnObserver):
    """Lists every subagent once. If they exceed `MAX_LIST_BYTES`, it lists those that match each prompt instead."""

    def __init__(self, registry: SubagentRegistry) -> None:
        self._registry = registry

    def on_message(self, turn: AgentTurn, text: str) -> None:
        if not (definitions := self._registry.list_enabled()):
            return
        sent_lists = [
            message.text
            for message in turn.history.messages
            if isinstance(message, UserMessage) and message.text.startswith(_HEADING)
        ]
        heading, lines = f"{_HEADING}:", _format_complete_list(definitions)
        if not lines:
            heading = f"{_HEADING}, out of {len(definitions):,} that list_skills(query) searches:"
            lines = self._format_partial_list(definitions, text)
        sent_text = "\n".join(sent_lists)
        new_lines = [line for line in lines if line[: line.index(": ") + 2] not in sent_text]
        if new_lines or not sent_lists:
            turn.emit(ContextAdded("Subagents", "\n".join([heading, *new_lines]), is_hint=True))

    def _format_partial_list(self, definitions: Sequence[SubagentDefinition], prompt: str) -> list[str]:
        """Return lines for the best matches of `prompt`, then for the project's own subagents while they fit."""
        matches = self._registry.rank(prompt)[:MAX_SUGGESTED_SUBAGENTS]
        candidates = [*matches, *(definition for definition in definitions if definition.source == "project")]
        return _format_lines({definition.name: definition for definition in candidates}.values(), _SUGGESTION_WIDTH)


class SubagentSkillLoader(TurnObserver):
    """Adds the skills that `definition` lists to the start of its turn."""

    def __init__(self, skills: SkillRegistry, definition: SubagentDefinition) -> None:
        self._skills, self._definition = skills, definition

    def before_turn(self, turn: AgentTurn) -> None:
        plugin_name = self._definition.name.partition(":")[0]
        for name in self._definition.skills:
            skill = self._skills.get(f"{plugin_name}:{name}") or self._skills.get(name)
            if skill and self._skills.is_visible_to_model(skill):
                is_loaded = find_loaded_skills(turn.history.messages).__contains__
                turn.emit(
                    ContextAdded(f"Skill {name}", render_skill(self._skills, skill.name, is_loaded, "", "requested"))
                )
            else:
                message = (
                    f"The subagent {self._definition.name} runs without the skill {name}, which is missing or off."
                )
                turn.emit(Notice(message, "warning"))


def _format_complete_list(definitions: Sequence[SubagentDefinition]) -> list[str]:
    """Return a line for each of `definitions`, or no line if they do not fit."""
    attempts = (_format_lines(definitions, width) for width in _DESCRIPTION_WIDTHS)
    return next((lines for lines in attempts if len(lines) == len(definitions)), [])


def _format_lines(definitions: Iterable[SubagentDefinition], width: int) -> list[str]:
    """Return lines for the first `definitions` that fit in `MAX_LIST_BYTES`, with descriptions cut to `width`."""
    lines, size_bytes = [], 0
    for definition in definitions:
        line = sanitize_text(f"- {definition.name}: {truncate_line(definition.description, width)}")
        if (size_bytes := size_bytes + len(line.encode())) > MAX_LIST_BYTES:
            break
        lines.append(line)
    return lines
