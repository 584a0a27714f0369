"""Selects the built-in tools that each model family is offered, so that no two offered tools do the same job."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from workbench.core.tool import Tool


class ToolSet(Struct, frozen=True):
    models: str  # a regular expression for the names of the family's models
    substitutes: Mapping[str, str]  # for each tool that is not offered, the offered tool that does its job


_PARTIAL_EDIT_TOOLS = ("insert_lines", "delete_lines", "edit_notebook")
TOOL_SETS = (  # the first match applies
    ToolSet(
        r"(^|[./])(gpt-([5-9]|4\.1)|codex)",
        {"read_lines": "read_fragment"}
        | dict.fromkeys(("edit_file", "write_file", *_PARTIAL_EDIT_TOOLS), "apply_patch"),
    ),
    ToolSet("", {"read_lines": "read_fragment"} | dict.fromkeys(("apply_patch", *_PARTIAL_EDIT_TOOLS), "edit_file")),
)
# A user's tool with one of these names replaces the built-in tool.
REPLACEABLE_TOOL_NAMES = frozenset({"apply_patch", "edit_notebook", "remember"})


def select_offered_tools(
    enabled_tools: Sequence[Tool], all_tools: Sequence[Tool], model_name: str, chosen_names: Collection[str]
) -> list[Tool]:
    """Return those of `enabled_tools` to offer to the model `model_name`, each with the tools that it substitutes for.

    A tool in `chosen_names`, which the user asked for, is offered to any model.
    """
    external_names = frozenset(tool.name for tool in all_tools if not tool.builtin)
    substitutes = next(
        family.substitutes
        for family in TOOL_SETS
        if re.search(family.models, model_name.lower()) and external_names.isdisjoint(family.substitutes.values())
    )
    tools = [
        tool.replace_traits(reserved_names=external_names) if tool.builtin else tool
        for tool in enabled_tools
        if not (tool.builtin and tool.name in external_names)
    ]
    unlisted_tools = {
        tool.name: tool for tool in tools if tool.builtin and tool.name in substitutes and tool.name not in chosen_names
    }

    def attach_unlisted_tools(tool: Tool) -> Tool:
        substituted = tuple(other for name, other in unlisted_tools.items() if substitutes[name] == tool.name)
        return tool.replace_traits(unlisted_tools=substituted) if substituted else tool

    return [attach_unlisted_tools(tool) for tool in tools if tool.name not in unlisted_tools]
