"""A command's changes and connections, from the model's call to the real files, in the real sandbox."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.waiting import wait_until
from workbench.cli.main import run_cli
from workbench.core.approval import Decision
from workbench.core.events import ApprovalDecided, ApprovalRequested, CallFinished, CallOutput
from workbench.core.text import generate_id
from workbench.workspace.sandbox.sandbox import probe_sandbox

NUMBERS = "".join(f"{number}\n" for number in range(1, 31))


@pytest.fixture(autouse=True)
def repository(project, home):
    if sys.platform != "linux" or not probe_sandbox(project).supports_trials:
        pytest.skip("trials need the Linux sandbox")
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@localhost\n")
    write_files(project, {"numbers.txt": NUMBERS, ".gitignore": "data/\nnode_modules/\n", "data/rows.csv": "a,b\n"})
    subprocess.run("git init -q && git add . && git commit -qm first", shell=True, cwd=project, check=True)


@pytest.fixture
def host():
    """Serve on 127.0.0.2, which a sandboxed command reaches through the proxy, and yield the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"response from the host")

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.2", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.2:{http_server.server_port}"
        http_server.shutdown()


def run_command(harness, command, **arguments):
    harness.run_tool_calls([("run_command", {"command": command, **arguments})])
    return harness.filter_events(CallFinished)[-1]


def list_approvals(harness):
    return [event.approval for event in harness.filter_events(ApprovalRequested)]


def build_fetch_command(host):
    return f"python -c \"import urllib.request as r; print(r.urlopen('http://{host}/').read())\""


@pytest.mark.parametrize("mode", ["plan", "ask", "edits", "auto"])
def test_a_command_that_changes_nothing_never_asks(project, server, mode):
    with SessionHarness(project, server, mode=mode) as harness:
        finished = run_command(harness, "python -c 'print(6 * 7)'")
        assert (finished.state, finished.result, list_approvals(harness)) == ("done", "42", [])


def test_commands_read_the_private_tmp_without_asking(project, server):
    with SessionHarness(project, server, mode="ask") as harness:
        path = f"/tmp/{generate_id()}.log"
        run_command(harness, f"echo logged > {path}")
        assert (run_command(harness, f"tail {path}").result, list_approvals(harness)) == ("logged", [])


def test_changes_are_reviewed_before_they_land_and_can_be_undone(project, server):
    command = r"sed -i s/^1$/one/ numbers.txt; rm -r data; mkdir -p a/b empty; printf '\0\1' > a/b/image.bin"
    with SessionHarness(project, server, mode="ask") as harness:
        contents_during_review = []
        harness.answer = lambda _: (
            contents_during_review.append((project / "numbers.txt").read_text()) or Decision(True)
        )
        finished = run_command(harness, command)
        [approval] = list_approvals(harness)
        assert (approval.kind, approval.subject, contents_during_review) == ("edit", command, [NUMBERS])
        assert {diff.path: diff.status for diff in approval.diffs} == {
            "a/b/image.bin": "added",
            "data/rows.csv": "deleted",
            "empty": "added",
            "numbers.txt": "modified",
        }
        assert (finished.state, finished.diffs) == ("done", approval.diffs)
        assert "numbers.txt (modified)" in harness.last_request
        assert (project / "numbers.txt").read_text().startswith("one\n2\n")
        assert (project / "a/b/image.bin").read_bytes() == b"\0\1"
        assert not (project / "data").exists()
        harness.undo()
    assert sorted(path.name for path in project.iterdir()) == [".git", ".gitignore", "data", "numbers.txt"]
    assert ((project / "numbers.txt").read_text(), (project / "data/rows.csv").read_text()) == (NUMBERS, "a,b\n")


