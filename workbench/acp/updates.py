"""Translates events into ACP session updates."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acp import schema

from workbench.core import events
from workbench.core.diffs import FileDiff
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import format_retry
from workbench.core.messages import AssistantMessage, Json, ToolCall
from workbench.core.redaction import mask_credentials
from workbench.core.text import format_code_block, replace_lone_surrogates, truncate_line
from workbench.core.tool_aliases import find_builtin_name
from workbench.session.run_result import parse_call_arguments
from workbench.tools.tasks import TASKS_TOOL_NAME

_MAX_OUTPUT_CHARS = 4000  # each update resends the end of the output
_TOOL_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(["read_fragment", "read_lines", "read_output"], "read"),
    **dict.fromkeys(["edit_file", "write_file", "insert_lines", "delete_lines"], "edit"),
    **dict.fromkeys(["apply_patch", "edit_notebook"], "edit"),
    **dict.fromkeys(["find_files", "search_text"], "search"),
    **dict.fromkeys([TASKS_TOOL_NAME, "delegate"], "think"),
    "run_command": "execute",
    **dict.fromkeys(["http_request", "web_search"], "fetch"),
}
_TASK_STATES: dict[str, schema.PlanEntryStatus] = {"done": "completed", "doing": "in_progress", "todo": "pending"}


class UpdateTranslator:
    """Translates a conversation's events. With `is_replay`, it also emits user messages and complete replies.

    Stored events include no deltas, and the editor has not yet seen the stored prompts.
    """

    def __init__(self, root: Path, is_replay: bool = False) -> None:
        self._root, self._is_replay = root, is_replay
        self._active_calls: dict[str, tuple[str, Json]] = {}  # each unfinished call's name and arguments
        self._outputs: dict[str, str] = {}

    def translate_event(self, event: events.Event) -> Iterator[Any]:
        match event:
            case events.TurnStarted(prompt=text) | events.SteeringMessageSent(text=text) if self._is_replay:
                yield schema.UserMessageChunk(content=_build_text_block(text))
            case events.TextDelta():
                yield schema.AgentMessageChunk(content=_build_text_block(event.text))
            case events.ReasoningDelta():
                yield schema.AgentThoughtChunk(content=_build_text_block(event.text))
            case events.RequestFinished() if event.message and event.purpose == AGENT_PURPOSE:
                yield from self._translate_reply(event, event.message)
            case events.CallProposed() | events.CallStarted() | events.CallOutput() | events.CallFinished():
                yield from self._translate_call_event(build_call_key(event, event.call_id), event)
            case events.Retrying() if not self._is_replay:
                yield _build_notice_chunk(format_retry(event, event.delay_s))
            case events.Notice():
                yield _build_notice_chunk(event.text)
            case events.TurnFinished() if event.error and (self._is_replay or event.reason != "error"):
                yield _build_notice_chunk(event.error)

    def _translate_reply(self, event: events.Event, message: AssistantMessage) -> Iterator[Any]:
        if self._is_replay and not event.parent:
            if message.reasoning:
                yield schema.AgentThoughtChunk(content=_build_text_block(message.reasoning))
            if message.text:
                yield schema.AgentMessageChunk(content=_build_text_block(message.text))
        for call in message.calls:
            yield self._start_tool_call(build_call_key(event, call.id), call)

    def _start_tool_call(self, key: str, call: ToolCall) -> schema.ToolCallStart:
        raw_input = parse_call_arguments(ToolCall(call.id, call.name, mask_credentials(call.arguments)))
        arguments = raw_input if isinstance(raw_input, dict) else {}
        self._active_calls[key] = call.name, arguments
        kind = _TOOL_KINDS.get(find_builtin_name(call.name) or call.name, "other")
        locations = self._extract_locations(arguments) if kind in ("read", "edit", "search") else None
        return schema.ToolCallStart(
            tool_call_id=key, title=call.name, kind=kind, status="pending", locations=locations, raw_input=raw_input
        )

    def _extract_locations(self, arguments: Json) -> list[schema.ToolCallLocation]:
        if not isinstance(path := arguments.get("path"), str):
            return []
        lines = (arguments.get(name) for name in ("line", "start", "offset"))
        line = next((line for line in lines if type(line) is int and 0 < line < 2**32), None)
        return [schema.ToolCallLocation(path=replace_lone_surrogates(str(self._root / path)), line=line)]

    def _translate_call_event(self, key: str, event: events.Event) -> Iterator[Any]:
        if key not in self._active_calls:  # a shell command that the user ran in the terminal UI
            yield self._start_tool_call(
                key, ToolCall(key, event.name if isinstance(event, events.CallProposed) else "call", "")
            )
        match event:
            case events.CallProposed():
                arguments = json.loads(event.arguments) if event.arguments else self._active_calls[key][1]
                self._active_calls[key] = event.name, arguments
                yield schema.ToolCallProgress(
                    tool_call_id=key, title=truncate_line(mask_credentials(f"{event.name} {event.summary}"), 200)
                )
            case events.CallStarted():
                yield schema.ToolCallProgress(tool_call_id=key, status="in_progress")
            case events.CallOutput():
                self._outputs[key] = (self._outputs.get(key, "") + event.text)[-_MAX_OUTPUT_CHARS:]
                yield schema.ToolCallProgress(tool_call_id=key, content=build_text_content(self._outputs[key]))
            case events.CallFinished():
                yield from self._finish_tool_call(key, event)

    def _finish_tool_call(self, key: str, event: events.CallFinished) -> Iterator[Any]:
        name, arguments = self._active_calls.pop(key)
        self._outputs.pop(key, None)
        content = [*build_text_content(event.display_text), *iter_diff_content(event.diffs, self._root)]
        yield schema.ToolCallProgress(
            tool_call_id=key, status="failed" if event.is_error else "completed", content=content
        )
        if name == TASKS_TOOL_NAME and not event.is_error:
            tasks = ((task, state) for field, state in _TASK_STATES.items() for task in arguments.get(field) or ())
            entries = [
                schema.PlanEntry(content=replace_lone_surrogates(task), priority="medium", status=state)
                for task, state in tasks
            ]
            yield schema.AgentPlanUpdate(entries=entries)


def build_call_key(event: events.Event, call_id: str) -> str:
    """Return a session-wide id for `call_id`. A subagent's call ids are unique only within that subagent."""
    return f"{event.parent}/{call_id}" if event.parent else call_id


def build_text_content(text: str) -> list[Any]:
    """Wrap `text` in a code block, because editors render tool call content as Markdown."""
    return [schema.ContentToolCallContent(content=_build_text_block(format_code_block(text)))] if text else []


def iter_diff_content(diffs: Iterable[FileDiff], root: Path) -> Iterator[Any]:
    for diff in diffs:
        if not diff.hunks:
            yield from build_text_content(f"{diff.path}: {diff.note or diff.status}")
        for hunk in diff.hunks:
            old = mask_credentials("".join(line[1:] for line in hunk.lines if line[0] != "+"))
            yield schema.FileEditToolCallContent(
                path=replace_lone_surrogates(str(root / diff.path)),
                old_text=None if diff.status == "added" else old,
                new_text=mask_credentials(hunk.new_text),
            )


def _build_notice_chunk(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=_build_text_block(f"\n\n> omd-tui: {text}\n\n"))


def _build_text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=mask_credentials(text))
