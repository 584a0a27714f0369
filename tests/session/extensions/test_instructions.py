import re

import pytest

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from workbench.core.events import ContextAdded
from workbench.session.instructions.markdown import remove_shared_text
from workbench.session.instructions.reader import MAX_INSTRUCTION_CHARS
from workbench.system.paths import get_config_directory


def collect_instructions(project, server, **flags):
    with SessionHarness(project, server, **flags) as harness:
        harness.run_tool_calls()
    return "".join(event.text for event in harness.filter_events(ContextAdded) if not event.is_hint), harness.notices


def test_user_instructions_load_first_then_each_directory_from_the_git_root(project, server):
    write_files(get_config_directory(), {"AGENTS.md": "mine"})
    write_files(project, {".git/HEAD": "", "AGENTS.md": "topmost", "CLAUDE.md": "sibling", "app/Claude.MD": "nearest"})
    write_files(project.parent, {"AGENTS.md": "beyond"})
    text, _ = collect_instructions(project / "app", server)
    assert text.index("mine") < text.index("topmost") < text.index("nearest")
    assert "sibling" in text
    assert "beyond" not in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_instructions_are_independent_of_encoding_and_line_endings(project, server, encoding):
    write_files(project, {"agents.md": "naïve\n@more.md\n", "more.md": "more"})
    clean = collect_instructions(project, server)
    write_files(project, {"agents.md": "naïve\r\n@more.md\r\n".encode(encoding)})
    assert collect_instructions(project, server) == clean
    assert "naïve\nmore" in clean[0]


def test_nested_and_cyclic_imports_resolve_and_code_and_prose_are_unchanged(project, server):
    main = "@docs/a.md\n```\n@c.md\n```\n@dataclass\nsee `@c.md` me@c.md"
    write_files(
        project, {"CLAUDE.md": main, "docs/a.md": "A\n@b.md", "docs/b.md": "B\n@../CLAUDE.md", "c.md": "unseen"}
    )
    assert "A\nB\n```\n@c.md\n```\n@dataclass\nsee `@c.md` me@c.md" in collect_instructions(project, server)[0]


@pytest.mark.parametrize("target", [".env", "../outside.md", ".git/config", "denied.md"])
@pytest.mark.parametrize("how", ["import", "link"])
def test_private_files_are_not_included(project, server, target, how):
    write_files(project, {target: "PRIVATE"})
    if how == "link":
        (project / "AGENTS.md").symlink_to(target)
    else:
        write_files(project, {"AGENTS.md": f"@{target}"})
    text, notices = collect_instructions(project, server, permissions={"deny": ["read_fragment(denied.md)"]})
    assert "PRIVATE" not in text
    assert ("outside the project" if target == "../outside.md" else "may hold secrets") in notices


def test_home_directory_repository_is_not_the_project_root(home, server):
    write_files(home, {".git/HEAD": "", "diary.md": "PRIVATE", "download/AGENTS.md": "@../diary.md"})
    assert "PRIVATE" not in collect_instructions(home / "download", server)[0]


def test_long_instructions_are_truncated_with_a_notice(project, server):
    write_files(project, {"AGENTS.md": "a rule\n" * 50_000})
    text, notices = collect_instructions(project, server)
    assert len(text) < MAX_INSTRUCTION_CHARS + 500
    assert "cut short" in notices


def test_instructions_are_resent_only_when_changed_including_after_resume(project, server):
    for content in ("one", "one", "two", "one", "", ""):
        write_files(project, {"AGENTS.md": content})
        with SessionHarness(project, server, resume="latest") as harness:
            harness.run_tool_calls()
    *versions, last = [event.text for event in harness.filter_events(ContextAdded) if not event.is_hint]
    assert [text.splitlines()[-2] for text in versions] == ["one", "two", "one"]
    assert "removed" in last


def test_nested_instructions_attach_to_the_first_call_in_their_directory(project, server):
    write_files(project, {"a.txt": "", "web/AGENTS.md": "use tabs", "web/ui/b.txt": "", "api/CLAUDE.md": "no globals"})
    with SessionHarness(project, server) as harness:
        outside, *together, again, edited = harness.run_tool_calls(
            [make_read_call("a.txt")],
            [make_read_call("web/ui/b.txt")] * 4,
            [make_read_call("web/ui/b.txt")],
            [make_write_call("api/new.txt", "x")],
        )
    assert "".join(together).count("use tabs") == 1
    assert "use tabs" not in outside + again
    assert "no globals" in edited


def test_subagent_receives_instructions(project, server):
    write_files(project, {"AGENTS.md": "use tabs"})
    server.script(Say(calls=[("delegate", {"task": "look"})]), Say("Seen."), Say("Done."))
    with SessionHarness(project, server) as harness:
        harness.send()
    assert [str(request).count("use tabs") for request in server.requests] == [1, 1, 1]