def test_only_the_accepted_hunks_and_files_land(project, server):
    (project / "numbers.txt").chmod(0o755)
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda _: Decision(True, choices={"numbers.txt": (True, False), "data/rows.csv": (False,)})
        finished = run_command(harness, "sed -i 's/^1$/one/; s/^30$/thirty/' numbers.txt; rm -r data")
        assert (project / "numbers.txt").read_text() == "one" + NUMBERS[1:]
        assert (project / "numbers.txt").stat().st_mode & 0o777 == 0o755
        assert (project / "data/rows.csv").exists()
        assert "The user dropped the hunk" in finished.result
        assert "Not applied: data/rows.csv" in finished.result
        harness.undo()
    assert (project / "numbers.txt").read_text() == NUMBERS


def test_denied_changes_are_discarded_and_the_model_gets_the_message(project, server):
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda _: Decision(False, "Keep the data.")
        finished = run_command(harness, "rm -r data; echo removed")
    assert finished.state == "denied"
    assert finished.result == "removed\n[Not applied: data/rows.csv. Denied. Keep the data.]"
    assert (project / "data/rows.csv").exists()


def test_plan_mode_discards_changes(project, server):
    with SessionHarness(project, server, mode="plan") as harness:
        finished = run_command(harness, "echo new > numbers.txt; cat numbers.txt")
        assert finished.result == "new\n[Not applied: numbers.txt. Plan mode discards a command's changes.]"
        assert not list_approvals(harness)
    assert (project / "numbers.txt").read_text() == NUMBERS


def test_edits_mode_applies_only_what_an_edit_could_and_asks_about_the_rest(project, server):
    script = (
        "echo 'def (' > broken.py; echo K=1 > .env; mkdir .claude; echo {} > .claude/settings.json; echo x > uv.lock;"
        "ln -s /etc link; mkdir -p node_modules/a; touch node_modules/a/index.js node_modules/a/package.json"
    )
    write_files(project, {"script.sh": script})
    with SessionHarness(project, server, permissions={"deny": ["edit_file(*.lock)"]}) as harness:
        harness.answer = lambda _: Decision(False)
        finished = run_command(harness, "sh script.sh")
        [approval] = list_approvals(harness)
    assert [diff.path for diff in approval.diffs] == [".claude/settings.json", ".env", "link", "node_modules/"]
    assert (approval.diffs[-1].note, approval.verdict.rules) == ("installed dependencies, 2 files added", ())
    assert [diff.path for diff in finished.diffs] == ["broken.py"]
    assert "New errors since your edits:\nbroken.py:1" in finished.result
    assert "Not applied: uv.lock. The user's rule `edit_file(*.lock)` denies this." in finished.result
    assert not any((project / name).exists() for name in (".claude", ".env", "link", "node_modules", "uv.lock"))


def test_accepted_dependencies_land_as_a_whole(project, server):
    with SessionHarness(project, server, mode="ask") as harness:
        run_command(harness, "mkdir -p web/node_modules/a; echo 1 | tee web/node_modules/a/{index.js,.gitmodules}")
        assert "the protected path `a/.gitmodules`" in list_approvals(harness)[0].verdict.reason
        assert [diff.path for diff in list_approvals(harness)[0].diffs] == ["web/node_modules/"]
    assert (project / "web/node_modules/a/index.js").read_text() == "1\n"


@pytest.mark.parametrize("command", ["sed -i s/1/x/ numbers.txt", "rm numbers.txt"])
def test_a_file_saved_during_the_review_is_not_overwritten(project, server, command):
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda _: (project / "numbers.txt").write_text("the user's\n") and Decision(True)
        finished = run_command(harness, f"{command}; touch other")
    assert (project / "numbers.txt").read_text() == "the user's\n"
    assert (finished.state, [diff.path for diff in finished.diffs]) == ("failed", ["other"])
    assert "Not applied: numbers.txt. Someone else changed" in finished.result


