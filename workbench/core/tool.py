"""The `Tool` class, which exposes a Python function to a model."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, Union, get_args, get_origin
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

lazy from pydantic_core import to_json

from workbench.core.actions import Action, ActionResult, ActionRunner, CallContext, EditGroup, InvokeAction
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.messages import Json
from workbench.core.request import ToolSpec
from workbench.core.signature import FunctionSignature
from workbench.core.text import truncate_line

TOOL_NAME_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
ActionPreparer = Callable[[Json], Any]  # arguments in, `Action` out


@dataclass(frozen=True, kw_only=True)
class BuiltinTraits:
    """What a built-in tool has in addition to a user's tool. Only a built-in tool accepts aliases."""

    hidden_parameters: tuple[str, ...] = ()  # accepted, but omitted from the schema that the model receives
    grammar: str = ""  # see `ToolSpec`
    unlisted_tools: tuple[Tool, ...] = ()  # not offered, but callable whenever this tool is offered
    reserved_names: frozenset[str] = frozenset()  # of other tools, enabled or not, so never aliases of this one


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A function that a model can call. `pydantic_tool.Tool` is the subclass that the library exports."""

    name: str
    description: str = ""
    parameters: Json
    function: Callable[..., Any] | None = field(default=None, repr=False)
    prepare: ActionPreparer = field(repr=False)
    builtin: BuiltinTraits | None = field(default=None, repr=False)

    @classmethod
    def from_callable(cls, function: Callable[..., Any], name: str | None = None, description: str = "") -> Self:
        """Build the schema from the type hints and a Sphinx, Google or NumPy docstring.

        If `function` is annotated to return an action, it is called to prepare that action. Otherwise it is called
        only after the policy allows the call.
        """
        signature = FunctionSignature(function)
        name = name or signature.name
        if not re.fullmatch(TOOL_NAME_PATTERN, name):
            raise ConfigError(f"A tool cannot be named {name!r}. Pass name=, of up to 64 letters, digits, _ and -.")
        returns_action = _is_action_type(signature.return_type) and not inspect.iscoroutinefunction(function)

        def prepare_action(arguments: Json) -> Any:
            call = signature.bind_arguments(arguments, name)
            return call() if returns_action else wrap_function_call(call, arguments)

        return cls(
            name=name,
            description=description or signature.description,
            parameters=signature.schema,
            function=function,
            prepare=prepare_action,
            builtin=BuiltinTraits() if returns_action else None,
        )

    @property
    def spec(self) -> ToolSpec:
        if not self.builtin:
            return ToolSpec(self.name, self.description, self.parameters)
        hidden_names = self.builtin.hidden_parameters
        properties = {
            name: _simplify_schema(value)
            for name, value in self.parameters["properties"].items()
            if name not in hidden_names
        }
        parameters = self.parameters | {"properties": properties}
        description = " ".join(self.description.split())
        return ToolSpec(self.name, description, parameters, allows_strict=True, grammar=self.builtin.grammar)

    def replace_traits(self, **changes: Any) -> Self:
        """Return a copy of this built-in tool with `changes` to its `BuiltinTraits`."""
        assert self.builtin
        return replace(self, builtin=replace(self.builtin, **changes))


def _simplify_schema(schema: Json) -> Json:
    """Return a parameter's `schema` without a null option or an empty default, which only restate "optional"."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1 and "default" in schema:
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    return {key: value for key, value in schema.items() if key != "default" or value}


def _is_action_type(hint: Any) -> bool:
    options = get_args(hint) if get_origin(hint) is Union else [hint]
    return all(option in get_args(Action | EditGroup) for option in options)


def wrap_function_call(call: Callable[[], Any], arguments: Json) -> InvokeAction:
    """Return an action that runs `call`, awaits its result if needed, and encodes a non-text result as JSON."""

    def call_function(context: CallContext) -> str | ActionResult:
        context.cancel.raise_if_cancelled()
        try:
            result = call()
        except SystemExit as error:  # as from a wrapped script's `main`
            raise ToolError(f"The tool exited with {error.code}.") from None
        if inspect.isawaitable(result):
            result = _run_awaitable(result, context.cancel)
        return result if isinstance(result, str | ActionResult) else to_json(result, fallback=str).decode()

    return build_invoke_action(arguments, call_function)


def build_invoke_action(arguments: Json, run: ActionRunner, label: str = "") -> InvokeAction:
    """Build an `InvokeAction` for `run` that is displayed as `label` followed by `arguments` as JSON."""
    summary, detail = (label + json.dumps(arguments, ensure_ascii=False, indent=indent) for indent in (None, 2))
    return InvokeAction(truncate_line(summary, 80), run, detail)


def _run_awaitable(awaitable: Awaitable[Any], cancel: CancelToken) -> Any:
    """Run `awaitable` until it completes or `cancel` is cancelled, and return its result.

    It runs on a new thread, because the calling thread may already have an event loop, as in a notebook.
    """

    async def await_until_cancelled() -> Any:
        task = asyncio.ensure_future(awaitable)
        with cancel.register_callback(partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)):
            await asyncio.wait([task])
        if task.cancelled():
            cancel.raise_if_cancelled()
            raise ToolError("The tool was cancelled.")
        return task.result()

    executor = ThreadPoolExecutor(1, "async-tool")
    future = executor.submit(asyncio.run, await_until_cancelled())
    executor.shutdown(wait=False)
    return future.result()
