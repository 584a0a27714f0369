import json

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.support.secrets import GITHUB_TOKEN, generate_token
from tests.support.session_harness import SessionHarness
from tests.support.transcripts import (
    CLAUDE_ID,
    CODEX_ID,
    make_claude_row,
    make_claude_rows,
    make_codex_message,
    make_tool_use,
    write_claude_transcript,
    write_codex_transcript,
)
from tests.support.worktree_harness import commit_files, run_git
from workbench.core.errors import WorkbenchError
from workbench.core.events import Compacted
from workbench.session.imports import rows as rows_module
from workbench.session.setup_survey import survey_setup

pytest_plugins = ["tests.support.subcommands"]

CODEX_ROWS = [make_codex_message("user", "Rename the basket"), make_codex_message("assistant", "Renamed.")]


def list_import_actions(subcommand, *words):
    status, output = subcommand("conversations", "import", *words)
    assert status == 0
    return [line.split()[0] for line in output.splitlines()]


def test_only_the_conversations_of_this_repository_are_found(project, subcommand):
    run_git(project, "init")
    commit_files(project, {"src/a.py": ""})
    run_git(project, "worktree", "add", worktree := project.with_name("elsewhere"))
    run_git(project, "init", "vendor")
    rows = make_claude_rows("Hello", "Hi")
    for id, directory in {"in-1": project, "in-2": project / "src", "in-3": worktree}.items():
        write_claude_transcript(directory, rows, id)
    write_claude_transcript(project.with_name("project-old"), rows, "out-1")
    write_claude_transcript(project / "vendor", rows, "out-2")
    write_codex_transcript(worktree, CODEX_ROWS, "in-4", is_archived=True)
    write_codex_transcript(project.parent, CODEX_ROWS, "out-3")
    write_codex_transcript(project, CODEX_ROWS, "out-4", source={"subagent": "review"})
    write_claude_transcript(project, [{"type": "cost-state"}], "empty-1")
    write_claude_transcript(project, [], "corrupt-1").write_text('{"type": "us')

    kinds = [item.kind for item in survey_setup(project) if item.kind.endswith("conversation")]
    assert sorted(kinds) == ["Claude Code conversation"] * 3 + ["Codex conversation", "conversation"]
    assert list_import_actions(subcommand) == ["Skipped", *["Imported"] * 4]
    records = json.loads(subcommand("conversations", "list", "--json")[1])["conversations"]
    assert {record["id"]: (record["origin"], record["project"], record["cost_usd"]) for record in records} == {
        "in-1": ("Claude Code", str(project), 0),
        "in-2": ("Claude Code", str(project / "src"), 0),
        "in-3": ("Claude Code", str(worktree), 0),
        "in-4": ("Codex", str(worktree), 0),
    }


def test_a_repeated_import_neither_duplicates_nor_overwrites_a_turn(project, server, store, subcommand):
    texts = ["Opening", "One", "Second", "Two", "Third", "Three", "Fourth", "Four"]
    write_claude_transcript(project, make_claude_rows(*texts[:2]))
    assert list_import_actions(subcommand) == ["Imported"]
    store.rename_conversation(CLAUDE_ID, "mine")
    write_claude_transcript(project, [*make_claude_rows(*texts[:2]), {"type": "cost-state"}])
    assert list_import_actions(subcommand) == ["Unchanged"]
    write_claude_transcript(project, make_claude_rows(*texts[:4]))
    assert list_import_actions(subcommand) == ["Updated"]
    write_claude_transcript(project, [make_claude_rows("Older copy")[0] | {"timestamp": "2025-01-01T00:00:00Z"}])
    assert list_import_actions(subcommand) == ["Unchanged"]
    assert [record.title for record in store.search_records("second")] == ["mine"]

    write_claude_transcript(project, make_claude_rows(*texts[:6]))
    server.script(Say("Continued."))
    with SessionHarness(project, server, resume=CLAUDE_ID) as harness:
        harness.send("Local")
        assert (harness.last_request.count("Opening"), harness.last_request.count("Third")) == (1, 1)

    write_claude_transcript(project, make_claude_rows(*texts))
    assert list_import_actions(subcommand) + list_import_actions(subcommand) == ["Imported", "Unchanged"]
    assert [record.id for record in store.search_records("local")] == [CLAUDE_ID]
    assert [record.id.startswith(f"{CLAUDE_ID}-") for record in store.search_records("fourth")] == [True]