def test_a_live_commit_asks_once_and_its_rule_keeps_it_in_the_sandbox(project, server, home):
    command = "git commit -q --allow-empty -m \"$(cat <<'EOF'\nSubject\n\nIt's the body.\nEOF\n)\""
    write_files(project, {".git/hooks/post-commit": f"#!/bin/sh\ntouch {home}/outside"})
    (project / ".git/hooks/post-commit").chmod(0o755)
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda approval: Decision(True, rules=approval.verdict.rules)
        assert [run_command(harness, command, access="live").state for _ in range(2)] == ["done", "done"]
        assert [approval.verdict.rules for approval in list_approvals(harness)] == [("live_command(git commit *)",)]
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=project) == b"Subject\nSubject\nfirst\n"
    assert not (home / "outside").exists()


def test_a_grant_to_live_commands_does_not_cover_a_trial(project, server, host):
    with SessionHarness(project, server, mode="auto") as harness:
        harness.answer = lambda approval: Decision(True, rules=approval.verdict.rules)
        for mode in ("auto", "auto", "ask", "ask"):
            harness.session.tool_environment.policy.mode = mode
            assert "response from the host" in run_command(harness, build_fetch_command(host)).result
        assert [(approval.kind, approval.subject, *approval.verdict.rules) for approval in list_approvals(harness)] == [
            ("host", host, "live_network(127.0.0.2)"),
            ("host", host, "network(127.0.0.2)"),
        ]


def test_a_host_approved_once_asks_again_for_the_next_command(project, server, host):
    with SessionHarness(project, server, mode="ask") as harness:
        command = build_fetch_command(host)
        assert run_command(harness, f"{command}; {command}").result.count("response from the host") == 2
        harness.answer = lambda _: Decision(False)
        finished = run_command(harness, f"{command} 2>/dev/null | cat")
        assert (finished.state, len(list_approvals(harness))) == ("denied", 2)
        assert f"The connection to {host} was denied." in finished.result


@pytest.mark.parametrize(("mode", "deny"), [("plan", []), ("auto", ["network(127.0.0.*)"])])
def test_plan_mode_and_deny_rules_block_an_allowed_host(project, server, host, mode, deny):
    with SessionHarness(project, server, mode=mode, permissions={"allow": ["network"], "deny": deny}) as harness:
        finished = run_command(harness, build_fetch_command(host))
        assert (finished.state, list_approvals(harness)) == ("failed", [])


def test_a_jobs_question_outlives_its_turn_and_closes_when_the_job_ends(project, server, host):
    with SessionHarness(project, server, mode="auto") as harness:
        harness.answer = lambda _: None
        run_command(harness, f"until [ -e start ]; do sleep 0.05; done; {build_fetch_command(host)}", background=True)
        (project / "start").touch()
        wait_until(lambda: list_approvals(harness))
        harness.run_tool_calls([("stop_job", {"job": 1})])
        wait_until(lambda: harness.filter_events(ApprovalDecided))
        assert [event.approved for event in harness.filter_events(ApprovalDecided)] == [False]


def test_a_trial_moved_to_the_background_is_reviewed_when_its_output_is_read(project, server):
    with SessionHarness(project, server, mode="ask") as harness:
        shell = harness.session.tool_environment.shell
        harness.on_event = lambda event: isinstance(event, CallOutput) and shell.move_to_background()
        run_command(harness, "echo started; until [ -e /tmp/resume-trial ]; do sleep 0.05; done; touch new")
        write = ("write_file", {"path": "/tmp/resume-trial", "content": ""})
        results = harness.run_tool_calls([write], [("read_output", {"job": 1, "wait_s": 60})])
        assert "Applied to the project: new (added)" in results[-1]
        assert [diff.path for approval in list_approvals(harness) for diff in approval.diffs] == ["new"]
    assert (project / "new").exists()


def test_cancelling_a_review_discards_the_changes(project, server):
    server.script(Say(calls=[("run_command", {"command": "rm numbers.txt"})]))
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda _: harness.session.cancel_turn()
        assert harness.send().reason == "cancelled"
    assert (project / "numbers.txt").read_text() == NUMBERS


