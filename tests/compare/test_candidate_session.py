"""What a candidate gains from being a session: diagnostics and subagents."""

import json
import os
from contextlib import closing

import pytest
from ruff import find_ruff_bin

from tests.support.comparison_harness import DONE, make_command_reply, make_read_reply, make_write_reply
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.config.trust import trust_project


def script_subagents(harness, **steps_by_task):
    """Make candidate `a` delegate all tasks in one reply. Each subagent follows the steps for its task."""

    def select_reply(request):
        messages = request["messages"]
        if SUBAGENT_PROMPT in messages[0]["content"]:
            steps = steps_by_task[messages[1]["content"]]
        else:
            steps = [Say(calls=[("delegate", {"task": task}) for task in steps_by_task])]
        index = sum(message["role"] == "assistant" for message in messages)
        return steps[index] if index < len(steps) else DONE

    harness.script(a=[select_reply] * 20, b=[])


def test_candidate_receives_syntax_diagnostics_for_its_edit(harness):
    harness.script(a=[make_write_reply("shop.py", "def broken(:\n")], b=[make_write_reply("shop.py", "PRICE = 1\n")])

    harness.compare("Go")

    assert "New errors since your edits:\nshop.py:1: " in harness.get_results("a")[0]
    assert "New errors" not in harness.get_results("b")[0]


def test_a_language_server_checks_the_copy_of_a_trusted_project(harness, project, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setattr("workbench.agent.edit_batch.DIAGNOSTICS_TIMEOUT_S", 30)
    write_files(project, {".venv/bin/ruff": f'#!/bin/sh\nexec {find_ruff_bin()} "$@"', ".venv/pyvenv.cfg": ""})
    (project / ".venv/bin/ruff").chmod(0o755)
    trust_project(project)
    harness.script(a=[make_write_reply("shop.py", "missing\n")], b=[])

    harness.compare("Go")

    assert "shop.py:1: Undefined name `missing`" in harness.get_results("a")[0]
    assert [path.name for path in project.iterdir()] == [".venv"]


def test_a_language_server_that_runs_project_code_does_not_start_on_the_copy(harness, project, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    marker = project.parent / "started"
    write_files(project, {".venv/bin/rust-analyzer": f"#!/bin/sh\ntouch {marker}", ".venv/pyvenv.cfg": ""})
    (project / ".venv/bin/rust-analyzer").chmod(0o755)
    trust_project(project)
    harness.script(a=[make_write_reply("build.rs", "fn main() {}\n")], b=[])

    harness.compare("Go")

    assert harness.get_results("a")[0].startswith("Wrote") and not marker.exists()


def test_parallel_subagents_edit_only_the_copy(harness, project):
    write_files(project, {"a.txt": "old\n", "b.txt": "old\n"})
    script_subagents(
        harness,
        first=[make_read_reply("a.txt"), make_write_reply("a.txt", "new\n")],
        second=[make_read_reply("b.txt"), make_write_reply(project / "b.txt", "new\n")],
        third=[make_write_reply(project.parent / "outside.txt", "new\n")],
    )

    first, second = harness.compare("Go", "--dangerously-skip-permissions")[1]["runs"]

    assert (first["files_changed"], second["files_changed"]) == (["a.txt", "b.txt"], [])
    assert {path.read_text() for path in project.iterdir()} == {"old\n"}
    assert not (project.parent / "outside.txt").exists()


@pytest.mark.parametrize(
    ("fixture", "flags"),
    [
        ("sandbox", []),
        ("sandbox", ["--dangerously-skip-permissions"]),
        ("no_sandbox", ["--dangerously-skip-permissions"]),
    ],
)
def test_parallel_subagents_run_commands_only_in_the_copy(harness, project, request, fixture, flags):
    request.getfixturevalue(fixture)
    script_subagents(harness, **{name: [make_command_reply(f"touch {project}/{name}")] for name in ("x", "y", "z")})

    first, _ = harness.compare("Go", *flags)[1]["runs"]

    assert (first["files_changed"], list(project.iterdir())) == (["x", "y", "z"], [])


def test_subagent_cost_counts_against_the_comparison_budget(harness, project, home):
    settings = json.loads((home / "omd/config.yaml").read_text())
    write_files(home / "omd", {"config.yaml": json.dumps(settings | {"budget": {"run_usd": 0.05}})})
    write_files(project, {f"{index}.txt": "" for index in range(15)})
    script_subagents(harness, read=[make_read_reply(f"{index}.txt") for index in range(15)])

    with (
        harness.open_session() as session,
        closing(Comparison(session, resolve_candidates(session, ["lab/a"], 1))) as comparison,
    ):
        comparison.start("Go")
        comparison.wait_for_candidates()
        [candidate] = comparison.candidates
        assert session.ledger.get_spending(session.conversation.id, 0).usd == pytest.approx(0.05)

    assert (candidate.outcome, candidate.cost_usd) == ("over budget", pytest.approx(0.05))
    assert len(harness.server.requests) == 5


def test_a_subagent_cannot_use_another_model(harness):
    harness.script(a=[Say(calls=[("delegate", {"task": "Solve it.", "model": "c"})])], b=[])

    harness.compare("Go")

    assert "cannot use the model 'c'" in harness.get_results("a")[0]
    assert harness.get_requests("c") == []


def test_a_candidate_is_not_in_the_conversation_list(harness):
    harness.script(a=[make_write_reply("a.txt", "a\n")])

    with harness.run_comparison() as comparison:
        assert comparison.candidates[0].completed

    with harness.open_session() as session:
        assert session.conversations.list_records() == []


@pytest.mark.parametrize(
    ("command", "outcome", "output"),
    [
        ("echo started; sleep 60", "timed out", "started\n[Timed out after 3 s]"),
        ("echo '[Timed out after 1 s]'; exit 1", "failed", "[Timed out after 1 s]\n[Exit status 1]"),
        ("echo Denied; exit 1", "failed", "Denied\n[Exit status 1]"),
    ],
)
def test_a_check_is_classified_by_its_process_and_not_by_its_output(harness, command, outcome, output):
    harness.script(a=[make_write_reply("a.txt", "a\n")], b=[])

    arguments = "--check", command, "--check-timeout", 3, "--dangerously-skip-permissions"
    first, _ = harness.compare("Go", *arguments)[1]["runs"]

    assert (first["outcome"], first["check_output"]) == (outcome, output)


def test_candidate_applies_a_patch_to_its_copy(harness, project):
    write_files(project, {"old.txt": "1\n"})
    patch = "*** Begin Patch\n*** Update File: old.txt\n*** Move to: new.txt\n-1\n+2\n*** End Patch"
    harness.script(a=[Say(calls=[("apply_patch", {"input": patch})]), Say(calls=[("Read", {"path": "new.txt"})])], b=[])

    harness.compare("Go")

    assert harness.get_results("a") == ["Updated old.txt.\nMoved old.txt to new.txt.", "1|2"]
    assert [path.name for path in project.iterdir()] == ["old.txt"]
