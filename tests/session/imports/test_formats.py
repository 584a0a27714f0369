import base64
import json

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import Say
from tests.support.transcripts import (
    CODEX_ID,
    make_claude_row,
    make_claude_rows,
    make_codex_message,
    make_codex_row,
    make_tool_result,
    make_tool_use,
    write_claude_transcript,
    write_codex_transcript,
)
from workbench.agent.history import MessageHistory
from workbench.core.events import CallFinished, Notice, TurnFinished, TurnStarted
from workbench.core.messages import AssistantMessage, UserMessage
from workbench.providers.client import Client
from workbench.session.imports.importer import ConversationImporter
from workbench.session.imports.transcripts import open_transcript
from workbench.tui.state.transcript import TranscriptState

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"


@pytest.fixture
def import_events(store, project):
    """Provide a function that imports a file, checks that the screen can replay it, and returns its events."""

    def import_file(file):
        importer, transcript = ConversationImporter(store, project), TranscriptState()
        events = store.load_events(importer.execute_plan(importer.plan_import(open_transcript(file))).id)
        for event in events:
            transcript.apply_event(event)
        return events

    return import_file


def build_messages(events):
    """Return the history of `events`, without the final hint about the import."""
    history = MessageHistory()
    for event in events:
        history.apply_event(event)
    return history.messages[:-1]


def list_texts(events):
    return [message.text for message in build_messages(events)]


def filter_events(events, event_type):
    return [event for event in events if isinstance(event, event_type)]


def make_tool_rows(project):
    """Return a reply that is split over rows, with parallel calls whose results are on different branches."""
    path = str(project / "cart.py")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    patch = {"filePath": path, "structuredPatch": [{"oldStart": 3, "newStart": 3, "lines": ["-a", "+b"]}]}
    thinking = [{"type": "thinking", "thinking": "Compare the totals.", "signature": "foreign-signature"}]
    edit = make_tool_use("t1", "Edit", file_path=path, old_string="a", new_string="b")
    return [
        make_claude_row("a", None, "user", [{"type": "text", "text": "Fix it"}, image]),
        make_claude_row("b", "a", "assistant", thinking, "m1"),
        make_claude_row("c", "b", "assistant", edit, "m1"),
        make_claude_row("d", "c", "assistant", make_tool_use("t2", "Bash", command="ls", description="List"), "m1"),
        make_claude_row("e", "d", "user", make_tool_result("t2", "no such file", is_error=True)),
        make_claude_row("f", "c", "user", make_tool_result("t1", "Edited."), toolUseResult=patch),
        make_claude_row("g", "f", "assistant", make_tool_use("t3", "mcp__docs__find", query="tax")),
        make_claude_row("h", "g", "user", "[Request interrupted by user for tool use]"),
    ]


def test_claude_code_calls_are_merged_translated_and_each_given_a_result(project, import_events):
    events = import_events(write_claude_transcript(project, make_tool_rows(project)))
    messages = build_messages(events)
    replies = [message for message in messages if isinstance(message, AssistantMessage)]
    assert [[(call.name, json.loads(call.arguments)) for call in reply.calls] for reply in replies] == [
        [("edit_file", {"path": "cart.py", "old_text": "a", "new_text": "b"}), ("run_command", {"command": "ls"})],
        [("mcp__docs__find", {"query": "tax"})],
    ]
    results = filter_events(events, CallFinished)
    assert [result.state for result in results] == ["applied", "failed", "cancelled"]
    assert [(diff.path, diff.hunks[0].lines) for diff in results[0].diffs] == [("cart.py", ("-a\n", "+b\n"))]
    assert replies[0].reasoning == "Compare the totals."
    assert messages[1].images[0].data == base64.b64decode(PNG)
    assert [event.reason for event in filter_events(events, TurnFinished)] == ["cancelled"]


@pytest.mark.parametrize(
    ("provider", "wire"),
    [("openai", "chat"), ("openai", "responses"), *((id, None) for id in ("claude", "bedrock", "ollama", "gemini"))],
)
def test_an_imported_history_is_valid_for_every_protocol(project, server, import_events, provider, wire):
    messages = build_messages(import_events(write_claude_transcript(project, make_tool_rows(project))))
    server.script(Say("Done."))
    client = Client(server.model(provider, "claude-opus-4-5", wire=wire))
    assert ClientHarness(client, [*messages, UserMessage("go on")]).ask().message.text == "Done."
    assert server.rejections == []
    assert "no such file" in str(server.requests)
    assert "foreign-signature" not in str(server.requests)


def test_rewound_sidechain_and_injected_rows_are_omitted(project, import_events):
    queued_prompt = {"type": "queued_command", "prompt": "Hi"}
    reminder = "<system-reminder>\nInjected.\n</system-reminder>"
    rows = [
        make_claude_row("a", None, "user", "Caveat: local commands follow.", isMeta=True),
        make_claude_row("b", "a", "user", "<command-name>/model</command-name>"),
        make_claude_row("c", "b", "user", "<local-command-stdout>Set.</local-command-stdout>"),
        make_claude_row("d", "c", "user", [{"type": "text", "text": reminder}, {"type": "text", "text": "First"}]),
        {"type": "attachment", "uuid": "e", "parentUuid": "d", "attachment": {"type": "date"}},
        make_claude_row("f", "e", "assistant", "One"),
        make_claude_row("g", "f", "user", "Rewound"),
        make_claude_row("h", "g", "assistant", "Rewound reply"),
        make_claude_row("i", "f", "user", "<command-name>/review</command-name><command-args>12</command-args>"),
        make_claude_row("j", "i", "user", "Review pull request 12.", isMeta=True),
        {"type": "attachment", "uuid": "k", "parentUuid": "j", "attachment": queued_prompt},
        make_claude_row("l", "k", "assistant", "Two"),
        {"type": "system", "subtype": "api_error", "uuid": "retry", "parentUuid": "k"},
        make_claude_row("m", "retry", "assistant", "API Error: 529", isApiErrorMessage=True),
        make_claude_row("n", None, "user", "Subagent task", isSidechain=True),
        {"type": "api-request-blob", "message": {"role": "user", "content": "Blob"}},
    ]
    events = import_events(write_claude_transcript(project, rows))
    assert list_texts(events) == ["First", "One", "/review 12", "Review pull request 12.", "Hi", "Two"]
    assert [event.prompt for event in filter_events(events, TurnStarted)] == ["First", "/review 12"]