async def test_init_command_requests_draft_instructions(project, server):
    server.default = Say("Drafted.")
    async with run_app(project, server, flags={"skills": {"router": False}}) as app_harness:
        await app_harness.send("/init")
        await app_harness.wait_for_text("Drafted.")
    assert "Write an AGENTS.md" in str(server.requests[-1])


def test_an_import_is_found_in_a_file_whose_lines_end_in_carriage_returns(project, server):
    (project / "AGENTS.md").write_bytes(b"First\r@more.md\rLast")
    (project / "more.md").write_text("More")
    assert "First\nMore\nLast" in collect_instructions(project, server)[0]


def test_files_of_every_agent_are_sent_and_shared_text_is_sent_once(project, home, server, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(home / "codex"))
    shared = "## Style\n\n- Indent with four spaces\n"
    home_files = {
        ".claude/CLAUDE.md": "SENT-1 @~/notes.txt",
        "notes.txt": "SENT-2",
        ".claude/rules/a.md": "SENT-3",
        "codex/AGENTS.md": "SKIPPED",
        "codex/AGENTS.override.md": "SENT-4",
        "codex/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]',
    }
    project_files = {
        ".git/HEAD": "",
        "AGENTS.md": f"{shared}- SENT-5",
        "TEAM.md": "SKIPPED",
        "CLAUDE.md": f"{shared}\nSENT-6\n- See @docs/my\\ notes.md, and (@docs/b.md#top).".replace("\n", "\r\n"),
        "docs/my notes.md": "SENT-7",
        "docs/b.md": "SENT-8",
        ".claude/claude.md": "SENT-9".encode("utf-16"),
        "CLAUDE.local.md": "SENT-10",
        ".claude/rules/deep/A.MD": "---\ndescription: Use when: always\n---\nSENT-11",
        ".claude/rules/excluded.md": "SKIPPED",
        ".claude/rules/binary.md": b"\0\1\2",
        ".claude/settings.json": '{"claudeMdExcludes": ["**/excluded.md", "**/rules/a.md"]}',
        ".cursorrules": "SENT-12",
        ".cursor/rules/always.mdc": "---\nglobs: *.rs\nalwaysApply: True\n---\nSENT-13",
        ".cursor/rules/requested.mdc": "---\ndescription: SENT-14\nglobs:\nalwaysApply: false\n---\nSKIPPED",
        "app/TEAM.md": "SENT-15",
    }
    write_files(home, home_files)
    write_files(project, project_files)
    write_files(project.parent, {"CLAUDE.md": "SENT-16"})
    text, notices = collect_instructions(project / "app", server)
    assert sorted(map(int, re.findall(r"SENT-(\d+)", text))) == list(range(1, 17))
    assert "SKIPPED" not in text
    assert text.count("Indent with four spaces") == 1
    assert "binary.md: it must be a text file" in notices


def test_a_shared_list_item_is_kept_under_a_different_introduction():
    sent_passages = set()
    remove_shared_text("# A\n\nAlways:\n- rebase before a merge\n\n```\nmake check-all\n```", sent_passages)
    text = "# A\n\n```\nmake check-all\n```\n\n# B\n\nNever:\n- rebase before a merge"
    assert remove_shared_text(text, sent_passages) == "# B\n\nNever:\n- rebase before a merge"


def test_path_rules_attach_to_a_mention_and_to_a_file_that_a_command_changes(project, server):
    files = {f".claude/rules/{name}.md": f"---\npaths: '*.{name}'\n---\nRULE-{name}" for name in ("py", "ts")}
    write_files(project, files | {"web/AGENTS.md": "RULE-web", "web/a.py": "x"})
    calls = [make_read_call("web/a.py"), ("run_command", {"command": "echo x > b.ts"})]
    server.script(Say(calls=calls), Say("Done."))
    with SessionHarness(project, server) as harness:
        harness.send("Explain @web/a.py")
    assert re.findall(r"RULE-(\w+)", str(server.requests[0])) == ["web", "py"]
    assert re.findall(r"RULE-(\w+)", harness.last_request) == ["web", "py", "ts"]


def test_path_rules_attach_to_the_first_matching_call(project, server):
    files = {
        ".claude/rules/list.md": '---\r\npaths:\r\n  - "src/**/*.{ts,tsx}"\r\n---\r\nRULE-list',
        ".claude/rules/string.md": "---\nPaths: docs/*.md, **/*.{css,tsx}\n---\nRULE-string",
        ".cursor/rules/python.mdc": "---\nglobs: *.py,*.pyi\nalwaysApply: false\n---\nRULE-cursor",
    }
    write_files(project, files | dict.fromkeys(["a.ts", "src/ui/a.tsx", "src/b.py"], "x"))
    with SessionHarness(project, server) as harness:
        paths = ["a.ts", "src/ui/a.tsx", "src/ui/a.tsx", "src/b.py"]
        results = harness.run_tool_calls(*([make_read_call(path)] for path in paths))
    assert [re.findall(r"RULE-(\w+)", text) for text in results] == [[], ["list", "string"], [], ["cursor"]]
    assert "RULE-" not in str(server.requests[0])
