import json
import os
import subprocess
import sys

import pytest

from tests.support.comparison_harness import make_command_reply, make_read_reply, make_write_reply
from tests.support.model_server import Say, Stall, Status
from tests.support.session_harness import write_files
from tests.support.waiting import wait_until
from workbench.storage.comparisons import load_model_statistics
from workbench.storage.database import ConversationDatabase
from workbench.storage.usage import summarize_usage
from workbench.workspace.copies import base_snapshot

BROKEN = Status(500, "down", {"Retry-After": "0"})
HAS_GOOD = ("--check", "grep -q good f.txt")


def test_the_workspace_is_unchanged_and_the_others_finish_when_one_fails(harness, project):
    harness.script(a=[make_write_reply("f.txt", "from a\n")], b=[make_write_reply("f.txt", "from b\n")], c=[BROKEN])

    status, report = harness.compare("Write f.txt")

    assert (status, report["applied"], list(project.iterdir())) == (0, None, [])
    assert [(run["spec"], run["is_error"], run["files_changed"]) for run in report["runs"]] == [
        ("lab/a", False, ["f.txt"]),
        ("lab/b", False, ["f.txt"]),
        ("lab/c", True, []),
    ]
    assert "+from b\n" in report["runs"][1]["diff"]
    assert list(harness.copies.iterdir()) == []


def test_only_the_winner_joins_the_conversation_and_nothing_is_billed_twice(harness, project):
    harness.script(
        a=[make_write_reply("f.txt", "from a\n"), Say("A here.")],
        b=[make_write_reply("f.txt", "from b\n"), Say("B here.")],
    )

    assert harness.compare("Write f.txt", "--apply", "lab/b")[1]["applied"] == "lab/b"

    assert (project / "f.txt").read_text() == "from b\n"
    total = summarize_usage(ConversationDatabase(), "all").total
    assert (total.requests, total.cost_usd) == (4, pytest.approx(0.06))
    harness.run_cli("-c", "-p", "And now?", "--no-stdin")
    history = json.dumps(harness.server.requests[-1]["messages"])
    assert "B here." in history
    assert "from a" not in history
    assert harness.run_cli("undo", "--yes")[0] == 0
    assert not (project / "f.txt").exists()


def test_applying_a_candidate_that_reached_the_turn_limit_exits_with_status_1(harness, project):
    harness.script(a=[make_write_reply("f.txt", "partial\n"), Say("Out of turns.")], b=[])

    status, report = harness.compare("Go", "--max-turns", 2, "--apply", "lab/a")

    assert (status, report["applied"], report["runs"][0]["outcome"]) == (1, "lab/a", "turn limit")
    assert (project / "f.txt").read_text() == "partial\n"


def test_best_is_the_cheapest_that_passed(harness, project):
    harness.script(
        a=[make_write_reply("f.txt", "bad\n")],
        c=[make_write_reply("f.txt", "good c\n")],
        b=[make_write_reply("f.txt", "good b\n")],
    )

    status, report = harness.compare("Go", *HAS_GOOD, "--apply", "best")

    assert (status, report["applied"]) == (0, "lab/b")
    assert [run["check_passed"] for run in report["runs"]] == [False, True, True]
    assert (project / "f.txt").read_text() == "good b\n"
    best = load_model_statistics(ConversationDatabase(), project)[0]
    assert (best.spec, best.wins, best.passed, best.cost_per_pass_usd) == ("lab/b", 1, 1, pytest.approx(0.04))


def test_nothing_is_applied_when_none_passed(harness, project):
    harness.script(a=[make_write_reply("f.txt", "bad\n")], b=[BROKEN])

    status, report = harness.compare("Go", *HAS_GOOD, "--apply", "best")

    assert (status, report["applied"], list(project.iterdir())) == (1, None, [])


def test_the_scoreboard_follows_the_answers(harness):
    harness.script(a=[make_write_reply("f.txt", "good\n"), Say("All \x1b[31mgood.")], b=[])

    _, output = harness.run_cli("compare", "Go", "--with", "lab/a", "--with", "lab/b", *HAS_GOOD)

    rows = [line.split()[:7] for line in output.out.splitlines() if line.startswith("lab/")]
    assert rows == [["lab/a", "passed", "1", "+1", "−0", "1", "0"], ["lab/b", "failed", "0", "+0", "−0", "0", "0"]]
    assert "All \\x1b[31mgood." in output.out


def test_a_question_makes_no_copy(harness, project):
    write_files(project, {"f.txt": "hello\n"})
    seen = []
    answer = lambda _: seen.extend(harness.copies.iterdir()) or Say("It greets.")  # noqa: E731
    harness.script(a=[make_read_reply("f.txt"), answer], b=[make_command_reply("cat f.txt"), answer])

    assert harness.compare("What is in f.txt?")[0] == 0
    assert (seen, harness.get_results("b")) == ([], ["hello"])


def test_a_skill_and_an_effort_apply_only_to_their_candidate(harness):
    harness.run_cli("compare", "Go", "--with", "lab/a+debugger@high", "--with", "lab/b")

    [with_skill], [plain] = harness.get_requests("a"), harness.get_requests("b")
    assert ["</skill>" in request["messages"][-1]["content"] for request in (with_skill, plain)] == [True, False]
    assert (with_skill["reasoning_effort"], plain.get("reasoning_effort")) == ("high", None)