@pytest.mark.parametrize(("segment", "kept_texts"), [({}, []), ({"headUuid": "u0"}, ["Old reply"])])
def test_a_compaction_replaces_the_history_but_not_the_transcript(project, import_events, segment, kept_texts):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    rows = [
        *make_claude_rows("Old prompt", "Old reply"),
        boundary | {"logicalParentUuid": "u1", "compactMetadata": {"preservedSegment": segment}},
        make_claude_row("c", "b", "user", "The summary", isCompactSummary=True),
        make_claude_row("d", "c", "user", "New prompt"),
    ]
    events = import_events(write_claude_transcript(project, rows))
    assert list_texts(events) == ["The summary", *kept_texts, "New prompt"]
    assert [event.prompt for event in filter_events(events, TurnStarted)] == ["Old prompt", "New prompt"]


def test_a_malformed_row_loses_only_itself(project, import_events):
    file = write_claude_transcript(project, make_claude_rows("One", "Lost", "Three \ud83d", "Four", "Cut off"))
    lines = file.read_bytes().splitlines()
    odd_row = json.dumps({"type": "user", "uuid": [], "parentUuid": 3, "message": "text", "timestamp": 1}).encode()
    file.write_bytes(b"\r\n".join([b"\xef\xbb\xbf" + lines[0], b"\xff{", *lines[2:4], b"[]", odd_row, lines[4][:-9]]))
    events = import_events(file)
    assert list_texts(events) == ["One", "Three \ufffd", "Four"]
    assert filter_events(events, Notice)[0].text == "Skipped 3 malformed rows."


def test_codex_calls_rollbacks_and_injected_messages(project, import_events):
    kinds = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["hooks.context"]}}
    changes = {str(project / "a.py"): {"type": "update", "unified_diff": "@@ -1 +1 @@\n-a\n+b\n"}}
    command = json.dumps({"cmd": "ls", "workdir": str(project)})
    output = "Chunk ID: 1\nWall time: 0 seconds\nProcess exited with code 1\nOutput:\ndenied"
    rows = [
        make_codex_message("developer", "Sandbox rules"),
        make_codex_message("user", "<environment_context>\n</environment_context>"),
        make_codex_message("user", "From a hook", **kinds),
        make_codex_message("user", "Fix it"),
        make_codex_row("event_msg", type="user_message", message="Fix it"),
        make_codex_row("response_item", type="reasoning", summary=[{"text": "Plan."}], encrypted_content="opaque"),
        make_codex_row("response_item", type="function_call", name="exec_command", arguments=command, call_id="c1"),
        make_codex_row("response_item", type="custom_tool_call", name="apply_patch", input="*** Begin", call_id="c2"),
        make_codex_row("event_msg", type="item_completed", item={"id": "c1", "status": "failed"}),
        make_codex_row("response_item", type="function_call_output", call_id="c1", output=output),
        make_codex_row("event_msg", type="item_completed", item={"id": "c2", "changes": changes}),
        make_codex_row("response_item", type="custom_tool_call_output", call_id="c2", output=[{"text": "Success."}]),
        make_codex_message("assistant", "Fixed."),
        make_codex_message("user", "Rolled back"),
        make_codex_row("event_msg", type="thread_rolled_back", num_turns=1),
        make_codex_row("compacted", message=""),
    ]
    events = import_events(write_codex_transcript(project, rows, is_archived=True))
    assert list_texts(events) == ["Fix it", "", "Process exited with code 1\ndenied", "Success.", "Fixed."]
    assert [(call.name, json.loads(call.arguments)) for call in build_messages(events)[1].calls] == [
        ("run_command", {"command": "ls"}),
        ("apply_patch", {"input": "*** Begin"}),
    ]
    failure, edit = filter_events(events, CallFinished)
    assert (failure.state, [(diff.path, diff.added) for diff in edit.diffs]) == ("failed", [("a.py", 1)])


def test_a_codex_fork_includes_its_base_up_to_the_fork(project, import_events):
    base_rows = [
        make_codex_message("user", "Start"),
        make_codex_row("compacted", message="Summary", replacement_history=[{"role": "user", "content": "Start"}]),
        make_codex_message("user", "After the fork"),
    ]
    base_file = write_codex_transcript(project, base_rows)
    history_base = {"thread_id": CODEX_ID, "end_ordinal_exclusive": 3}
    rows = [make_codex_message("user", "In the fork")]
    events = import_events(write_codex_transcript(project, rows, "fork-1", history_base=history_base))
    assert list_texts(events) == ["The user wrote: Start\n\nSummary", "In the fork"]

    base_file.unlink()
    events = import_events(write_codex_transcript(project, rows, "fork-2", history_base=history_base))
    assert list_texts(events) == ["The rollout that this one forks was deleted.", "In the fork"]
