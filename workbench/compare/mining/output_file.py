"""Adds tasks to a YAML task file without changing any text that it already has."""

import math
import textwrap
from pathlib import Path

import msgspec
import yaml

from workbench.compare.tasks import MAX_TASKS, TaskEntry, TaskFile, read_task_file
from workbench.config.settings_file import MAX_FILE_BYTES, read_normalized_text, read_text
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.system.file_io import translate_os_errors, write_file

_HEADER = """\
# Tasks from this repository's history, found by `omd-tui tasks mine`.
# A candidate gets the prompt and the files of `base`. Then `tests` and `test_support` are copied from
# `solution`, and the check runs. Edit any prompt that is unclear, and first those that have `flags`.
# To run them: omd-tui compare --tasks FILE --with MODEL --with MODEL

"""
_STRING_TAG = "tag:yaml.org,2002:str"


class _TaskDumper(yaml.SafeDumper):
    """Writes text as block scalars, and indents lists under their keys."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        if not text.replace("\n", "").isprintable():
            return self.represent_scalar(_STRING_TAG, text, style='"')
        return self.represent_scalar(_STRING_TAG, text, style="|" if "\n" in text else None)


_TaskDumper.add_representer(str, _TaskDumper.represent_text)


class OutputFile:
    """The task file at `path`, which is created with the first task. A new file gets the defaults in `defaults`.

    Raises ConfigError if `path` cannot be written, or exists and is not a task file to which tasks can be added.
    """

    def __init__(self, path: Path, defaults: TaskFile) -> None:
        self.path = path
        self._saved_text = text = read_text(path)
        if text:
            try:
                self.content = read_task_file(path)
            except ConfigError as error:
                raise ConfigError(f"{error} The file was not changed; choose another output file.") from None
            end_line, self._indent = _find_end_of_tasks(path)
            lines = text.splitlines(keepends=True)
            self._newline = "\r\n" if "\r\n" in text else "\n"
            self._head, self._tail = "".join(lines[:end_line]), "".join(lines[end_line:])
            self._separator = self._newline if self._head.endswith("\n") else self._newline * 2
        else:
            self.content, self._indent, self._newline, self._separator = defaults, 2, "\n", ""
            settings = {key: value for key, value in msgspec.to_builtins(defaults).items() if key != "tasks"}
            self._head, self._tail = f"{_HEADER}{_dump_yaml(settings)}tasks:\n", ""

    def add_task(self, task: TaskEntry) -> None:
        """Save `task` after the others. Raise WorkbenchError if the file would exceed the limits of a suite."""
        if len(self.content.tasks) >= MAX_TASKS:
            raise WorkbenchError(f"{self.path} is full: it can hold {MAX_TASKS:,} tasks.")
        self._write_head(self._head + self._separator + self._format_task(task))
        self._separator = self._newline
        self.content.tasks.append(task)

    def can_replace_task(self, task: TaskEntry) -> bool:
        """Return whether `task` is still formatted as it was written, so that replacing it loses no comment."""
        return self._format_task(task) in self._head

    def replace_task(self, old_task: TaskEntry, new_task: TaskEntry) -> None:
        self._write_head(self._head.replace(self._format_task(old_task), self._format_task(new_task)))

    def _format_task(self, task: TaskEntry) -> str:
        fields = msgspec.to_builtins(task) | {"prompt": f"{task.prompt.strip()}\n"}
        return textwrap.indent(_dump_yaml([fields]), " " * self._indent).replace("\n", self._newline)

    def _write_head(self, head: str) -> None:
        """Replace the text up to the end of the last task with `head`."""
        if len(data := (head + self._tail).encode()) > MAX_FILE_BYTES:
            raise WorkbenchError(f"{self.path} is full: it can hold {MAX_FILE_BYTES:,} bytes.")
        with translate_os_errors("write", str(self.path)):
            if read_text(self.path) != self._saved_text:
                raise WorkbenchError(f"{self.path} was edited during mining. Run the command again to continue.")
            write_file(self.path.resolve(), data)
        self._head, self._saved_text = head, head + self._tail


def _find_end_of_tasks(path: Path) -> tuple[int, int]:
    """Return the number of lines up to the end of the list of tasks in `path`, and the indentation of its items."""
    text = read_normalized_text(path) + "\n"
    node = next(node for node in yaml.compose_all(text) if not node.tag.endswith(":null"))
    if isinstance(node, yaml.MappingNode):
        node = next(value for key, value in node.value if key.value.lower() == "tasks")
    if not isinstance(node, yaml.SequenceNode) or node.flow_style:
        raise ConfigError(f"Tasks cannot be added to {path}, whose list is in brackets. Choose another output file.")
    return node.end_mark.line, node.start_mark.column


def _dump_yaml(value: object) -> str:
    """Return `value` as YAML. A no-break space is escaped, because the file's reader converts it to a space."""
    text = yaml.dump(value, Dumper=_TaskDumper, sort_keys=False, allow_unicode=True, width=math.inf)
    return text.replace("\xa0", r"\_")
