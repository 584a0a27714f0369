"""Builds small transcripts in the formats of Claude Code and Codex."""

import json
import re
from compression import zstd
from pathlib import Path

CLAUDE_ID = "c1a0de00-0000-4000-8000-000000000001"
CODEX_ID = "c0de0000-0000-7000-8000-000000000002"
TIMESTAMP = "2026-03-04T05:06:07.000Z"


def make_claude_row(uuid, parent, role, content, reply_id=None, **fields):
    message = {"role": role, "content": content, "id": reply_id or f"msg_{uuid}", "model": "claude-opus-4-5"}
    message["usage"] = {"input_tokens": 10, "output_tokens": 900_000}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "timestamp": TIMESTAMP, "message": message, **fields}


def make_claude_rows(*texts):
    """Return a linear conversation whose `texts` alternate between prompts and replies."""
    return [
        make_claude_row(f"u{index}", f"u{index - 1}" if index else None, ("user", "assistant")[index % 2], text)
        for index, text in enumerate(texts)
    ]


def make_tool_use(id, name, **arguments):
    return [{"type": "tool_use", "id": id, "name": name, "input": arguments}]


def make_tool_result(id, content, **fields):
    return [{"type": "tool_result", "tool_use_id": id, "content": content, **fields}]


def make_codex_row(row_type, **payload):
    return {"timestamp": TIMESTAMP, "type": row_type, "payload": payload}


def make_codex_message(role, text, **fields):
    content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
    return make_codex_row("response_item", type="message", role=role, content=content, **fields)


def write_claude_transcript(directory, rows, id=CLAUDE_ID):
    file = Path.home() / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(directory)) / f"{id}.jsonl"
    return _write_rows(file, [{"sessionId": id, "cwd": str(directory)} | row for row in rows])


def write_codex_transcript(directory, rows, id=CODEX_ID, is_archived=False, **metadata):
    """Write a rollout. An archived one is also compressed."""
    name = f"rollout-2026-03-04T05-06-07-{id}.jsonl"
    file = Path.home() / ".codex" / (f"archived_sessions/{name}.zst" if is_archived else f"sessions/2026/03/04/{name}")
    rows = [make_codex_row("session_meta", id=id, cwd=str(directory), **metadata), *rows]
    return _write_rows(file, [row | {"ordinal": ordinal} for ordinal, row in enumerate(rows)])


def _write_rows(file, rows):
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(zstd.compress(data) if file.suffix == ".zst" else data)
    return file
