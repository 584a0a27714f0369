"""Adds each skill to a conversation once, as a message, so that the prompt cache stays valid."""

import re
from collections.abc import Iterable, Sequence

from workbench.agent.observer import TurnObserver
from workbench.agent.skill_router import LocalSkillRouter, SkillRouter
from workbench.agent.turn import AgentTurn
from workbench.core.events import ContextAdded, Notice
from workbench.core.messages import UserMessage
from workbench.core.text import sanitize_text, truncate_line
from workbench.skills.messages import compute_skill_checksum, find_loaded_skills, render_skill, render_unload_message
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import SkillError, normalize_name

_SLASH_COMMAND_PATTERN = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)
_SUGGESTION_HEADING = "If one of these skills clearly applies, call load_skill along with your first calls:"
_MAX_DESCRIPTION_CHARS = 200


class SkillInjector(TurnObserver):
    """Loads and unloads skills during one turn. The constructor does no I/O."""

    def __init__(
        self, registry: SkillRegistry, router: SkillRouter | LocalSkillRouter | None, requested: Sequence[str] = ()
    ) -> None:
        self._registry = registry
        self._router = router
        self._requested = requested
        self._disabled_names: set[str] = set()

    def before_turn(self, turn: AgentTurn) -> None:
        edited_names = self._find_edited_skills(turn)
        _unload_skills(turn, edited_names, "edited")
        is_slash_command = self._inject_slash_command(
            turn
        )  # first, or a skill that is also pinned would miss its arguments
        self._inject_skills(turn, self._requested, "requested")
        self._inject_skills(turn, [skill.name for skill in self._registry.list_pinned()], "pinned")
        self._inject_skills(turn, edited_names, "new version")
        if self._router and not is_slash_command:
            self._route_prompt(turn, self._router)

    def before_request(self, turn: AgentTurn) -> None:
        """Unload newly disabled skills, scanning the history only if there are any."""
        if (disabled_names := self._registry.get_disabled_names()) != self._disabled_names:
            self._disabled_names = disabled_names
            loaded = find_loaded_skills(turn.history.messages)
            _unload_skills(turn, [name for name in loaded if normalize_name(name) in disabled_names], "turned off")

    def _find_edited_skills(self, turn: AgentTurn) -> list[str]:
        loaded = find_loaded_skills(turn.history.messages).items()
        return [
            name
            for name, loaded_skill in loaded
            if (skill := self._registry.get(name)) and compute_skill_checksum(skill) != loaded_skill.checksum
        ]

    def _route_prompt(self, turn: AgentTurn, router: SkillRouter | LocalSkillRouter) -> None:
        """Load the skills that `router` selects before the first request, and suggest each other match once."""
        loaded = find_loaded_skills(turn.history.messages)
        candidates = [skill for skill in self._registry.list_routable() if skill.name not in loaded]
        result = router.route(turn.prompt, candidates, turn.emit, turn.cancel, turn.spending_guard)
        self._inject_skills(turn, result.names, "routed")
        new_lines = [
            f"- {skill.name}: {truncate_line(skill.description, _MAX_DESCRIPTION_CHARS)}"
            for skill in candidates
            if skill.name in result.suggested_names and not _is_suggested(turn, skill.name)
        ]
        if new_lines:
            text = sanitize_text("\n".join([_SUGGESTION_HEADING, *new_lines]))
            turn.emit(ContextAdded("Suggested skills", text, is_hint=True))

    def _inject_slash_command(self, turn: AgentTurn) -> bool:
        match = _SLASH_COMMAND_PATTERN.fullmatch(turn.prompt)
        if not (match and (skill := self._registry.get(match[1])) and skill in self._registry.list_user_invocable()):
            return False
        self._emit_skill(turn, skill.name, "typed", match[2])
        return True

    def _inject_skills(self, turn: AgentTurn, names: Iterable[str], reason: str) -> None:
        disabled_names = self._registry.get_disabled_names()
        for name in names:
            try:
                skill = self._registry[name]
                if skill.command_name not in disabled_names and skill.name not in find_loaded_skills(
                    turn.history.messages
                ):
                    self._emit_skill(turn, skill.name, reason)
            except SkillError as error:  # it was deleted or broken after it was chosen
                turn.emit(Notice(str(error), "warning"))

    def _emit_skill(self, turn: AgentTurn, name: str, reason: str, arguments: str = "") -> None:
        text = render_skill(
            self._registry, name, find_loaded_skills(turn.history.messages).__contains__, arguments, reason
        )
        turn.emit(ContextAdded(f"Skill {name}", text, reason))


def _is_suggested(turn: AgentTurn, name: str) -> bool:
    texts = (message.text for message in turn.history.messages if isinstance(message, UserMessage))
    return any(text.startswith(_SUGGESTION_HEADING) and f"\n- {name}: " in text for text in texts)


def _unload_skills(turn: AgentTurn, names: Sequence[str], reason: str) -> None:
    if names:
        turn.emit(ContextAdded(f"Skill {', '.join(names)}", render_unload_message(names, reason), reason))
