"""Prompts for the options of mining and confirms a benchmark. Each function must run in a worker."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from workbench.compare.agents.warning import format_agent_warning
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.check import DEFAULT_CHECK_TIMEOUT_S, CheckSpec
from workbench.compare.mining.miner import DEFAULT_LIMIT, MiningOptions
from workbench.compare.mining.runners import propose_check
from workbench.compare.reports.tables import format_price
from workbench.compare.suites.runner import SuiteRunner
from workbench.compare.tasks import MAX_TASKS, read_tasks
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count
from workbench.session.session import Session
from workbench.storage.suites import SuiteResult
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.dialog import InputDialog, TextDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.benchmark.form import MINED_FILE_NAME, BenchmarkForm, build_count_dialog
from workbench.tui.tabs.compare.benchmark.jobs import MiningJob, RunningSuite
lazy from workbench.demo.benchmark import create_benchmark_candidates, prepare_demo_mining

_DEMO_WARNING = "The demo's prices are made up. Nothing is sent, and nothing is charged."
_CHECK_EXPLANATION = "This command runs a commit's tests, in the sandbox.\n{tests} stands for the commit's test files."
_LIMIT_EXPLANATION = (
    f"How many tasks? The newest commits are examined first.\nThe tasks are saved in {MINED_FILE_NAME}."
)


class SuiteRequest(NamedTuple):
    file: Path
    specs: Sequence[str]
    repeats: int
    concurrency: int
    default_check: CheckSpec = CheckSpec("")
    resume_id: int | None = None


async def prepare_mining(view: SessionView) -> MiningJob | None:
    """Ask for the test command and the number of tasks. Return the job, or None if the user cancels."""
    session = await view.controller.wait_for_session()
    file = session.root / MINED_FILE_NAME
    if view.options.is_demo:
        return MiningJob(session, file, await asyncio.to_thread(prepare_demo_mining, session))
    proposed_check = await asyncio.to_thread(propose_check, session.root)
    check = await view.app.push_screen_wait(InputDialog("Test command", _CHECK_EXPLANATION, "Continue", proposed_check))
    if check is None:
        return None
    limit = await view.app.push_screen_wait(build_count_dialog("Tasks", _LIMIT_EXPLANATION, DEFAULT_LIMIT, MAX_TASKS))
    check = "" if check == proposed_check else check.strip()
    return MiningJob(session, file, MiningOptions(check, limit)) if limit else None


def build_suite_request(form: BenchmarkForm, resumed: SuiteResult | None) -> SuiteRequest:
    """Return the request that continues `resumed` or, if that is None, the one that `form` describes."""
    if resumed:
        plan = resumed.plan
        check = CheckSpec(plan.default_check, plan.check_timeout_s or DEFAULT_CHECK_TIMEOUT_S)
        return SuiteRequest(Path(resumed.task_file), plan.specs, plan.repeats, form.concurrency, check, resumed.id)
    if not form.task_file:
        raise WorkbenchError("There are no tasks yet. Press m to mine them, or choose a task file.")
    if not form.specs:
        raise WorkbenchError("There are no candidates yet. Press a to add one.")
    return SuiteRequest(form.task_file.path, list(form.specs), form.repeats, form.concurrency)


async def prepare_suite(view: SessionView, request: SuiteRequest) -> RunningSuite | None:
    """Show the estimated cost and any warning. Return the job, not yet started, or None if the user cancels."""
    session = await view.controller.wait_for_session()
    runner, warning = await asyncio.to_thread(_create_runner, session, request)
    with ExitStack() as stack:
        stack.callback(runner.close)
        while True:
            blocks = await asyncio.to_thread(list, _iter_confirmation_blocks(runner, warning))
            answers = [("y", "Resume"), ("s", "Start over")] if runner.records else [("y", "Start")]
            answer = await view.app.push_screen_wait(TextDialog("Run this benchmark?", blocks, answers, "small"))
            if answer != "s":
                break
            runner.result_id, runner.records = None, {}  # the unfinished result stays in the list
        if not answer:
            return None
        job = await asyncio.to_thread(RunningSuite, runner, request.file, request.concurrency)
        stack.pop_all()
        return job


def _create_runner(session: Session, request: SuiteRequest) -> tuple[SuiteRunner, str]:
    """Return the runner of `request`, and the warning about its candidates that are other agents."""
    tasks, _ = read_tasks(request.file, request.default_check)
    is_demo = session.options.is_demo
    configs = create_benchmark_candidates() if is_demo else resolve_candidates(session, request.specs, min_count=1)
    runner = SuiteRunner(
        session, request.file, tasks, configs, request.repeats, request.default_check, request.resume_id
    )
    return runner, _DEMO_WARNING if is_demo else format_agent_warning(configs)


def _iter_confirmation_blocks(runner: SuiteRunner, warning: str) -> Iterator[ContentBlock]:
    """Yield the total, the budget and `warning` before each candidate's cost, so that a small screen hides none."""
    estimate = runner.estimate_cost()
    total, *lines = estimate.format_lines()
    yield WrappedTextBlock([(total, "bold")])
    yield from (WrappedTextBlock([(line, "")]) for line in lines[len(estimate.candidates) :])
    if runner.scored_count:
        yield WrappedTextBlock([(f"{format_count(runner.scored_count, 'run')} finished earlier.", "")])
    if warning:
        yield WrappedTextBlock([(warning, "warning")], bullet=("⚑ ", "warning"), gap=True)
    yield WrappedTextBlock([])
    for basis, candidates in groupby(estimate.candidates, attrgetter("basis")):
        for candidate in candidates:
            yield WrappedTextBlock([(candidate.spec, "")], bullet=(f"{format_price(candidate.cost_usd):>9}  ", "bold"))
        yield WrappedTextBlock([(basis, "muted")], bullet=(" " * 11, ""))
