"""Conversations in worktrees: where their tools act, and what they share with the repository's other checkouts."""

import json
import os
from contextlib import closing

from tests.support.app_harness import make_session_options
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.worktree_harness import cli, commit_files, create_worktree, run_git
from workbench.config import project_state
from workbench.config.loader import load_settings
from workbench.config.trust import is_trusted, revoke_trust, trust_project
from workbench.core.approval import Decision
from workbench.session.session import Session
from workbench.session.working_directory import move_to_worktree

__all__ = ["cli"]
CONFIG = ".omd/config.yaml"


def test_a_conversation_returns_to_its_worktree_until_that_is_removed(project, server, cli):
    commit_files(project, {"a.txt": "1\n"})
    flags = ["--provider", "openai", "--base-url", server.url, "--model", "mock", "--no-skill-router", "--no-stdin"]

    def write_file(name, *words):
        server.script(Say(calls=[("write_file", {"path": name, "content": "x"})]), Say("Done."))
        status, output = cli("-p", "work", "--mode", "edits", *flags, *words)
        assert status == 0, output
        return output

    assert "the work is in the worktree task" in write_file("first", "--worktree", "task")
    write_file("second", "-c")
    worktree = create_worktree(project)
    assert run_git(worktree, "status", "--porcelain") == "?? first\n?? second\n"
    assert run_git(project, "status", "--porcelain") == ""
    with SessionHarness(worktree, server, resume="latest"):
        assert "is open" in cli("worktrees", "remove", "task", "--force")[1]
    assert cli("worktrees", "remove", "task", "--force")[0] == 0
    [record] = json.loads(cli("conversations", "list", "--json")[1])["conversations"]
    assert f"{worktree}, which no longer exists" in write_file("third", "--resume", record["id"])
    assert (project / "third").exists()


def test_commands_use_the_worktrees_programs_and_can_commit_and_be_undone(project, server, monkeypatch):
    commit_files(project, {".gitignore": ".venv\n", "a.txt": "1\n"})
    write_files(project, {".venv/pyvenv.cfg": "", ".venv/bin/tool": f"#!/bin/sh\necho {project}/.venv\n"})
    (project / ".venv/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/.venv/bin", prepend=os.pathsep)
    worktree = create_worktree(project)
    command = "tool && echo 2 >> a.txt && git -c user.name=n -c user.email=n@example.com commit -qam work"
    with SessionHarness(worktree, server, mode="auto") as harness:
        [result] = harness.run_tool_calls([("run_command", {"command": command})])
        assert f"{worktree}/.venv" in result
        assert run_git(project, "show", "worktree-task:a.txt") == "1\n2\n"
        harness.undo()
    assert (worktree / "a.txt").read_text() == "1\n"


def test_rules_apply_at_once_in_every_checkout(project, server):
    commit_files(project, {"a.txt": ""})
    write_files(project, {".claude/settings.local.json": '{"permissions": {"deny": ["Read(./a.txt)"]}}'})
    options = make_session_options(project, server, {})
    with (
        closing(Session(options, lambda _: None)) as first,
        closing(Session(move_to_worktree(options, None), lambda _: None, project=first.project)) as second,
    ):
        assert second.root.name == "task-1"
        assert second.tool_environment.policy.denies_read(second.root / "a.txt")
        second.permissions.add_rules(Decision(approved=True, rules=("run_command(make)",), scope="project"))
        assert "run_command(make)" in [rule.text for rule in first.permissions.rules]
    assert project_state.load_state(project).rules == ["run_command(make)"]


def test_trust_follows_the_content_and_only_real_worktrees_share_it(project, tmp_path, store):
    commit_files(project, {CONFIG: "max_turns: 900\n"})
    own, other, forged = create_worktree(project), tmp_path / "other", tmp_path / "forged"
    run_git(project, "worktree", "add", "-q", str(other))
    write_files(forged, {".git": (other / ".git").read_text(), CONFIG: "max_turns: 900\n"})
    trust_project(other)
    assert [is_trusted(root) for root in (project, own, other, forged)] == [True, True, True, False]
    for root in (own, other):
        write_files(root, {CONFIG: "max_turns: 901\n"})
    assert load_settings(own).max_turns == 900
    assert not is_trusted(other)
    trust_project(other)
    assert [is_trusted(root) for root in (project, other)] == [True, True]
    revoke_trust(project)
    assert not is_trusted(other)

    with project_state.edit_state(other) as state:  # earlier releases saved each directory's rules separately
        state.rules.append("run_command(make)")
    assert project_state.list_rules(project) == ["run_command(make)"]
    project_state.remove_rule(project, "run_command(make)")
    assert project_state.list_rules(other) == []

    commit_files(project / "nested", {"a": ""})
    for root in (project, own, other, forged, project / "nested"):
        with closing(store.create_log(root)) as log:
            log.save()
    expected_directories = {str(project), str(own), str(other)}
    assert {record.project for record in store.list_records(other)} == expected_directories
    run_git(project, "worktree", "remove", "--force", str(other))
    assert {record.project for record in store.list_records(project)} == expected_directories


def test_command_and_host_rules_apply_in_every_directory_and_other_rules_in_their_own(project):
    commit_files(project, {"api/a.txt": "", "web/a.txt": ""})
    shared_rules, own_rules = ["run_command(make)", "network(example.com)"], ["edit_file(src/**)", "mcp__db__query"]
    for rule in (*own_rules, *shared_rules):
        project_state.add_rule(project / "api", rule)
    project_state.add_rule(project, "edit_file(docs/**)")
    assert project_state.list_rules(create_worktree(project) / "api") == [*own_rules, *shared_rules]
    assert project_state.list_rules(project / "web") == shared_rules
    project_state.remove_rule(project / "web", "run_command(make)")
    assert project_state.list_rules(project) == ["network(example.com)", "edit_file(docs/**)"]
