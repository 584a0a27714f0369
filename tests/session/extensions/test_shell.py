"""Commands and jobs in a session, on the real Linux sandbox."""

import os
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from functools import partial
from urllib.request import urlopen

import pytest

from tests.support.loop_harness import make_command_call
from tests.support.model_server import Say, Stall
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from tests.support.waiting import TIMEOUT_S, wait_until
from workbench.core.actions import CallContext
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.events import ApprovalRequested, CallOutput, ContextAdded, JobFinished, PortForwarded
from workbench.workspace.sandbox.sandbox import probe_sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux namespaces")
WAIT_FOR_FILE = "until [ -e {} ]; do sleep 0.01; done"
FETCH = "curl -s --max-time 20 http://registry.test/package"


@pytest.fixture(autouse=True)
def require_sandbox(project):
    if not (status := probe_sandbox(project)).available:
        pytest.skip(status.detail)


@pytest.fixture
def harness(project, server):
    with SessionHarness(project, server, mode="auto") as harness:
        harness.answer = lambda approval: Decision(approved=False, message="No.")
        yield harness


@pytest.fixture
def shell(harness):
    return harness.session.tool_environment.shell


@pytest.fixture
def repository(project, home):
    write_files(home, {".gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})
    write_files(project, {"log.md": "first\n"})
    subprocess.run("git init -q && git add -A && git commit -qm first", shell=True, cwd=project, check=True)
    return project


def run_script(harness, script, **arguments):
    """Run `script` from a file, so that the policy cannot see what it does."""
    path = harness.session.root / f"{uuid.uuid4().hex}.sh"
    path.write_text(script)
    [result] = harness.run_tool_calls([("run_command", {"command": f"bash {path.name}", **arguments})])
    return result


def run_directly(shell, command, timeout_s=60, on_output=lambda text: None, **context):
    return shell.run_command(command, timeout_s).run(CallContext(CancelToken(), on_output, sandboxed=True, **context))


def list_context_texts(harness, label):
    return [event.text for event in harness.filter_events(ContextAdded) if event.label == label]


def test_files_that_the_user_creates_during_a_command_are_untouched(harness, project):
    def create_files(event):
        if isinstance(event, CallOutput):
            write_files(project, {"clone/.git/config": "mine", ".envrc": "mine", "continue": ""})

    harness.on_event = create_files
    assert run_script(harness, f"echo started; {WAIT_FOR_FILE.format('continue')}") == "started"
    assert (project / ".envrc").read_text() == (project / "clone/.git/config").read_text() == "mine"


def test_command_that_commits_runs_once_without_a_question(harness, repository):
    harness.run_tool_calls([make_command_call("echo x >> log.md && git commit -qam x")])
    assert subprocess.check_output(["git", "show", "HEAD:log.md"], cwd=repository) == b"first\nx\n"
    assert not harness.filter_events(ApprovalRequested)


def test_stash_works(harness, repository):
    write_files(repository, {"log.md": "changed\n"})
    assert run_script(harness, "git stash -q && cat log.md; git stash pop -q; cat log.md") == "first\nchanged"


@pytest.mark.parametrize("path", [".envrc", ".omd/config.yaml", ".mcp.json", "sub/.git/config", ".git/commondir"])
def test_live_command_cannot_create_a_protected_path(harness, repository, path):
    assert "is protected" in run_script(harness, f"(mkdir -p $(dirname {path}); echo x > {path}) 2> /dev/null; true")
    assert not (repository / path).exists()


def test_blocked_host_is_named_even_if_the_command_succeeds(shell):
    destinations = []
    result = run_directly(
        shell, f"{FETCH} > /dev/null | tail -5", authorize_host=lambda host, port, _: destinations.append((host, port))
    )
    assert (result.text, result.is_error) == ("[The sandbox blocked connections to: registry.test:80]", False)
    assert destinations == [("registry.test", 80)]


def test_timeout_is_paused_while_a_host_question_is_open(shell):
    result = run_directly(shell, f"{FETCH}; echo end", timeout_s=2, authorize_host=lambda *_: threading.Event().wait(3))
    assert "end\n" in result.text and not result.is_error


def test_host_question_is_cancelled_when_the_command_ends(shell, project):
    cancelled = threading.Event()

    def authorize_host(host, port, cancel):
        with cancel.register_callback(cancelled.set):
            (project / "asked").touch()
            return not cancelled.wait(60)

    result = run_directly(shell, f"{FETCH} & {WAIT_FOR_FILE.format('asked')}", authorize_host=authorize_host)
    assert cancelled.is_set() and "blocked connections to: registry.test:80" in result.text


def test_dev_server_answers_a_later_command_and_the_user(harness, shell, project):
    write_files(project, {"page": "hello"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    run_script(harness, f"python -m http.server {port} --bind 127.0.0.1", background=True)
    wait_until(lambda: harness.filter_events(PortForwarded))
    [event] = harness.filter_events(PortForwarded)
    assert event.port == port
    assert run_script(harness, f"curl -s localhost:{port}/page") == "hello"
    with urlopen(f"http://127.0.0.1:{event.host_port}/page") as response:
        assert response.read() == b"hello"
    shell.jobs.stop_job(1)
    wait_until(lambda: not shell.sandbox.get_forwarded_ports())


def test_npmrc_settings_apply_without_its_credentials(harness, project):
    write_files(project, {".npmrc": "ignore-scripts=true\n//registry.test/:_authToken=fake-123\n"})
    assert run_script(harness, "cat .npmrc") == f"ignore-scripts=true\n{'#' * 36}"


def test_file_tools_and_commands_share_one_tmp(harness, project):
    path = f"/tmp/{uuid.uuid4().hex}"
    results = harness.run_tool_calls([("write_file", {"path": path, "content": "from the tool\n"})])
    assert run_script(harness, f"cat {path}; echo from the command > {path}.out") == "from the tool"
    results += harness.run_tool_calls([("read_fragment", {"path": f"{path}.out"})])
    assert path in results[0] and "from the command" in results[1]
    assert not os.path.lexists(path) and not harness.filter_events(ApprovalRequested)
    assert run_script(harness, "ls -A | grep -v '[.]sh$'; true") == "(no output)"


def test_file_tools_do_not_follow_a_symlink_out_of_tmp(harness, home):
    write_files(home, {"document": "private"})
    path = f"/tmp/{uuid.uuid4().hex}"
    run_script(harness, f"ln -s {home} {path}")
    [result] = harness.run_tool_calls([("read_fragment", {"path": f"{path}/document"})])
    assert "leads out of the sandbox's /tmp" in result


def test_secret_saved_by_rename_during_a_job_is_not_sent(harness, project):
    write_files(project, {".env": "API_TOKEN=first-value-123\n"})
    run_script(harness, f"{WAIT_FOR_FILE.format('continue')}; cat .env", background=True)
    write_files(project, {"saved": "API_TOKEN=second-value-456\n"})
    (project / "saved").replace(project / ".env")
    (project / "continue").touch()
    [result] = harness.run_tool_calls([("read_output", {"job": 1, "wait_s": 60})])
    assert "exited" in result and "second-value-456" not in harness.last_request


def test_secret_variables_are_withheld_unless_passed_by_name(project, server, monkeypatch):
    withheld = {"GITHUB_TOKEN": "fake-token-0123456789", "COPY": "fake-token-0123456789"}
    withheld["DATABASE_URL"] = "postgres://me:s3cr3t-pw1@db/app"
    kept = {"NPM_TOKEN": "fake-npm-456", "LOG_LEVEL": "debug", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    for name, value in (withheld | kept).items():
        monkeypatch.setenv(name, value)
    write_settings("sandbox: {pass_env: [NPM_TOKEN]}")
    with SessionHarness(project, server, mode="auto") as harness:
        names = set(run_script(harness, "compgen -e").split())
    assert names >= kept.keys() and not names & withheld.keys()


def test_end_of_a_job_reaches_the_screen_and_the_model_once(harness, project):
    run_script(harness, f"{WAIT_FOR_FILE.format('continue')}; exit 1", background=True)
    (project / "continue").touch()
    wait_until(lambda: harness.filter_events(JobFinished))
    assert [(event.job_id, event.exit_status) for event in harness.filter_events(JobFinished)] == [(1, 1)]
    for _ in range(2):
        harness.run_tool_calls()
    assert harness.last_request.count("[Job 1: exited with status 1]") == 1


def test_command_moved_to_the_background_outlives_its_timeout(harness, shell, project):
    assert not shell.move_to_background()
    harness.on_event = lambda event: isinstance(event, CallOutput) and shell.move_to_background()
    result = run_script(harness, f"echo started; {WAIT_FOR_FILE.format('continue')}; sleep 3; echo end", timeout_s=3)
    assert result == "started\n[The user moved it to the background]\n[Job 1: running]"
    (project / "continue").touch()
    assert harness.run_tool_calls([("read_output", {"job": 1, "wait_s": 60})]) == ["end\n[Job 1: exited with status 0]"]


def test_sandbox_is_described_only_after_a_command(harness, shell, server):
    server.script(Say("Hello."))
    harness.send()
    assert not list_context_texts(harness, "Sandbox")
    for _ in range(2):
        run_script(harness, "true")
    [text] = list_context_texts(harness, "Sandbox")
    assert "private /tmp" in text and 'access="outside"' in text


def test_trial_returns_its_changes_unapplied(shell, project):
    result = run_directly(shell, "echo x > new", trial=True)
    assert [change.path for change in result.pending_changes.read_write_set().changes] == [project / "new"]
    result.pending_changes.close()
    assert not (project / "new").exists()


def test_trial_build_stays_private_until_it_is_applied(shell, project):
    result = run_directly(shell, "mkdir dist; echo x > dist/app", trial=True)
    assert (result.text, result.pending_changes) == (
        "[Caches and build output stay out of the real project: dist]",
        None,
    )
    assert run_directly(shell, "cat dist/app", trial=True).text == "x"
    assert shell.sandbox.list_private_builds() == [project / "dist"] and not (project / "dist").exists()
    with closing(shell.sandbox.open_build(project / "dist")) as build:
        build.apply_changes(build.read_write_set().changes)
    assert (project / "dist/app").read_text() == "x\n"


def test_trial_that_writes_to_git_is_discarded(shell, repository):
    write_files(repository, {"log.md": "the user's edit\n"})
    result = run_directly(shell, "git stash -q", trial=True)
    assert result.pending_changes is None and 'access="live"' in result.text
    assert (repository / "log.md").read_text() == "the user's edit\n"


def test_trial_that_is_stopped_is_discarded(shell, project):
    def stop_command(text):
        shell.jobs.get_latest_job().stop()

    result = run_directly(shell, "echo x > new; echo written; sleep 60", on_output=stop_command, trial=True)
    assert result.pending_changes is None and "changes to files were discarded" in result.text
    assert not (project / "new").exists()


def test_trial_in_the_background_returns_its_changes_with_its_output(shell, project):
    script = f"echo started; {WAIT_FOR_FILE.format('/tmp/continue')}; echo x > new"
    run_directly(shell, script, on_output=lambda text: shell.move_to_background(), trial=True)
    run_directly(shell, "touch /tmp/continue")
    shell.jobs.get_job(1).finished.wait()
    assert "not applied yet" in shell.take_job_notices()[0]
    pending_changes = shell.read_output(1).run(CallContext(CancelToken(), print)).pending_changes
    assert [change.path for change in pending_changes.read_write_set().changes] == [project / "new"]
    pending_changes.close()


def test_only_a_plain_read_only_trial_starts_before_the_scan_for_secrets_ends(project, server, monkeypatch):
    from workbench.workspace.sandbox.linux.index.tree_index import TreeIndex

    write_files(project, {"deep/.env": "SECRET", "notes": "public"})
    scan_may_start, run_updates = threading.Event(), TreeIndex._run_updates
    monkeypatch.setattr(TreeIndex, "_run_updates", lambda index: scan_may_start.wait(60) and run_updates(index))
    with SessionHarness(project, server, mode="ask") as harness:
        assert harness.run_tool_calls([make_command_call("cat notes")]) == ["public"]
        threading.Timer(1, scan_may_start.set).start()
        assert run_script(harness, "cat deep/.env") == "[These secret or denied paths read as empty: deep/.env]"


def test_a_script_asks_before_it_destroys_git_history(harness, repository):
    ordinary_work = (
        "set -e; git branch merged; git branch -d merged; git switch -qc topic; echo x >> log.md; git stash -q; "
        "git stash pop -q; git commit -qam topic; git gc -q; git switch -q -; echo y >> log.md; git stash -q; "
        "touch .git/index.lock; rm .git/index.lock; git init -q /tmp/scratch; rm -r /tmp/scratch; echo finished"
    )
    questions = []
    harness.answer = lambda approval: questions.append(approval.verdict.reason) or Decision(approved=False)
    assert "finished" in run_script(harness, ordinary_work)
    assert questions == []
    list_history = partial(subprocess.check_output, "git log --all --reflog; git stash list; git branch", shell=True)
    history = list_history(cwd=repository)
    scripts = ["git -C . branch -D topic", "git stash drop", "mv .git/objects .git/x; : > .git/HEAD; rm -rf .git"]
    for script in scripts:
        assert "it would destroy git history" in run_script(harness, script)
        assert list_history(cwd=repository) == history
    assert [question.partition(". That discards")[0] for question in questions] == [
        "The command is about to run `git -C . branch -D topic`",
        "The command is about to run `git stash drop`",
        "The command is about to delete or overwrite .git/objects",
    ]
    harness.answer = lambda approval: questions.append(approval.verdict.reason) or Decision(approved=True)
    assert "Deleted branch topic" in run_script(harness, scripts[0])
    assert "Dropped" in harness.run_tool_calls([make_command_call(scripts[1])])[0]
    assert len(questions) == 5


def test_discarded_writes_to_the_home_directory_are_named(harness, home):
    result = run_script(harness, "mkdir -p ~/.cache/tool ~/.config/tool; echo x > ~/.toolrc")
    assert result.startswith("[Writes outside the workspace and /tmp were discarded: ")
    assert ("/.config" in result, "/.toolrc" in result, ".cache" in result) == (True, True, False)
    assert not (home / ".toolrc").exists()


def test_the_sandbox_starts_while_the_model_streams_its_first_command(harness, server, shell):
    harness.run_tool_calls([("find_files", {"pattern": "*"})])
    assert shell.sandbox._linux is None

    server.script(Stall(Say(calls=[("Bash", {"command": "true"})])), Say("Done."))
    finished = harness.session.start_turn("go")
    wait_until(lambda: shell.sandbox._linux)
    server.release()

    assert finished.result(TIMEOUT_S).reason == "end_turn"
