"""The names that Claude Code, Codex, pi, Gemini CLI and opencode use for the built-in tools and their arguments.

`call_translation` applies this table. In each list of names the first is Claude Code's, if it has one.
"""

import re
from collections.abc import Mapping

from msgspec import Struct

from workbench.core import argument_converters as convert
from workbench.core.argument_converters import ArgumentConverter
from workbench.core.messages import Json


class AliasVariant(Struct, frozen=True):
    """The conventions that only some of a tool's aliases have."""

    defaults: Json = {}  # by parameter
    converters: Mapping[str, ArgumentConverter] = {}


class ToolAliases(Struct, frozen=True):
    """The aliases of one built-in tool. Argument names match regardless of letter case and underscores."""

    names: tuple[str, ...]
    arguments: Mapping[str, tuple[str, ...]] = {}  # by parameter: the names that take the same value
    converters: Mapping[str, ArgumentConverter] = {}  # by name: the arguments whose value needs a conversion
    ignored: tuple[str, ...] = ()  # the arguments that do not change what the call does
    variants: Mapping[str, AliasVariant] = {}  # by the exact name of the alias


# These annotate a call of any tool.
ANNOTATION_ARGUMENTS = (
    *("description", "explanation", "instruction", "instructions", "justification", "reason", "reasoning"),
    *("comment", "note", "purpose", "intent", "rationale", "summary", "thought", "title", "wait_for_previous"),
    *("why", "notes", "confidence", "language", "task_progress", "security_risk"),
)
_FILE_PATH = ("file_path", "absolute_path", "target_file", "file", "filename")
_DIRECTORY_PATH = ("dir_path", "directory", "dir", "target_directory")
_LIST_NAMES = ("LS", "list", "list_dir", "list_directory", "list_files")
_JOB_ID = ("task_id", "bash_id", "shell_id", "session_id", "job_id", "id")
_ON, _OFF = convert.accept_only(True), convert.accept_only(False)
_IGNORE_FILTERS = {"respect_git_ignore": _ON, "respect_gemini_ignore": _ON, "no_ignore": _OFF}
_TEXT_ENCODING = {"encoding": convert.accept_only("utf-8", "utf8", "UTF-8")}
_GEMINI_SEARCH = AliasVariant({"ignore_case": True})
_CODEX_SHELL_NAMES = ("shell", "shell_command", "local_shell", "exec_command", "container.exec")
_MILLISECOND_SHELL = AliasVariant(converters={"timeout": convert.convert_probable_milliseconds})
# Anthropic's text editor tool does the job of several built-in tools, and its argument `command` selects one.
TEXT_EDITOR_NAMES = ("str_replace_based_edit_tool", "str_replace_editor")
_TOOL_BY_EDITOR_COMMAND = {
    "view": "read_fragment",
    "create": "write_file",
    "str_replace": "edit_file",
    "insert": "insert_lines",
}

