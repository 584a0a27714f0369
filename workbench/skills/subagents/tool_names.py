"""Translates the tool names in a subagent's definition into patterns for omd-tui's tool names."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from workbench.core.tool_aliases import find_builtin_name

# The tools that go with another, because they do the same job or are useless without it.
_JOB_TOOLS = {"run_command": ("read_output", "list_jobs", "stop_job"), "load_skill": ("list_skills",)}
_EQUIVALENT_TOOLS = {
    "read_fragment": ("read_lines",),
    "edit_file": ("apply_patch", "insert_lines", "delete_lines", "edit_notebook"),
    "write_file": ("apply_patch",),
}


def translate_tool_name(entry: str, is_denial: bool) -> tuple[str, ...]:
    """Return the patterns for `entry`, such as `Read`, `Bash(git *)` or `mcp__github`. Its specifier is dropped.

    If `is_denial` is true, they also cover the tools with which a model could work around the denial.
    """
    name = entry.partition("(")[0].strip()
    if name.startswith("mcp__"):
        return name, f"{name}__*"
    name = find_builtin_name(name) or name
    return name, *_JOB_TOOLS.get(name, ()), *(_EQUIVALENT_TOOLS.get(name, ()) if is_denial else ())


def matches_tool(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
