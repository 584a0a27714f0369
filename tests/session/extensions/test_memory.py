import json
import re

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_read_call
from tests.support.session_harness import SessionHarness, write_files
from workbench.core.events import ApprovalRequested, CallFinished
from workbench.session.memory import Memory
from workbench.session.setup.trust_review import read_trust_review


def make_remember_call(**arguments):
    return "remember", arguments


def test_notes_are_shown_shared_replaced_and_undone(project, server):
    write_files(project, {".git/HEAD": "", "web/a": ""})
    memory = Memory(project)
    with SessionHarness(project / "web", server, mode="ask") as harness:
        harness.run_tool_calls([make_remember_call(note="Use pnpm"), make_remember_call(note="CI is\nslow")])
        assert memory.read_notes() == "- Use pnpm\n- CI is slow\n"
        assert "Use pnpm" in str([event.diffs for event in harness.filter_events(CallFinished)])
        calls = [make_remember_call(note="Use bun", forget="pnpm"), make_remember_call(forget="missing")]
        assert "exactly one note" in harness.run_tool_calls(calls)[0] + harness.last_request
        assert memory.read_notes() == "- Use bun\n- CI is slow\n"
        harness.undo()
        assert not harness.filter_events(ApprovalRequested)
    with SessionHarness(project, server, mode="plan") as harness:
        assert "Plan mode" in harness.run_tool_calls([make_remember_call(note="Refused")])[0]
    assert "<memory>\\n- Use pnpm\\n- CI is slow\\n</memory>" in harness.last_request
    for is_enabled, setting in [(False, True), (True, False)]:
        memory.set_enabled(is_enabled)
        with SessionHarness(project, server, memory=setting) as harness:
            harness.run_tool_calls()
        assert "pnpm" not in harness.last_request and "remember" not in harness.last_request


def test_claude_notes_are_read_and_a_project_cannot_move_them_without_trust(project, home, server):
    directory = home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(project)) / "memory"
    write_files(directory, {"MEMORY.md": "index-note\r\n" + "x\r\n" * 200 + "overflow", "topic.md": "topic-note"})
    write_files(home, {"moved/MEMORY.md": "moved-note"})
    write_files(project, {".claude/settings.json": json.dumps({"autoMemoryDirectory": "~/moved"})})
    with SessionHarness(project, server) as harness:
        assert "topic-note" in harness.run_tool_calls([make_read_call(str(directory / "topic.md"))])[0]
        assert not harness.filter_events(ApprovalRequested)
        assert [text in harness.last_request for text in ("index-note", "overflow", "moved-note")] == [
            True,
            False,
            False,
        ]
        read_trust_review(project).grant_all()
        harness.run_tool_calls()
        assert "moved-note" in harness.last_request


async def test_memory_command_shows_edits_and_disables(project, server):
    memory = Memory(project)
    memory.write_notes("- Use pnpm\n")
    async with run_app(project, server) as harness:
        await harness.send("/memory")
        await harness.wait_for_text("- Use pnpm")
        await harness.pilot.press("e")
        await harness.wait_for_text("$EDITOR")
        await harness.pilot.press("x", "ctrl+s")
        await harness.wait_for_text("Saved the notes")
        await harness.send("/memory off")
        await harness.wait_for_text("Memory is off")
    assert (memory.read_notes(), memory.is_enabled()) == ("x- Use pnpm\n", False)
