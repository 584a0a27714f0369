import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from workbench import CancelToken, ConfigError, Tool, ToolError
from workbench.core.actions import CallContext, InvokeAction, ReadAction
from workbench.core.signature import FunctionSignature


def call_tool(tool, **arguments):
    return tool.prepare(arguments).run(CallContext(CancelToken(), print))


class Point(BaseModel):
    x: int


class Greeter:
    """Greet someone."""

    def __call__(self, name: str, key: str = "") -> str:
        return f"hello {name}{key}"

    async def greet_async(self, name: str, /) -> str:
        return f"hello {name}"


@wraps(Greeter().__call__)
def greet_with_wrapper(*arguments, **options):
    return Greeter()(*arguments, **options)


@pytest.mark.parametrize("function", [Greeter(), Greeter().greet_async, partial(Greeter(), key=""), greet_with_wrapper])
def test_any_callable_is_a_tool(function):
    tool = Tool.from_callable(function)
    assert (tool.parameters["required"], call_tool(tool, name="Ann")) == (["name"], "hello Ann")


def test_arguments_bound_by_a_partial_are_hidden_and_fixed():
    tool = Tool.from_callable(partial(Greeter(), key="!secret"))
    assert (tool.name, tool.description, call_tool(tool, name="Ann")) == (
        "Greeter",
        "Greet someone.",
        "hello Ann!secret",
    )
    assert "secret" not in tool.model_dump_json()
    with pytest.raises(ToolError, match="key"):
        call_tool(tool, name="Ann", key="mine")


def test_pydantic_models_and_fields_are_supported():
    def scale_point(at: Point | None, size: int = Field(2, gt=0), label: Annotated[str, Field(description="Why")] = ""):
        return at.x * size

    tool = Tool.from_callable(scale_point)
    assert (call_tool(tool, at={"x": 4}), tool.parameters["properties"]["label"]["description"]) == ("8", "Why")
    with pytest.raises(ToolError, match=r"size=2"):
        call_tool(tool, at={"x": 4}, size=0)


@pytest.mark.parametrize(
    "return_annotation",
    [..., None, "None", str, list[ReadAction], Callable[[], ReadAction], ReadAction | None, "Unknown"],
)
def test_only_a_function_that_returns_an_action_runs_while_preparing(return_annotation):
    def fail_if_called():
        pytest.fail("It ran before it was allowed.")

    fail_if_called.__annotations__ = {} if return_annotation is ... else {"return": return_annotation}
    assert isinstance(Tool.from_callable(fail_if_called).prepare({}), InvokeAction)


def test_the_fast_path_schema_equals_the_pydantic_schema():
    def accept_simple_types(
        a: str,
        b: list[int],
        c: dict[str, str] | None = None,
        d: float = 1.5,
        e: bool = False,
        f: list[str] | None = None,
    ):
        """Do.

        :param a: First.
        """

    assert (
        FunctionSignature(accept_simple_types).schema == FunctionSignature(accept_simple_types).build_pydantic_schema()
    )


def test_a_raw_schema_checks_the_arguments():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tool = Tool(name="twice", parameters=schema, function=lambda n: 2 * n)
    assert call_tool(tool, n=2) == "4"
    with pytest.raises(ToolError, match=r"\$\.n: 'x' is not of type"):
        call_tool(tool, n="x")


def accept_custom_class(greeter: Greeter): ...
def accept_undefined_type(thing: Absent): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "expected_error"),
    [(lambda: 1, "name="), (accept_custom_class, "JSON"), (accept_undefined_type, "Absent")],
)
def test_an_unsupported_callable_raises_a_config_error(function, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        Tool.from_callable(function)


def test_sys_exit_in_a_tool_raises_a_tool_error():
    with pytest.raises(ToolError, match="exited with 2"):
        call_tool(Tool.from_callable(lambda: sys.exit(2), name="script"))
