import json

from msgspec.structs import replace

from tests.support.conversations import METRICS, make_edit_events, make_reply, make_turn_events, save_conversation
from workbench.core.events import CallFinished, ConversationRewound, RequestFinished
from workbench.core.messages import ReasoningPart, TextPart, ToolCall
from workbench.core.redaction import register_credential
from workbench.session.export.files import export_conversation, get_export_format, resolve_export_path


def export_trajectory(store, project, *turns):
    conversation_id = save_conversation(store, project, *turns)
    export_format = get_export_format(resolve_export_path(project, "atif", "title"))
    record, events = store.get_record(conversation_id), store.load_events(conversation_id)
    return json.loads(export_conversation(record, events, export_format))


def test_a_trajectory_has_steps_subagents_and_metrics(store, project):
    rewound_turn = make_turn_events("rewound")
    subagent_events = [replace(event, parent="c1") for event in [*make_edit_events(), *make_reply(TextPart("Fixed."))]]
    delegation = make_reply(ReasoningPart("Plan."), ToolCall("c1", "delegate", '{"task": "Fix it"}'))

    trajectory = export_trajectory(
        store,
        project,
        [*rewound_turn, ConversationRewound(rewound_turn[0].id)],
        make_turn_events("Go", "Done.", *delegation, *subagent_events, CallFinished("c1", "done", "Fixed.")),
    )

    prompt, reply, answer = trajectory["steps"]
    assert [(step["step_id"], step["source"], step["message"]) for step in (prompt, answer)] == [
        (1, "user", "Go"),
        (3, "agent", "Done."),
    ]
    assert (reply["reasoning_content"], reply["metrics"]["prompt_tokens"]) == ("Plan.", 1200)
    assert reply["tool_calls"] == [{"tool_call_id": "c1", "function_name": "delegate", "arguments": {"task": "Fix it"}}]
    (result,), (subagent,) = reply["observation"]["results"], trajectory["subagent_trajectories"]
    assert result["content"] == "Fixed."
    assert result["subagent_trajectory_ref"] == [{"trajectory_id": subagent["trajectory_id"]}]
    assert [step["message"] for step in subagent["steps"]] == ["Fix it", "", "Fixed."]
    assert [item["final_metrics"]["total_cost_usd"] for item in (trajectory, subagent)] == [1.0, 0.5]


def test_a_trajectory_omits_secrets_and_unknown_costs_and_keeps_invalid_arguments(store, project):
    escaped_call, truncated_call = ToolCall("a", "f", r'{"x": "atif\/credential-012345"}'), ToolCall("b", "f", '{"x": ')
    unpriced_request = RequestFinished("r", "end_turn", replace(METRICS, cost_usd=None), purpose="summary")
    register_credential("atif/credential-012345")

    trajectory = export_trajectory(
        store, project, make_turn_events("Go", "Done.", *make_reply(escaped_call, truncated_call), unpriced_request)
    )

    assert "credential-012345" not in json.dumps(trajectory)
    assert trajectory["steps"][1]["tool_calls"][1]["arguments"] == {"raw": '{"x": '}
    assert "total_cost_usd" not in trajectory["final_metrics"]
