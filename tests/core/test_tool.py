import enum
from dataclasses import dataclass
from typing import Literal

import pytest

from workbench.core.actions import CallContext, ReadAction
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.pydantic_tool import Tool

DOCSTRINGS = {
    "sphinx": "Look it up.\n\n:param query: What to find.\n:param limit: How many.",
    "google": "Look it up.\n\nArgs:\n    query: What to\n        find.\n    limit: How many.",
    "numpy": "Look it up.\n\nParameters\n----------\nquery : str\n    What to find.\nlimit : int\n    How many.",
}


def search(query: str, limit: int = 5) -> list[str]:
    return [query] * limit


def call_tool(tool, **arguments):
    return tool.prepare(arguments).run(CallContext(CancelToken(), print))


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_schema_is_generated_from_type_hints_and_docstring(style, monkeypatch):
    monkeypatch.setattr(search, "__doc__", DOCSTRINGS[style])
    tool = Tool.from_callable(search)
    assert (tool.name, tool.description) == ("search", "Look it up.")
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to find."},
            "limit": {"type": "integer", "default": 5, "description": "How many."},
        },
        "required": ["query"],
    }


def test_invalid_arguments_raise_an_error_with_a_hint():
    with pytest.raises(ToolError) as caught:
        Tool.from_callable(search).prepare({"limit": "many", "qery": "x"})
    for expected_text in (
        "query: Field required",
        "limit: Input should be a valid integer",
        "qery",
        "search(query, limit=5)",
    ):
        assert expected_text in str(caught.value)


def test_arguments_are_coerced_and_null_selects_the_default():
    tool = Tool.from_callable(search)
    assert call_tool(tool, query="a", limit="2") == '["a","a"]'
    assert call_tool(tool, query="a", limit=None).count("a") == 5


class Size(enum.Enum):
    SMALL = "small"


@dataclass
class Box:
    size: Size


def test_arguments_are_converted_to_the_annotated_types():
    async def pack(schema: list[Box], speed: Literal["slow", "fast"] = "slow") -> str:
        return f"{schema[0].size.name} {speed}"

    assert call_tool(Tool.from_callable(pack), schema=[{"size": "small"}]) == "SMALL slow"


def test_a_plain_function_runs_only_after_it_is_prepared():
    calls = []

    def record_call(text: str) -> None:
        calls.append(text)

    action = Tool.from_callable(record_call).prepare({"text": "a"})
    assert calls == []
    action.run(CallContext(CancelToken(), print))
    assert calls == ["a"]


def test_a_function_that_returns_an_action_prepares_it():
    def read_path(path: str) -> ReadAction:
        return ReadAction(path, lambda context: "seen")

    assert Tool.from_callable(read_path).prepare({"path": "a.py"}).summary == "a.py"
