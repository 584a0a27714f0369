"""Benchmarks comparisons: `python -m tests.benchmarks.compare [parallel] [typing] [large]`."""

import os
import random
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from tests.support import model_server
from tests.support.comparison_harness import ComparisonHarness, make_read_reply, make_write_reply
from tests.support.model_server import ModelServer, Say
from tests.support.session_harness import write_files
from tests.support.terminal_harness import COMMAND, TerminalHarness
from workbench.core.cancellation import CancelToken
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.workspace_copy import WorkspaceCopy

TOKEN_S = 0.01
ROUNDS = 5
LARGE_FILE_COUNT = 50_000
PROSE = "Some **bold** words and `code`, as a model would write them in one sentence.\n\n"


def send_chunks_with_delay(handler, chunks, send=model_server._ModelRequestHandler.send_chunks):
    for chunk in chunks:
        time.sleep(TOKEN_S)
        send(handler, [chunk])


def time_command(command, directory):
    start = time.perf_counter()
    subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - start


def measure_parallel_run(harness):
    write_files(harness.project, {"a.txt": "a\n"})
    harness.script(
        **{name: [make_read_reply("a.txt"), make_write_reply("a.txt", "b\n"), Say(PROSE * 20)] for name in "abcd"}
    )
    single_command = [*COMMAND, "-p", "Go", "--mode", "edits"]
    comparison_command = [*COMMAND, "compare", "Go", *(f"--with={spec}" for spec in harness.specs)]
    times = []
    for _ in range(ROUNDS):
        write_files(harness.project, {"a.txt": "a\n"})
        times.append([time_command(command, harness.project) for command in (comparison_command, single_command)])
    four_s, alone_s = map(median, zip(*times, strict=True))
    print(f"four candidates {four_s:.2f} s, a single run {alone_s:.2f} s: {four_s / alone_s:.2f} times")


def start_comparison(terminal):
    """Start a comparison of four candidates in the UI. Return the seconds until all four show text."""
    terminal.wait_for_text("lab/a")
    terminal.type("\x1b[17~")
    terminal.wait_for_text("Candidate 1")
    for number, name in enumerate("bcd", 2):
        terminal.type("a")
        terminal.wait_for_text("Type to filter")
        terminal.type(f"lab/{name}")
        terminal.wait_for_text(f"lab/{name}  ")
        terminal.type("\r")
        terminal.wait_for_text(f"Candidate {number}")
    terminal.type("\t")
    terminal.wait_for_text("enter Start")
    terminal.type("Go")
    terminal.wait_for_text("│ Go")
    start = time.perf_counter()
    terminal.type("\r")
    terminal.wait_until(lambda: terminal.screen.count("Some") >= 4)
    return time.perf_counter() - start


def measure_key_latency(harness):
    harness.script(**{name: [Say(PROSE * 300)] for name in "abcd"})
    with TerminalHarness(cwd=harness.project, size=(160, 48)) as terminal:
        start_comparison(terminal)
        terminal.type("\t")
        delays = [measure_echo_ms(terminal._fd, chr(0x410 + number).encode()) for number in range(64)]
    print(f"key latency with four streams: median {median(delays):.0f} ms, p95 {quantiles(delays, n=20)[-1]:.0f} ms")


def measure_echo_ms(terminal, key):
    """Return the milliseconds until `key` is echoed. Search the raw bytes, because terminal emulation would dominate
    the time.
    """
    drain_deadline = time.perf_counter() + 0.08
    while select.select([terminal], [], [], max(drain_deadline - time.perf_counter(), 0))[0]:
        os.read(terminal, 1 << 20)
    start, seen = time.perf_counter(), b""
    os.write(terminal, key)
    while key not in seen:
        seen += os.read(terminal, 1 << 20)
    return (time.perf_counter() - start) * 1000


def measure_large_project(harness):
    root, rng = harness.project, random.Random(1)
    lines = [" ".join(f"name{rng.randrange(3000)}" for _ in range(6)) + "\n" for _ in range(20_000)]
    write_files(
        root,
        {f"p{n // 1000}/m{n // 20}/f{n}.py": "".join(rng.choices(lines, k=40)) for n in range(LARGE_FILE_COUNT)},
    )
    git = "git -c user.name=n -c user.email=n@example.com -c gc.auto=0"
    time_command(["sh", "-c", f"git init -q && git add . && {git} commit -qm all && git repack -adq --window=0"], root)
    harness.script(**{name: [Say(PROSE * 20)] for name in "abcd"})
    with TerminalHarness(cwd=root, size=(160, 48)) as terminal:
        print(f"{LARGE_FILE_COUNT:,} files: text in all four columns after {start_comparison(terminal) * 1000:.0f} ms")
    times, snapshots = [], [BaseSnapshot(root, root.with_name(f"copies{number}")) for number in range(ROUNDS)]
    for number, snapshot in enumerate(snapshots):
        times.append([time_command(["git", "worktree", "add", "--detach", f"../tree{number}"], root)])
        for _ in range(2):
            start = time.perf_counter()
            WorkspaceCopy(snapshot).create_directory(CancelToken())
            times[-1].append(time.perf_counter() - start)
    for name, column in zip(("git worktree add", "first copy", "next copy"), zip(*times, strict=True), strict=True):
        print(f"{name}: median {median(column):.2f} s ({min(column):.2f} to {max(column):.2f})")
    for snapshot in snapshots:
        snapshot.close()


if __name__ == "__main__":
    model_server._ModelRequestHandler.send_chunks = send_chunks_with_delay
    benchmarks = {"parallel": measure_parallel_run, "typing": measure_key_latency, "large": measure_large_project}
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as directory, ModelServer() as server:
            (project := Path(directory, "project").resolve()).mkdir()
            os.environ["OMD_HOME"] = f"{directory}/omd"
            benchmarks[name](ComparisonHarness(server, project, Path(directory)))
