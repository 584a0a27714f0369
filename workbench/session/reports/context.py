"""Estimates how the context window's tokens are divided among its parts."""

from collections.abc import Collection, Sequence

from workbench.agent.system_prompt import CHAT_PROMPT
from workbench.core.events import ContextAdded
from workbench.core.messages import AssistantMessage, Message, ToolResult
from workbench.core.request import ModelRequest, ToolSpec
from workbench.core.usage import RequestMetrics
from workbench.providers.pricing.token_estimate import estimate_prompt_tokens
from workbench.session.session import Session
from workbench.skills.messages import SKILLS_TAG_PREFIX


def estimate_session_context(session: Session, metrics: RequestMetrics | None) -> dict[str, int]:
    """Return the breakdown of the context of `session`, whose latest request has `metrics`."""
    history = session.conversation.history
    request = session.build_base_request() if session.is_agent else ModelRequest(CHAT_PROMPT, ())
    reported_tokens = metrics.usage.input_tokens + metrics.usage.output_tokens if metrics else 0
    contexts = (event for event in list(history.events) if isinstance(event, ContextAdded))
    instructions = {event.text for event in contexts if event.lasting}
    return estimate_context_breakdown(
        request.system, request.tools, list(history.messages), reported_tokens, instructions
    )


def estimate_context_breakdown(
    system_prompt: str,
    tools: Sequence[ToolSpec],
    messages: Sequence[Message],
    reported_tokens: int,
    instructions: Collection[str] = (),
) -> dict[str, int]:
    """Return estimated token counts by part, scaled to sum to `reported_tokens` unless that is 0.

    Providers report only the total. `instructions` are the texts of the messages that count as instructions.
    """
    messages_by_kind: dict[str, list[Message]] = {"instructions": [], "skills": [], "messages": [], "tool output": []}
    for message in messages:
        messages_by_kind["instructions" if message.text in instructions else _classify_message(message)].append(message)
    parts = {
        "system prompt": estimate_prompt_tokens(ModelRequest(system_prompt, ())),
        "tools": estimate_prompt_tokens(ModelRequest("", (), tools)),
    }
    parts |= {name: estimate_prompt_tokens(ModelRequest("", group)) for name, group in messages_by_kind.items()}
    if not reported_tokens:
        return parts
    scale = reported_tokens / (sum(parts.values()) or 1)
    parts = {name: round(size * scale) for name, size in parts.items()}
    parts[max(parts, key=parts.__getitem__)] += reported_tokens - sum(parts.values())
    return parts


def _classify_message(message: Message) -> str:
    if not isinstance(message, AssistantMessage) and message.text.startswith(SKILLS_TAG_PREFIX):
        return "skills"
    return "tool output" if isinstance(message, ToolResult) else "messages"
