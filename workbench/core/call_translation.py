"""Translates a call in another agent's spelling into a call of a built-in tool, by the table in `tool_aliases`."""

import json
import re
import shlex
from collections.abc import Collection
from typing import Any

from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import Json
from workbench.core.text import truncate_line
from workbench.core.tool_aliases import ANNOTATION_ARGUMENTS, TOOL_ALIASES, AliasVariant, ToolAliases, normalize_name

_SHELL_WRAPPER = re.compile(r"(?:\S*/)?(?:bash|sh|zsh) -l?c")
_COMMAND_SEPARATOR = re.compile(r"[;\n]|\|\||(?<![&>])&(?![&>])")
_WORD = r"""(?:[^\s;&|<>()'"$`\\]+|'[^']*'|"[^"$`\\]*")"""
_PATCH_COMMAND = re.compile(
    rf"""\s*(?:cd\s+(?P<directory>{_WORD})\s*&&\s*)?apply_?patch\s*(?:
        <<-?\s*\\?(?P<quote>['"]?)(?P<delimiter>\w+)(?P=quote)[ \t]*\r?\n(?P<document>.*?)\n[ \t]*(?P=delimiter)
        |(?P<operand>(?:'[^']*'|"'")+)
    )\s*""",
    re.DOTALL | re.VERBOSE,
)
_PIPED_PATCH_PREFIX = re.compile(r"\bcat\s*(<<-?\s*\S+?)\s*\|\s*apply_?patch(?=[ \t]*\r?\n)")
_PATCH_PROGRAM = re.compile(r"(?:^|[;&|]\s*)apply_?patch\s*(?:<<|['\"])", re.MULTILINE)


def translate_arguments(name: str, called_name: str, arguments: Json, parameters: Collection[str]) -> Json:
    """Return `arguments` of a call to `called_name` as the `parameters` of the built-in tool `name`.

    Raise `ToolError` for an argument that would change what the call does and cannot be honoured.
    """
    if name == "run_command":  # `normalize_command` moves it into the command
        parameters = [*parameters, "directory"]
    aliases = TOOL_ALIASES.get(name, ToolAliases(()))
    variant = aliases.variants.get(called_name, AliasVariant())
    converters = {normalize_name(key): value for key, value in {**aliases.converters, **variant.converters}.items()}
    parameter_by_name = {
        normalize_name(alias): parameter
        for parameter in parameters
        for alias in (parameter, *aliases.arguments.get(parameter, ()))
    }
    ignored_names = set(map(normalize_name, (*ANNOTATION_ARGUMENTS, *aliases.ignored)))
    result: Json = {}
    unconverted: Json = {}
    for key, value in arguments.items():
        if value is None:
            continue
        if key not in variant.converters and (parameter := parameter_by_name.get(normalize_name(key))):
            _add_arguments(result, {parameter: value})
        elif normalize_name(key) in converters:
            unconverted[key] = value
        elif value not in ("", [], {}) and normalize_name(key) not in ignored_names:
            raise ToolError(f"Not run: {name} does not support the argument {truncate_line(key, 80)!r}.")
    for key, value in unconverted.items():
        try:
            _add_arguments(result, converters[normalize_name(key)](value, arguments | result))
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            reason = error if type(error) is ValueError else "its value has an unexpected form"
            raise ToolError(f"Not run: the argument {key} cannot be used: {reason}.") from None
    return _convert_structured_values(name, variant.defaults | result, parameters)


def normalize_command(arguments: Json) -> Json:
    """Return the `arguments` of `run_command` with any `directory` moved into the command, where rules can see it."""
    others = {key: value for key, value in arguments.items() if key != "directory"}
    command, directory = arguments.get("command"), str(arguments.get("directory") or ".")
    if not isinstance(command, str) or directory == ".":
        return others
    operator = "|| exit\n" if _COMMAND_SEPARATOR.search(command) else "&& "
    prefix, slash, rest = directory.partition("/")
    target = f"~{slash}{rest and shlex.quote(rest)}" if prefix == "~" else shlex.quote(directory)
    return others | {"command": f"cd {'./' * target.startswith('-')}{target} {operator}{command}"}


def extract_patch(arguments: Json) -> Json | None:
    """Return the arguments for `apply_patch` if the `arguments` of `run_command` run it as a program, or else None."""
    if not isinstance(command := arguments.get("command"), str) or "*** Begin Patch" not in command:
        return None
    prefix, marker, rest = command.partition("*** Begin Patch")
    prefix = _PIPED_PATCH_PREFIX.sub(r"apply_patch \1", prefix)
    if not (match := _PATCH_COMMAND.fullmatch(prefix + marker + rest)):
        if _PATCH_PROGRAM.search(prefix):
            raise ToolError(
                "Not run: a patch must be the whole command." + mark_hint(" Send the other commands in another call.")
            )
        return None
    patch = match["document"] or "".join(shlex.split(match["operand"] or ""))
    directory = str(arguments.get("directory") or "")
    if match["directory"]:
        target = "".join(shlex.split(match["directory"]))
        directory = f"{directory}/{target}" if directory and not target.startswith(("/", "~")) else target
    return {"input": patch} | ({"directory": directory} if directory else {})


def _add_arguments(arguments: Json, additions: Json) -> None:
    for key, value in additions.items():
        if arguments.setdefault(key, value) != value:
            raise ToolError(f"Not run: two arguments give different values for {key}.")


def _convert_structured_values(name: str, arguments: Json, parameters: Collection[str]) -> Json:
    """Convert the arrays and objects in `arguments` whose meaning depends on the parameter."""
    result = dict(arguments)
    match name, arguments:
        case "run_command", {"command": list(words)}:
            result["command"] = _join_argument_vector(list(map(str, words)))
        case "edit_file", {"edits": edits}:
            result["edits"] = [translate_arguments(name, name, edit, parameters) for edit in _list_edits(edits)]
        case "write_file", {"content": dict() | list() as content} if _is_json_document(content, arguments):
            result["content"] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        case "search_text", {"glob": [_, _, *_] as globs} if not any(str(glob).startswith("!") for glob in globs):
            result["glob"] = "{" + ",".join(map(str, globs)) + "}"
        case "http_request", {"body": dict() | list() as body}:
            result["body"] = json.dumps(body, ensure_ascii=False)
    return result


def _is_json_document(content: Json | list[Any], arguments: Json) -> bool:
    """Return whether `content` can only mean JSON. An array of strings could also be the lines of the file."""
    is_line_list = isinstance(content, list) and all(isinstance(item, str) for item in content)
    return not is_line_list or str(arguments.get("path")).lower().endswith(".json")


def _join_argument_vector(words: list[str]) -> str:
    if len(words) == 1 or (len(words) == 3 and _SHELL_WRAPPER.fullmatch(" ".join(words[:2]))):
        return words[-1]
    return shlex.join(words)


def _list_edits(value: Any) -> list[Json]:
    try:
        edits = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        edits = None
    if not (isinstance(edits, list) and all(isinstance(edit, dict) for edit in edits)):
        raise ToolError("Not run: edits must be an array of objects.")
    return edits
