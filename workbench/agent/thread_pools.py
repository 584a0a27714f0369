"""The thread pools for runs and for tools. They are separate because a run blocks on its tools."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

RUN_POOL = ThreadPoolExecutor(sys.maxsize, "run")  # unbounded: a run holds its worker while it waits for an approval
TOOL_POOL = ThreadPoolExecutor(32, "tool")  # a subagent holds a worker while it waits for its model


def run_in_parallel(jobs: Sequence[Callable[[], None]]) -> None:
    """Run `jobs` concurrently and wait for all of them.

    The calling thread runs any job that has no worker yet, so subagents that fill the pool cannot deadlock it.
    """
    futures = [TOOL_POOL.submit(job) for job in jobs[1:]]
    try:
        for job, future in zip(jobs, [None, *futures], strict=False):
            if future is None or future.cancel():
                job()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
