"""OSMO's validation rules for a rendered workflow."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from workbench.core.messages import Json
from workbench.packs.osmo.workflow import KeyPath, iter_groups, list_mappings

RuleViolation = tuple[KeyPath, str]

_TEXT, _NUMBER, _INTEGER, _BOOLEAN, _ANY = "text", "a number", "a whole number", "true or false", "anything"
_NAME = "a name of letters, digits, - and _ that begins with a letter and ends in a letter or digit"
_SCALAR_PATTERNS = {
    _TEXT: r"(?s).*",
    _NUMBER: r"\d+(\.\d+)?",
    _INTEGER: r"\d+",
    _BOOLEAN: r"(?i)true|false|yes|no|[01]",
    _NAME: r"[a-zA-Z]([a-zA-Z0-9_-]*[a-zA-Z0-9])?",
}

# A schema is a scalar type above, a list of one schema, or a mapping. "*" matches any key; "!" marks a required key.
_TASK_SCHEMA = {
    "name!": _NAME,
    "image!": _TEXT,
    "command!": [_TEXT],
    "args": [_TEXT],
    "environment": {"*": _TEXT},
    "resource": _TEXT,
    "inputs": [{"task": _TEXT, "url": _TEXT, "regex": _TEXT}],
    "outputs": [{"url!": _TEXT, "regex": _TEXT}],
    "files": [{"path!": _TEXT, "contents": _TEXT, "localpath": _TEXT, "base64": _BOOLEAN}],
    "credentials": {"*": _ANY},
    "checkpoint": [{"path!": _TEXT, "url!": _TEXT, "frequency!": _TEXT, "regex": _TEXT}],
    "exitActions": {"*": _TEXT},
    "volumeMounts": [_TEXT],
    **dict.fromkeys(["lead", "privileged", "hostNetwork"], _BOOLEAN),
    **dict.fromkeys(["kpis", "downloadType", "cacheSize"], _ANY),
}
_RESOURCE_SCHEMA = {
    "cpu": _NUMBER,
    "gpu": _INTEGER,
    **dict.fromkeys(["memory", "storage", "platform"], _TEXT),
    "nodesExcluded": [_TEXT],
    "topology": [_ANY],
}
_WORKFLOW_SCHEMA = {
    "name!": _NAME,
    "tasks": [_TASK_SCHEMA],
    "groups": [{"name!": _NAME, "tasks!": [_TASK_SCHEMA], "barrier": _BOOLEAN, "ignoreNonleadStatus": _BOOLEAN}],
    "resources": {"*": _RESOURCE_SCHEMA},
    "timeout": {"exec_timeout": _TEXT, "queue_timeout": _TEXT},
    "pool": _TEXT,
    "labels": {"*": _TEXT},
}


def find_violations(document: Any) -> Iterator[RuleViolation]:
    """Yield (key path, reason) for every rule that `document` violates."""
    yield from _check_value(document, {"workflow!": _WORKFLOW_SCHEMA}, ())
    if isinstance(document, dict) and isinstance(workflow := document.get("workflow"), dict):
        yield from _check_exclusive_keys(workflow, ("workflow",), "tasks", "groups")
        yield from _check_names(workflow)
        yield from _check_groups(workflow)


def _check_value(value: Any, schema: Any, key_path: KeyPath) -> Iterator[RuleViolation]:
    if isinstance(schema, dict):
        yield from _check_mapping(value, schema, key_path)
    elif isinstance(schema, list):
        if not isinstance(value, list):
            yield key_path, "must be a list"
        for index, item in enumerate(value if isinstance(value, list) else ()):
            yield from _check_value(item, schema[0], (*key_path, index))
    elif schema != _ANY and (isinstance(value, dict | list) or not re.fullmatch(_SCALAR_PATTERNS[schema], str(value))):
        yield key_path, f"must be {schema}"


def _check_mapping(value: Any, schema: Json, key_path: KeyPath) -> Iterator[RuleViolation]:
    if not isinstance(value, dict):
        yield key_path, "must be a mapping of `key: value` lines"
        return
    key_schemas = {key.removesuffix("!"): item_schema for key, item_schema in schema.items()}
    for key in key_schemas:
        if f"{key}!" in schema and value.get(key) in (None, "", []):
            yield ((*key_path, key), "cannot be empty") if key in value else (key_path, f"needs `{key}`")
    for key, item in value.items():
        if not (item_schema := key_schemas.get(key, key_schemas.get("*"))):
            suggestions = get_close_matches(str(key), key_schemas, 1)
            yield (*key_path, str(key)), f"is not a known key. Use {' or '.join(suggestions) or ', '.join(key_schemas)}"
        elif item is not None:
            yield from _check_value(item, item_schema, (*key_path, str(key)))


def _check_exclusive_keys(value: Json, key_path: KeyPath, first_key: str, second_key: str) -> Iterator[RuleViolation]:
    if (value.get(first_key) in (None, [])) == (value.get(second_key) in (None, [])):
        yield key_path, f"needs exactly one of `{first_key}` and `{second_key}`"


def _check_names(workflow: Json) -> Iterator[RuleViolation]:
    tasks = [task for group in iter_groups(workflow) for task in group.tasks]
    used_names: set[str] = set()
    for key_path, entry in (*list_mappings(workflow, ("workflow",), "groups"), *tasks):
        normalized_name = str(entry.get("name") or key_path).lower().replace("_", "-")
        if normalized_name == "osmo-ctrl":
            yield (*key_path, "name"), "is reserved"
        elif normalized_name in used_names:
            yield (*key_path, "name"), f"repeats {entry['name']}. Case is ignored, and - is the same as _"
        used_names.add(normalized_name)


def _check_groups(workflow: Json) -> Iterator[RuleViolation]:
    earlier_tasks: set[str] = set()
    resources = workflow.get("resources") or {"default": {}}
    for group in iter_groups(workflow):
        lead_count = sum(str(task.get("lead")).lower() in ("true", "yes", "1") for _, task in group.tasks)
        if len(group.tasks) > 1 and lead_count != 1:
            yield group.key_path, f"needs exactly one task with `lead: true`, and has {lead_count}"
        for key_path, task in group.tasks:
            yield from _check_task(task, key_path, earlier_tasks)
            if (
                isinstance(resources, dict)
                and (resource_name := str(task.get("resource") or "default")) not in resources
            ):
                yield (*key_path, "resource"), f"is {resource_name}, which is not under `resources`"
        earlier_tasks.update(str(task.get("name")) for _, task in group.tasks)


def _check_task(task: Json, key_path: KeyPath, earlier_tasks: set[str]) -> Iterator[RuleViolation]:
    for item_path, source in list_mappings(task, key_path, "inputs"):
        yield from _check_exclusive_keys(source, item_path, "task", "url")
        producer = str(source.get("task") or "")
        if producer and ":" not in producer and producer not in earlier_tasks:  # WORKFLOW:TASK names an earlier run.
            yield (*item_path, "task"), f"is {producer}, which must be defined before it, and not in its own group"
    paths = set()
    for item_path, file in list_mappings(task, key_path, "files"):
        yield from _check_exclusive_keys(file, item_path, "contents", "localpath")
        if (path := str(file.get("path") or item_path)) in paths:
            yield (*item_path, "path"), f"repeats {path}"
        paths.add(path)
