"""Times the shell tool against bare bash, through a real session. See docs/performance.md."""

import argparse
import multiprocessing
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import textual

from tests.support.app_harness import make_session_options
from workbench.core.approval import Decision
from workbench.core.events import CallFinished, CallProposed, CallStarted
from workbench.providers.scripted import Say, scripted_client
from workbench.session.session import Session

# The permission mode and the `access` argument that select each variant, and the expected (sandboxed, trial).
VARIANTS = {
    "Trial": ("ask", "default", (True, True)),
    "Live": ("auto", "default", (True, False)),
    "Unsandboxed": ("auto", "outside", (False, False)),
}
MODEL_TOKENS_PER_S = 50  # of a model that has latency
NO_OP_COMMAND = "eval :"  # not classified as read-only, so the recorder or the overlay is set up
INSTALL_COMMAND = "npm ci --offline --no-audit --no-fund --ignore-scripts"
BUILD_COMMAND = f"{shlex.quote(sys.executable)} -m compileall -q package"


class CommandTimer:
    """A session in `root` that runs commands as `variant` and approves every request."""

    def __init__(self, root, variant, model_latency_s=0):
        self._model_latency_s = model_latency_s
        tokens_per_s = MODEL_TOKENS_PER_S if model_latency_s else None
        mode, self._access, self._expected_isolation = VARIANTS[variant]
        self._events, self._command = {}, ""
        options = make_session_options(root, flags={"mode": mode, "skills": {"router": False}})
        self._session = Session(options, self._record_event, scripted_client(self._choose_reply, tokens_per_s))
        self._session.approver = lambda approval, cancel: Decision(approved=True)

    def time_command(self, command):
        """Return the seconds from the model's call to its result, including the review and the undo record."""
        self._command = command
        self._session.start_turn("Run it.").result()
        started, finished = self._events[CallStarted], self._events[CallFinished]
        assert not finished.is_error, finished.result
        assert (started.sandboxed, started.trial) == self._expected_isolation, started
        return finished.at - self._events[CallProposed].at

    def time_command_start(self):
        """Return the seconds from the model's call until bash runs."""
        self.time_command(f"{NO_OP_COMMAND}; date +%s.%N")
        return float(self._events[CallFinished].result.split()[0]) - self._events[CallProposed].at

    def close(self):
        self._session.close()

    def _record_event(self, event):
        self._events[type(event)] = event

    def _choose_reply(self, request):
        command, self._command = self._command, ""
        time.sleep(self._model_latency_s if command else 0)
        arguments = {"command": command, "access": self._access}
        return Say(calls=[("run_command", arguments)]) if command else Say("Done.")


def time_bare_command(root, command):
    started_at = time.perf_counter()
    subprocess.run(["bash", "-c", command], cwd=root, check=True, capture_output=True)
    return time.perf_counter() - started_at


def time_first_command(repository, variant, model_latency_s):
    with closing(CommandTimer(repository, variant, model_latency_s)) as timer:
        return timer.time_command_start()


def measure_first_command(repository, model_latency_s, round_count):
    """Print the median delay of the first command. Each is in a new process, which sends its prompt at once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        delays = [
            statistics.median(
                pool.submit(time_first_command, repository, variant, model_latency_s).result()
                for _ in range(round_count)
            )
            for variant in VARIANTS
        ]
    title = f"Until the first command starts, if the model takes {model_latency_s} s, ms"
    print_row(title, "", *(f"{seconds * 1000:,.0f}" for seconds in delays))


def measure_overhead(repository, round_count=21):
    """Print the median overhead of a command that writes nothing."""
    with ExitStack() as stack:
        timers = {variant: stack.enter_context(closing(CommandTimer(repository, variant))) for variant in VARIANTS}
        rounds = [
            [time_bare_command(repository, NO_OP_COMMAND), *(t.time_command(NO_OP_COMMAND) for t in timers.values())]
            for _ in range(round_count)
        ]
    bare_s, *durations = map(statistics.median, zip(*rounds, strict=True))
    overheads = (f"+{(seconds - bare_s) * 1000:,.0f}" for seconds in durations)
    print_row("A command that writes nothing, ms", f"{bare_s * 1000:.0f}", *overheads)


def measure_slowdown(title, command, populate_project, round_count):
    """Print the median time of `command` as a multiple of bare bash. Each run gets a new project."""

    def time_variant(variant):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            root = Path(directory).resolve()
            populate_project(root)
            if variant is None:
                return time_bare_command(root, command)
            with closing(CommandTimer(root, variant)) as timer:
                timer.time_command(NO_OP_COMMAND)  # start-up is measured separately
                return timer.time_command(command)

    rounds = [[time_variant(variant) for variant in (None, *VARIANTS)] for _ in range(round_count)]
    bare_s, *durations = map(statistics.median, zip(*rounds, strict=True))
    print_row(title, f"{bare_s:.1f} s", *(f"{seconds / bare_s:.2f} ×" for seconds in durations))


def copy_python_package(root):
    shutil.copytree(Path(textual.__file__).parent, root / "package", ignore=shutil.ignore_patterns("__pycache__"))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a repository of 50,000 files or more; it is not changed")
    parser.add_argument("--npm-project", type=Path, help="has a package-lock.json whose packages are in npm's cache")
    parser.add_argument("--runs", type=int, default=1, help="repetitions of the start, the build and the installation")
    arguments = parser.parse_args()

    def copy_npm_manifests(root):
        for name in ("package.json", "package-lock.json"):
            shutil.copy(arguments.npm_project / name, root)

    with tempfile.TemporaryDirectory(dir="/var/tmp") as data_directory:
        os.environ["OMD_HOME"] = data_directory
        print_row("Measurement", "Bare bash", *VARIANTS)
        print("|---|" + "--:|" * (len(VARIANTS) + 1))
        for model_latency_s in (0, 1):
            measure_first_command(arguments.repository.resolve(), model_latency_s, arguments.runs)
        measure_overhead(arguments.repository.resolve())
        measure_slowdown("Compile Textual to bytecode", BUILD_COMMAND, copy_python_package, arguments.runs)
        if arguments.npm_project:
            measure_slowdown("`npm ci --offline`", INSTALL_COMMAND, copy_npm_manifests, arguments.runs)


if __name__ == "__main__":
    main()
