"""Summarizes the events of one run as the JSON result that scripts read."""

import json
import math
import time
from collections.abc import Sequence
from typing import Any

from workbench.core import events
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import list_billed_costs
from workbench.core.messages import Json, ToolCall
from workbench.core.usage import RequestMetrics, TokenUsage

_ERROR_MESSAGES = events.INCOMPLETE_TURN_MESSAGES | {"cancelled": "Interrupted."}


class RunResult:
    """The answer, tool calls, usage and cost of one run, accumulated from its events."""

    def __init__(self) -> None:
        self.created_at = time.time()
        self.answer = ""
        self.meters: list[RequestMetrics] = []
        self._request_count = 0
        self._calls: dict[str, Json] = {}

    def apply_event(self, event: events.Event) -> None:
        if isinstance(event, events.RequestFinished):
            self.meters.append(event.meter)
            if event.purpose == AGENT_PURPOSE and event.message and not event.parent:
                self._request_count += 1
                self.answer = event.message.text
                for call in event.message.calls:
                    self._calls[call.id] = {"name": call.name, "arguments": parse_call_arguments(call), "error": None}
        elif (
            isinstance(event, events.CallFinished)
            and event.is_error
            and not event.parent
            and event.call_id in self._calls
        ):
            self._calls[event.call_id]["error"] = event.result

    @property
    def usage(self) -> TokenUsage:
        return sum((meter.usage for meter in self.meters), TokenUsage())

    @property
    def cost_usd(self) -> float | None:
        return sum_costs(list_billed_costs(self.meters))

    def get_error_message(self, finished: events.TurnFinished) -> str:
        return finished.error or _ERROR_MESSAGES.get(finished.reason, "")

    def to_json(self, finished: events.TurnFinished, session_id: str | None = None, model: str | None = None) -> Json:
        usage, cost, error_message = self.usage, self.cost_usd, self.get_error_message(finished)
        return {
            "type": "result",
            "subtype": "error" if error_message else "success",
            "is_error": bool(error_message),
            **({"error": error_message} if error_message else {}),
            "result": self.answer,
            "session_id": session_id,
            "model": model,
            "num_turns": self._request_count,
            "tool_calls": list(self._calls.values()),
            "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_cost_usd": cost},
            "total_cost_usd": cost,
            "stop_reason": finished.reason,
        }


def sum_costs(costs: Sequence[float | None]) -> float | None:
    """Return the sum of `costs`, or None if any of them is unknown."""
    return None if None in costs else round(sum(filter(None, costs)), 8)


def parse_call_arguments(call: ToolCall) -> Any:
    """Return the arguments of `call` as parsed JSON, or as raw text if they are not valid JSON."""
    try:
        return (
            json.loads(
                call.arguments.strip() or "{}", strict=False, parse_constant=str, parse_float=_parse_finite_float
            )
            or {}
        )
    except ValueError, RecursionError:
        return call.arguments


def _parse_finite_float(number: str) -> float | str:
    """Return `number` as a float, or unchanged if it overflows, because JSON cannot represent infinity."""
    return float(number) if math.isfinite(float(number)) else number
