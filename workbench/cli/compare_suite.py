"""`omd-tui compare --tasks`: runs a suite, with its progress on stderr and its report on stdout."""

import argparse
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from workbench.cli.compare_output import print_agent_warning, print_json_line, print_status, print_suite_report
from workbench.cli.headless_output import close_without_raising
from workbench.cli.signals import install_signal_handlers
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.check import CheckSpec
from workbench.compare.reports.report import build_suite_report
from workbench.compare.suites.job import SuiteJob, SuiteListener
from workbench.compare.suites.local_executor import LocalExecutor
from workbench.compare.suites.runner import DEFAULT_CONCURRENT_RUNS, ExecutorFactory, SuiteRunner
from workbench.compare.tasks import read_tasks
from workbench.core.text import format_count, truncate_line
from workbench.session.session import Session
from workbench.storage.comparisons import SuiteRunRecord
lazy from workbench.compare.cluster.client.cluster import Cluster

MAX_CLUSTER_RUNS = 256  # each has a thread in this process
_MAX_ERROR_CHARS = 200


class _ProgressPrinter(SuiteListener):
    def __init__(self, suite: SuiteRunner, output_format: str) -> None:
        self._finished_count, self._total_count = suite.scored_count, len(suite.jobs)
        self._output_format = output_format
        self._lock = threading.Lock()

    def on_run_retrying(self, job: SuiteJob, error: str, delay_s: float) -> None:
        reason = truncate_line(error, _MAX_ERROR_CHARS)
        print_status(f"{job.task.name}: {job.spec} runs again in {delay_s:g} s. {reason}")

    def on_run_finished(self, job: SuiteJob, record: SuiteRunRecord | None) -> None:
        if not record:
            return
        with self._lock:
            self._finished_count += 1
            result = f"{record.spec} {record.outcome} {truncate_line(record.error, _MAX_ERROR_CHARS)}"
            print_status(f"[{self._finished_count}/{self._total_count}] {record.task}: {result}")
            if self._output_format == "stream-json":
                print_json_line({"type": "run", **msgspec.to_builtins(record)})


def run_suite(session: Session, arguments: argparse.Namespace) -> int:
    """Run the suite that `arguments` describe, and return the exit status."""
    file = arguments.tasks if arguments.tasks.exists() else session.root / arguments.tasks
    with _open_suite(session, file, arguments) as (suite, default_concurrency):
        if arguments.restart:
            suite.discard_progress()
        elif suite.scored_count:
            print_status(f"Resuming after {format_count(suite.scored_count, 'finished run')}; --restart starts over.")
        for line in suite.estimate_cost().format_lines():
            print_status(line)
        install_signal_handlers(suite.cancel)
        suite.run(arguments.jobs or default_concurrency, _ProgressPrinter(suite, arguments.output_format))
    runs, is_complete = suite.runs, suite.scored_count == len(suite.jobs)
    if not is_complete:
        print_status(
            f"{'Interrupted.' if suite.is_cancelled else suite.stop_reason} "
            f"{suite.scored_count} of {len(suite.jobs)} runs are saved. Run again to resume."
        )
    print_suite_report(build_suite_report(runs, len(runs) == len(suite.jobs), file.name), arguments.output_format)
    return 130 if suite.is_cancelled else int(not (is_complete and any(run.passed for run in runs)))


@contextmanager
def _open_suite(session: Session, file: Path, arguments: argparse.Namespace) -> Iterator[tuple[SuiteRunner, int]]:
    """Yield the runner of the task `file`, on local threads or a cluster, and its default number of concurrent runs."""
    default_check = CheckSpec(arguments.check or "", arguments.check_timeout)
    tasks, repeats = read_tasks(file, default_check)
    with ExitStack() as stack:
        create_executor: ExecutorFactory = LocalExecutor
        concurrency = DEFAULT_CONCURRENT_RUNS
        if arguments.scheduler is None:
            configs = resolve_candidates(session, arguments.specs, min_count=1)
        else:
            cluster = Cluster(session, arguments.scheduler, arguments.specs, file, print_status)
            stack.enter_context(close_without_raising(cluster))
            configs, create_executor = cluster.configs, cluster.create_executor
            concurrency = min(cluster.thread_count, MAX_CLUSTER_RUNS) or 1
        print_agent_warning(configs)
        repeats = arguments.repeats or repeats
        suite = SuiteRunner(session, file, tasks, configs, repeats, default_check, create_executor=create_executor)
        yield stack.enter_context(close_without_raising(suite)), concurrency
