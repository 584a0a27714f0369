"""The screens for trials, hosts, private builds and jobs, with the real sandbox."""

import asyncio
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.config import project_state
from workbench.core import events
from workbench.core.approval import Approval
from workbench.demo.sample_project import write_sample_files
from workbench.tui.state.steps import CallStep
from workbench.tui.state.timeline import TimelineState
from workbench.workspace.sandbox.sandbox import probe_sandbox

AUTO_MODE = {"mode": "auto"}


@pytest.fixture(autouse=True)
def require_trials(project):
    if not (status := probe_sandbox(project)).supports_trials:
        pytest.skip(status.detail)


class GreetingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello from the host\n")


@pytest.fixture
def host_address():
    with HTTPServer(("127.0.0.2", 0), GreetingHandler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.2:{http_server.server_port}"
        http_server.shutdown()


async def start_command(harness, server, command, **arguments):
    server.script(Say(calls=[("run_command", {"command": command, **arguments})]), Say("Done."))
    await harness.send("go")


async def wait_for_row(harness, pattern):
    await harness.wait_until(lambda: re.search(pattern, harness.get_screen_text()))


async def test_review_names_the_command_and_applies_only_the_selected_paths(project, server):
    write_files(project, {"a.txt": "old\n", "data.bin": b"\0\1", "notes.txt": "keep\n"})
    command = "sed -i s/old/new/ a.txt; rm data.bin notes.txt; mkdir -p node_modules/x; echo 1 > node_modules/x/i.js"
    async with run_app(project, server) as harness:
        await start_command(harness, server, command)
        dialog = await harness.wait_for_approval()
        for text in ("Apply the command's changes to 4 paths?", f"$ {command}", "whole directory"):
            assert text in harness.get_screen_text()
        assert re.search(r"data\.bin  deleted · binary", harness.get_screen_text())
        assert "node_modules/  new directory" in harness.get_screen_text()
        assert (project / "a.txt").read_text() == "old\n"
        notes_index = [file.diff.path for file in dialog.files].index("notes.txt")
        await harness.answer(*"j" * notes_index, "space", "y")
        await harness.wait_until_idle()
        await wait_for_row(harness, r"✓ run sed .* trial")
    paths = sorted(str(path.relative_to(project)) for path in project.rglob("*") if path.is_file())
    assert paths == ["a.txt", "node_modules/x/i.js", "notes.txt"]
    assert (project / "a.txt").read_text() == "new\n"


@pytest.mark.parametrize("access", ["live", "outside"])
async def test_row_shows_how_an_approved_command_ran(project, server, access):
    async with run_app(project, server, size=(80, 24)) as harness:
        await start_command(harness, server, f"touch {'x' * 100}", access=access)
        await harness.answer("y")
        await wait_for_row(harness, rf"✓ run touch x+…  {access}")


@pytest.mark.parametrize(("key", "scope"), [("y", None), ("a", "conversation"), ("p", "project")])
async def test_host_is_allowed_for_the_selected_scope(project, server, host_address, key, scope):
    async with run_app(project, server, size=(80, 24), flags=AUTO_MODE) as harness:
        await start_command(harness, server, f"curl -s http://{host_address}/")
        await harness.wait_for_text("Allow connections to this host?")
        await harness.answer(key)
        await harness.wait_for_text("hello from the host")
        await harness.wait_until_idle()
        rules = [(rule.text, rule.origin) for rule in harness.view.controller.session.permissions.rules]
    assert rules == ([("live_network(127.0.0.2)", scope)] if scope else [])
    assert project_state.list_rules(project) == (["live_network(127.0.0.2)"] if scope == "project" else [])


async def test_job_asks_for_a_host_between_turns_and_its_exit_status_is_shown(project, server, host_address):
    command = f"until [ -e start ]; do sleep 0.05; done; curl -sf http://{host_address}/ || exit 7"
    async with run_app(project, server, size=(80, 24), flags=AUTO_MODE) as harness:
        await start_command(harness, server, command, background=True)
        await harness.wait_until_idle()
        (project / "start").touch()
        await harness.answer("n")
        await harness.wait_for_text("! Job 1 exited with status 7: until")
        await wait_for_row(harness, r"run until .* job 1 exited with status 7  live")
        assert not harness.view.transcript.timeline.is_running
        assert "approval waiting" not in harness.get_screen_text()


async def test_host_dialog_closes_when_its_job_ends(project, server, host_address):
    command = f"curl -s http://{host_address}/ & until [ -e stop ]; do sleep 0.05; done; kill $!"
    async with run_app(project, server, flags=AUTO_MODE) as harness:
        await start_command(harness, server, command, background=True)
        dialog = await harness.wait_for_approval()
        await harness.wait_until_idle()
        assert harness.app.screen is dialog
        (project / "stop").touch()
        await harness.wait_until(lambda: not harness.view.has_open_dialog)


async def test_demo_runs_its_tests_once_and_reviews_a_trial(project):
    write_sample_files(project)
    async with run_app(project, is_demo=True) as harness:
        await harness.send("go")
        await harness.answer("y")
        await harness.wait_for_text("Apply the command's changes to 1 path?")
        await harness.answer("y")
        await harness.wait_until_idle()
        steps = [row.step for row in harness.view.transcript.timeline.rows if isinstance(row.step, CallStep)]
    assert [step.isolation or step.verb for step in steps] == ["search", "read", "edit", "edit", "trial", "trial"]
    assert (project / "NEWS.md").read_text() == "- A coupon now comes off before tax.\n"


def test_approval_left_open_by_an_earlier_launch_needs_no_answer():
    timeline = TimelineState()
    timeline.apply_event(events.ApprovalRequested(Approval("stale", "host"), at=1))
    timeline.apply_event(events.ApprovalRequested(Approval("current", "host")))
    assert [approval.id for approval in timeline.list_unanswered_approvals()] == ["current"]


async def test_key_moves_the_running_command_to_the_background(project, server):
    async with run_app(project, server, size=(80, 24), flags=AUTO_MODE) as harness:
        await harness.press("f7")
        await harness.wait_for_text("No command is running in the foreground.")
        await start_command(harness, server, "echo sta''rted; until [ -e stop ]; do sleep 0.05; done")
        await harness.wait_for_text("started")
        await harness.wait_for_text("f7 Background")
        await harness.press("f7")
        await harness.wait_until_idle()
        await harness.wait_for_text("● 1 job")
        assert "f7 Background" not in harness.get_screen_text()
        (project / "stop").touch()
        await harness.wait_for_text("· Job 1 exited with status 0")


async def test_key_applies_the_only_build_and_leaves_caches_private(project, server):
    async with run_app(project, server, size=(80, 24)) as harness:
        await start_command(harness, server, "mkdir dist .cache; echo built > dist/app.js; touch .cache/entry")
        await harness.wait_for_text("f8 Apply dist/")
        assert list(project.iterdir()) == []
        await harness.press("f8")
        await harness.wait_for_text("Apply the build dist/ to the project?")
        assert "built" in harness.get_screen_text()
        assert list(project.iterdir()) == []
        await harness.answer("y")
        await harness.wait_for_text("Applied dist/ to the project.")
        assert "f8 Apply" not in harness.get_screen_text()
        assert list(project.iterdir()) == [project / "dist"]
        assert (project / "dist/app.js").read_text() == "built\n"
        await harness.send("/undo")
        await harness.wait_for_text("dist/app.js")
        await harness.press("y")
        await harness.wait_until(lambda: not (project / "dist").exists())


async def test_user_selects_one_of_several_builds(project, server):
    async with run_app(project, server) as harness:
        await start_command(harness, server, "mkdir build dist; touch build/a dist/b")
        await harness.click("f8 Apply a build")
        await harness.wait_for_text("Apply which build to the project?")
        await harness.press("down", "enter")
        await harness.answer("y")
        await harness.wait_for_text("Applied dist/ to the project.")
    assert list(project.iterdir()) == [project / "dist"]


async def test_url_of_a_forwarded_port_is_shown_and_answers(project, server):
    write_files(project, {"index.html": "served"})
    async with run_app(project, server, size=(80, 24), flags=AUTO_MODE) as harness:
        await start_command(harness, server, f"{sys.executable} -m http.server -b 127.0.0.1 8123", background=True)
        await harness.wait_for_text("The sandbox's port 8123 is at")
        url = re.search(r"is at (\S+)", harness.get_screen_text())[1]
        with await asyncio.to_thread(urlopen, url) as response:
            assert response.read() == b"served"
        await harness.wait_until_idle()
        await harness.send("/jobs")
        await harness.wait_for_text("Background jobs")
        assert url in harness.get_widget_text(harness.app.screen.query_one("AutoHeightView"))
