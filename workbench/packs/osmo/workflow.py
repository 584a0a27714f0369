"""Types and helpers for a rendered workflow, which lists either `tasks` or `groups`."""

import re
from collections.abc import Iterator

from msgspec import Struct

from workbench.core.messages import Json
from workbench.core.text import format_count

RUNTIME_TOKEN_PATTERN = re.compile(r"\{\{(?:uuid|workflow_id|output|(?:input|host):[^}\n]+)\}\}")
KeyPath = tuple[str | int, ...]


class ValidationIssue(Struct, frozen=True, order=True):
    line: int
    message: str


class ValidationResult(Struct, frozen=True):
    rendered: str | None  # None if rendering failed.
    issues: list[ValidationIssue]

    def format_report(self, label: str) -> str:
        return "\n".join(f"{label}:{issue.line}: {issue.message}" for issue in self.issues)


class TaskGroup(Struct, frozen=True):
    """Tasks that start together. An ungrouped task is represented as an unnamed group of one."""

    name: str
    key_path: KeyPath
    tasks: list[tuple[KeyPath, Json]]


def list_mappings(parent: Json, key_path: KeyPath, key: str) -> list[tuple[KeyPath, Json]]:
    """Return (key path, mapping) for each mapping in the list `parent[key]`. Skip values of other types."""
    items = parent.get(key)
    indexed_items = enumerate(items if isinstance(items, list) else ())
    return [((*key_path, key, index), item) for index, item in indexed_items if isinstance(item, dict)]


def iter_groups(workflow: Json) -> Iterator[TaskGroup]:
    for key_path, task in list_mappings(workflow, ("workflow",), "tasks"):
        yield TaskGroup("", key_path, [(key_path, task)])
    for key_path, group in list_mappings(workflow, ("workflow",), "groups"):
        yield TaskGroup(str(group.get("name")), key_path, list_mappings(group, key_path, "tasks"))


def list_tasks(workflow: Json) -> list[Json]:
    return [task for group in iter_groups(workflow) for _, task in group.tasks]


def format_resource_summary(workflow: Json) -> str:
    tasks = list_tasks(workflow)
    return (
        f"{format_count(sum(_count_gpus(workflow, task) for task in tasks), 'GPU')} "
        f"in {format_count(len(tasks), 'task')}"
    )


def format_task_graph(workflow: Json) -> Iterator[str]:
    """Yield a line for each group and task of `workflow`, with the task's GPU count, flags and dependencies."""
    width = max(len(str(task["name"])) for task in list_tasks(workflow))
    for group in iter_groups(workflow):
        if group.name:
            yield group.name + (" (these start together)" if len(group.tasks) > 1 else "")
        for _, task in group.tasks:
            producers = [str(source["task"]) for source in task.get("inputs") or () if source.get("task")]
            details = [
                format_count(_count_gpus(workflow, task), "GPU"),
                *(flag for flag in ("lead", "privileged", "hostNetwork") if task.get(flag)),
                *([f"after {', '.join(producers)}"] if producers else []),
            ]
            yield f"{'  ' if group.name else ''}{task['name']!s:<{width}}  {' · '.join(details)}"


def _count_gpus(workflow: Json, task: Json) -> int:
    resource = (workflow.get("resources") or {}).get(str(task.get("resource") or "default")) or {}
    return int(resource.get("gpu") or 0)
