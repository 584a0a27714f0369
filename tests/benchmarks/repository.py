"""Benchmarks a real git repository, which it does not change: `python -m tests.benchmarks.repository REPOSITORY`."""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path, PurePosixPath

from tests.benchmarks.race.benchmark_run import BenchmarkRun
from tests.benchmarks.race.model_server import Reply
from tests.benchmarks.screen import measure_render_ms
from tests.benchmarks.workspace import measure_medians, measure_ms
from tests.support.comparison_harness import DONE, ComparisonHarness, make_command_reply, make_write_reply
from tests.support.model_server import ModelServer
from tests.support.terminal_harness import COMMAND
from workbench import make_file_tools
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.workspace.copies.worker_jobs import prepare_removal, start_removal

PATTERN = r"unlikely_\w+_name\d"
LOOK_BEHIND_PATTERN = r"(?<=struct )unlikely_name"
MAX_DELETED_FILES = 2_500  # in each directory


def run_command(directory, *command):
    return subprocess.run(command, cwd=directory, input=b"", capture_output=True, check=True).stdout


def list_tracked_paths(root):
    return [PurePosixPath(name) for name in os.fsdecode(run_command(root, "git", "ls-files", "-z")).split("\0")[:-1]]


def measure_workbench(root, directory):
    run = BenchmarkRun("omd", directory, seed=1)
    run.project = root
    name_counts = Counter(path.name for path in list_tracked_paths(root) if path.suffix and 12 < len(path.name) < 25)
    names = [name for name, count in name_counts.items() if count == 1]
    for _ in range(2):  # the first launch fills the caches in the new home directory
        with run.start_program():
            _, is_rendered = run.submit_prompt(Reply(["Done "]))
            first_answer_s = run.wait_until(is_rendered, "the answer") - run.terminal.started_at
    yield "Launch until the first answer, including a 200 ms pause", first_answer_s * 1000
    with run.start_program():
        run.wait_until_idle()
        for label, name in (("First", names[len(names) // 2]), ("Later", names[-1])):
            yield f"{label} `@` completion", measure_render_ms(run, f" @{name[:-1]}", name)
            run.wait_until_idle()
    run.server.shutdown()


def measure_search(root, _directory):
    tools = {tool.name: tool for tool in make_file_tools(root)}

    def make_tool_runner(name, pattern):
        return lambda: tools[name].prepare({"pattern": pattern}).run(CallContext(CancelToken(), len))

    def make_ripgrep_runner(*arguments):
        return lambda: subprocess.run(["rg", "-n", *arguments, "."], cwd=root, capture_output=True, check=False)

    yield "First search for file names", measure_ms(make_tool_runner("find_files", "*test*"))
    cases = {
        "Later search for file names": make_tool_runner("find_files", "*util*"),
        "Search file contents": make_tool_runner("search_text", PATTERN),
        "The same with `rg`": make_ripgrep_runner(PATTERN),
        "Search with a look-behind": make_tool_runner("search_text", LOOK_BEHIND_PATTERN),
        "The same with `rg --pcre2`": make_ripgrep_runner("--pcre2", LOOK_BEHIND_PATTERN),
    }
    yield from measure_medians(cases, rounds=3).items()


def measure_undo(root, directory):
    """Delete and restore copies of the two largest top-level directories that are within `MAX_DELETED_FILES`."""
    file_counts = Counter(path.parts[0] for path in list_tracked_paths(root) if len(path.parts) > 1)
    selected = dict([pair for pair in file_counts.most_common() if pair[1] <= MAX_DELETED_FILES][:2])
    (project := directory / "project").mkdir()
    for name in selected:
        shutil.copytree(root / name, project / name, symlinks=True)
    outputs = []
    with ModelServer() as server:
        ComparisonHarness(server, project, directory).script(a=[make_command_reply("rm -r ./*"), DONE])
        command = [*COMMAND, "-p", "Go", "--dangerously-skip-permissions"]
        label = f"Headless run that deletes two directories of {sum(selected.values()):,} files"
        yield label, measure_ms(lambda: run_command(project, *command))
    assert not any(project.iterdir())
    undo_ms = measure_ms(lambda: outputs.append(run_command(project, *COMMAND, "undo", "--yes")))
    assert {path.name for path in project.iterdir()} == selected.keys()
    yield f"`omd-tui undo` of that run, which prints {len(outputs[0]):,} bytes", undo_ms


def measure_comparison(root, directory):
    with ModelServer() as server:
        harness = ComparisonHarness(server, root, directory)
        harness.script(**{name: [make_write_reply("added.txt", name)] for name in "ab"})
        command = [*COMMAND, "compare", "Go", "--check", "test -f added.txt", *(f"--with={s}" for s in harness.specs)]
        yield (
            "Compare two candidates that each add a file, with a check",
            measure_ms(lambda: run_command(root, *command)),
        )


def main():
    measures = {
        "workbench": measure_workbench,
        "search": measure_search,
        "undo": measure_undo,
        "compare": measure_comparison,  # last, because its copies are still being deleted when it ends
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    arguments = parser.parse_args()
    print(f"| On {len(list_tracked_paths(arguments.repository)):,} files | ms |\n|---|--:|")
    scratch_directory = Path(tempfile.mkdtemp()).resolve()
    cleanup_process = prepare_removal(scratch_directory)  # deleting large copies takes longer than the benchmark
    for name in arguments.only:
        (directory := scratch_directory / name).mkdir()
        os.environ.update(HOME=str(directory), OMD_HOME=f"{directory}/omd")
        for label, duration_ms in measures[name](arguments.repository, directory):
            print(f"| {label} | {duration_ms:,.0f} |", flush=True)
    start_removal(cleanup_process)


if __name__ == "__main__":
    main()
