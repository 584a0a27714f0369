"""`omd-tui compare`: runs a comparison or a task suite and prints the results."""

import argparse
from functools import partial
from pathlib import Path

from workbench.cli.arguments import add_agent_options, add_resume_options, build_session_options, validate_check_options
from workbench.cli.compare_output import (
    print_agent_warning,
    print_candidate_event,
    print_comparison,
    print_progress,
    print_status,
)
from workbench.cli.compare_suite import MAX_CLUSTER_RUNS, run_suite
from workbench.cli.headless_output import close_without_raising
from workbench.cli.piped_input import append_piped_input, is_stdin_redirected, wait_for_stdin
from workbench.cli.signals import install_signal_handlers
from workbench.compare.apply import PendingMerge
from workbench.compare.candidate import CandidateRun
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.check import DEFAULT_CHECK_TIMEOUT_S, CheckSpec
from workbench.compare.comparison import Comparison
from workbench.compare.driver import CandidateConfig
from workbench.compare.suites.runner import DEFAULT_CONCURRENT_RUNS, MAX_CONCURRENT_RUNS
from workbench.compare.tasks import MAX_REPEATS, MAX_TIMEOUT_S
from workbench.core.errors import ConfigError, WorkbenchError, report_internal_error
from workbench.core.text import replace_lone_surrogates
from workbench.session.session import Session

APPLY_BEST = "best"
STDIN_TIMEOUT_S = 3  # for the first byte; a parent process may leave stdin open and never write to it


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", nargs="?", default="", metavar="PROMPT", help="the task, in quotes")
    spec_help = "provider[/model][+skill][@effort], agent:NAME[/model] or, in a suite, oracle or noop; repeatable"
    add("--with", dest="specs", action="append", default=[], metavar="SPEC", help=spec_help)
    add("--check", metavar="COMMAND", help="runs in each copy; exit status 0 is a pass")
    add(
        "--check-timeout",
        type=float,
        default=DEFAULT_CHECK_TIMEOUT_S,
        metavar="SECONDS",
        help=f"default: {DEFAULT_CHECK_TIMEOUT_S:g}",
    )
    add("--apply", metavar="SPEC|best", help="apply this candidate's changes to the workspace")
    add("--output-format", choices=["text", "json", "stream-json", "markdown", "html"], default="text")
    stdin_help = f"wait for piped input with no timeout, or skip it (default: wait {STDIN_TIMEOUT_S} s for it to start)"
    add("--stdin", action=argparse.BooleanOptionalAction, help=stdin_help)
    add = parser.add_argument_group("suites").add_argument
    add("--tasks", type=Path, metavar="FILE.yaml", help="run these tasks instead of a prompt")
    add("--repeats", type=int, metavar="N", help="how many times each candidate runs each task")
    jobs_help = f"maximum number of concurrent runs (default: {DEFAULT_CONCURRENT_RUNS}, or one for each worker thread)"
    add("--jobs", type=int, metavar="N", help=jobs_help)
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler, such as tls://HOST:8786")
    add("--restart", action="store_true", help="discard the progress of an interrupted suite")
    add_resume_options(parser)
    add_agent_options(parser)


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    arguments.prompt = _read_prompt(arguments)
    _validate_arguments(arguments)
    try:
        with close_without_raising(
            Session(build_session_options(arguments, root, is_interactive=False), lambda _: None)
        ) as session:
            return run_suite(session, arguments) if arguments.tasks else _run_comparison(session, arguments)
    except WorkbenchError, BrokenPipeError:
        raise
    except Exception as error:  # the caller prints it in the requested output format
        raise WorkbenchError(report_internal_error(error)) from error


