"""The task list tool. It is stateless, because the current list is the arguments of the latest call."""

from workbench.core.actions import ReadAction
from workbench.core.tool import Tool

TASKS_TOOL_NAME = "set_tasks"


def set_tasks(done: list[str] = [], doing: list[str] = [], todo: list[str] = []) -> ReadAction:  # noqa: B006
    """Replace the task list that the user sees. Keep it current in work of three steps or more."""
    progress = f"{len(done)} of {len(done) + len(doing) + len(todo)} done"
    return ReadAction(progress, lambda _: f"{progress}.")


def create_task_tools() -> list[Tool]:
    return [Tool.from_callable(set_tasks)]
