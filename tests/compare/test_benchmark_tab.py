import json

import pytest

from tests.support.app_harness import run_app
from tests.support.comparison_harness import make_write_reply
from tests.support.fake_agents import TURN_ROWS, format_print_command, install_agent
from tests.support.model_server import Say, Stall
from tests.support.session_harness import write_files
from workbench.config.loader import load_settings
from workbench.core.errors import WorkbenchError
from workbench.demo import benchmark as demo_benchmark
from workbench.demo.history import ensure_sample_history
from workbench.demo.sample_project import write_sample_files
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.suites import SuitePlan, SuiteStore
from workbench.tui.tabs.compare.benchmark import grid, preparation
from workbench.tui.tabs.compare.benchmark.tab import BenchmarkTab


async def open_benchmark_page(app_harness):
    await app_harness.press("f6")
    await app_harness.wait_for_text("Start from")
    await app_harness.press("f6")
    await app_harness.wait_for_text("Parallel runs")
    return app_harness.app.query_one(BenchmarkTab)


async def press_and_wait(app_harness, key, expected_text):
    await app_harness.press(key)
    await app_harness.wait_for_text(expected_text)


async def test_a_benchmark_is_watched_stopped_resumed_exported_and_decides_the_default(harness, sandbox, project):
    write_files(project, {"tasks.yaml": "tasks: [{name: greet, prompt: Greet., check: grep hello f.txt}]"})
    harness.script(
        a=[make_write_reply("draft.txt", "x\n"), Stall(Say("Thinking it over"))],
        b=[make_write_reply("f.txt", "hello\n")],
    )
    async with run_app(project, size=(80, 24)) as app_harness:
        tab = await open_benchmark_page(app_harness)
        tab.form.specs = harness.specs
        await press_and_wait(app_harness, "r", "Estimated cost of 2 runs")
        assert harness.server.requests == []
        await press_and_wait(app_harness, "y", "✓ passed")
        await press_and_wait(app_harness, "enter", "Thinking it over")
        await press_and_wait(app_harness, "d", "Its edits so far")
        assert "draft.txt" in app_harness.get_screen_text()
        await press_and_wait(app_harness, "escape", "esc Stop")
        await press_and_wait(app_harness, "ctrl+q", "A benchmark is running")
        await press_and_wait(app_harness, "escape", "esc Stop")
        await press_and_wait(app_harness, "escape", "■ Stopped")

        harness.scripts["a"] = [make_write_reply("f.txt", "bye\n")]
        await press_and_wait(app_harness, "r", "1 run finished earlier")
        await press_and_wait(app_harness, "y", "No winner: the data do not show that lab/b is better")
        assert len(harness.get_requests("b")) == 2
        await press_and_wait(app_harness, "e", "Export the report")
        await press_and_wait(app_harness, "j", "Wrote")
        report = json.loads((project / "benchmark.json").read_text())
        assert [(run["spec"], run["passed"]) for run in report["runs"]] == [("lab/a", False), ("lab/b", True)]
        await press_and_wait(app_harness, "u", "Saved lab/b")
        await app_harness.wait_until(lambda: app_harness.view.controller.session.client.model.name == "b")
        assert load_settings(project).model == "b"

        app_harness.app.clear_notifications()
        await press_and_wait(app_harness, "tab", "2 of 2 runs")
        await app_harness.press("right")
        await press_and_wait(app_harness, "d", "f.txt  +1 −0")
        await press_and_wait(app_harness, "o", "hello")
    assert not (project / "f.txt").exists()


async def test_a_large_stored_result_opens_from_the_dashboard_and_is_deleted(harness, project, monkeypatch):
    rendered_tasks, render_rows = set(), grid._TaskRow.render_rows
    monkeypatch.setattr(
        grid._TaskRow, "render_rows", lambda row, width: rendered_tasks.add(row) or render_rows(row, width)
    )
    tasks, specs = [f"task-{number}" for number in range(1_000)], [f"lab/{name}" for name in "abcdef"]
    async with run_app(project) as app_harness:
        store = SuiteStore(app_harness.view.controller.session.database, project)
        result_id = store.start_result("old.yaml", SuitePlan(tasks, specs, specs, 1), {}, None)
        store.save_run(result_id, "key", SuiteRunRecord("task-999", "lab/a", 1, False, "timed out", "", [], None, 1))
        await press_and_wait(app_harness, "f5", "b Benchmark")
        await press_and_wait(app_harness, "b", "1 of 6,000 runs · unpriced")
        await press_and_wait(app_harness, "end", "Only the result of this run was stored")
        assert len(rendered_tasks) < 100

        await press_and_wait(app_harness, "escape", "1 run, unfinished")
        await app_harness.wait_for_text("d Delete")
        await press_and_wait(app_harness, "d", "Delete this result?")
        await app_harness.press("y")
        await app_harness.wait_until(
            lambda: "Results" not in app_harness.get_screen_text() and not store.list_results()
        )


async def test_the_demo_mines_its_history_and_runs_the_tasks(sandbox, project, monkeypatch):
    write_sample_files(project)
    prepare_mining = demo_benchmark.prepare_demo_mining
    monkeypatch.setattr(preparation, "prepare_demo_mining", lambda session: prepare_mining(session)._replace(limit=1))
    async with run_app(project, is_demo=True) as app_harness:
        tab = await open_benchmark_page(app_harness)
        await press_and_wait(app_harness, "enter", "enter Continue")
        assert "Fix the plural of one item" in app_harness.get_screen_text()
        await press_and_wait(app_harness, "enter", "3 runs")
        await press_and_wait(app_harness, "enter", "Estimated cost")
        await press_and_wait(app_harness, "y", "No winner: the data do not show that scripted/careful")
        assert [record.outcome for record in tab.content.state.list_records()] == ["passed", "failed", "failed"]


def test_the_demo_says_whether_it_lacks_the_sandbox_or_git(harness, no_sandbox, project, monkeypatch):
    with harness.open_session() as session, pytest.raises(WorkbenchError, match="sandbox, which is not available"):
        demo_benchmark.prepare_demo_mining(session)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(WorkbenchError, match="git is not installed"):
        ensure_sample_history(project)


async def test_another_agent_starts_only_after_the_warning_and_appears_live(
    harness, sandbox, project, home, monkeypatch
):
    call_row, *_, reply_end_row, _ = TURN_ROWS["claude"]
    install_agent(home, monkeypatch, "claude", format_print_command(call_row, reply_end_row) + "sleep 600")
    async with run_app(project) as app_harness:
        await press_and_wait(app_harness, "f6", "Candidate 1")
        await app_harness.click("+ Add a candidate")
        await app_harness.click("agent:claude-code")
        await app_harness.wait_for_text("Candidate 2    agent:claude-code")
        await app_harness.press("tab", "x")
        await press_and_wait(app_harness, "enter", "redaction does not cover")
        assert (app_harness.view.comparison, harness.get_requests("a")) == (None, [])
        await press_and_wait(app_harness, "y", "make")
        assert app_harness.view.comparison.candidates[1].is_active
