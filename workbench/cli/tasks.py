"""`omd-tui tasks`: mines tasks from the git history, and exports a task file."""

import argparse
import shlex
from collections import Counter
from pathlib import Path

from workbench.cli.arguments import validate_check_options
from workbench.cli.compare_output import print_status
from workbench.cli.console import print_json, print_lines, print_report
from workbench.cli.headless_output import close_without_raising
from workbench.cli.signals import install_signal_handlers
from workbench.compare.check import DEFAULT_CHECK_TIMEOUT_S, CheckSpec
from workbench.compare.harbor import HarborExporter
from workbench.compare.mining.miner import MAX_JOBS, MiningOptions, MiningProgress, MiningResult, mine_tasks
from workbench.compare.mining.rejections import REASONS, TESTED_REASONS, Rejection
from workbench.compare.mining.runners import propose_check
from workbench.compare.tasks import MAX_REPEATS, MAX_TASKS, MAX_TIMEOUT_S, read_tasks
from workbench.config.loader import load_settings
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.formatting import format_total_cost, list_billed_costs
from workbench.core.text import format_count, format_name_list, truncate_line
from workbench.session.reports.report import TableReport
from workbench.session.run_result import sum_costs
from workbench.session.session import Session
from workbench.session.session_options import SessionOptions

_MAXIMUMS = {"limit": MAX_TASKS, "repeats": MAX_REPEATS, "jobs": MAX_JOBS, "check_timeout": MAX_TIMEOUT_S}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    mine = actions.add_parser("mine", help="find commits whose tests prove a change, and save them as tasks")
    mine.set_defaults(handler=_mine_tasks)
    add, defaults = mine.add_argument, MiningOptions()
    add("-o", "--output", type=Path, required=True, metavar="FILE.yaml", help="if it exists, tasks are added to it")
    add("--check", metavar="COMMAND", help="{tests} stands for a task's test files (default: detected)")
    for flag, default, description in (
        ("--limit", defaults.limit, "stop after N accepted tasks"),
        ("--repeats", defaults.repeats, "how many times the tests must fail on the base and pass with the change"),
        ("--jobs", defaults.jobs, "maximum number of commits tested at once"),
    ):
        add(flag, type=int, default=default, metavar="N", help=f"{description} (default: {default})")
    timeout_help = f"default: {DEFAULT_CHECK_TIMEOUT_S:g}"
    add("--check-timeout", type=float, default=DEFAULT_CHECK_TIMEOUT_S, metavar="SECONDS", help=timeout_help)
    add("--setup", default="", metavar="COMMAND", help="installs the dependencies of each base (default: use yours)")
    add("--allow", action="append", metavar="RULE", help="such as 'network(HOST)', for --setup; repeatable")
    add("--no-regression-check", action="store_true", help="do not run the whole test suite for each task")
    add("--rewrite", default="", metavar="PROVIDER[/MODEL]", help="have this model rewrite the flagged prompts")
    add("--rewrite-all", action="store_true", help="with --rewrite, rewrite every prompt")
    add("--max-cost", metavar="USD", help="stop rewriting when it has cost this much")
    add("--json", action="store_true", help="print the tasks and the rejected commits as JSON")

    export = actions.add_parser("export", help="write the tasks of a file in Harbor's format")
    export.set_defaults(handler=_export_tasks)
    export.add_argument("file", type=Path, metavar="FILE.yaml")
    export.add_argument("--harbor", type=Path, required=True, metavar="DIR", help="gets a directory for each task")
    export.add_argument("--check", default="", metavar="COMMAND", help="for the tasks that have no check")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    status: int = arguments.handler(arguments, root)
    return status


def _mine_tasks(arguments: argparse.Namespace, root: Path) -> int:
    options, cancel = _build_options(arguments), CancelToken()
    settings = load_settings(root, {"budget.run_usd": arguments.max_cost, "permissions.allow": arguments.allow})
    if not options.check and (check := propose_check(root)):
        print_status(f"Testing with `{check}`. --check sets another command.")
    with close_without_raising(
        Session(SessionOptions(root, settings, is_interactive=False), lambda _: None)
    ) as session:
        install_signal_handlers(cancel.cancel)
        result = mine_tasks(session, arguments.output.absolute(), options, _print_progress, cancel)
    if result.is_cancelled:
        result.notes.append("Interrupted. Run the same command again to continue.")
    if arguments.json:
        for note in result.notes:
            print_status(note)
        _print_result_json(result)
    else:
        print_report(_build_report(result, arguments.output))
    return 130 if result.is_cancelled else int(not result.tasks)


