"""Times finding and importing other agents' conversations: `python -m tests.benchmarks.imports`."""

import os
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.benchmarks.conversations import generate_prose
from tests.support.transcripts import (
    make_claude_row,
    make_claude_rows,
    make_codex_message,
    make_tool_result,
    make_tool_use,
    write_claude_transcript,
    write_codex_transcript,
)
from workbench.session.imports.importer import ConversationImporter
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase


@contextmanager
def print_cpu_time(label):
    started = time.process_time()
    yield
    print(f"{label}: {time.process_time() - started:.2f} s of CPU time")


def time_discovery(importer, root):
    rows = make_claude_rows(*(generate_prose(400) for _ in range(100)))
    instructions = generate_prose(4000)
    for index in range(200):
        write_claude_transcript(root, rows, f"claude-{index}")
    for index in range(2000):
        codex_rows = [make_codex_message("user", "Hello")]
        write_codex_transcript(f"/projects/{index % 20}", codex_rows, f"codex-{index}", base_instructions=instructions)
    with print_cpu_time("list 200 conversations, beside 2,000 of other projects"):
        assert len(importer.list_unsaved_plans()) == 200


def time_import(importer, root):
    rows, output = make_claude_rows("Read everything"), generate_prose(4000)
    for index in range(100_000_000 // len(output)):
        call = make_tool_use(f"t{index}", "Bash", command="cat log")
        rows.append(make_claude_row(f"a{index}", rows[-1]["uuid"], "assistant", call))
        rows.append(
            make_claude_row(f"r{index}", f"a{index}", "user", make_tool_result(f"t{index}", f"{index}{output}"))
        )
    file = write_claude_transcript(root, rows, "large-1")
    with print_cpu_time(f"import {file.stat().st_size / 1e6:.0f} MB"):
        assert importer.import_by_id("large-1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        os.environ.update(HOME=home, OMD_HOME=home, CLAUDE_CONFIG_DIR="", CODEX_HOME="")
        with closing(ConversationDatabase()) as database:
            for benchmark in (time_discovery, time_import):
                benchmark(ConversationImporter(ConversationStore(database), Path(project)), Path(project))