def test_one_budget_stops_all_candidates(harness, project):
    write_files(project, {f"{n}.txt": "x\n" for n in range(50)})
    harness.script(
        a=[make_read_reply(f"{n}.txt") for n in range(50)], b=[make_read_reply(f"{n}.txt") for n in range(50)]
    )

    status, report = harness.compare("Go", "--max-cost", "0.10")

    assert (status, [run["stop_reason"] for run in report["runs"]]) == (1, ["budget", "budget"])
    assert 0.1 <= sum(run["total_cost_usd"] for run in report["runs"]) + 1e-9 <= 0.13


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["Go", "--with", "claude"], "no API key for claude"),
        (["Go", "--with", "lab/b+nonesuch"], "nonesuch"),
        (["Go", "--with", "+debugger"], "provider[/model]"),
        (["Go"], "2 to 6"),
        (["--with", "lab/b"], "a prompt or --tasks"),
        (["Go", "--with", "lab/b", "--apply", "best"], "needs a --check"),
        (["Go", "--with", "lab/b", "--apply", "lab/z"], "one of: lab/a, lab/b"),
        (["Go", "--with", "lab/unpriced", "--max-cost", "1"], "no price"),
    ],
)
def test_invalid_arguments_are_reported_before_any_request(harness, arguments, expected_error):
    status, output = harness.run_cli("compare", "--with", "lab/a", *arguments)

    assert (status, harness.server.requests) == (2, [])
    assert expected_error in output.err


def test_a_check_that_hangs_times_out(harness, sandbox):
    harness.script(a=[], b=[])

    status, report = harness.compare("Go", "--check", "echo started; sleep 1000", "--check-timeout", "0.3")

    assert (status, report["runs"][0]["check_passed"]) == (1, False)
    assert "[Timed out after 0.3 s]" in report["runs"][0]["check_output"]


def test_a_workspace_too_large_to_copy_fails_only_those_who_write(harness, project, monkeypatch):
    monkeypatch.setattr(base_snapshot, "MAX_PACK_BYTES", 10)
    write_files(project, {"big.txt": "x" * 100})
    harness.script(a=[make_write_reply("f.txt", "x")], b=[])

    first, second = harness.compare("Go")[1]["runs"]

    assert "Cannot copy the workspace" in first["error"]
    assert (second["is_error"], len(harness.get_requests("a"))) == (False, 1)


def test_a_full_disk_is_reported_and_leaves_no_copies(harness, project, home, sandbox):
    if sys.platform != "linux":
        pytest.skip("needs a small file system")
    write_files(project, {"big.bin": os.urandom(700_000)})
    harness.script(a=[make_write_reply("f.txt", "x")], b=[])
    harness.copies.mkdir(parents=True)
    small_disk = ["unshare", "--map-root-user", "--mount"]
    script = f"mount -t tmpfs -o size=1000000 tmpfs {harness.copies} && "
    script += f"{sys.executable} -m workbench compare Go --with lab/a --with lab/b; ls -A {harness.copies} >&2"

    process = subprocess.run([*small_disk, "sh", "-c", script], cwd=project, capture_output=True, text=True)

    assert "lab/a: Cannot copy the workspace: No space left on device." in process.stdout
    assert (process.stderr, [path.name for path in project.iterdir()]) == ("", ["big.bin"])


@pytest.mark.parametrize(("ending", "status"), [("kill", -9), ("terminate", 130)])
def test_copies_are_deleted_when_the_process_is_killed_or_terminated(harness, project, ending, status):
    harness.script(a=[make_write_reply("f.txt", "x"), Stall()], b=[])
    command = [sys.executable, "-m", "workbench", "compare", "Go", "--with", "lab/a", "--with", "lab/b"]

    with subprocess.Popen([*command, "--apply", "lab/a"], cwd=project, stdout=subprocess.DEVNULL) as process:
        assert harness.server.stalled.wait(30)
        assert list(harness.copies.rglob("f.txt"))
        getattr(process, ending)()

    wait_until(lambda: not list(harness.copies.iterdir()))
    assert (process.returncode, list(harness.copies.iterdir()), list(project.iterdir())) == (status, [], [])


def test_instructions_mentions_and_hooks_apply_with_no_default_model(harness, project, home):
    write_files(project, {"AGENTS.md": "Use tabs.", "src/AGENTS.md": "No globals.", "notes.txt": "A heron."})
    settings = json.loads((home / "omd/config.yaml").read_text())
    guard = {"on": "before_tool", "tools": ["edit_file"], "command": "echo Not today >&2; exit 2"}
    after = {"on": "after_tool", "command": "touch formatted"}
    settings |= {"provider": "claude", "hooks": {"guard": guard, "format": after}}
    write_files(home, {"omd/config.yaml": json.dumps(settings)})
    edit = Say(calls=[("edit_file", {"path": "notes.txt", "old_text": "A", "new_text": "The"})])
    harness.script(a=[make_write_reply("src/a.py", ""), edit], b=[])

    assert harness.compare("See @notes.txt")[1]["runs"][0]["files_changed"] == ["src/a.py"]

    messages_json = json.dumps(harness.get_requests("a")[-1]["messages"])
    assert [text for text in ("Use tabs.", "No globals.", "A heron.", "Not today") if text not in messages_json] == []
    assert not (project / "formatted").exists()


def test_a_check_whose_program_is_missing_is_not_taken_for_a_failed_test(harness):
    harness.script(a=[make_write_reply("f.txt", "a")], b=[make_write_reply("f.txt", "b")])
    status, output = harness.run_cli("compare", "Go", "--with", "lab/a", "--with", "lab/b", "--check", "no-such-pytest")
    assert (status, output.out.count("command not found")) == (1, 2)
