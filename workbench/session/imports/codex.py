"""Finds and parses Codex's transcripts, which it calls rollouts. Unknown rows are skipped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import takewhile, zip_longest
from pathlib import Path

from workbench.core.diffs import FileDiff
from workbench.core.errors import ToolError
from workbench.core.messages import Json, MessagePart, ReasoningPart, TextPart, ToolCall
from workbench.core.text import encode_json
from workbench.session.imports.content import (
    build_diff,
    build_whole_file_diff,
    convert_blocks,
    list_blocks,
    parse_hunks,
)
from workbench.session.imports.entries import (
    ContextEntry,
    Entry,
    InterruptEntry,
    PromptEntry,
    ReplyEntry,
    ResultEntry,
    SummaryEntry,
    TranscriptFormat,
    TranscriptHeader,
)
from workbench.session.imports.rows import RowReader, get_object, get_objects, get_string, parse_timestamp
from workbench.system.paths import get_codex_directory

# These identify injected text in the releases that do not record the kind of each block.
_INJECTED_PREFIXES = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>", "<skill>"),
    *("<subagent_notification>", "<user_shell_command>", "<image>", "<image name=", "</image>"),
)
# The header of a command's output. Only an exit status in it is kept.
_OUTPUT_HEADER = re.compile(r"\AChunk ID: .*\nWall time: .*\n(Process .*\n)?(?:Original token count: .*\n)?Output:\n")
_MISSING_BASE_ROW = {"type": "missing_base"}


def _list_files(directories: Sequence[Path]) -> Iterator[Path]:
    """Yield every rollout, because a rollout's path does not depend on its working directory."""
    for name in ("sessions", "archived_sessions"):
        files = (get_codex_directory() / name).rglob("rollout-*.jsonl*")
        yield from (file for file in files if file.suffix in (".jsonl", ".zst"))


def _parse_header(row: Json) -> TranscriptHeader | None:
    if row.get("type") != "session_meta":
        return None
    payload = get_object(row, "payload")
    is_subagent = "subagent" in get_object(payload, "source")
    return TranscriptHeader(get_string(payload, "id"), get_string(payload, "cwd"), is_subagent)


def _find_title(id: str, rows: Sequence[Json]) -> str:
    file = get_codex_directory() / "session_index.jsonl"
    with suppress(OSError, ToolError):
        return _read_titles(file, file.stat().st_size).get(id, "")
    return ""


@lru_cache(maxsize=1)
def _read_titles(file: Path, size: int) -> dict[str, str]:
    """Return the names in the append-only `file` by id. `size` is only a part of the cache key."""
    return {get_string(row, "id"): get_string(row, "thread_name") for row in RowReader(file)}


def _select_rows(file: Path, rows: Iterable[Json]) -> list[Json]:
    """Return `rows` without the turns that were rolled back."""
    selected_rows, prompt_indexes = list[Json](), list[int]()
    for row in _iter_with_base_rows(rows, {file}):
        match row:
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(count)}} if count > 0 and prompt_indexes:
                del selected_rows[prompt_indexes[-count:][0] :], prompt_indexes[-count:]
            case {"type": "response_item", "payload": dict(payload)} if _select_user_blocks(payload):
                prompt_indexes.append(len(selected_rows))
        selected_rows.append(row)
    return selected_rows


def _iter_with_base_rows(rows: Iterable[Json], visited_files: set[Path]) -> Iterator[Json]:
    """Yield `rows`, preceded by those that a fork shares with its base rollout, which Codex does not copy."""
    for row in rows:
        match row:
            case {"payload": {"history_base": {"thread_id": str(id), "end_ordinal_exclusive": int(end)}}}:
                files = (file for file in _list_files(()) if f"{id}.jsonl" in file.name and file not in visited_files)
                if file := next(files, None):
                    base_rows = takewhile(partial(_is_before_ordinal, end), RowReader(file))
                    yield from _iter_with_base_rows(base_rows, visited_files | {file})
                else:
                    yield _MISSING_BASE_ROW
        yield row


def _is_before_ordinal(end: int, row: Json) -> bool:
    return not isinstance(ordinal := row.get("ordinal"), int) or ordinal < end


