"""Converts tool calls to actions and approval requests, and formats denials for the model."""

import json
from collections.abc import Mapping
from difflib import get_close_matches

from msgspec.structs import replace

from workbench.core.actions import Action, CommandAction, EditAction, EditGroup, FetchAction, InvokeAction, ReadAction
from workbench.core.approval import Approval, Decision, PolicyDecision
from workbench.core.argument_types import coerce_value
from workbench.core.call_translation import extract_patch, normalize_command, translate_arguments
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import Json, ToolCall
from workbench.core.text import encode_json, generate_id, replace_json_surrogates, truncate_line
from workbench.core.tool import Tool
from workbench.core.tool_aliases import TEXT_EDITOR_NAMES, find_builtin_name, remove_namespace
from workbench.workspace.edit.placeholders import refuse_placeholders


def prepare_action(
    call: ToolCall, tools: Mapping[str, Tool], is_truncated: bool
) -> tuple[ToolCall, Action | EditGroup]:
    """Return `call` in the name and arguments of one of `tools`, and its action. Raise `ToolError` if it is invalid."""
    editor_command = _parse_arguments(call, is_truncated).get("command") if call.name in TEXT_EDITOR_NAMES else ""
    tool = _find_tool(call.name, tools, editor_command=str(editor_command))
    supplied_arguments = _parse_arguments(call, is_truncated)
    tool, arguments = _translate_call(tool, remove_namespace(call.name), supplied_arguments, tools)
    action: Action | EditGroup = tool.prepare(arguments)
    if isinstance(action, EditAction | EditGroup):  # the placeholders in an edit's text are resolved against the file
        for edit in action.edits if isinstance(action, EditGroup) else [action]:
            refuse_placeholders(edit.location.label)
    elif not isinstance(action, ReadAction) or action.location:  # a task for a subagent, say, may mention one
        refuse_placeholders(json.dumps(arguments))
    if (tool.name, arguments) != (call.name, supplied_arguments) or not call.arguments.lstrip().startswith("{"):
        call = replace(call, name=tool.name, arguments=encode_json(arguments))
    return call, action


def _translate_call(tool: Tool, called_name: str, arguments: Json, tools: Mapping[str, Tool]) -> tuple[Tool, Json]:
    if tool.builtin:
        arguments = translate_arguments(tool.name, called_name, arguments, tool.parameters["properties"])
    if tool.builtin and tool.name == "run_command":
        if patch_arguments := extract_patch(arguments):
            tool, arguments = _find_tool("apply_patch", tools, is_builtin_required=True), patch_arguments
        else:
            arguments = normalize_command(arguments)
    return tool, coerce_value(arguments, tool.parameters)


def _find_tool(
    name: str, offered_tools: Mapping[str, Tool], is_builtin_required: bool = False, editor_command: str = ""
) -> Tool:
    """Return the tool named `name` or else the built-in tool with this alias, or raise `ToolError`."""
    if name in offered_tools and (offered_tools[name].builtin or not is_builtin_required):
        return offered_tools[name]
    builtin_name = find_builtin_name(name, editor_command)
    for offered_tool in offered_tools.values():
        for tool in (offered_tool, *offered_tool.builtin.unlisted_tools) if offered_tool.builtin else ():
            if tool.builtin and tool.name == builtin_name and name not in tool.builtin.reserved_names:
                return tool
            if not (tool.builtin or is_builtin_required) and tool.name == name:
                return tool
    names = get_close_matches(name, offered_tools, cutoff=0.7) or list(offered_tools)
    raise ToolError(
        f"There is no tool named {truncate_line(name, 80)!r}." + mark_hint(f" Use: {', '.join(names) or 'none'}.")
    )


def _parse_arguments(call: ToolCall, is_truncated: bool) -> Json:
    """Parse the arguments of `call` as a JSON object, or raise `ToolError`.

    Invalid JSON is never repaired, because truncated file content would then be written as if it were complete.
    """
    if call.arguments.lstrip().startswith("*** Begin Patch"):
        return {"input": call.arguments}
    try:
        arguments = replace_json_surrogates(json.loads(call.arguments.strip() or "null", strict=False))
    except (ValueError, RecursionError) as error:
        cause = "cut off by the output limit" if is_truncated else f"cut off or are not valid JSON ({error})"
        raise ToolError(
            f"Not run: the arguments were {cause}." + mark_hint(" Send the call again, in smaller parts if long.")
        ) from None
    if isinstance(arguments, str) and arguments.lstrip().startswith(("{", "*** Begin Patch")):  # encoded twice
        return _parse_arguments(replace(call, arguments=arguments), is_truncated)
    if not isinstance(arguments, dict | None):
        raise ToolError("Not run: the arguments must be one JSON object.")
    return arguments or {}


def build_approval(
    call: ToolCall, action: ReadAction | CommandAction | FetchAction | InvokeAction, policy_decision: PolicyDecision
) -> Approval:
    match action:
        case CommandAction():
            warnings = ["It keeps running in the background." if action.background else ""]
            return Approval(
                generate_id(), "command", (call.id,), action.command, policy_decision, (), tuple(filter(None, warnings))
            )
        case ReadAction():
            return Approval(generate_id(), "read", (call.id,), f"{call.name} {action.summary}", policy_decision)
        case FetchAction():
            return Approval(
                generate_id(), "fetch", (call.id,), f"{action.summary}\n{action.detail}".strip(), policy_decision
            )
        case InvokeAction():
            return Approval(
                generate_id(), "invoke", (call.id,), f"{call.name} {action.detail or action.summary}", policy_decision
            )


def format_denial(decision: Decision) -> str:
    return "Denied, so nothing was done. " + (
        decision.message or mark_hint("The user gave no reason; do not try it again.")
    )


def format_refusal(policy_decision: PolicyDecision) -> str:
    return f"Refused, so nothing was done. {policy_decision.reason}"
