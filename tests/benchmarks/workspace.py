"""Benchmarks file tools, undo and commands against git and ripgrep: `python -m tests.benchmarks.workspace [FILES
...]`.
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from tests.support.undo_harness import apply_with_uncertain_changes
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.policy.policy import PermissionPolicy
from workbench.tools.files import create_file_tools
from workbench.tools.search import create_search_tools
from workbench.tools.shell import ShellTools
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.diff import diff_file
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace

IGNORE_RULES = "".join(f"*.ext{number}\nname{number}/\n/top{number}\n" for number in range(40))
PATTERN = r"f12345\d"
LARGE_OUTPUT_COMMAND = "yes 'a line of output, about as long as a compiler would print' | head -c 100000000"


def create_repository(root, file_count):
    """Create a git repository of `file_count` files in `root`, and return the last file's path."""
    rng = random.Random(1)
    for number in range(file_count):
        file = root / f"package{number // 2000}/module{number // 200 % 10}/part{number // 20 % 10}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            "".join(f"def f{rng.getrandbits(24)}(x):\n    return x\n\n" for _ in range(rng.randrange(30, 300)))
        )
    (root / ".gitignore").write_text(IGNORE_RULES)
    commit = "git -c gc.auto=0 -c user.name=test -c user.email=test@example.com commit -qm all"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=root, check=True)
    return file


def measure_ms(function):
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000


def measure_medians(cases, rounds=9):
    """Return the median milliseconds of each of `cases`. The cases are interleaved, so that machine load affects
    them equally.
    """
    times = [[measure_ms(function) for function in cases.values()] for _ in range(rounds)]
    return {name: statistics.median(column) for name, column in zip(cases, zip(*times, strict=True), strict=True)}


class Project:
    def __init__(self, directory, file_count):
        self.root, self.turns = directory / "project", count()
        self.file = create_repository(self.root, file_count)
        workspace = Workspace(self.root)
        should_hide_path = PermissionPolicy(workspace, private_directories=[directory / "journal"]).should_hide_path
        self.shell, self.journal = (
            ShellTools(workspace),
            ChangeJournal(workspace, directory / "journal", should_hide_path),
        )
        tools = (
            *create_file_tools(workspace),
            *create_search_tools(workspace, should_hide_path),
            *self.shell.create_tools(),
        )
        self.tools = {tool.name: tool for tool in tools}

    def make_tool_runner(self, name, **arguments):
        return lambda: self.tools[name].prepare(arguments).run(CallContext(CancelToken(), len))

    def make_command_runner(self, command):
        return lambda: subprocess.run(command, cwd=self.root, capture_output=True, check=False)

    def create_recorder(self):
        return self.journal.create_turn_recorder("conversation", str(next(self.turns)), "prompt")

    def edit_file(self):
        stage, old = StagingArea(), self.file.read_text()[:20]
        arguments = {"path": str(self.file), "old_text": old, "new_text": f"# {next(self.turns)}\n{old}"}
        stage.stage_edit(self.tools["edit_file"].prepare(arguments))
        for change in stage.list_pending_changes():
            self.create_recorder().record_edit(change)
            stage.commit_change(change)

    def record_checkpoint(self):
        with self.create_recorder().record_unobserved_changes():
            self.file.write_text(self.file.read_text() + "x\n")

    def undo_turn(self):
        apply_with_uncertain_changes(self.journal.plan_undo())

    def close(self):
        self.journal.close()
        self.shell.close()


def measure_operations(project):
    lines = [b"line %d\n" % (number % 5000) for number in range(50_000)]
    versions = b"".join(lines), b"".join(line if number % 49 else b"new\n" for number, line in enumerate(lines))
    rg = {"`rg`": project.make_command_runner(["rg", "-n", PATTERN, "."])} if shutil.which("rg") else {}
    git_status, run_in_bash = (
        project.make_command_runner(["git", "status", "-s"]),
        project.make_command_runner(["bash", "-c", LARGE_OUTPUT_COMMAND]),
    )
    return {
        **measure_medians(
            {"Read 200 lines": project.make_tool_runner("read_fragment", path=str(project.file))}, rounds=201
        ),
        **measure_medians({"Edit, with its copy for undo": project.edit_file}, rounds=21),
        **measure_medians({"Find files": project.make_tool_runner("find_files", pattern="*7.py")}),
        **measure_medians({"Search": project.make_tool_runner("search_text", pattern=PATTERN), **rg}),
        **measure_medians({"First snapshot": project.journal.take_initial_snapshot}, rounds=1),
        **measure_medians(
            {"Snapshots around an unobserved command": project.record_checkpoint, "`git status`": git_status}, rounds=21
        ),
        **measure_medians({"Undo a turn": project.undo_turn}),
        **measure_medians({"Diff 50,000 lines with 1,000 edits": lambda: diff_file("file", *versions)}),
        **measure_medians(
            {
                "Command that prints 100 MB": project.make_tool_runner("run_command", command=LARGE_OUTPUT_COMMAND),
                "The same command in bash": run_in_bash,
            },
            3,
        ),
    }


def main(sizes):
    columns = []
    for file_count in sizes:
        with (
            tempfile.TemporaryDirectory() as directory,
            closing(Project(Path(directory).resolve(), file_count)) as project,
        ):
            columns.append(measure_operations(project))
    print("| Median, in ms |", " | ".join(f"{file_count:,} files" for file_count in sizes), "|")
    print("|---|" + "--:|" * len(sizes))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:,.1f}" for column in columns), "|")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [500, 50_000])
