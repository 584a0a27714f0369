"""The hooks in omd-tui's own settings: their definitions, their stdin and the meaning of their results."""

import fnmatch
import re
from collections.abc import Iterator

from workbench.config.loader import Settings
from workbench.config.schema import HookSettings
from workbench.core.actions import Action, EditAction, InvokeAction, ReadAction
from workbench.core.messages import Json, ToolCall
from workbench.core.tool_sets import REPLACEABLE_TOOL_NAMES
from workbench.session.hooks.hook import Hook, HookEvent, HookOutcome
from workbench.session.run_result import parse_call_arguments

_USER_FACING_EVENTS = ("stop", "turn_end")


def translate_own_hooks(settings: Settings) -> list[Hook]:
    return [_translate_hook(name, hook) for name, hook in settings.hooks.items() if hook.on]


def iter_hook_errors(settings: Settings) -> Iterator[str]:
    """Yield a message for each hook in `settings` that lacks `on` or `command`."""
    for name, hook in settings.hooks.items():
        if not (hook.on and hook.command):
            events = "conversation_start, prompt_submit, before_tool, after_tool, stop or turn_end"
            yield f"{settings.find_origin('hooks', name)}: hooks.{name} needs a `command`, and `on`: {events}."


def list_call_names(call: ToolCall, action: Action) -> tuple[str, ...]:
    """Return the tool names whose hooks `call` triggers. A hook that guards edits also guards a patch."""
    if isinstance(action, EditAction) and call.name in REPLACEABLE_TOOL_NAMES:
        return call.name, "edit_file", "write_file"
    return call.name, resolve_tool_call(call, action)[0]


def resolve_tool_call(call: ToolCall, action: Action) -> tuple[str, Json]:
    """Return the tool name and arguments of `call`, or of the MCP tool that it runs through `call_mcp_tool`."""
    arguments = parse_call_arguments(call)
    if isinstance(action, InvokeAction) and action.tool_name not in ("", call.name):
        return action.tool_name, arguments.get("arguments") or {}
    return call.name, arguments


def build_call_fields(call: ToolCall, action: Action) -> Json:
    location = action.location if isinstance(action, ReadAction | EditAction) else None
    name, arguments = resolve_tool_call(call, action)
    if isinstance(action, EditAction):
        arguments = {"path": action.location.label} | arguments  # a patch has none, and runs the hook for each file
    path = str(location.path) if location else None
    return {"tool_name": name, "tool_input": arguments, "summary": action.summary, "path": path}


def parse_output(hook: Hook, stdout: str) -> HookOutcome:
    text = stdout and f"The hook {hook.name} says: {stdout}"
    return HookOutcome(message=text) if hook.event_name in _USER_FACING_EVENTS else HookOutcome(context=text)


def _translate_hook(name: str, hook: HookSettings) -> Hook:
    assert hook.on
    events: tuple[HookEvent, ...] = ("after_tool", "tool_failure") if hook.on == "after_tool" else (hook.on,)
    patterns = hook.tools if hook.on in ("before_tool", "after_tool") else ()
    matcher = re.compile(rf"\A(?:{'|'.join(map(fnmatch.translate, patterns))})") if patterns else None
    blocks_on_failure = hook.on not in ("conversation_start", "stop")
    return Hook(name, hook.on, events, "omd", hook.command or "", hook.timeout_s, matcher, (), blocks_on_failure)
