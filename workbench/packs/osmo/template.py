"""A workflow template renderer that matches the OSMO service."""

import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
import yaml
from jinja2 import meta, nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.sandbox import SandboxedEnvironment

from workbench.packs.osmo.workflow import RUNTIME_TOKEN_PATTERN, ValidationIssue

MAX_RENDERED_CHARS = 5_000_000
_SECTION_PATTERN = re.compile(r"^([a-zA-Z][\w-]*):", re.MULTILINE)
_LINE_MARKER_PATTERN = re.compile(r"\0(\d+)\0")


class WorkflowTemplate:
    """A Jinja workflow template. It appends each error to `issues`, with its line number in `text`."""

    def __init__(self, text: str, issues: list[ValidationIssue]) -> None:
        self._issues = issues
        self._sections = self._split_sections(text)

    def render(self, overrides: Mapping[str, Any]) -> tuple[str, list[int]] | None:
        """Render the `workflow` section, with `overrides` replacing the default values.

        Return the text and the source line number of each of its lines, or None on an error.
        """
        values = {
            **self._parse_section("default-values", dict, "must be a mapping of `name: value` lines"),
            **overrides,
        }
        if "version" in self._sections and self._parse_section("version", int, "must be 2") not in (0, 2):
            self._issues.append(ValidationIssue(self._sections["version"][0], "version must be 2."))
        if "workflow" not in self._sections:
            self._issues.append(ValidationIssue(1, "There is no `workflow:` section."))
            return None
        first_line, section = self._sections["workflow"]
        values["_tokens"] = tokens = [match[0] for match in RUNTIME_TOKEN_PATTERN.finditer(section)]
        indexes = iter(range(len(tokens)))
        source = "\n" * (first_line - 1) + RUNTIME_TOKEN_PATTERN.sub(
            lambda _: f"{{{{_tokens[{next(indexes)}]}}}}", section
        )
        try:
            text = _create_environment().from_string(source).render(values)[first_line - 1 :]
            marked_text = _create_environment(_LineMarkerExtension).from_string(source).render(values)
        except Exception as error:  # A template expression can raise any Python exception.
            self._issues += _describe_render_error(error, source, values, first_line)
            return None
        if len(text) > MAX_RENDERED_CHARS:
            raise MemoryError
        return text, list(_iter_source_lines(marked_text))[first_line - 1 :]

    def _split_sections(self, text: str) -> dict[str, tuple[int, str]]:
        """Map each top-level key to (line number, section text). An unrendered template is not valid YAML."""
        sections: dict[str, tuple[int, str]] = {}
        starts = list(_SECTION_PATTERN.finditer(text))
        for start, end in zip(starts, [*(match.start() for match in starts[1:]), len(text)], strict=False):
            key, line = start[1], text.count("\n", 0, start.start()) + 1
            if key not in ("workflow", "default-values", "version"):
                self._issues.append(
                    ValidationIssue(
                        line, f"{key} is not a valid top-level key. Use workflow, default-values or version."
                    )
                )
            elif key in sections:
                self._issues.append(ValidationIssue(line, f"{key} appears twice."))
            else:
                sections[key] = line, text[start.start() : end]
        return sections

    def _parse_section(self, key: str, expected_type: type, rule: str) -> Any:
        line, text = self._sections.get(key, (0, f"{key}:"))
        try:
            value = yaml.safe_load(text)[key]
        except (yaml.YAMLError, ValueError, TypeError) as error:
            offset, reason = describe_yaml_error(error)
            self._issues.append(ValidationIssue(line + offset, reason))
            return expected_type()
        if not isinstance(value, expected_type | None):
            self._issues.append(ValidationIssue(line, f"{key} {rule}."))
        return value if isinstance(value, expected_type) else expected_type()


def describe_yaml_error(error: Exception) -> tuple[int, str]:
    """Return the zero-based line number and a message for `error`."""
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return 0, f"This is not valid YAML: {' '.join(str(error).split())}."
    hint = " Quote a value that starts with {{." if "{{" in (error.problem_mark.get_snippet() or "") else ""
    return error.problem_mark.line, f"This is not valid YAML: {error.problem}.{hint}"


class _LineMarkerExtension(Extension):
    """A Jinja extension that appends the source line number to each literal line of the output."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data":
                *lines, last = token.value.split("\n")
                marked_text = (f"{line}\0{line_number}\0\n" for line_number, line in enumerate(lines, token.lineno))
                token = Token(token.lineno, token.type, "".join(marked_text) + last)
            yield token


def _create_environment(*extensions: type[Extension]) -> SandboxedEnvironment:
    return SandboxedEnvironment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, extensions=extensions)


def _iter_source_lines(marked_text: str) -> Iterator[int]:
    line_number = 0
    for line in marked_text.split("\n"):
        line_number = int(marker[1]) if (marker := _LINE_MARKER_PATTERN.search(line)) else line_number
        yield line_number


def _describe_render_error(
    error: Exception, source: str, values: Mapping[str, Any], first_line: int
) -> list[ValidationIssue]:
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, jinja2.TemplateSyntaxError):
        return [ValidationIssue(error.lineno, f"This is not valid Jinja: {str(error.message).rstrip('.')}.")]
    if isinstance(error, jinja2.UndefinedError) and (undefined_variables := _find_undefined_variables(source, values)):
        return [ValidationIssue(line, _format_undefined_hint(name)) for name, line in undefined_variables.items()]
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    return [ValidationIssue((lines and lines[-1]) or first_line, f"The template failed: {str(error).rstrip('.')}.")]


def _find_undefined_variables(source: str, values: Mapping[str, Any]) -> dict[str, int]:
    """Map each required variable missing from `values` to its first line. Jinja reports only one."""
    tree = _create_environment().parse(source)
    guards = (node for node in tree.find_all((nodes.Test, nodes.Filter)) if isinstance(node, nodes.Test | nodes.Filter))
    optional_names = {
        getattr(guard.node, "name", "") for guard in guards if guard.name in ("defined", "undefined", "default", "d")
    }
    undefined_names = meta.find_undeclared_variables(tree) - values.keys() - optional_names
    return {
        node.name: node.lineno for node in reversed(list(tree.find_all(nodes.Name))) if node.name in undefined_names
    }


def _format_undefined_hint(name: str) -> str:
    if RUNTIME_TOKEN_PATTERN.fullmatch(token := f"{{{{{name}}}}}"):
        return f"Write {token} without spaces: OSMO fills it in when the task runs."
    return f"{name} has no value. Add it to default-values, or use --set {name}=VALUE."
