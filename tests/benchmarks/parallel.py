"""Benchmarks eight conversations that stream at once in one window, on a pseudo-terminal."""

import os
import statistics
import time

from tests.benchmarks.race.benchmark_run import generate_markdown
from tests.benchmarks.race.model_server import Reply
from tests.benchmarks.race.terminal import get_cpu_s, get_memory_mb
from tests.benchmarks.screen import measure_render_ms, start_omd

CONVERSATION_COUNT = 8
TOKENS_PER_S, STREAM_DURATION_S = 100, 120  # the streams outlast the benchmark
SWITCH_COUNT = 40
NEXT_KEY, CLEAR_DRAFT_KEY = "\x0e", "\x15"
EMPTY_PROMPT_TEXT = "Give a task"
DRAFTS = [chr(0x10D0 + index) * 4 for index in range(CONVERSATION_COUNT)]  # each is drawn only in its conversation


def start_stream(run):
    run.submit_prompt(Reply(generate_markdown(run.rng, TOKENS_PER_S * STREAM_DURATION_S), TOKENS_PER_S))


def clear_draft(run):
    """Clear the draft, and wait until that is drawn, because keys that arrive together count as a paste."""
    measure_render_ms(run, CLEAR_DRAFT_KEY, EMPTY_PROMPT_TEXT)


def open_conversation(run):
    """Run /new, and return the milliseconds until the new conversation is drawn."""
    measure_render_ms(run, "/new", "this one stays open")  # the completion menu
    run.terminal.pause(0.3)
    return measure_render_ms(run, "\r", "Describe a change")


def measure_switches_ms(run):
    """Give each conversation a draft, and return the time from each press of Ctrl+N until the next draft is drawn."""
    for draft in DRAFTS:
        measure_render_ms(run, draft, draft)
        measure_render_ms(run, NEXT_KEY, DRAFTS[0] if draft == DRAFTS[-1] else EMPTY_PROMPT_TEXT)
    delays_ms = []
    for index in range(1, SWITCH_COUNT + 1):
        delays_ms.append(measure_render_ms(run, NEXT_KEY, DRAFTS[index % CONVERSATION_COUNT]))
        run.terminal.pause(run.rng.uniform(0.1, 0.3))
    return delays_ms


def measure_conversations(seed):
    with start_omd(seed) as run:
        first_stream_ends_at = time.perf_counter() + STREAM_DURATION_S
        start_stream(run)
        yield "Key, p95, with one conversation streaming", run.measure_key_p95_ms(), "ms"
        clear_draft(run)
        initial_memory_mb, open_delays_ms = get_memory_mb(), []
        for _ in range(CONVERSATION_COUNT - 1):
            open_delays_ms.append(open_conversation(run))
            start_stream(run)
        yield "/new, median", statistics.median(open_delays_ms), "ms"
        initial_cpu_s, started_at = get_cpu_s(), time.perf_counter()
        run.terminal.pause(3)
        yield "CPU with eight streaming", (get_cpu_s() - initial_cpu_s) / (time.perf_counter() - started_at) * 100, "%"
        yield "Key, p95, with eight streaming", run.measure_key_p95_ms(), "ms"
        clear_draft(run)
        delays_ms = measure_switches_ms(run)
        if time.perf_counter() > first_stream_ends_at:
            raise TimeoutError(f"the benchmark outlasted STREAM_DURATION_S ({STREAM_DURATION_S} s)")
        yield "Switch, median", statistics.median(delays_ms), "ms"
        yield "Switch, p95", statistics.quantiles(delays_ms, n=20, method="inclusive")[-1], "ms"
        yield "Memory for each further conversation", (get_memory_mb() - initial_memory_mb) / len(open_delays_ms), "MB"


if __name__ == "__main__":
    print("| Parallel conversations | Value |\n|---|--:|")
    for name, value, unit in measure_conversations(int.from_bytes(os.urandom(2))):
        print(f"| {name} | {value:,.1f} {unit} |", flush=True)
