"""A subprocess that renders and validates one template. A template can use unbounded time and memory."""

import sys
from contextlib import suppress
from typing import Any
lazy import resource

import msgspec
import yaml

from workbench.packs.osmo.rules import find_violations
from workbench.packs.osmo.template import WorkflowTemplate, describe_yaml_error
from workbench.packs.osmo.workflow import KeyPath, ValidationIssue, ValidationResult

_MAX_MEMORY_BYTES = 1 << 30
_MAX_CPU_S = 30  # Stops this process if the workbench is killed before it can enforce its timeout.


def render_and_validate(text: str, values: dict[str, Any]) -> ValidationResult:
    """Render the template `text` with `values`, and return the result with all its issues in line order."""
    issues: list[ValidationIssue] = []
    if not (rendering := WorkflowTemplate(text, issues).render(values)):
        return ValidationResult(None, sorted(issues))
    rendered, source_lines = rendering
    unique_issues: dict[tuple[int, str], ValidationIssue] = {}
    for index, subject, reason in _locate_violations(rendered):
        line = source_lines[min(index, len(source_lines) - 1)]
        # A template loop repeats the same violation, so keep one for each source line.
        unique_issues.setdefault((line, reason), ValidationIssue(line, f"{subject} {reason}".strip()))
    return ValidationResult(rendered, sorted([*issues, *unique_issues.values()]))


def _locate_violations(rendered: str) -> list[tuple[int, str, str]]:
    """Return (zero-based line in `rendered`, key path, reason) for each rule violation."""
    try:
        loader = yaml.SafeLoader(rendered)
        root = loader.get_single_node()
        document = loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:
        index, reason = describe_yaml_error(error)
        return [(index, "", reason)]
    return [
        (_find_line_number(root, key_path), _format_key_path(key_path), f"{reason}.")
        for key_path, reason in find_violations(document)
    ]


def _find_line_number(node: Any, key_path: KeyPath) -> int:
    """Return the zero-based line number of the deepest node on `key_path` that exists under `node`."""
    line = 0
    for key in key_path:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            start = node = node.value[key]
        elif isinstance(node, yaml.MappingNode) and (pairs := [pair for pair in node.value if pair[0].value == key]):
            start, node = pairs[-1]
        else:
            break
        line = start.start_mark.line
    return line


def _format_key_path(key_path: KeyPath) -> str:
    segments = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in key_path[1:] or key_path)
    return "".join(segments).removeprefix(".") or "The file"


def _coerce_number(value: str) -> int | float | str:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(value)
    return value


def main() -> None:
    if sys.platform == "linux":
        with suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (_MAX_CPU_S, _MAX_CPU_S))
    text, values, strings = msgspec.json.decode(sys.stdin.buffer.read())
    result = render_and_validate(text, {key: _coerce_number(value) for key, value in values.items()} | strings)
    sys.stdout.buffer.write(msgspec.json.encode(result))


if __name__ == "__main__":
    main()
