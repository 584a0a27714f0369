"""The functions that Dask calls in a worker process."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from workbench.compare.cluster.messages import CallFailure, SuiteSetup
from workbench.core.errors import WorkbenchError, report_error
from workbench.system.threads import run_in_daemon_thread
lazy from workbench.compare.cluster.worker.suite import WorkerSuite

_suites: dict[str, WorkerSuite] = {}


async def open_omd_suite(suite_id: str, setup: SuiteSetup) -> object:
    """Create the suite `suite_id`. Return None or a `CallFailure`."""

    def open_suite() -> None:
        logging.getLogger("distributed.worker").addFilter(_is_not_call_record)
        _suites[suite_id] = WorkerSuite(setup, partial(_suites.pop, suite_id))

    return await _call_on_thread(open_suite)


async def call_omd_suite(suite_id: str, method_name: str, *arguments: object) -> object:
    """Call a method of the `WorkerSuite` `suite_id`. Return its result or a `CallFailure`."""

    def call_method() -> object:
        if not (suite := _suites.get(suite_id)):
            raise WorkbenchError("It has ended the suite, because the client did not respond.")
        return getattr(suite, method_name)(*arguments)

    return await _call_on_thread(call_method)


def execute_omd_run(suite_id: str, run_id: str) -> None:
    """Execute the run `run_id` as a Dask task, so that it occupies one of the worker's threads."""
    if suite := _suites.get(suite_id):
        suite.execute_run(run_id)


async def _call_on_thread(function: Callable[[], object]) -> object:
    try:
        return await asyncio.wrap_future(run_in_daemon_thread(function))
    except Exception as error:
        return CallFailure(report_error(error))


def _is_not_call_record(record: logging.LogRecord) -> bool:
    """Return False for the line that Dask logs at each poll."""
    return record.args != (call_omd_suite.__name__,)