def _parse_rows(rows: Iterable[Json]) -> Iterator[Entry]:
    model, reply_number = "", 0
    outcomes: dict[str, Json] = {}  # by call id; Codex records a call's status and diffs before its output
    for row in rows:
        at, payload = parse_timestamp(row), get_object(row, "payload")
        match row.get("type"), payload:
            case "turn_context", {"model": str(name)}:
                model = name
            case _ if row is _MISSING_BASE_ROW:
                yield ContextEntry("Earlier messages are missing", "The rollout that this one forks was deleted.")
            case "compacted", {"message": str(summary)} if summary:  # it is empty if OpenAI encrypted the summary
                yield SummaryEntry(_format_summary(summary, get_objects(payload, "replacement_history")), at=at)
            case "event_msg", {"type": "turn_aborted"}:
                yield InterruptEntry(at=at)
            case "event_msg", {"type": "item_completed", "item": {"id": str(call_id)} as item}:
                outcomes[call_id] = item
            case "event_msg", {"type": "patch_apply_end" | "exec_command_end", "call_id": str(call_id)}:
                outcomes[call_id] = payload
            case "response_item", {"type": "function_call_output" | "custom_tool_call_output", "call_id": str(call_id)}:
                reply_number += 1
                yield _parse_result(call_id, payload, outcomes.pop(call_id, {}), at)
            case "response_item", _ if blocks := _select_user_blocks(payload):
                yield PromptEntry(*convert_blocks(blocks), at=at)
            case "response_item", _ if not get_object(row, "metadata").get("compaction_output"):
                if part := _parse_reply_item(payload):
                    yield ReplyEntry(str(reply_number), model, part, at=at)


def _select_user_blocks(item: Json) -> list[Json]:
    """Return the content blocks of `item` that the user wrote or attached."""
    if item.get("role") != "user":
        return []
    kinds = get_object(item, "internal_chat_message_metadata_passthrough").get("content_item_kinds")
    return [
        block
        for block, kind in zip_longest(list_blocks(item, "content"), kinds if isinstance(kinds, list) else ())
        if block and _is_from_user(block, str(kind or "unknown"))
    ]


def _is_from_user(block: Json, kind: str) -> bool:
    if kind == "unknown":
        return not get_string(block, "text").lstrip().startswith(_INJECTED_PREFIXES)
    return kind.startswith("user.")


def _parse_reply_item(item: Json) -> MessagePart | None:
    match item:
        case {"role": "assistant"}:
            return TextPart(convert_blocks(list_blocks(item, "content"))[0])
        case {"type": "reasoning"}:
            return ReasoningPart(convert_blocks(get_objects(item, "summary") + get_objects(item, "content"))[0])
        case {"type": "function_call", "call_id": str(id), "name": str(name)}:
            return ToolCall(id, name, get_string(item, "arguments"))
        case {"type": "custom_tool_call", "call_id": str(id), "name": str(name)}:
            return ToolCall(id, name, encode_json({"input": get_string(item, "input")}))
        case {"type": "local_shell_call", "call_id": str(id), "action": {"command": command}}:
            return ToolCall(id, "local_shell", encode_json({"command": command}))
    return None


def _parse_result(call_id: str, item: Json, outcome: Json, at: float) -> ResultEntry:
    text, images = convert_blocks(list_blocks(item, "output") or list_blocks(get_object(item, "output"), "content"))
    is_error = outcome.get("status") in ("failed", "declined") or outcome.get("success") is False
    diffs = () if is_error else tuple(_parse_diffs(get_object(outcome, "changes")))
    return ResultEntry(call_id, _OUTPUT_HEADER.sub(r"\1", text), images, is_error, diffs, at=at)


def _parse_diffs(changes: Json) -> Iterator[FileDiff]:
    for path, change in changes.items():
        match change:
            case {"type": "add" | "delete" as kind, "content": str(content)}:
                yield build_whole_file_diff(path, "added" if kind == "add" else "deleted", content)
            case {"unified_diff": str(unified_diff)}:
                yield build_diff(get_string(change, "move_path") or path, parse_hunks(unified_diff))


def _format_summary(summary: str, kept_items: Iterable[Json]) -> str:
    """Return `summary` after the user's messages among `kept_items`, which Codex keeps through a compaction."""
    prompts = (convert_blocks(_select_user_blocks(item))[0] for item in kept_items)
    return "\n\n".join([*(f"The user wrote: {prompt}" for prompt in prompts if prompt not in ("", summary)), summary])


CODEX = TranscriptFormat("Codex", _list_files, _parse_header, _select_rows, _parse_rows, _find_title)
