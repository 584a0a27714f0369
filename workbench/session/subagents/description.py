"""Describes a subagent's definition for the Skills tab."""

from workbench.config.consent import Consent
from workbench.core.text import format_count
from workbench.skills.subagents.definition import SubagentDefinition


def describe_subagent(definition: SubagentDefinition, consent: Consent) -> dict[str, str]:
    """Return the details of `definition` by field title. The values are not escaped for a terminal."""

    def mark_waiting(value: str, is_allowed: bool) -> str:
        return value if is_allowed else f"{value} (waiting for `omd-tui trust`)"

    fields = {
        "Description": " ".join(definition.description.split()),
        "Model": mark_waiting(definition.model or "the conversation's", consent.allows(definition.provider_item)),
        "Effort": definition.effort,
        "Mode": mark_waiting(definition.mode or "", consent.allows(definition.mode_item)),
        "Tools": "all" if definition.tools is None else ", ".join(definition.tools) or "none",
        "Without": ", ".join(definition.disallowed_tools),
        "Skills": ", ".join(definition.skills),
        "Hooks": ", ".join(definition.hooks),
        "Memory": definition.memory and f"{definition.memory}, read-only",
        "Turn limit": definition.max_turns,
        "Runs": ", ".join(
            ["in the background"] * definition.is_background + ["in a worktree"] * definition.uses_worktree
        ),
        "Size": f"about {format_count(definition.token_count, 'token')}",
        "Source": f"{definition.source}, {definition.path}",
        "Problems": "\n".join(f"{key}: {reason}" for key, reason in definition.problems),
    }
    return {title: str(value) for title, value in fields.items() if value}
