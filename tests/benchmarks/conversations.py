"""Times resuming a long conversation and searching many: `python -m tests.benchmarks.conversations`."""

import os
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.conversations import make_edit_events, make_turn_events, save_conversation
from tests.support.terminal_harness import TerminalHarness
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

MODEL = ["--provider", "openai", "--base-url", "http://127.0.0.1:9/v1", "--model", "mock"]  # no request is sent
rng = random.Random(1)
WORDS = ["the", *("".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(3, 9))) for _ in range(20_000))]


def generate_prose(word_count):
    return " ".join(WORDS[int(len(WORDS) ** rng.random()) - 1] for _ in range(word_count))


def generate_turn():
    """Return the events of a turn with four messages: a prompt, a tool call, its result and an answer."""
    answer = f"{generate_prose(40)}\n\n```python\ndef total():\n    return 2\n```\n\n"
    answer += f"- {generate_prose(20)}\n- {generate_prose(20)}\n\n{generate_prose(30)}"
    return make_turn_events(generate_prose(20), answer, *make_edit_events(generate_prose(200)))


def measure_resume_s(root, id):
    started = time.perf_counter()
    with TerminalHarness(*MODEL, "--resume", id, cwd=root) as terminal:
        terminal.wait_until(lambda: b"THE-END" in terminal.output)
        return time.perf_counter() - started


def time_resume(store, root):
    long_history = [generate_turn() for _ in range(1250)]
    ids = [save_conversation(store, root, *turns, make_turn_events("last", "THE-END")) for turns in ([], long_history)]
    rounds = [[measure_resume_s(root, id) for id in ids] for _ in range(5)]
    for name, times in zip(("2", "5,002"), zip(*rounds, strict=True), strict=True):
        print(f"resume {name} messages: median {statistics.median(times):.2f} s, best {min(times):.2f} s")


def time_search(store, root):
    for _ in range(1000):
        save_conversation(store, root, *(generate_turn() for _ in range(10)))
    text, times = f"the {WORDS[30]} {WORDS[3000]}", []
    for typed in range(len(text) + 1):
        started = time.perf_counter()
        store.load_preview(store.search_records(text[:typed], root)[0], text[:typed], 8)
        times.append((time.perf_counter() - started) * 1000)
    print(f"search 1,000 conversations, each key: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        os.environ.update(OMD_HOME=home, OMD_OPENAI_API_KEY="dummy-key")
        with closing(ConversationDatabase()) as database:
            time_resume(ConversationStore(database), Path(project))
            time_search(ConversationStore(database), Path(project))
