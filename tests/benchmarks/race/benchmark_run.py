"""One benchmark run: a program on its own pseudo-terminal, with a scripted model."""

import contextlib
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.benchmarks.race.model_server import ModelServer, Reply
from tests.benchmarks.race.programs import PEERS, configure_program
from tests.benchmarks.race.terminal import Terminal, get_cpu_s

VOCABULARY = "the a cache worker request handler returns because parser value index thread when each file and of"
WORDS = VOCABULARY.split()
# Letters that nothing else on screen uses, so that even a renderer that sends only changed cells sends them.
KEYS = [chr(code) for code in (*range(0x430, 0x450), *range(0x561, 0x587))]
LAG_MARKERS = [chr(code) for code in range(0x10D0, 0x10DF)]
END_MARKERS = ("ΞΨΩΦΓΔ", "ξψωφγδ", "ΘΛΠΣθλ")


def generate_markdown(rng: random.Random, token_count: int) -> list[str]:
    """Generate at least `token_count` four-character tokens of Markdown: headings, prose, lists, code and tables."""

    def make_words(count: int) -> str:
        return " ".join(rng.choices(WORDS, k=count))

    def generate_code_line() -> str:
        name = f"{rng.choice(WORDS)}_{rng.randrange(99)}"
        return f"    {name} = load('{make_words(2)}', {rng.randrange(999)})  # {make_words(3)}\n"

    blocks: list[Callable[[], str]] = [
        lambda: f"## {make_words(4).title()}",
        lambda: f"{make_words(25)} **{make_words(2)}** {make_words(15)} `{rng.choice(WORDS)}()` {make_words(20)}.",
        lambda: "\n".join(f"- {make_words(9)}" for _ in range(4)),
        lambda: "```python\ndef run():\n" + "".join(generate_code_line() for _ in range(rng.randrange(5, 25))) + "```",
        lambda: f"{make_words(50)}.",
        lambda: "| a | b |\n|---|---|\n" + "\n".join(f"| {make_words(2)} | {make_words(4)} |" for _ in range(3)),
    ]
    text = ""
    while len(text) < token_count * 4:
        text += rng.choice(blocks)() + "\n\n"
    return re.findall(r".{1,4}", text, re.S)


class BenchmarkRun:
    """One program with a new home directory, a small git project and its own scripted model server."""

    def __init__(self, name: str, directory: Path, seed: int) -> None:
        self.rng = random.Random(seed)
        self.server = ModelServer()
        self.project, home = directory / "project", directory / "home"
        self.project.mkdir()
        home.mkdir()
        for index in range(100):
            lines = (f"value_{line} = {self.rng.randrange(10**9)}\n" for line in range(100))
            (self.project / f"module_{index}.py").write_text("".join(lines))
        subprocess.run(["git", "init", "-q"], cwd=self.project, check=True)
        self.config = configure_program(name, self.server.url, self.project)
        for path, text in self.config.files.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text)
        self.env = {
            "HOME": str(home),
            "PATH": f"{PEERS}/node/bin:{os.environ['PATH']}",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LANG": "C.UTF-8",
            **self.config.env,
        }
        self.turn_count = 0

    @contextlib.contextmanager
    def start_program(self) -> Iterator[float]:
        """Start the program, and yield the seconds that it took to render a typed character."""
        self.server.script.clear()
        self.terminal = terminal = Terminal(self.config.interactive, self.env, self.project)
        try:
            drawn = terminal.watch_for_text("Ж")
            while not terminal.poll_until(drawn, 0.02) or terminal.is_echo_enabled():
                self.wait_until(lambda: time.perf_counter() - terminal.started_at < 60, "a prompt", 0)
                if terminal.is_echo_enabled():  # ignore the terminal driver's echo
                    drawn = terminal.watch_for_text("Ж")
                else:
                    terminal.send("Ж")
            yield time.perf_counter() - terminal.started_at
        except TimeoutError, ChildProcessError:
            if os.environ.get("RACE_DEBUG"):
                print(terminal.get_screen_text(), file=sys.stderr)
            raise
        finally:
            terminal.close()

    def wait_until(self, condition: Callable[[], object], description: str, timeout: float = 120) -> float:
        """Wait until `condition()` is true and return the current time. Raise TimeoutError after `timeout` seconds."""
        if not self.terminal.poll_until(condition, timeout):
            raise TimeoutError(f"timed out after {timeout:g} s waiting for {description}")
        return time.perf_counter()

    def submit_prompt(self, *replies: Reply) -> tuple[float, Callable[[], bool]]:
        """Queue `replies` and submit a prompt. Return the submit time and a predicate that is true once the reply is
        rendered.
        """
        self.turn_count += 1
        marker = END_MARKERS[self.turn_count % len(END_MARKERS)]
        replies[-1].tokens.append(marker)
        self.server.script.extend(replies)
        self.terminal.send("go on")
        self.terminal.pause(0.2)  # an Enter immediately after other keys is treated as part of a paste
        finished = self.terminal.watch_for_text(marker)
        pressed_at = self.terminal.send("\r")
        for _ in range(60):
            if self.terminal.poll_until(lambda: replies[0].asked_at, 0.5):
                return pressed_at, finished
            self.terminal.send("\r")
        raise TimeoutError("timed out waiting for a request")

    def run_turn(self, *replies: Reply) -> float:
        """Run one turn with `replies`. Return its duration in seconds, excluding the mock server's time."""
        pressed_at, finished = self.submit_prompt(*replies)
        finished_at = self.wait_until(finished, "the end of the reply")
        return finished_at - pressed_at - sum(reply.server_s for reply in replies)

    def wait_until_idle(self) -> None:
        """Wait until the program's CPU usage is near zero, for at most ten seconds."""
        for _ in range(40):
            before = get_cpu_s()
            self.terminal.pause(0.25)
            if get_cpu_s() - before < 0.035:
                return

    def create_reads(self, count: int) -> list[Reply]:
        """Return `count` replies that each read a different file, because an agent stops a model that repeats its
        calls.
        """
        for index in range(100, count):
            shutil.copyfile(self.project / f"module_{index % 100}.py", self.project / f"module_{index}.py")
        return [Reply(read=str(self.project / f"module_{index}.py")) for index in range(count)]

    def warm_up(self) -> None:
        self.run_turn(Reply(generate_markdown(self.rng, 100)))
        self.wait_until_idle()

    def measure_key_p95_ms(self) -> float:
        """Return the 95th percentile of key latency in milliseconds, or NaN if the program is not reading keys."""
        if self.terminal.is_echo_enabled():
            return math.nan  # the program is not reading keys, so the echo would come from the terminal driver
        delays = []
        for key in KEYS[:40]:
            drawn = self.terminal.watch_for_text(key)
            pressed_at = self.terminal.send(key)
            self.terminal.poll_until(drawn, 2)
            delays.append(time.perf_counter() - pressed_at)
            self.terminal.pause(self.rng.uniform(0.05, 0.11))
        return statistics.quantiles(delays, n=20, method="inclusive")[-1] * 1000
