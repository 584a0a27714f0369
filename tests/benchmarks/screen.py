"""Benchmarks the UI on a pseudo-terminal with very large inputs."""

import os
import re
import signal
import statistics
import struct
import tempfile
import termios
import time
from contextlib import contextmanager
from fcntl import ioctl
from pathlib import Path

from tests.benchmarks.race.benchmark_run import BenchmarkRun, generate_markdown
from tests.benchmarks.race.model_server import Reply
from tests.benchmarks.race.terminal import COLUMNS, ROWS, get_cpu_s, get_memory_mb
from tests.support.loop_harness import make_write_call
from tests.support.model_server import ModelServer, Say

LIGHT_TEXT = re.compile(rb"48;2;251;250;247m[^\x1b]*Lastword")
TOKENS_PER_S = 5000  # far faster than any model, to expose costs that grow with the length of the text


@contextmanager
def start_omd(seed, *flags, warm=True):
    with tempfile.TemporaryDirectory() as directory:
        run = BenchmarkRun("omd", Path(directory), seed)
        run.config.interactive += flags
        with run.start_program():
            if warm:
                run.warm_up()
            yield run
        run.server.shutdown()


def measure_render_ms(run, keys, text):
    """Send `keys`, or call it if it is a function. Return the milliseconds until `text` is rendered."""
    drawn = run.terminal.watch_for_text(text)
    pressed_at = keys() if callable(keys) else run.terminal.send(keys)
    return (run.wait_until(drawn, text) - pressed_at) * 1000


def measure_streaming(seed):
    texts = {
        "a code block of 5,000 lines": "```python\n"
        + "".join(f"v{n} = load('item', {n})\n" for n in range(5000))
        + "```",
        "a table of 500 rows": "|a|b|c|\n|-|-|-|\n" + "".join(f"|row {n}|**bold** text|`code`|\n" for n in range(500)),
        "a line of 1 MB": "some words " * 91_000,
        "a code line of 1 MB": "```json\n" + '{"key": 1},' * 91_000 + "\n```",
    }
    for name, text in texts.items():
        size = max(4, len(text) // (TOKENS_PER_S * 4))  # each takes about four seconds at most
        with start_omd(seed) as run:
            before, reply = get_cpu_s(), Reply(re.findall(f".{{1,{size}}}", text + "\n\n", re.DOTALL), TOKENS_PER_S)
            elapsed = run.run_turn(reply)
            yield f"Streaming {name}: lag at its end", (elapsed - len(reply.tokens) / TOKENS_PER_S) * 1000, "ms"
            yield f"Streaming {name}: CPU", (get_cpu_s() - before) / elapsed * 100, "%"


def measure_long_conversation(seed):
    def resize_terminal(columns):
        ioctl(run.terminal.fd, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, columns, 0, 0))
        os.kill(run.terminal.process.pid, signal.SIGWINCH)
        return time.perf_counter()

    for tokens in (1000, 1_000_000):
        with start_omd(seed) as run:
            run.run_turn(Reply(["Firstword\n\n", "".join(generate_markdown(run.rng, tokens)), "Lastword "]))
            run.wait_until_idle()
            size = f"after {tokens:,} tokens"
            sizes = [
                (run.wait_until_idle(), measure_render_ms(run, lambda w=w: resize_terminal(w), "Lastword"))[1]
                for w in (120, 140, COLUMNS)
            ]
            yield f"Resize {size}", statistics.median(sizes), "ms"
            run.terminal.send("/theme light")
            run.wait_until_idle()
            seen, pressed_at = len(run.terminal.output), run.terminal.send("\r")
            repainted_at = run.wait_until(
                lambda seen=seen: LIGHT_TEXT.search(run.terminal.output, seen), "the light theme"
            )
            yield f"Theme change {size}", (repainted_at - pressed_at) * 1000, "ms"
            run.terminal.send("/find firstword")
            run.wait_until_idle()
            yield f"Search {size}", measure_render_ms(run, "\r", "Firstword"), "ms"


def measure_large_review(seed):
    old = "".join(f"value_{number} = {number}\n" for number in range(50_000))
    for name, old_text in {"every line": "=", "5,000 hunks": "0 ="}.items():
        with start_omd(seed) as run:
            (run.project / "big.py").write_text(old)
            arguments = {"path": "big.py", "old_text": old_text, "new_text": f"{old_text} -", "replace_all": True}
            reply = Reply(call=("edit_file", arguments))
            drawn = run.terminal.watch_for_text("hunk 1 of")
            pressed_at, _ = run.submit_prompt(reply)
            opened_ms = (run.wait_until(drawn, "the review") - pressed_at - reply.server_s) * 1000
            yield f"Enter to the review of a 50,000-line file, {name}", opened_ms, "ms"
            pages = [(run.wait_until_idle(), measure_render_ms(run, "\x1b[6~", "value_"))[1] for _ in range(7)]
            yield f"Page down in that review, {name}", statistics.median(pages), "ms"


def measure_many_file_review(seed):
    with ModelServer() as server, start_omd(seed, "--base-url", server.url, warm=False) as run:
        server.script(Say(calls=[make_write_call(f"new_{number}.py", "value = 1\n" * 5) for number in range(200)]))
        run.terminal.send("go on")
        run.wait_until_idle()
        yield "Enter to the review of 200 files", measure_render_ms(run, "\r", "200 files"), "ms"


def measure_large_command_output(seed):
    with start_omd(seed, "--dangerously-skip-permissions") as run:
        before = get_memory_mb()
        call = ("run_command", {"command": "yes 'a line of output' | head -c 100000000"})
        yield "A command that prints 100 MB", run.run_turn(Reply(call=call), Reply(["Done "])) * 1000, "ms"
        yield "Additional memory after that command", get_memory_mb() - before, "MB"


if __name__ == "__main__":
    seed = int.from_bytes(os.urandom(2))
    print("| Workbench | Value |\n|---|--:|")
    for measure in (
        measure_streaming,
        measure_long_conversation,
        measure_large_review,
        measure_many_file_review,
        measure_large_command_output,
    ):
        for name, value, unit in measure(seed):
            print(f"| {name} | {value:,.0f} {unit} |", flush=True)
