"""Formats the transcript sent for summarization, and builds the summary that replaces it."""

from collections.abc import Iterator, Sequence

from workbench.core import events
from workbench.core.messages import AssistantMessage, Message, UserMessage
from workbench.core.text import truncate_middle
from workbench.core.tool_aliases import find_builtin_name
from workbench.tools.tasks import TASKS_TOOL_NAME


def format_transcript(messages: Sequence[Message], max_chars: int) -> str:
    """Format `messages` as a transcript of about `max_chars` characters at most.

    The first message gets up to half, because it is the task or the previous summary, the only record of earlier work.
    """
    first, *rest = messages
    first_entry = truncate_middle(f"USER: {first.text}", max_chars // 2)
    lines = "\n".join(line for message in rest for line in _format_message_lines(message))
    return f"{first_entry}\n{truncate_middle(lines, max_chars - len(first_entry))}"


def build_summary(history_events: Sequence[events.Event], notes: str, max_chars: int) -> str:
    """Combine the model's `notes` with the prompts, changed files and task list from `history_events`.

    Those facts are copied from the events, so they survive even if `notes` omits them.
    """
    prompts = [event.prompt for event in history_events if isinstance(event, events.TurnStarted) and not event.chore]
    steering_messages = [event.text for event in history_events if isinstance(event, events.SteeringMessageSent)]
    paths = {
        diff.path: None for event in history_events if isinstance(event, events.CallFinished) for diff in event.diffs
    }
    replies = (event.message for event in history_events if isinstance(event, events.RequestFinished) and event.message)
    task_lists = [
        call.arguments for reply in replies for call in reply.calls if find_builtin_name(call.name) == TASKS_TOOL_NAME
    ]
    section_chars = max(max_chars // 4, 400)
    sections = {
        "The user's first request": truncate_middle("".join(prompts[:1]), section_chars),
        "Notes": truncate_middle(notes, 2 * section_chars),
        "Files changed": truncate_middle(", ".join(paths), section_chars),
        "Your task list": truncate_middle("".join(task_lists[-1:]), section_chars),
        "What the user added along the way": truncate_middle("\n".join(steering_messages), section_chars),
        "The user's latest request": truncate_middle("".join(prompts[1:][-1:]), 2 * section_chars),
    }
    body = "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)
    return f"The earlier part of this conversation was replaced by this summary, to save room.\n\n{body}"


def _format_message_lines(message: Message) -> Iterator[str]:
    if isinstance(message, UserMessage):
        yield f"USER: {truncate_middle(message.text, 8000)}"
    elif isinstance(message, AssistantMessage):
        if message.text:
            yield f"AGENT: {message.text}"
        yield from (f"CALL: {call.name} {truncate_middle(call.arguments, 400)}" for call in message.calls)
    else:
        yield f"RESULT: {truncate_middle(message.text, 600)}"
