"""Translates an imported tool call to the name and arguments of a built-in tool."""

from contextlib import suppress

from workbench.core.call_translation import extract_patch, normalize_command, translate_arguments
from workbench.core.errors import ToolError
from workbench.core.messages import Json, ToolCall
from workbench.core.text import encode_json
from workbench.core.tool_aliases import ANNOTATION_ARGUMENTS, TOOL_ALIASES, find_builtin_name, normalize_name
from workbench.session.imports.content import to_display_path
from workbench.session.imports.rows import get_string, parse_object


def translate_call(call: ToolCall, directory: str) -> ToolCall:
    """Return `call` as a call of a built-in tool, with a path relative to `directory`, or unchanged if none matches."""
    name, supplied_arguments = find_builtin_name(call.name), parse_object(call.arguments)
    if name and supplied_arguments is not None:
        with suppress(ToolError):
            parameters = _list_parameters(name, supplied_arguments)
            arguments = translate_arguments(name, call.name, supplied_arguments, parameters)
            for key in ("path", "directory"):
                if path := get_string(arguments, key):
                    arguments[key] = to_display_path(path, directory)
            if name == "run_command" and (patch_arguments := extract_patch(arguments)):
                name, arguments = "apply_patch", patch_arguments
            elif name == "run_command":
                arguments = normalize_command(arguments)
            return ToolCall(call.id, name, encode_json(arguments))
    return call


def summarize_call(call: ToolCall) -> str:
    """Return the main argument of `call`."""
    arguments = parse_object(call.arguments) or {}
    values = [*map(arguments.get, ("command", "pattern", "path", "url")), *arguments.values()]
    return next((value for value in values if value and isinstance(value, str)), "")


def _list_parameters(name: str, arguments: Json) -> list[str]:
    """Return the parameters of tool `name` in the alias table, and the `arguments` that the table does not mention."""
    aliases = TOOL_ALIASES[name]
    alias_names = [alias for names in aliases.arguments.values() for alias in names]
    known_names = set(map(normalize_name, [*alias_names, *aliases.converters, *aliases.ignored, *ANNOTATION_ARGUMENTS]))
    return [*(key for key in arguments if normalize_name(key) not in known_names), *aliases.arguments]
