"""Presents a tool call in the names and arguments that the hooks of Claude Code and Codex expect."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from workbench.core.actions import (
    Action,
    CommandAction,
    DeleteFile,
    EditAction,
    EditCell,
    FetchAction,
    InsertLines,
    InvokeAction,
    MoveFile,
    PatchLines,
    ReadAction,
    ReplaceText,
    RewriteFile,
)
from workbench.core.events import CallFinished
from workbench.core.messages import Json, ToolCall
from workbench.core.text import encode_json
from workbench.core.tool_aliases import TOOL_ALIASES
from workbench.policy.commands.analyzer import find_matching_rule
from workbench.policy.rules import PermissionRule
from workbench.session.hooks.hook import HookProtocol
from workbench.session.hooks.own_format import resolve_tool_call

_SEARCH_TOOLS = ("find_files", "search_text")  # Claude Code's also call their directory `path`
_FORMER_NAMES = {"Edit": ("MultiEdit",), "Agent": ("Task",)}


class CallView(NamedTuple):
    name: str
    arguments: Json
    aliases: tuple[str, ...] = ()  # the other names that a matcher may use
    is_exact: bool = True  # whether a call of `name` with `arguments` has the same effect as the action


def build_call_view(call: ToolCall, action: Action, protocol: HookProtocol) -> CallView:
    """Return `action`, which is all of `call` or one of its edits, as a hook with `protocol` receives it."""
    view = _build_edit_view(action) if isinstance(action, EditAction) else _build_tool_view(call, action)
    if protocol == "codex" and isinstance(action, EditAction):
        arguments = view.arguments | {"command": _format_patch(action, view.arguments)}
        return CallView("apply_patch", arguments, ("Edit", "Write"), is_exact=False)
    return view._replace(aliases=_FORMER_NAMES.get(view.name, ()))


def build_revised_call(call: ToolCall, action: Action, view: CallView, arguments: Json) -> ToolCall:
    """Return `call` with the `arguments` that a hook returned for `view`. The executor translates them back."""
    if isinstance(action, InvokeAction) and action.tool_name not in ("", call.name):
        return replace(call, arguments=encode_json({"name": action.tool_name, "arguments": arguments}))
    return replace(call, name=view.name, arguments=encode_json(arguments))


def build_result_fields(view: CallView, action: Action, finished: CallFinished) -> Json:
    text, response = finished.display_text, None
    match action:
        case CommandAction():
            response = {"stdout": text, "stderr": "", "interrupted": finished.state == "cancelled", "isImage": False}
        case EditAction():
            response = {"filePath": str(action.location.path), "success": True}
        case ReadAction() if view.name == "Read":
            response = {"type": "text", "file": {"filePath": view.arguments.get("file_path"), "content": text}}
    failure_fields = {"error": text, "is_interrupt": finished.state == "cancelled"} if finished.is_error else {}
    return {"tool_response": response or text, **failure_fields}


def is_deletion(action: Action) -> bool:
    """Return whether `action` leaves no file for a `PostToolUse` hook, such as a formatter, to open."""
    return isinstance(action, EditAction) and isinstance(action.operation, DeleteFile)


def matches_conditions(rules: Sequence[PermissionRule], call: ToolCall, action: Action, root: Path) -> bool:
    """Return whether one of `rules`, the translation of a hook's `if`, covers `action` in the workspace `root`."""
    if any(rule.matches_tool(resolve_tool_call(call, action)[0]) for rule in rules):
        return True
    match action:
        case CommandAction():
            return find_matching_rule(action.command, rules) is not None
        case EditAction():
            return any(rule.matches_path("edit", action.location.path, root) for rule in rules)
        case ReadAction() if location := action.location:
            return any(rule.matches_path("read", location.path, root) for rule in rules)
        case FetchAction():
            url = urlsplit(action.url)
            return any(rule.matches_host(url.hostname or "", url.port or 443) for rule in rules)
    return False


def _build_tool_view(call: ToolCall, action: Action) -> CallView:
    name, arguments = resolve_tool_call(call, action)
    if name == "read_lines":
        start, end = arguments["start"], arguments["end"]
        name, arguments = "read_fragment", {"offset": start, "limit": end - start + 1}
    aliases = None if isinstance(action, InvokeAction) else TOOL_ALIASES.get(name)
    if not (aliases and aliases.names):
        return CallView(name, arguments)
    if isinstance(action, ReadAction) and action.location:
        arguments = arguments | {"path": str(action.location.path)}
    renames = {parameter: names[0] for parameter, names in aliases.arguments.items()}
    if name in _SEARCH_TOOLS:
        renames |= {"path": "path", "pattern": "pattern"}
    converted = (_convert_argument(key, value) or {renames.get(key, key): value} for key, value in arguments.items())
    return CallView(aliases.names[0], {key: value for pair in converted for key, value in pair.items()})


def _convert_argument(name: str, value: object) -> Json | None:
    """Return Claude Code's form of an argument whose value differs from omd-tui's, or else None."""
    match name, value:
        case "timeout_s", int(seconds) | float(seconds):
            return {"timeout": round(seconds * 1000)}
        case "access", "outside":
            return {"dangerouslyDisableSandbox": True}
        case "files_only", True:
            return {"output_mode": "files_with_matches"}
    return None


def _build_edit_view(action: EditAction) -> CallView:
    path = str(action.location.path)

    def build_replacement(old_text: str, new_text: str, replace_all: bool = False, is_exact: bool = False) -> CallView:
        arguments = {"file_path": path, "old_string": old_text, "new_string": new_text, "replace_all": replace_all}
        return CallView("Edit", arguments, is_exact=is_exact)

    match action.operation:
        case ReplaceText(old_text, new_text, replace_all, expected_count):
            return build_replacement(old_text, new_text, replace_all or (expected_count or 1) > 1, is_exact=True)
        case RewriteFile(content):
            return CallView("Write", {"file_path": path, "content": content})
        case MoveFile():
            return CallView("Write", {"file_path": path, "content": ""}, is_exact=False)
        case EditCell(cell_id, source, cell_type, mode):
            arguments = {"cell_id": cell_id, "new_source": source, "cell_type": cell_type, "edit_mode": mode}
            return CallView("NotebookEdit", {"notebook_path": path, **arguments})
        case PatchLines(hunks):
            return build_replacement(_extract_hunk_text(hunks, "-"), _extract_hunk_text(hunks, "+"))
        case InsertLines(content=content):
            return build_replacement("", content)
    return build_replacement("", "")


def _extract_hunk_text(hunks: str, prefix: str) -> str:
    """Return the context lines of `hunks` and those that start with `prefix`, without their first character."""
    return "\n".join(line[1:] for line in hunks.rstrip("\n").split("\n") if line[:1] in ("", " ", prefix))


def _format_patch(action: EditAction, arguments: Json) -> str:
    """Return a patch for the one file of `action`, whose `arguments` are those of its Claude Code view."""

    def prefix_lines(prefix: str, key: str) -> str:
        return "".join(f"{prefix}{line}\n" for line in arguments.get(key, "").splitlines())

    match action.operation:
        case PatchLines(hunks):
            verb, body = "Update", hunks.rstrip("\n") + "\n"
        case DeleteFile():
            verb, body = "Delete", ""
        case RewriteFile() | MoveFile():
            verb, body = "Add", prefix_lines("+", "content")
        case _:
            verb, body = "Update", f"@@\n{prefix_lines('-', 'old_string')}{prefix_lines('+', 'new_string')}"
    return f"*** Begin Patch\n*** {verb} File: {action.location.label}\n{body}*** End Patch\n"
