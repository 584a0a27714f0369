"""Measures the first paint, a headless run and the size of its first request, with 200 subagents and skills."""

import os
import pty
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

from tests.support.model_server import ModelServer, Say
from tests.support.plugins import format_definition
from tests.support.session_harness import write_files

DEFINITION_COUNTS = (0, 200)
ROUNDS = 11
DESCRIPTION = "Reviews and improves module{} of a service. Use it for careful work on performance, tests and security."


def write_definitions(directory, count):
    for index in range(count):
        text = format_definition(f"expert-{index}", "A line of instructions.\n" * 200, DESCRIPTION.format(index))
        write_files(directory, {f".claude/agents/{index}.md": text, f".claude/skills/{index}/SKILL.md": text})


def run_until_first_paint(command, environment):
    controller, terminal = pty.openpty()
    with subprocess.Popen(command, env=environment, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        output = b""
        while b"Conversation" not in output:
            output += os.read(controller, 65536)
        process.kill()
    os.close(controller)


def run_headless(command, environment):
    subprocess.run([*command, "-p", "Review module7"], env=environment, input=b"", capture_output=True, check=True)


def measure_cpu_ms(run, *arguments):
    """Return the CPU time of the processes that `run` starts."""
    start_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(*arguments)
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_s) * 1000


def main():
    """Alternate between the set-ups, so that a change in the machine's load affects all of them."""
    with tempfile.TemporaryDirectory() as directory, ModelServer() as server:
        server.default = Say("Done.")
        times_ms, request_bytes = defaultdict(list), {}
        for count in DEFINITION_COUNTS:
            Path(directory, f"project-{count}").mkdir()
            Path(directory, f"home-{count}").mkdir()
            write_definitions(Path(directory, f"home-{count}"), count)
        for _, count in product(range(ROUNDS), DEFINITION_COUNTS):
            home, project = f"{directory}/home-{count}", f"{directory}/project-{count}"
            environment = {"HOME": home, "OMD_HOME": f"{home}/omd", "PATH": os.environ["PATH"], "TERM": "xterm"}
            command = [sys.executable, "-m", "workbench", "-C", project, "--base-url", server.url, "--model", "mock"]
            for run in (run_headless, run_until_first_paint):
                times_ms[count, run].append(measure_cpu_ms(run, command, environment))
            request_bytes[count] = len(server.requests[-1].body)
    for count in DEFINITION_COUNTS:
        headless_ms, paint_ms = times_ms[count, run_headless], times_ms[count, run_until_first_paint]
        print(
            f"{count} subagents and {count} skills, in ms of CPU: first paint {median(paint_ms):.0f}, headless run "
            f"{median(headless_ms):.0f} (first run {headless_ms[0]:.0f}); first request {request_bytes[count]:,} bytes"
        )


if __name__ == "__main__":
    main()