TOOL_ALIASES = {
    "read_fragment": ToolAliases(
        ("Read", "read_file", "view", "view_image", "NotebookRead", *_LIST_NAMES),
        {
            "path": (*_FILE_PATH, "notebook_path", *_DIRECTORY_PATH),
            "offset": ("start_line", "start", "start_line_one_indexed"),
            "limit": ("max_lines", "num_lines"),
        },
        {
            **dict.fromkeys(("end_line", "end", "end_line_one_indexed_inclusive"), convert.convert_end_line),
            "view_range": convert.convert_line_range,
            "depth": convert.accept_only(1),
            "recursive": _OFF,
            "command": convert.accept_only("view"),
            "should_read_entire_file": _OFF,
            **_TEXT_ENCODING,
        },
        ignored=("detail", "allow_large", "line_numbers", "show_line_numbers"),
        variants={
            "read_file": AliasVariant(converters={"offset": convert.convert_zero_based_offset}),
            **dict.fromkeys(("ls", *_LIST_NAMES), AliasVariant({"path": "."})),
        },
    ),
    "read_lines": ToolAliases((), {"path": _FILE_PATH, "start": ("start_line",), "end": ("end_line",)}),
    "insert_lines": ToolAliases(
        (),
        {"path": _FILE_PATH, "content": ("text", "insert_text", "new_str")},
        {"insert_line": convert.convert_preceding_line, "command": convert.accept_only("insert")},
    ),
    "delete_lines": ToolAliases((), {"path": _FILE_PATH, "start": ("start_line",), "end": ("end_line",)}),
    "edit_file": ToolAliases(
        ("Edit", "MultiEdit", "replace", "str_replace"),
        {
            "path": _FILE_PATH,
            "old_text": ("old_string", "old_str", "old", "search", "find"),
            "new_text": ("new_string", "new_str", "new", "replace", "replacement"),
            "replace_all": ("allow_multiple",),
            "expected_count": ("expected_replacements",),
        },
        {"command": convert.accept_only("str_replace")},
    ),
    "write_file": ToolAliases(
        ("Write", "create_file", "write_to_file"),
        {"path": _FILE_PATH, "content": ("contents", "file_text", "text")},
        _TEXT_ENCODING
        | {
            "append": _OFF,
            "overwrite": _ON,
            "create_directories": _ON,
            "create_dirs": _ON,
            "mode": convert.accept_only("overwrite", "w"),
            "command": convert.accept_only("create"),
        },
    ),
    "edit_notebook": ToolAliases(
        ("NotebookEdit",), {"path": ("notebook_path", *_FILE_PATH), "source": ("new_source",), "mode": ("edit_mode",)}
    ),
    "apply_patch": ToolAliases(
        ("applypatch", "patch"),
        {"input": ("patch", "patch_text", "diff"), "directory": ("workdir", "cwd")},
        {"operation": convert.convert_patch_operation},
    ),
    "find_files": ToolAliases(
        ("Glob", "find"),
        {"pattern": ("glob", "glob_pattern"), "path": _DIRECTORY_PATH, "limit": ("head_limit", "max_results")},
        {"case_sensitive": convert.convert_case_sensitive, **_IGNORE_FILTERS},
    ),
    "search_text": ToolAliases(
        ("Grep", "grep_files", "grep_search", "search_file_content", "rg"),
        {
            "pattern": ("regex", "query"),
            "path": (*_DIRECTORY_PATH, "file_path"),
            "glob": ("glob", "include", "include_pattern", "file_pattern"),
            "exclude": ("exclude_pattern",),
            "context": ("-C", "context_lines"),
            "before": ("-B",),
            "after": ("-A",),
            "files_only": ("names_only", "-l"),
            "ignore_case": ("-i", "case_insensitive"),
            "literal": ("fixed_strings", "-F"),
            "file_type": ("type",),
            "limit": ("head_limit", "total_max_matches", "max_results"),
        },
        {"output_mode": convert.convert_output_mode, "case_sensitive": convert.convert_case_sensitive}
        | {"-o": _OFF, "offset": convert.accept_only(0), **_IGNORE_FILTERS},
        ignored=("-n",),
        variants={
            "grep_files": AliasVariant({"files_only": True}),
            "grep_search": _GEMINI_SEARCH,
            "search_file_content": _GEMINI_SEARCH,
        },
    ),
    "run_command": ToolAliases(
        ("Bash", *_CODEX_SHELL_NAMES, "run_shell_command", "execute_command", "execute_bash", "run_terminal_cmd"),
        {
            "command": ("command", "cmd"),
            "background": ("run_in_background", "is_background"),
            "timeout_s": ("timeout_seconds",),
            "directory": ("workdir", "cwd", "working_directory", "dir_path"),
        },
        {
            "timeout": convert.convert_unitless_timeout,
            "timeout_ms": convert.convert_milliseconds("timeout_s"),
            **dict.fromkeys(
                ("dangerouslyDisableSandbox", "with_escalated_permissions", "sandbox_permissions"),
                convert.convert_escalation,
            ),
            "shell": convert.accept_only("bash", "/bin/bash", "/usr/bin/bash", "sh", "/bin/sh"),
            **dict.fromkeys(("tty", "restart", "is_input", "requires_approval"), _OFF),
        },
        ignored=("login", "yield_time_ms", "max_output_tokens", "prefix_rule"),
        variants={
            "Bash": AliasVariant(converters={"timeout": convert.convert_milliseconds("timeout_s")}),
            **dict.fromkeys((*_CODEX_SHELL_NAMES, "run_shell_command"), _MILLISECOND_SHELL),
        },
    ),
    "read_output": ToolAliases(
        ("TaskOutput", "BashOutput", "write_stdin"),
        {"job": _JOB_ID},
        dict.fromkeys(("timeout", "yield_time_ms"), convert.convert_milliseconds("wait_s"))
        | {"block": convert.convert_blocking},
        ignored=("max_output_tokens",),
    ),
    "stop_job": ToolAliases(("TaskStop", "KillShell", "KillBash"), {"job": _JOB_ID}),
    "http_request": ToolAliases(("WebFetch", "fetch"), {"body": ("data",)}, ignored=("prompt", "format")),
    "web_search": ToolAliases(("WebSearch", "google_web_search")),
    "load_skill": ToolAliases(("Skill", "activate_skill"), {"name": ("skill", "skill_name"), "arguments": ("args",)}),
    "set_tasks": ToolAliases(
        ("TodoWrite", "write_todos", "update_plan"), converters=dict.fromkeys(("todos", "plan"), convert.convert_tasks)
    ),
    "ask_user": ToolAliases(
        ("AskUserQuestion", "question", "request_user_input"), converters={"questions": convert.convert_questions}
    ),
    "delegate": ToolAliases(
        ("Agent", "Task"),
        {
            "task": ("prompt",),
            "agent": ("subagent_type", "agent_type"),
            "background": ("run_in_background",),
        },
        {"isolation": convert.convert_isolation},
        ignored=("name",),
    ),
}


def normalize_name(name: str) -> str:
    """Return the form in which `file_path` and `filePath` are equal. A flag such as `-C` keeps its letter case."""
    return name if name.startswith("-") else name.replace("_", "").casefold()


_TOOL_BY_ALIAS = {
    normalize_name(alias): name for name, aliases in TOOL_ALIASES.items() for alias in (name, *aliases.names)
}


def remove_namespace(name: str) -> str:
    """Return the tool `name` without the prefix that GPT or Gemini models may add."""
    return re.sub(r"^(functions|default_api)[.:]", "", name)


def find_builtin_name(name: str, editor_command: str = "") -> str | None:
    """Return the name of the built-in tool that `name` refers to, or None."""
    if name in TEXT_EDITOR_NAMES:
        return _TOOL_BY_EDITOR_COMMAND.get(editor_command)
    return _TOOL_BY_ALIAS.get(normalize_name(remove_namespace(name)))