def test_secrets_are_neither_stored_nor_sent_and_the_source_is_unchanged(project, server, home):
    (project / ".env").write_text(f"SHOP_PASSWORD={(password := generate_token(18))}\n")
    rows = make_claude_rows(f"Use {GITHUB_TOKEN}", f"I saw {password}")
    rows.append(make_claude_row("call", "u1", "assistant", make_tool_use("t1", "Bash", command=f"login {password}")))
    content = (file := write_claude_transcript(project, rows)).read_bytes()
    server.script(Say("Continued."))
    with SessionHarness(project, server, resume=CLAUDE_ID[:8]) as harness:
        harness.send()
        assert harness.session.database.fetch_rows("SELECT model FROM requests") == [("mock",)]
    stored_text = "".join(path.read_text("latin-1") for path in (home / "omd").rglob("omd.db*"))
    for text in (stored_text, harness.last_request):
        assert "I saw [redacted:" in text
        assert GITHUB_TOKEN not in text
        assert password not in text
    assert file.read_bytes() == content


def test_a_history_larger_than_the_published_context_window_is_compacted_before_it_is_sent(project, server):
    write_claude_transcript(project, make_claude_rows(*(f"Message {index}. " * 400 for index in range(250))))
    server.script(Say("The notes."), Say("Continued."))
    with SessionHarness(project, server, resume=CLAUDE_ID, provider="claude", model="claude-haiku-4-5") as harness:
        assert harness.send().reason == "end_turn"
        assert len(harness.filter_events(Compacted)) == 1
    assert max(len(json.dumps(request)) for request in server.requests) < 4 * 200_000


def test_a_file_from_any_directory_is_imported_and_a_bad_one_is_an_error(project, store, subcommand, monkeypatch):
    file = write_codex_transcript("/another/machine", CODEX_ROWS)
    (project / "notes.jsonl").write_text('{"type": "note"}\n')
    (project / "cut.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    for name, message in {"notes.jsonl": "is not a Claude", "cut.jsonl.zst": "is not a", "x": "Cannot read"}.items():
        with pytest.raises(WorkbenchError, match=message):
            subcommand("conversations", "import", str(project / name))
    with monkeypatch.context() as patch, pytest.raises(WorkbenchError, match="is larger than"):
        patch.setattr(rows_module, "MAX_TRANSCRIPT_BYTES", 300)
        subcommand("conversations", "import", str(file))
    assert store.list_records() == []
    assert list_import_actions(subcommand, str(file)) == ["Imported"]
    assert [record.id for record in store.list_records(project)] == [CODEX_ID]


async def test_load_lists_the_conversations_with_their_origin_and_imports_only_the_chosen_one(project, server, store):
    write_claude_transcript(project, [*make_claude_rows("Hello", "Hi"), {"type": "ai-title", "aiTitle": "Greeting"}])
    write_codex_transcript(project, CODEX_ROWS)
    server.script(Say("Continued."))
    async with run_app(project, server, flags={"skills.router": False}) as harness:
        await harness.send("/load")
        await harness.wait_for_text("2 conversations")
        lines = harness.get_screen_text().splitlines()
        assert any("Greeting" in line and "Claude Code" in line for line in lines)
        assert any("Rename the basket" in line and "Codex" in line for line in lines)
        await harness.press(*"bas", "enter")
        await harness.wait_for_text("Imported from Codex.")
        await harness.send("go on")
        await harness.wait_for_text("Continued.")
    assert "Renamed." in str(server.requests[0])
    assert [record.id for record in store.list_records()] == [CODEX_ID]
