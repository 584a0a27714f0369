"""Finds and parses Claude Code's transcripts. The format is internal to it, so unknown rows are skipped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workbench.core.diffs import FileDiff
from workbench.core.messages import Json, MessagePart, ReasoningPart, TextPart, ToolCall
from workbench.core.text import encode_json
from workbench.session.imports.content import (
    build_diff,
    build_hunk,
    build_whole_file_diff,
    convert_blocks,
    list_blocks,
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
from workbench.session.imports.rows import get_object, get_objects, get_string, parse_timestamp
from workbench.system.paths import get_claude_directory

_MAX_SLUG_CHARS = 200  # Claude Code truncates a longer directory name and appends a hash
_INJECTED_ELEMENT = re.compile(
    r"^<(system-reminder|ide_opened_file|ide_selection|local-command-caveat)>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE
)
_COMMAND_FIELD = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)
_CONTEXT_LABELS = {
    "<task-notification>": "Background task",
    "<bash-input>": "Shell command",
    "<bash-stdout>": "Shell output",
}


def _list_files(directories: Sequence[Path]) -> Iterator[Path]:
    for directory in directories:
        # JavaScript replaces each UTF-16 code unit, so a character outside the BMP becomes two hyphens.
        slug = re.sub(r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", str(directory))
        yield from get_claude_directory().glob(f"projects/{slug[:_MAX_SLUG_CHARS]}*/*.jsonl")


def _parse_header(row: Json) -> TranscriptHeader | None:
    if row.get("type") not in ("user", "assistant") or not get_object(row, "message"):
        return None
    return TranscriptHeader(get_string(row, "sessionId"), get_string(row, "cwd"), bool(row.get("isSidechain")))


def _find_title(id: str, rows: Sequence[Json]) -> str:
    titles = (get_string(row, key) for key in ("customTitle", "aiTitle") for row in reversed(rows))
    return next(filter(None, titles), "")


def _select_rows(file: Path, rows: Iterable[Json]) -> list[Json]:
    """Return the branch of the `parentUuid` tree that ends at the last message.

    The parallel calls of a reply and their results are on side branches, so those rows are included too.
    """
    nodes = [row for row in rows if ("uuid" in row or _parse_header(row)) and not row.get("isSidechain")]
    nodes = list({get_string(row, "uuid") or index: row for index, row in enumerate(nodes)}.values())
    branch = _find_branch_indexes(nodes)
    reply_ids = {_get_reply_id(nodes[index]) for index in branch} - {""}
    selected_rows, call_ids = [], set[str]()
    for index, row in enumerate(nodes):
        blocks = list_blocks(get_object(row, "message"), "content")
        has_result = any(get_string(block, "tool_use_id") in call_ids for block in blocks)
        if index in branch or has_result or _get_reply_id(row) in reply_ids:
            selected_rows.append(row)
            call_ids |= {get_string(block, "id") for block in blocks} - {""}
    return selected_rows


def _find_branch_indexes(nodes: Sequence[Json]) -> set[int]:
    """Return the indexes of the last message and its ancestors. The previous row stands in for a missing parent."""
    index_by_uuid = {get_string(row, "uuid"): index for index, row in enumerate(nodes)}
    index = next((index for index in reversed(range(len(nodes))) if _parse_header(nodes[index])), -1)
    branch = set[int]()
    while index >= 0 and index not in branch:
        branch.add(index)
        row = nodes[index]
        if row.get("subtype") == "api_error":  # written at the end of a turn, with the parent of the failed request
            index -= 1
        elif parent := get_string(row, "parentUuid") or get_string(row, "logicalParentUuid"):
            index = index_by_uuid.get(parent, index - 1)
        else:
            index = -1 if "parentUuid" in row else index - 1
    return branch


def _get_reply_id(row: Json) -> str:
    if row.get("type") != "assistant":
        return ""
    return get_string(get_object(row, "message"), "id") or get_string(row, "uuid")


def _parse_rows(rows: Iterable[Json]) -> Iterator[Entry]:
    command_entries: list[Entry] = []  # a slash command and its expansion; dropped unless the model answers it
    next_reply_ids: dict[str, str] = {}  # by the UUID of a row: the first reply at or after that row
    unanswered_uuids: list[str] = []
    first_kept_reply_id = ""
    for row in rows:
        at, message = parse_timestamp(row), get_object(row, "message")
        unanswered_uuids.append(get_string(row, "uuid"))
        match row:
            case {"type": "assistant"} if message.get("model") != "<synthetic>" and not row.get("isApiErrorMessage"):
                yield from command_entries
                reply_id = _get_reply_id(row)
                next_reply_ids |= dict.fromkeys(unanswered_uuids, reply_id)
                command_entries, unanswered_uuids = [], []
                for part in filter(None, map(_parse_reply_block, list_blocks(message, "content"))):
                    yield ReplyEntry(reply_id, get_string(message, "model"), part, at=at)
            case {"type": "system", "subtype": "compact_boundary"}:
                segment = get_object(get_object(row, "compactMetadata"), "preservedSegment")
                first_kept_reply_id = next_reply_ids.get(get_string(segment, "headUuid"), "") if segment else ""
            case {"type": "user", "isCompactSummary": True}:
                yield SummaryEntry(_parse_content(message, "content").text, first_kept_reply_id, at=at)
            case {"type": "user", "isMeta": True}:
                instructions = ContextEntry("Instructions", _parse_content(message, "content").text, at=at)
                if command_entries:
                    command_entries.append(instructions)
                elif "sourceToolUseID" in row:  # the body of a skill
                    yield instructions
            case {"type": "user"}:
                yield from _parse_results(row, at)
                prompt = _parse_content(message, "content", at)
                command_entries = _parse_command(prompt)
                yield from () if command_entries else _classify_prompt(prompt)
            case {"attachment": dict(attachment)} if command_entries:
                command_entries += _parse_attachment(attachment, at)
            case {"attachment": dict(attachment)}:
                yield from _parse_attachment(attachment, at)


def _parse_attachment(attachment: Json, at: float) -> Iterator[Entry]:
    match attachment:
        case {"type": "queued_command"}:
            yield from _classify_prompt(_parse_content(attachment, "prompt", at, is_steering=True))
        case {"type": "file", "filename": str(path), "content": {"file": {"content": str(text)}}}:
            yield ContextEntry(f"Attached {Path(path).name}", f"The content of {path}:\n{text}", at=at)


def _parse_reply_block(block: Json) -> MessagePart | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return TextPart(text)
        case {"type": "thinking", "thinking": str(text)}:
            return ReasoningPart(text)
        case {"type": "tool_use", "id": str(id), "name": str(name)}:
            return ToolCall(id, name, encode_json(get_object(block, "input")))
    return None


def _parse_content(row: Json, key: str, at: float = 0.0, is_steering: bool = False) -> PromptEntry:
    """Return the text and images in `row[key]`, without the elements that Claude Code injected."""
    text, images = convert_blocks(list_blocks(row, key))
    return PromptEntry(_INJECTED_ELEMENT.sub("", text).strip("\n"), images, is_steering, at=at)


def _parse_command(prompt: PromptEntry) -> list[Entry]:
    """Return the slash command that `prompt` records, as the user typed it, or an empty list."""
    if not prompt.text.startswith(("<command-name>", "<command-message>")):
        return []
    fields = dict(_COMMAND_FIELD.findall(prompt.text))
    return [PromptEntry(f"{fields.get('name', '')} {fields.get('args', '')}".strip(), prompt.images, at=prompt.at)]


def _classify_prompt(prompt: PromptEntry) -> Iterator[Entry]:
    if prompt.text.startswith("[Request interrupted by user"):
        yield InterruptEntry(at=prompt.at)
    elif label := next((label for tag, label in _CONTEXT_LABELS.items() if prompt.text.startswith(tag)), None):
        yield ContextEntry(label, prompt.text, at=prompt.at)
    elif (prompt.text.strip() or prompt.images) and not prompt.text.startswith("<local-command-"):
        yield prompt


def _parse_results(row: Json, at: float) -> Iterator[ResultEntry]:
    diffs = tuple(_parse_diffs(get_object(row, "toolUseResult")))
    for block in get_objects(get_object(row, "message"), "content"):
        if block.get("type") == "tool_result":
            content, is_error = _parse_content(block, "content"), bool(block.get("is_error"))
            yield ResultEntry(get_string(block, "tool_use_id"), content.text, content.images, is_error, diffs, at=at)


def _parse_diffs(result: Json) -> Iterator[FileDiff]:
    match result:
        case {"type": "create", "filePath": str(path), "content": str(content)}:
            yield build_whole_file_diff(path, "added", content)
        case {"filePath": str(path), "structuredPatch": [_, *_] as patches}:
            hunks = []
            for patch in patches:
                match patch:
                    case {"oldStart": int(old_start), "newStart": int(new_start), "lines": list(lines)}:
                        hunks.append(build_hunk(old_start, new_start, lines))
            yield build_diff(path, hunks)


CLAUDE_CODE = TranscriptFormat("Claude Code", _list_files, _parse_header, _select_rows, _parse_rows, _find_title)
