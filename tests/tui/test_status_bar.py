"""The header and the status bar."""

import json

from textual.css import stylesheet

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_command_call
from tests.support.model_server import Metered, Say, Stall
from tests.support.session_harness import write_files
from tests.support.settings import write_settings
from tests.support.waiting import wait_until
from workbench.tui import session_view, status_metrics
from workbench.tui.session_controller import SessionController
from workbench.workspace.sandbox.spec import SandboxStatus


async def test_the_context_gauge_updates_after_a_model_or_conversation_switch(project, server):
    small, large = ({"base_url": server.url, "model": "m", "context_window": size} for size in (10_000, 100_000))
    write_settings(json.dumps({"provider": "small", "providers": {"small": small, "large": large}}))
    server.script(Metered(Say("Hello."), 4_990, 10))
    async with run_app(project) as harness:
        await harness.send("go")
        await harness.wait_for_text(" 50%")
        await harness.wait_until_idle()
        await harness.send("/switch large")
        await harness.wait_for_text(" 5%")
        await harness.send("/new")
        await harness.wait_until(lambda: "context" not in harness.get_screen_text())


async def test_the_context_gauge_updates_after_a_rewind(project, server):
    server.script(Metered(Say("One."), 990, 10), Metered(Say("Two."), 4_990, 10))
    async with run_app(
        project, server, flags={"providers.openai.context_window": 10_000, "skills.router": False}
    ) as harness:
        for prompt in ("one", "two"):
            await harness.send(prompt)
            await harness.wait_until_idle()
        await harness.wait_for_text(" 50%")
        await harness.send("/rewind 2")
        await harness.wait_until(lambda: harness.view.has_open_dialog and harness.app.screen.view.rendered_rows)
        await harness.press("y")
        await harness.wait_for_text(" 10%")


async def test_background_job_is_displayed_until_it_exits(project, server):
    job = "run_command", {"command": "until [ -e stop ]; do sleep 0.05; done", "background": True}
    server.script(Say(calls=[job, make_command_call("sleep 60 &")]), Say("Started."))
    async with run_app(project, server, size=(80, 24), skip_permissions=True) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.wait_for_text("Continues in the background as job 1.")
        await harness.wait_for_text("│ The processes that it left running were ended.")
        assert "background=true" not in harness.get_screen_text()
        await harness.click("● 1 job")
        await harness.wait_for_text("Background jobs")
        await harness.press("escape")
        await harness.wait_for_text("● 1 job")
        (project / "stop").touch()
        await harness.wait_until(lambda: "● 1 job" not in harness.get_screen_text())


async def test_the_branch_and_the_cost_are_read_after_a_step_and_not_for_a_refresh(project, server, monkeypatch):
    write_files(project, {".git/HEAD": "ref: refs/heads/main\n"})
    server.script(Say(calls=[make_command_call("echo ref: refs/heads/topic > .git/HEAD")]), Say("Done."))
    reads, read = [], status_metrics.read_status_metrics
    monkeypatch.setattr(status_metrics, "read_status_metrics", lambda *arguments: reads.append(1) or read(*arguments))
    async with run_app(project, server, skip_permissions=True) as harness:
        await harness.wait_for_text("(main)")
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.wait_for_text("(topic)")
        await harness.wait_for_text("↑200")
        await harness.wait_until(lambda: not harness.app.workers)
        reads.clear()
        await harness.press("tab", "tab", "shift+tab")
        await harness.wait_until(lambda: not harness.app.workers)
        assert not reads


async def test_the_enter_hint_is_shown_only_where_enter_starts_setup(project):
    async with run_app(project) as harness:
        await harness.wait_for_text("enter Set up a model")
        await harness.press("f6")
        await harness.wait_for_text("ctrl+l Set up a model")


async def test_the_style_sheet_is_parsed_once_and_in_the_chosen_theme(project, monkeypatch):
    parsed, parse = [], stylesheet.parse
    monkeypatch.setattr(stylesheet, "parse", lambda *args, **kwargs: parsed.append(args[1]) or parse(*args, **kwargs))
    async with run_app(project, flags={"theme": "light"}) as harness:
        assert harness.app.screen.styles.background.hex == "#FBFAF7"
        assert sum("ToastRack { dock" in css for css in parsed) == 1


async def test_a_focus_event_after_app_exit_is_ignored(project, server):
    async with run_app(project, server) as harness:
        app = harness.app
    app.on_descendant_focus()
    assert not app.screen_stack


async def test_the_sandbox_self_test_waits_for_a_request_that_was_sent_during_start_up(project, server, monkeypatch):
    server.script(Stall())
    monkeypatch.setattr(session_view, "preload_turn_dependencies", lambda: wait_until(lambda: server.requests))
    probe_starts, probe = [], SessionController.probe_sandbox
    monkeypatch.setattr(SessionController, "probe_sandbox", lambda *args: probe_starts.append(1) or probe(*args))
    async with run_app(project, server) as harness:
        self_tests = []
        shell = harness.view.controller.session.tool_environment.shell
        shell.get_sandbox_status = lambda: self_tests.append(1) or SandboxStatus(True, "mock")
        await harness.send("go")
        await harness.wait_until(lambda: probe_starts)
        await harness.pilot.pause()
        assert not self_tests
        await harness.press("escape")
        await harness.wait_for_text("sandbox on")