def _read_prompt(arguments: argparse.Namespace) -> str:
    prompt: str = arguments.prompt
    if arguments.stdin is False or not is_stdin_redirected():
        return prompt
    if arguments.tasks:
        print_status("omd-tui: stdin is not read with --tasks; --no-stdin hides this message.")
    elif arguments.stdin or wait_for_stdin(STDIN_TIMEOUT_S):
        return append_piped_input(prompt)
    else:
        print_status(
            f"omd-tui: stdin is ignored: no data within {STDIN_TIMEOUT_S} s. --stdin waits; --no-stdin skips it."
        )
    return prompt


def _validate_arguments(arguments: argparse.Namespace) -> None:
    if bool(arguments.prompt.strip()) == bool(arguments.tasks):
        raise ConfigError("Give either a prompt or --tasks FILE.yaml. See `omd-tui compare --help`.")
    if arguments.tasks and (arguments.apply or arguments.resume):
        raise ConfigError("--tasks cannot be combined with --apply, --continue or --resume.")
    if arguments.scheduler is not None and not arguments.tasks:
        raise ConfigError("--scheduler needs --tasks.")
    if any("," in spec for spec in arguments.specs):
        raise ConfigError("A --with value cannot contain a comma. Repeat --with for each candidate.")
    if not arguments.tasks and arguments.repeats is not None:
        raise ConfigError("--repeats needs --tasks. To compare a model with itself, pass it to --with twice.")
    if arguments.apply == APPLY_BEST and not arguments.check:
        raise ConfigError("--apply best needs a --check to rank the candidates.")
    max_jobs = MAX_CLUSTER_RUNS if arguments.scheduler else MAX_CONCURRENT_RUNS
    validate_check_options(arguments, {"repeats": MAX_REPEATS, "jobs": max_jobs, "check_timeout": MAX_TIMEOUT_S})


def _run_comparison(session: Session, arguments: argparse.Namespace) -> int:
    configs = resolve_candidates(session, arguments.specs)
    print_agent_warning(configs)
    apply_index = None if arguments.apply in (None, APPLY_BEST) else _find_candidate_index(arguments.apply, configs)
    check = CheckSpec(arguments.check, arguments.check_timeout) if arguments.check else None
    with close_without_raising(
        Comparison(session, configs, check, session.conversation.history.messages)
    ) as comparison:
        candidates = comparison.candidates
        for candidate in candidates:
            candidate.listener = partial(print_candidate_event, candidate)
            candidate.on_change = partial(print_progress, candidate, arguments.output_format)
        install_signal_handlers(comparison.cancel)
        comparison.start(replace_lone_surrogates(arguments.prompt))
        comparison.wait_for_candidates()
        interrupted = any(candidate.phase == "cancelled" for candidate in candidates)
        selected = comparison.best_candidate if apply_index is None else candidates[apply_index]
        applied = _apply_candidate(comparison, selected) if arguments.apply and selected and not interrupted else False
        print_comparison(comparison, arguments.output_format)
        if check:
            succeeded = bool(selected and selected.succeeded)
        elif selected:
            succeeded = selected.completed
        else:
            succeeded = not all(candidate.error_message for candidate in candidates)
    return 130 if interrupted else int(not succeeded or (bool(arguments.apply) and not applied))


def _find_candidate_index(spec: str, configs: list[CandidateConfig]) -> int:
    for index, config in enumerate(configs):
        if spec in (config.spec, config.canonical_spec):
            return index
    raise ConfigError(f"--apply must be best or one of: {', '.join(config.spec for config in configs)}.")


def _apply_candidate(comparison: Comparison, candidate: CandidateRun) -> bool:
    if candidate.error_message:
        print_status(f"Nothing was applied, since {candidate.name} did not finish.")
        return False
    pending_merge = PendingMerge(comparison, candidate)
    for path, reason in pending_merge.merge_plan.conflicts.items():
        print_status(f"Nothing was applied because of {path}: {reason}.")
    if pending_merge.merge_plan.conflicts:
        return False
    merge_result = pending_merge.apply_as_winner({})
    for path, reason in merge_result.failures.items():
        print_status(f"{path} was not changed: {reason}.")
    return not merge_result.failures
