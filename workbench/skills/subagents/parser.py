"""Parses a subagent's file: Markdown with front matter as in Claude Code, or TOML as in Codex."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from workbench.config.documents import load_document
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.core.text import BOOLEAN_BY_WORD, truncate_line
from workbench.core.tool_aliases import find_builtin_name
from workbench.providers.vendors import ReasoningEffort
from workbench.skills.frontmatter import FrontMatterField, split_front_matter
from workbench.skills.parser import MAX_FILE_BYTES, parse_names
from workbench.skills.subagents.definition import SubagentDefinition, SubagentError
from workbench.skills.subagents.tool_names import translate_tool_name
from workbench.workspace.instruction_files import read_markdown

MAX_TURN_LIMIT = 2000

_NAME_PATTERN = re.compile(r"\w[\w .:@+&()'-]{0,127}")
_MAIN_KEYS = ("name", "description", "tools", "model")
_CODEX_KEYS = {"modelprovider": "provider", "modelreasoningeffort": "effort", "sandboxmode": "permissionmode"}
_COSMETIC_KEYS = ("color", "nicknamecandidates")
_EFFORTS = {effort: effort for effort in get_args(ReasoningEffort)}
_MEMORY_SCOPES = {scope: scope for scope in ("user", "project", "local")}
_ISOLATIONS = {"worktree": True, "none": False}
# None keeps the conversation's mode. No definition can turn off the sandbox.
_MODES = {
    **{mode.value: mode for mode in PermissionMode},
    **dict.fromkeys(("default", "dontask", "workspace-write")),
    "read-only": PermissionMode.PLAN,
    "acceptedits": PermissionMode.EDITS,
    **dict.fromkeys(("bypasspermissions", "danger-full-access"), PermissionMode.AUTO),
}
# Claude Code's tools are capitalized, and those of a user or an MCP server are known only in a session.
_CLAUDE_TOOL_PATTERN = re.compile(r"[A-Z][A-Za-z]+")
_MAIN_AGENT_TOOLS = ("delegate", "ask_user", "set_tasks")


def parse_subagent_file(path: Path) -> SubagentDefinition:
    """Parse the file at `path`, or raise `SubagentError`. An invalid optional value becomes one of its `problems`."""
    fields, prompt = _read_toml(path) if path.suffix.lower() == ".toml" else _read_markdown(path)
    reader = _FieldReader(fields)
    name = reader.pop_field("name").short_value or path.stem
    if not _NAME_PATTERN.fullmatch(name):
        raise SubagentError("its name must be at most 128 letters, digits and hyphens")
    if not (description := reader.pop_field("description").text.strip()):
        raise SubagentError("it has no description")
    tools, server_tools = reader.pop_tools("tools", is_denial=False), reader.pop_server_tools()
    return SubagentDefinition(
        name,
        description,
        prompt,
        path,
        tools=None if tools is None else (*tools, *server_tools),
        disallowed_tools=reader.pop_tools("disallowedtools", is_denial=True) or (),
        model=reader.pop_model(),
        effort=reader.pop_choice("effort", _EFFORTS),
        max_turns=reader.pop_turn_limit(),
        skills=reader.pop_field("skills").items,
        mode=reader.pop_choice("permissionmode", _MODES),
        is_background=bool(reader.pop_choice("background", BOOLEAN_BY_WORD)),
        uses_worktree=bool(reader.pop_choice("isolation", _ISOLATIONS)),
        hooks=reader.pop_hooks(),
        memory=reader.pop_choice("memory", _MEMORY_SCOPES) or "",
        problems=reader.collect_problems(),
    )


class _FieldReader:
    """Consumes fields by key, regardless of letter case and separators, and records those that it cannot use."""

    def __init__(self, fields: Mapping[str, FrontMatterField]) -> None:
        keys = {re.sub("[-_]", "", key.casefold()): key for key in fields}
        self._fields = {_CODEX_KEYS.get(key, key): fields[spelling] for key, spelling in keys.items()}
        self._spellings = keys
        self._problems: list[tuple[str, str]] = []

    def pop_field(self, key: str) -> FrontMatterField:
        return self._fields.pop(key, FrontMatterField())

    def pop_choice[ValueT](self, key: str, choices: Mapping[str, ValueT]) -> ValueT | None:
        text = self.pop_field(key).short_value
        if text and text.casefold() not in choices:
            self._problems.append((key, f"the value {truncate_line(text, 40)!r} is unknown, so it is ignored"))
        return choices.get(text.casefold())

    def pop_model(self) -> str:
        provider, model = self.pop_field("provider").short_value, self.pop_field("model").short_value
        model = "" if model.casefold() in ("inherit", "default") else model
        return f"{provider}/{model}" if provider else model

    def pop_turn_limit(self) -> int | None:
        text = self.pop_field("maxturns").short_value
        if re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MAX_TURN_LIMIT:
            return int(text)
        if text:
            self._problems.append(("maxTurns", f"it must be from 1 to {MAX_TURN_LIMIT:,}, so it is ignored"))
        return None

    def pop_tools(self, key: str, is_denial: bool) -> tuple[str, ...] | None:
        """Return the patterns for the tools that `key` lists, or None if it has no value."""
        field = self.pop_field(key)
        entries = parse_names(field)
        if not entries:
            return () if field.short_value.replace(" ", "") == "[]" else None
        if not is_denial:
            self._report_unusable_tools(entries)
        return tuple(dict.fromkeys(pattern for entry in entries for pattern in translate_tool_name(entry, is_denial)))

    def pop_hooks(self) -> dict[str, Any]:
        field = self.pop_field("hooks")
        if isinstance(hooks := field.yaml_value, dict):
            return hooks
        if field.short_value:
            self._problems.append(("hooks", "it must be valid YAML, without aliases, that maps events to hooks"))
        return {}

    def pop_server_tools(self) -> tuple[str, ...]:
        """Return a pattern for the tools of each MCP server that `mcpServers` names."""
        field = self.pop_field("mcpservers")
        value = field.yaml_value
        entries = [value] if isinstance(value, dict) else value
        entries = entries if isinstance(entries, list) else field.items
        if inline_names := ", ".join(name for entry in entries if isinstance(entry, dict) for name in entry):
            reason = f"a server that a subagent defines is not started; move {inline_names} to .mcp.json"
            self._problems.append(("mcpServers", reason))
        names = (name for entry in entries for name in (entry if isinstance(entry, dict) else [entry]))
        return tuple(pattern for name in names for pattern in translate_tool_name(f"mcp__{name}", False))

    def collect_problems(self) -> tuple[tuple[str, str], ...]:
        unread_keys = (self._spellings[key] for key in self._fields if key not in _COSMETIC_KEYS)
        return *self._problems, *((key, "this key is not supported in a subagent") for key in unread_keys)

    def _report_unusable_tools(self, entries: tuple[str, ...]) -> None:
        def is_unavailable(name: str) -> bool:
            builtin_name = find_builtin_name(name)
            return builtin_name in _MAIN_AGENT_TOOLS or bool(not builtin_name and _CLAUDE_TOOL_PATTERN.fullmatch(name))

        if names := ", ".join(filter(is_unavailable, (entry.partition("(")[0] for entry in entries))):
            self._problems.append(("tools", f"a subagent here does not have {names}"))
        if patterns := ", ".join(entry for entry in entries if "(" in entry):
            self._problems.append(("tools", f"{patterns} selects the whole tool; use permission rules to narrow it"))


def _read_markdown(path: Path) -> tuple[Mapping[str, FrontMatterField], str]:
    try:
        fields, body = split_front_matter(read_markdown(path, MAX_FILE_BYTES), _MAIN_KEYS)
    except ConfigError as error:
        raise SubagentError(str(error)) from None
    if not fields:
        raise SubagentError("it has no front matter between two lines of ---")
    return fields, body


def _read_toml(path: Path) -> tuple[Mapping[str, FrontMatterField], str]:
    document = load_document(path, "user", MAX_FILE_BYTES)
    if not document or document.problem:
        raise SubagentError(document.problem if document else "it is a broken link")
    values = dict(document.values)
    prompt = values.pop("developer_instructions", "")
    if not isinstance(prompt, str):
        raise SubagentError("developer_instructions must be a string")
    return {
        key: FrontMatterField(inline_value=_format_toml_value(value)) for key, value in values.items()
    }, prompt.strip()


def _format_toml_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)
