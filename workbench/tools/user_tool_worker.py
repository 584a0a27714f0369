"""The subprocess that loads and runs user-defined tools. It writes results to a file, since tools may use stdout."""

import inspect
import os
import sys
import traceback
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from workbench.core.actions import ActionResult, CallContext, InvokeAction
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.hints import get_hints, to_plain_text
from workbench.core.text import encode_json
from workbench.core.tool import Tool
from workbench.tools.user_tools import ENTRY_POINT_GROUP, ToolDiscoveryResult, UserToolSource, WorkerRequest


def main(directory: Path) -> None:
    request = msgspec.json.decode((directory / "request").read_bytes(), type=WorkerRequest)
    with (directory / "results").open("wb", buffering=0) as results_file:
        for source in request.sources:
            result = _to_fields(_call_tool(source, request)) if request.tool_name else _describe_source(source)
            results_file.write(f"{encode_json(msgspec.to_builtins(result))}\n".encode())


def _to_fields(result: ActionResult) -> dict[str, object]:
    text = result.text
    return {"text": to_plain_text(text), "hints": get_hints(text), "is_error": result.is_error, "images": result.images}


def _describe_source(source: UserToolSource) -> ToolDiscoveryResult:
    try:
        return ToolDiscoveryResult([tool.spec for tool in _load_tools(source)])
    except BaseException as error:  # Includes SystemExit from a script that calls `sys.exit`.
        return ToolDiscoveryResult(problem=_describe_error(error, source))


def _call_tool(source: UserToolSource, request: WorkerRequest) -> ActionResult:
    try:
        action = {tool.name: tool for tool in _load_tools(source)}[request.tool_name].prepare(request.arguments)
        if not isinstance(action, InvokeAction):
            raise ToolError("A user-defined tool must return its result, not an action.")
        result = action.run(CallContext(CancelToken(), print))
    except WorkbenchError as error:
        return ActionResult(str(error), is_error=True)
    except BaseException as error:
        return ActionResult(_describe_error(error, source), is_error=True)
    return ActionResult.from_result(result)


def _load_tools(source: UserToolSource) -> list[Tool]:
    loaded = (
        EntryPoint("", source.name, ENTRY_POINT_GROUP).load()
        if source.text is None
        else _execute_module(source.name, source.text)
    )
    if isinstance(loaded, ModuleType):
        loaded = _list_public_members(loaded)
    members = loaded if isinstance(loaded, list | tuple) else [loaded]
    return [member if isinstance(member, Tool) else _wrap_function(member) for member in members]


def _wrap_function(function: Any) -> Tool:
    try:
        return Tool.from_callable(function)
    except Exception as error:
        line = inspect.unwrap(function).__code__.co_firstlineno
        raise ToolError(f"line {line}: {function.__name__} cannot be a tool: {error}") from None


def _execute_module(file_name: str, text: str) -> ModuleType:
    """Execute `text` as the module `file`. The file is not read again, because only `text` was trusted."""
    module = sys.modules[f"omd_tool_{Path(file_name).stem}"] = ModuleType(f"omd_tool_{Path(file_name).stem}")
    module.__file__ = file_name
    exec(compile(text, file_name, "exec"), vars(module))
    return module


def _list_public_members(module: ModuleType) -> list[Any]:
    values = vars(module)
    if "__all__" in values:
        return [values[name] for name in values["__all__"]]
    return [
        value
        for name, value in values.items()
        if not name.startswith("_")
        and (isinstance(value, Tool) or (inspect.isroutine(value) and value.__module__ == module.__name__))
    ]


def _describe_error(error: BaseException, source: UserToolSource) -> str:
    if isinstance(error, ToolError):
        return f"{source.name}, {error}"
    line_numbers = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source.name
    ]
    if isinstance(error, SyntaxError) and error.filename == source.name:
        return f"{source.name}, line {error.lineno}: SyntaxError: {error.msg}"
    return f"{source.name}{f', line {line_numbers[-1]}' if line_numbers else ''}: {type(error).__name__}: {error}"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(0)  # Do not wait for threads that a tool left running.
