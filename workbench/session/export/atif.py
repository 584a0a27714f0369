"""Converts a conversation's events to a trajectory in ATIF v1.8, the format that Harbor reads."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from workbench.core import events
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import list_billed_costs
from workbench.core.messages import AssistantMessage, Json, ToolCall
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.session.run_result import parse_call_arguments, sum_costs

_SCHEMA_VERSION = "ATIF-v1.8"


def build_trajectory(conversation_id: str, event_log: Sequence[events.Event]) -> Json:
    """Return the trajectory of `event_log`. Its totals include subagents and auxiliary requests, such as summaries."""
    events_by_parent: dict[str, list[events.Event]] = {}
    for event in event_log:
        events_by_parent.setdefault(event.parent, []).append(event)
    root = _TrajectoryBuilder(events_by_parent.pop("", []))
    subagents = [
        _TrajectoryBuilder(subagent_events, root.link_subagent(call_id)).to_json(subagent_events)
        | {"trajectory_id": call_id}
        for call_id, subagent_events in events_by_parent.items()
    ]
    return _omit_none(
        root.to_json(event_log) | {"session_id": conversation_id, "subagent_trajectories": subagents or None}
    )


class _TrajectoryBuilder:
    """The steps of one agent. A subagent's events do not include its `task`, which becomes its first step."""

    def __init__(self, event_log: Sequence[events.Event], task: str = "") -> None:
        self._steps: list[Json] = []
        self._calls: dict[str, tuple[Json, Json]] = {}  # each tool call and its result, by call ID
        if task:
            self._add_step(event_log[0], "user", task)
        for event in event_log:
            self._apply_event(event)

    def link_subagent(self, call_id: str) -> str:
        """Refer to a subagent's trajectory from the call `call_id`, and return the task that the call gave it."""
        if call_id not in self._calls:  # a slash command started the subagent
            return ""
        call, result = self._calls[call_id]
        result["subagent_trajectory_ref"] = [{"trajectory_id": call_id}]
        return str(call["arguments"].get("task", ""))

    def to_json(self, billed_events: Sequence[events.Event]) -> Json:
        meters = [event.meter for event in billed_events if isinstance(event, events.RequestFinished)]
        steps = self._steps or [{"step_id": 1, "source": "system", "message": ""}]  # ATIF requires one step
        model_name = next((step["model_name"] for step in steps if "model_name" in step), None)
        totals = {f"total_{name}": value for name, value in _sum_metrics(meters).items()}
        return {
            "schema_version": _SCHEMA_VERSION,
            "agent": _omit_none({"name": "omd-tui", "version": version("omd-tui"), "model_name": model_name}),
            "steps": steps,
            "final_metrics": totals | {"total_steps": len(steps)},
        }

    def _apply_event(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted(chore=False):
                self._add_step(event, "user", event.prompt)
            case events.SteeringMessageSent():
                self._add_step(event, "user", event.text)
            case events.ContextAdded():
                self._add_step(event, "system", event.text, extra={"label": event.label})
            case events.Compacted() if event.summary:
                self._add_step(event, "system", event.summary, extra={"label": "Compacted"})
            case events.TurnFinished() if event.error:
                self._add_step(event, "system", event.error, extra={"stop_reason": event.reason})
            case events.RequestFinished() if event.purpose == AGENT_PURPOSE and event.message:
                self._add_reply(event, event.message)
            case events.CallFinished() if event.call_id in self._calls:
                self._calls[event.call_id][1].update(content=event.result, extra={"state": event.state})

    def _add_reply(self, event: events.RequestFinished, message: AssistantMessage) -> None:
        calls = {call.id: (_convert_tool_call(call), {"source_call_id": call.id}) for call in message.calls}
        self._calls |= calls
        self._add_step(
            event,
            "agent",
            message.text,
            model_name=f"{event.meter.provider}/{event.meter.model}",
            reasoning_content=message.reasoning or None,
            tool_calls=[call for call, _ in calls.values()] or None,
            observation={"results": [result for _, result in calls.values()]} if calls else None,
            metrics=_sum_metrics([event.meter]),
        )

    def _add_step(self, event: events.Event, source: str, message: str, **fields: object) -> None:
        timestamp = datetime.fromtimestamp(event.at, UTC).isoformat()
        step = {"step_id": len(self._steps) + 1, "timestamp": timestamp, "source": source, "message": message}
        self._steps.append(_omit_none(step | fields))


def _convert_tool_call(call: ToolCall) -> Json:
    """Return `call` in ATIF, which requires an object. Other arguments are kept as text under the key "raw"."""
    if not isinstance(arguments := parse_call_arguments(call), dict):
        arguments = {"raw": call.arguments}
    return {"tool_call_id": call.id, "function_name": call.name, "arguments": arguments}


def _sum_metrics(meters: Sequence[RequestMetrics]) -> Json:
    usage = sum((meter.usage for meter in meters), TokenUsage())
    return _omit_none(
        {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "cached_tokens": usage.cache_read_tokens,
            "cost_usd": sum_costs(list_billed_costs(meters)),
        }
    )


def _omit_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