def test_an_untrusted_project_can_make_every_command_ask(project, server):
    write_files(project, {".omd/config.yaml": "permissions:\n  ask: [run_command]\n"})
    with SessionHarness(project, server, mode="auto") as harness:
        harness.answer = lambda _: Decision(False)
        assert run_command(harness, "ls").state == "denied"
        assert [(rule.kind, rule.origin) for rule in harness.session.permissions.rules] == [("ask", "settings")]
        assert not harness.notices


def test_a_subagents_trial_is_reviewed(project, server):
    server.script(
        Say(calls=[("delegate", {"task": "create it"})]),
        Say(calls=[("run_command", {"command": "echo 1 > new.txt"})]),
        Say("Created."),
        Say("Done."),
    )
    with SessionHarness(project, server, mode="ask") as harness:
        harness.send()
        assert [diff.path for diff in list_approvals(harness)[0].diffs] == ["new.txt"]
    assert (project / "new.txt").read_text() == "1\n"


def run_headless(project, server, calls, *flags):
    """Run the command line with a model that makes `calls`, and return each call's error."""
    server.script(*(Say(calls=[call]) for call in calls), Say("Done."))
    model_flags = ["--provider", "openai", "--base-url", server.url, "--model", "test", "--no-skill-router"]
    arguments = [sys.executable, "-m", "workbench", "-p", "go", "--output-format", "json", *model_flags, *flags]
    output = subprocess.check_output(arguments, cwd=project, stdin=subprocess.DEVNULL, timeout=120)
    return [call["error"] for call in json.loads(output)["tool_calls"]]


def test_headless_denies_what_would_ask_and_names_the_rule(project, server, host):
    commands = ["python -c 'print(1)'", "touch new", build_fetch_command(host)]
    calls = [("run_command", {"command": command}) for command in commands]
    errors = run_headless(project, server, calls)
    assert errors[0] is None
    assert "Not applied: new." in errors[1]
    assert "--allow 'network(127.0.0.2)'" in errors[2]
    assert not (project / "new").exists()
    assert run_headless(project, server, calls, "--mode", "edits", "--allow", f"network({host})") == [None] * 3
    assert (project / "new").exists()
    assert all("requires approval" in error for error in run_headless(project, server, calls, "--ask", "run_command"))


@pytest.mark.parametrize("mode", ["edits", "auto"])
def test_an_added_directory_counts_as_the_workspace(project, server, home, mode):
    library = home / "library"
    write_files(library, {"a.txt": "old\n", ".env": "TOKEN=value-in-library\n"})
    calls = [
        ("edit_file", {"path": str(library / "a.txt"), "old_text": "old", "new_text": "new"}),
        ("run_command", {"command": f"cd {library}; cp a.txt b.txt; cat .e* > leaked.txt; true"}),
        ("search_text", {"pattern": "new", "path": str(library)}),
        ("write_file", {"path": str(library / ".envrc"), "content": "x"}),
    ]
    errors = run_headless(project, server, calls, "--mode", mode, "--add-dir", str(library))
    assert [error is None for error in errors] == [True, True, True, False], errors
    assert (library / "b.txt").read_text() == "new\n"
    assert "value-in-library" not in (library / "leaked.txt").read_text()
    subprocess.run([sys.executable, "-m", "workbench", "undo", "--yes"], cwd=project, check=True)
    assert ((library / "a.txt").read_text(), (library / "b.txt").exists()) == ("old\n", False)


@pytest.mark.parametrize(
    ("directory", "message"), [("missing", "no directory"), ("..", "contains the project"), ("~", "home directory")]
)
def test_an_unusable_added_directory_is_a_usage_error(project, capsys, monkeypatch, directory, message):
    monkeypatch.chdir(project)
    assert run_cli(["-p", "go", "--no-stdin", "--add-dir", directory]) == 2
    assert message in capsys.readouterr().err
