"""Replaces old tool results with placeholders, and provides the tool that returns the originals."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from workbench.core.actions import ActionResult, ReadAction
from workbench.core.errors import ToolError
from workbench.core.events import OutputMasked
from workbench.core.hints import mark_hint
from workbench.core.messages import AssistantMessage, Message, MessagePart, ReasoningPart, ToolResult
from workbench.core.text import format_count, truncate_line
from workbench.core.tool import Tool

# Starts the instructions that follow a tool's own output. Masking keeps them.
DIRECTORY_INSTRUCTIONS_HEADING = "For the files in this directory, also follow:\n"


def mask_messages(messages: Sequence[Message], masking: OutputMasked) -> Iterator[Message]:
    """Yield `messages` with the results that `masking` names replaced, and without the reasoning that it drops."""
    call_ids, drops_reasoning = set(masking.call_ids), False
    for message in messages:
        if isinstance(message, ToolResult) and message.call_id in call_ids:
            drops_reasoning = masking.drops_reasoning
            yield mask_result(message)
        elif drops_reasoning and isinstance(message, AssistantMessage):
            yield replace(message, parts=tuple(part for part in message.parts if not _is_reasoning(part)))
        else:
            yield message


def is_masked(result: ToolResult) -> bool:
    return result.text.startswith("[") and result.text.partition("\n")[0].endswith(_format_recall_call(result) + "]")


def mask_result(result: ToolResult) -> ToolResult:
    output, heading, instructions = result.text.partition(DIRECTORY_INSTRUCTIONS_HEADING)
    size = format_count(len(result.images), "image") if result.images else format_count(output.count("\n") + 1, "line")
    placeholder = f"[{size} masked; {_format_recall_call(result)}]"
    return replace(result, text=f"{placeholder}\n{heading}{instructions}".rstrip(), images=())


def create_recall_tool(originals: Mapping[str, ToolResult]) -> Tool:
    """Return the tool that looks up a result in `originals` by call ID."""

    def recall_output(id: str) -> ReadAction:
        """Get masked tool output back exactly as it was. Nothing runs again, so a file may have changed since."""
        if not (original := originals.get(id)):
            advice = mark_hint(" Copy the id from its placeholder.")
            raise ToolError(f"No masked output has the id {truncate_line(id, 80)!r}." + advice)
        summary = truncate_line(original.text, 60)
        return ReadAction(summary, lambda _: ActionResult(original.text, images=original.images))

    return Tool.from_callable(recall_output)


def _format_recall_call(result: ToolResult) -> str:
    return f'recall_output(id="{result.call_id}")'


def _is_reasoning(part: MessagePart) -> bool:
    return isinstance(part, ReasoningPart) or part.extra.get("block", {}).get("type") == "redacted_thinking"
