"""Writes the file at `transcript_path`, from which hooks in Claude Code's format read the conversation."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path

from workbench.core.events import CallFinished, Event, RequestFinished, SteeringMessageSent, TurnStarted
from workbench.core.messages import Json
from workbench.session.run_result import parse_call_arguments


class TranscriptFile:
    """A JSON Lines file with one row for each message. An update appends only the new rows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written_count = 0
        self._last_event: Event | None = None
        self._lock = threading.Lock()

    def write_events(self, events: Sequence[Event]) -> None:
        """Bring the file up to date with `events`, all those of the history. After a rewind it is rewritten."""
        with self._lock:
            is_appending = (
                len(events) >= self._written_count > 0 and events[self._written_count - 1] is self._last_event
            )
            start = self._written_count if is_appending else 0
            new_events = events[start:]
            with self.path.open("a" if is_appending else "w", encoding="utf-8") as stream:
                for message in filter(None, map(_convert_event, new_events)):
                    row = {"type": message["role"], "message": message}
                    stream.write(json.dumps(row, separators=(",", ":")) + "\n")  # scripts grep for "role":"user"
            if new_events:
                self._last_event = new_events[-1]
            self._written_count = start + len(new_events)


def _convert_event(event: Event) -> Json | None:
    match event:
        case _ if event.parent:
            return None
        case TurnStarted(prompt=text, chore=False) | SteeringMessageSent(text=text):
            return {"role": "user", "content": text}
        case RequestFinished() if reply := event.message:
            text_blocks = [{"type": "text", "text": reply.text}] if reply.text else []
            call_blocks = [
                {"type": "tool_use", "id": call.id, "name": call.name, "input": parse_call_arguments(call)}
                for call in reply.calls
            ]
            return {"role": "assistant", "content": [*text_blocks, *call_blocks]}
        case CallFinished():
            result = {"tool_use_id": event.call_id, "content": event.result, "is_error": event.is_error}
            return {"role": "user", "content": [{"type": "tool_result", **result}]}
    return None
