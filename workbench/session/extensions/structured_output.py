"""Validates a run's answer against a JSON schema."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from workbench.agent.compaction import HistoryCompactor
from workbench.agent.turn import AgentTurn
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import ContextAdded, RequestFinished
from workbench.core.json_schema import SchemaValidator
from workbench.core.request import ModelRequest
from workbench.core.text import replace_lone_surrogates
from workbench.providers.client import Client
from workbench.session.extensions.extension import SessionExtension

MAX_RETRIES = 2
MAX_SCHEMA_BYTES = 1_000_000
_CODE_FENCE_PATTERN = re.compile(r"^ *```(?:json)?[ \r]*\n(.*?)^ *```", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_SCHEMA_INSTRUCTION = (
    "For this request only, your final answer must be JSON alone, with no other words, that this schema accepts:"
)


def read_schema(file: str) -> SchemaValidator:
    """Return a validator for the JSON schema in `file`. Raise `ConfigError` if it is unreadable or invalid."""
    try:
        with Path(file).expanduser().open("rb") as stream:
            data = stream.read(MAX_SCHEMA_BYTES + 1)
        if len(data) > MAX_SCHEMA_BYTES:
            raise ConfigError(f"The schema {file} is over {MAX_SCHEMA_BYTES // 10**6} MB.")
        return SchemaValidator(json.loads(data), f"The schema {file}")
    except OSError as error:
        raise ConfigError(f"--json-schema takes a file, and cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The schema {file} is not JSON: {error}.") from None


class StructuredOutputExtension(SessionExtension):
    """Requests corrections to an invalid answer within the same turn, so the turn's limits apply to them."""

    def __init__(
        self,
        schema: SchemaValidator,
        max_turns: int,
        get_client: Callable[[], Client],
        build_base_request: Callable[[str], ModelRequest],
    ) -> None:
        self._max_turns = max_turns
        self._get_client = get_client
        self._build_base_request = build_base_request
        self.result_fields: dict[str, Any] = {}  # contains `structured_output` after a valid answer
        self._schema = schema
        self._first_event_index = 0

    def on_message(self, turn: AgentTurn, text: str) -> None:
        if not turn.is_subagent:
            self._first_event_index = len(turn.history.events)
            schema = json.dumps(self._schema.definition, ensure_ascii=False)
            turn.emit(
                ContextAdded(
                    "Answer's schema", replace_lone_surrogates(f"{_SCHEMA_INSTRUCTION}\n{schema}"), lasting=True
                )
            )

    def after_turn(self, turn: AgentTurn) -> None:
        if turn.is_subagent or self._list_replies(turn)[-1].stop in ("max_tokens", "refusal"):
            return
        max_replies = min(len(self._list_replies(turn)) + MAX_RETRIES, self._max_turns)
        while errors := self._validate_reply(replies := self._list_replies(turn)):
            if len(replies) >= max_replies:
                raise WorkbenchError(f"The answer does not fit the schema: {errors}.")
            correction = f"That answer does not fit the schema: {errors}. Send it again, corrected, as JSON alone."
            turn.emit(ContextAdded("Answer rejected", correction))
            self._request_correction(turn)

    def _list_replies(self, turn: AgentTurn) -> list[RequestFinished]:
        events = turn.history.events[self._first_event_index :]
        return [event for event in events if isinstance(event, RequestFinished) and event.message]

    def _validate_reply(self, replies: list[RequestFinished]) -> str:
        """Store the last of `replies` in `result_fields` and return "", or return its validation errors."""
        text = replies[-1].message.text if replies[-1].message else ""
        code_blocks = _CODE_FENCE_PATTERN.findall(text)
        try:
            value = msgspec.json.decode(code_blocks[0] if len(code_blocks) == 1 else text)
        except (msgspec.DecodeError, RecursionError) as error:
            return f"it is not JSON ({error})"
        if not (errors := self._schema.describe_errors(value)):
            self.result_fields = {"structured_output": value}
        return errors

    def _request_correction(self, turn: AgentTurn) -> None:
        HistoryCompactor(self._get_client(), turn, self._build_base_request("none")).send_with_compaction()