def _build_options(arguments: argparse.Namespace) -> MiningOptions:
    validate_check_options(arguments, _MAXIMUMS)
    if arguments.rewrite_all and not arguments.rewrite:
        raise ConfigError("--rewrite-all needs a model. Name one with --rewrite.")
    return MiningOptions(
        (arguments.check or "").strip(),
        arguments.limit,
        arguments.repeats,
        arguments.jobs,
        arguments.check_timeout,
        setup=arguments.setup.strip(),
        finds_regressions=not arguments.no_regression_check,
        rewrite_model=arguments.rewrite,
        rewrites_all=arguments.rewrite_all,
    )


def _print_progress(progress: MiningProgress) -> None:
    """Print a line for each commit whose tests ran."""
    outcome, counter = progress.latest, f"[{progress.accepted_count}/{progress.limit}]"
    if not isinstance(outcome, Rejection):
        flags = f" ({', '.join(outcome.flags)})" if outcome.flags else ""
        subject = truncate_line(outcome.prompt.partition("\n")[0], 50)
        print_status(f"{counter} {outcome.solution[:7]} accepted: {subject}{flags}")
    elif outcome.reason in TESTED_REASONS:
        print_status(f"{counter} {outcome.commit[:7]} {outcome.reason}: {truncate_line(outcome.subject, 50)}")
        if outcome.detail:
            print_status(f"{' ' * len(counter)} {outcome.detail}")


def _print_result_json(result: MiningResult) -> None:
    task_fields = ("name", "base", "solution", "tests", "prompt_source", "flags", "omitted_names")
    print_json(
        {
            "tasks": [{name: getattr(task, name) for name in task_fields} for task in result.tasks],
            "rejected": [
                {"commit": item.commit, "reason": item.reason, "detail": item.detail} for item in result.rejections
            ],
            "check": result.check,
            "total_cost_usd": sum_costs(list_billed_costs(result.requests)),
        }
    )


def _build_report(result: MiningResult, file: Path) -> TableReport:
    commits = format_count(len(result.tasks) + len(result.rejections), "commit")
    counts = Counter(rejection.reason for rejection in result.rejections)
    rows = [[f"{count:,}", reason, REASONS[reason]] for reason, count in counts.most_common()]
    notes = list(result.notes)
    if result.requests:
        rewritten = format_count(sum(task.prompt_source == "model" for task in result.tasks), "prompt")
        notes.append(f"A model wrote {rewritten}. The requests cost {format_total_cost(result.requests)}.")
    if flagged_count := sum(bool(task.flags) for task in result.tasks):
        notes.append(f"{format_count(flagged_count, 'flagged prompt')}: edit the file, or run again with --rewrite.")
    if result.tasks:
        notes.append(f"Added {format_count(result.added_count, 'task')} to {file}. To check the file at no cost:")
        notes.append(f"  omd-tui compare --tasks {shlex.quote(str(file))} --with oracle --with noop")
    else:
        notes.append(f"{file} was not written.")
    return TableReport(
        f"{format_count(len(result.tasks), 'task')} from {commits}", ["Commits", "Rejected as", "Meaning"], rows, notes
    )


def _export_tasks(arguments: argparse.Namespace, root: Path) -> int:
    file = arguments.file if arguments.file.exists() else root / arguments.file
    tasks, _ = read_tasks(file, CheckSpec(arguments.check))
    exporter = HarborExporter(root, file, arguments.harbor)
    exporter.export_tasks(tasks)
    print_lines(f"Wrote {format_count(len(tasks), 'task')} to {arguments.harbor}.")
    if exporter.omitted_paths:
        print_lines(f"Secret files were left out: {format_name_list(sorted(exporter.omitted_paths), 10)}.")
    if not all(task.base for task in tasks):
        print_lines("The tasks that have no base start from HEAD, without your uncommitted changes.")
    return 0
