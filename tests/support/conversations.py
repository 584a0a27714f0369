"""Factories for conversation events and saved conversations, which need no model."""

from workbench.core import events
from workbench.core.diffs import FileDiff, Hunk
from workbench.core.messages import AssistantMessage, TextPart, ToolCall
from workbench.core.text import generate_id
from workbench.core.usage import RequestMetrics, TokenUsage

METRICS = RequestMetrics("claude", "sonnet", TokenUsage(1200, output_tokens=80), 0.25, seconds=1.5)
DIFF = FileDiff("cart.py", "modified", (Hunk(1, 1, (" def total():\n", "-    return 1\n", "+    return 2\n")),), 1, 1)


def make_reply(*parts):
    id = generate_id()
    finished = events.RequestFinished(id, "end_turn", METRICS, AssistantMessage(parts, "claude/sonnet"))
    return [events.RequestStarted(id, "claude", "sonnet"), finished]


def make_edit_events(result="Edited cart.py.", diff=DIFF, **fields):
    id = generate_id()
    return [
        *make_reply(ToolCall(id, "edit_file", '{"path": "cart.py"}')),
        events.CallProposed(id, "edit_file", diff.path),
        events.CallStarted(id),
        events.CallFinished(id, "applied", result, (diff,), **fields),
    ]


def make_turn_events(prompt, answer="Done.", *steps):
    return [
        events.TurnStarted(generate_id(), prompt),
        *steps,
        *make_reply(TextPart(answer)),
        events.TurnFinished("end_turn"),
    ]


def save_conversation(store, root, *turns):
    """Save `turns`, each a list of events, as one conversation in `store`. Return its id."""
    log = store.create_log(root)
    for event in (event for turn in turns for event in turn):
        log.append(event)
    log.close()
    return log.id
