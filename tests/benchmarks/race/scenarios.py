"""The benchmark scenarios. Each returns its measurements, keyed by label."""

import re
import statistics
import subprocess
import time

from tests.benchmarks.race.benchmark_run import LAG_MARKERS, BenchmarkRun, generate_markdown
from tests.benchmarks.race.model_server import Reply
from tests.benchmarks.race.terminal import get_cpu_s, get_memory_mb

Measurements = dict[str, float]


def measure_launch(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():  # the first start fills the program's caches and is not counted
        run.warm_up()
    with run.start_program() as ready:
        reply = Reply(["Hello "])
        run.run_turn(reply)
        answered = time.perf_counter() - run.terminal.started_at
        run.wait_until_idle()
        before = get_cpu_s()
        run.terminal.pause(3)
        return {
            "ready ms": ready * 1000,
            "first answer ms": answered * 1000,
            "first request KB": len(reply.request) / 1000,
            "idle CPU %": (get_cpu_s() - before) / 3 * 100,
            "idle MB": get_memory_mb(),
        }


def measure_streaming(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():
        run.warm_up()
        rate, tokens = 300, generate_markdown(run.rng, 3000)
        inside_text = [i for i in range(1800, 2900) if re.fullmatch(r"[a-z]+ [a-z]+", tokens[i])]
        markers = dict(zip(inside_text[:: len(inside_text) // 15], LAG_MARKERS, strict=False))
        reply = Reply([token + markers.get(i, "") for i, token in enumerate(tokens)], tokens_per_s=rate)
        before, (start, finished) = get_cpu_s(), run.submit_prompt(reply)
        watched = {index: run.terminal.watch_for_text(marker) for index, marker in markers.items()}
        key_ms = run.measure_key_p95_ms()
        drawn_at: dict[int, float] = {}

        def record_markers() -> bool:
            drawn_at.update({i: time.perf_counter() for i in watched if i not in drawn_at and watched[i]()})
            return finished()

        end = run.wait_until(record_markers, "the end of the reply")
        stream_started_at = (reply.asked_at or start) + reply.server_s
        lags = [drawn_at.get(index, end) - stream_started_at - (index + 1) / rate for index in markers]
        return {
            "stream CPU %": (get_cpu_s() - before) / (end - start) * 100,
            "stream lag ms": statistics.median(lags) * 1000,
            "stream key p95 ms": key_ms,
        }


def measure_burst(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():
        run.warm_up()
        return {"flood ms": run.run_turn(Reply(generate_markdown(run.rng, 20_000 * scale))) * 1000}


def measure_tool_rounds(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():
        run.warm_up()
        reads = run.create_reads(100 * scale)
        last = Reply(["Done "])
        elapsed = run.run_turn(*reads, last)
        if (run.project / "module_99.py").read_bytes().split()[2] not in last.request:
            raise ChildProcessError("the file's text never reached the model")
        return {"tool round ms": elapsed / len(reads) * 1000}


def measure_long_conversation(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():
        run.warm_up()
        turns: list[float] = []
        for _ in range(40 * scale):
            turns.append(run.run_turn(Reply(generate_markdown(run.rng, 2000))))
            if sum(turns) > 240 * scale:
                raise TimeoutError(f"timed out after {len(turns)} turns")
            run.wait_until_idle()
        return {
            "late turn ms": statistics.median(turns[-5:]) * 1000,
            "late key p95 ms": run.measure_key_p95_ms(),
            "late MB": get_memory_mb(),
        }


def measure_cancellation(run: BenchmarkRun, scale: int) -> Measurements:
    with run.start_program():
        run.warm_up()
        reply = Reply(generate_markdown(run.rng, 6000), tokens_per_s=300)
        run.submit_prompt(reply)
        run.terminal.pause(1.5)
        pressed_at = run.terminal.send("\x1b")
        if not run.terminal.poll_until(lambda: reply.dropped_at, 0.6):
            pressed_at = run.terminal.send("\x1b")  # some programs require Esc twice; measure from the second press
        return {
            "cancel ms": (run.wait_until(lambda: reply.dropped_at, "the connection to close", 10) - pressed_at) * 1000
        }


def measure_headless_run(run: BenchmarkRun, scale: int) -> Measurements:
    for _ in range(2):  # the first run is not counted
        run.server.script.extend([Reply(read=str(run.project / "module_0.py")), Reply(["All done"])])
        start = time.perf_counter()
        argv = [*run.config.headless, "go on"]
        process = subprocess.run(
            argv, env=run.env, cwd=run.project, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
        if b"All done" not in process.stdout:
            raise ChildProcessError(f"no answer: {process.stderr[-300:]!r}")
    return {"headless ms": (time.perf_counter() - start) * 1000}


SCENARIOS = {
    "launch": measure_launch,
    "stream": measure_streaming,
    "flood": measure_burst,
    "tools": measure_tool_rounds,
    "long": measure_long_conversation,
    "cancel": measure_cancellation,
    "headless": measure_headless_run,
}
