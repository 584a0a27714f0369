"""Converts the arguments whose unit, index base or structure differs between agents."""

import json
from collections.abc import Callable
from typing import Any

from workbench.core.messages import Json
from workbench.core.text import BOOLEAN_BY_WORD

# Takes an argument's value and the call's other arguments, and returns the arguments that replace it. It raises
# ValueError, with the reason, for a value that it cannot convert.
type ArgumentConverter = Callable[[Any, Json], Json]

_MAX_TIMEOUT_S = 3_600
_MIN_TIMEOUT_MS = 1_000
_DEFAULT_WAIT_S = 30
_PATCH_SECTION_BY_OPERATION = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}
_TASK_LIST_BY_STATUS = {"completed": "done", "in_progress": "doing", "pending": "todo", "blocked": "todo"}


def accept_only(*values: object) -> ArgumentConverter:
    """Return a converter that drops an argument if it is one of `values`, which describe what the tool does anyway."""

    def check_value(value: Any, _: Json) -> Json:
        if value not in values and BOOLEAN_BY_WORD.get(str(value).lower()) not in values:
            raise ValueError(f"only {json.dumps(values[0])} is supported")
        return {}

    return check_value


def convert_milliseconds(parameter: str) -> ArgumentConverter:
    """Return a converter from milliseconds to the seconds of `parameter`."""
    return lambda value, _: {parameter: float(value) / 1000}


def convert_isolation(value: Any, _: Json) -> Json:
    """Convert a subagent's `isolation` to `worktree`."""
    if value not in ("worktree", "none", ""):
        raise ValueError('only "worktree" is supported')
    return {"worktree": value == "worktree"}


def convert_unitless_timeout(value: Any, arguments: Json) -> Json:
    """Convert a `timeout` that is in seconds, as for pi, unless its size or opencode's `description` rules that out."""
    if float(value) > _MAX_TIMEOUT_S or "description" in arguments:
        return convert_probable_milliseconds(value, arguments)
    return {"timeout_s": float(value)}


def convert_probable_milliseconds(value: Any, _: Json) -> Json:
    """Convert a `timeout` that is in milliseconds, unless that would be under one second."""
    timeout = float(value)
    return {"timeout_s": timeout if timeout < _MIN_TIMEOUT_MS else timeout / 1000}


def convert_preceding_line(value: Any, _: Json) -> Json:
    return {"line": int(value) + 1}


def convert_patch_operation(value: Any, _: Json) -> Json:
    """Convert the `operation` of an `apply_patch_call` item in OpenAI's Responses API to a patch."""
    section = f"*** {_PATCH_SECTION_BY_OPERATION[value['type']]} File: {value['path']}\n{value.get('diff') or ''}"
    return {"input": f"*** Begin Patch\n{section.removesuffix('\n')}\n*** End Patch"}


def convert_blocking(value: Any, arguments: Json) -> Json:
    return {"wait_s": _DEFAULT_WAIT_S} if _parse_boolean(value) and "timeout" not in arguments else {}


def convert_escalation(value: Any, _: Json) -> Json:
    is_escalated = value != "use_default" and (value == "require_escalated" or _parse_boolean(value))
    return {"access": "outside"} if is_escalated else {}


def convert_zero_based_offset(value: Any, _: Json) -> Json:
    return {"offset": int(value) + 1}


def convert_end_line(value: Any, arguments: Json) -> Json:
    return convert_line_range([arguments.get("offset", 1), value], arguments)


def convert_line_range(value: Any, _: Json) -> Json:
    """Convert an inclusive pair of line numbers, in which -1 is the last line."""
    first_line, last_line = map(int, _parse_list(value))
    return {"offset": first_line} | ({} if last_line == -1 else {"limit": last_line - max(first_line, 1) + 1})


def convert_case_sensitive(value: Any, _: Json) -> Json:
    return {"ignore_case": not _parse_boolean(value)}


def convert_output_mode(value: Any, _: Json) -> Json:
    modes: dict[str, Json] = {"content": {}, "files_with_matches": {"files_only": True}, "count": {"count": True}}
    if value not in modes:
        raise ValueError(f"it must be one of {', '.join(modes)}")
    return modes[value]


def convert_tasks(value: Any, _: Json) -> Json:
    """Group a list of tasks, each with a status, into one list for each status."""
    lists: Json = {"done": [], "doing": [], "todo": []}
    for task in _parse_list(value):
        if (status := task.get("status", "pending")) != "cancelled":
            lists[_TASK_LIST_BY_STATUS[status]].append(task.get("content") or task.get("step") or task["description"])
    return lists


def convert_questions(value: Any, _: Json) -> Json:
    question, *others = _parse_list(value)
    if others or question.get("multiSelect") or question.get("multiple"):
        raise ValueError("one call asks one question, which takes one answer")
    options = [
        option if isinstance(option, str) else ": ".join(filter(None, [option["label"], option.get("description")]))
        for option in question.get("options") or ()
    ]
    return {"question": question["question"], "options": options}


def _parse_boolean(value: Any) -> bool:
    return BOOLEAN_BY_WORD[str(value).lower()]


def _parse_list(value: Any) -> list[Any]:
    return list(json.loads(value) if isinstance(value, str) else value)
