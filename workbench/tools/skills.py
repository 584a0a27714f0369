"""The tools with which the model lists and loads skills."""

import threading
from collections.abc import Callable

from workbench.core.actions import ReadAction
from workbench.core.errors import ToolError
from workbench.core.hints import join_text, mark_hint
from workbench.core.text import format_count, truncate_line
from workbench.core.tool import Tool
from workbench.skills.messages import render_skill
from workbench.skills.ranking import rank_skills
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import Skill, SkillError
from workbench.skills.subagents.registry import SubagentRegistry

MAX_LISTED_SKILLS = 40
MAX_LISTED_SUBAGENTS = 20

_MAX_DESCRIPTION_CHARS = 200


def create_skill_tools(
    registry: SkillRegistry, is_loaded: Callable[[str], bool], subagents: SubagentRegistry | None = None
) -> list[Tool]:
    """Return `list_skills` and `load_skill`. `is_loaded(name)` tells whether a skill is in the conversation.

    `list_skills` also searches `subagents`, which spares each request the schema of another tool.
    """
    # `pending_names` has the skills loaded by concurrent calls, whose results are not yet in the history.
    lock, pending_names = threading.Lock(), set[str]()

    def list_skills(query: str = "") -> ReadAction:
        """List skills: instructions for particular jobs."""
        return ReadAction(
            truncate_line(query, 80),
            lambda _: _format_skill_list(registry, query) + _format_subagent_list(subagents, query),
        )

    def load_skill(name: str, arguments: str = "") -> ReadAction:
        """Get a listed skill's instructions."""
        pending_names.clear()  # Safe, because calls are prepared only while no call is running.
        return ReadAction(truncate_line(name, 80), lambda _: render_new_skills(name, arguments))

    def render_new_skills(name: str, arguments: str) -> str:
        with lock:
            required_skills = _resolve_loadable_skills(registry, name)
            text = render_skill(
                registry, name, lambda skill_name: skill_name in pending_names or is_loaded(skill_name), arguments
            )
            pending_names.update(skill.name for skill in required_skills)
            return text

    return [
        Tool.from_callable(list_skills),
        Tool.from_callable(load_skill).replace_traits(hidden_parameters=("arguments",)),
    ]


def _resolve_loadable_skills(registry: SkillRegistry, name: str) -> list[Skill]:
    """Return the dependencies of skill `name`, then the skill. Raise `ToolError` if the model may not load it."""
    try:
        *_, skill = required_skills = registry.resolve_dependencies(name)
    except SkillError as error:
        raise ToolError(str(error)) from None
    if not registry.is_visible_to_model(skill):
        reason = "is turned off" if skill.model_invocable else "can be started only by the user"
        raise ToolError(f"The skill {skill.name} {reason}." + mark_hint(" Go on without it."))
    return required_skills


def _format_subagent_list(registry: SubagentRegistry | None, query: str) -> str:
    if not (matches := registry.search(query) if registry else []):
        return ""
    listed = matches[:MAX_LISTED_SUBAGENTS]
    lines = (f"{match.name}: {truncate_line(match.description, _MAX_DESCRIPTION_CHARS)}" for match in listed)
    return "\n".join([f"\n\nSubagents for delegate ({len(listed)} of {len(matches):,}):", *lines])


def _format_skill_list(registry: SkillRegistry, query: str) -> str:
    # `query` may be a name, which `search` matches best, or a sentence, which `rank_skills` matches best.
    matches = {
        skill.name: skill for skill in (*registry.search(query), *rank_skills(query, registry, MAX_LISTED_SKILLS))
    }
    visible_skills = [skill for skill in matches.values() if registry.is_visible_to_model(skill)]
    lines = [
        f"{skill.name}: {truncate_line(skill.description, _MAX_DESCRIPTION_CHARS)}"
        for skill in visible_skills[:MAX_LISTED_SKILLS]
    ]
    if omitted := visible_skills[MAX_LISTED_SKILLS:]:
        lines.append(
            f"[{format_count(len(omitted), 'more skill')} not shown." + mark_hint(" Narrow the list with query.") + "]"
        )
    return join_text(lines, "\n") or (
        "No skill matches." + mark_hint(" Try without a query.") if query else "There are no skills."
    )
