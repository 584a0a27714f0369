"""The library's `Tool`, which adds Pydantic validation and schema-defined tools to the class in `core.tool`.

The built-in tools use the base class, so the command line starts without importing Pydantic.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from workbench.core import tool
from workbench.core.actions import InvokeAction
from workbench.core.errors import ConfigError, ToolError
from workbench.core.messages import Json
from workbench.core.tool import TOOL_NAME_PATTERN, ActionPreparer, wrap_function_call
lazy from workbench.core.json_schema import SchemaValidator


def _build_schema_preparer(fields: dict[str, Any]) -> ActionPreparer:
    name, function = fields["name"], fields["function"]
    if function is None:
        raise ConfigError(f"The tool {name} needs a function.")
    schema = SchemaValidator(fields["parameters"], f"The schema of {name}")

    def prepare_action(arguments: Json) -> InvokeAction:
        if errors := schema.describe_errors(arguments):
            raise ToolError(f"Bad arguments for {name}: {errors}.")
        return wrap_function_call(partial(function, **arguments), arguments)

    return prepare_action


class Tool(BaseModel, tool.Tool, frozen=True, extra="forbid", defer_build=True):
    """A function that a model can call.

    Create one with `from_callable`, or from a name, a JSON schema and a function that takes the schema's properties as
    keyword arguments.
    """

    name: str = Field(pattern=TOOL_NAME_PATTERN)
    function: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)
    prepare: ActionPreparer = Field(default_factory=_build_schema_preparer, exclude=True, repr=False)
    builtin: Any = Field(default=None, exclude=True, repr=False)
