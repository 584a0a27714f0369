"""Encodes tools in the formats that constrain a model's arguments: strict schemas and grammars."""

import json
import re
from collections.abc import Iterator, Sequence

lazy from anthropic.types.beta import BetaToolParam
lazy from openai.types.responses import ToolParam
lazy from openai.types.shared_params import FunctionDefinition

from workbench.core.messages import Json
from workbench.core.request import ToolSpec
from workbench.providers.compat import claude
from workbench.providers.endpoint import ModelEndpoint

# In a vendor's `rejects`, these turn the features off.
STRICT_FEATURE, GRAMMAR_FEATURE = "strict", "custom tools"
_OPENAI_VENDORS = ("openai", "azure")
_STRICT_MODEL_PATTERN = re.compile(r"gpt-(4o|4\.1|[5-9])|o\d|codex")
_GRAMMAR_MODEL_PATTERN = re.compile(r"(^|[./])(gpt-[5-9]|codex)")
_CLAUDE_STRICT_SINCE = (4, 5)
# Claude's limits apply to all the strict tools of a request together.
_MAX_CLAUDE_STRICT_TOOLS, _MAX_CLAUDE_OPTIONAL_PARAMETERS = 20, 24
_STRICT_KEYWORDS = frozenset({"type", "enum", "items", "description", "default"})
_SCALAR_TYPES = ("string", "integer", "number", "boolean", "null")


def encode_function(tool: ToolSpec) -> FunctionDefinition:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def encode_openai_function(tool: ToolSpec, endpoint: ModelEndpoint) -> FunctionDefinition:
    """Return the definition of `tool`, which is strict if `endpoint` and the schema allow it."""
    definition = encode_function(tool)
    is_supported = endpoint.model.vendor.name in _OPENAI_VENDORS and _STRICT_MODEL_PATTERN.match(endpoint.model.name)
    if not (is_supported and _can_be_strict(tool, endpoint)):
        return definition
    required_names = tool.parameters.get("required", ())
    properties = {
        name: schema if name in required_names else _make_nullable(schema)
        for name, schema in tool.parameters["properties"].items()
    }
    parameters: Json = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    return definition | {"parameters": parameters, "strict": True}


def encode_responses_tool(tool: ToolSpec, endpoint: ModelEndpoint) -> ToolParam:
    """Return `tool` as a custom tool, whose input is plain text, if it has a grammar, and otherwise as a function."""
    is_supported = _GRAMMAR_MODEL_PATTERN.search(endpoint.model.name) and GRAMMAR_FEATURE not in endpoint.quirks.rejects
    if not (tool.grammar and is_supported):
        function = encode_openai_function(tool, endpoint)
        return {
            "type": "function",
            "strict": function.get("strict", False),
            "name": tool.name,
            "description": tool.description,
            "parameters": function["parameters"],
        }
    return {
        "type": "custom",
        "name": tool.name,
        "description": tool.description,
        "format": {"type": "grammar", "syntax": "lark", "definition": tool.grammar},
    }


def iter_claude_tools(tools: Sequence[ToolSpec], endpoint: ModelEndpoint) -> Iterator[BetaToolParam]:
    """Yield the Messages definition of each of `tools`. The first ones are strict, as far as the limits allow."""
    model = endpoint.model
    is_supported = model.vendor.name == "claude" and claude.parse_generation(model.name) >= _CLAUDE_STRICT_SINCE
    streams_eagerly = claude.can_stream_eagerly(model.name, endpoint.quirks.rejects)
    tool_budget, parameter_budget = _MAX_CLAUDE_STRICT_TOOLS, _MAX_CLAUDE_OPTIONAL_PARAMETERS
    for tool in tools:
        definition: BetaToolParam = {
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.parameters,
        }
        if is_supported and tool_budget and _can_be_strict(tool, endpoint):
            properties = tool.parameters["properties"]
            optional_count = len(properties) - len(tool.parameters.get("required", ()))
            if optional_count <= parameter_budget:
                tool_budget, parameter_budget = tool_budget - 1, parameter_budget - optional_count
                schema = tool.parameters | {"additionalProperties": False}
                definition |= {"input_schema": schema, "strict": True}
        if streams_eagerly:
            definition["eager_input_streaming"] = True
        yield definition


def _can_be_strict(tool: ToolSpec, endpoint: ModelEndpoint) -> bool:
    if not tool.allows_strict or STRICT_FEATURE in endpoint.quirks.rejects:
        return False
    return all(map(_is_plain_schema, tool.parameters["properties"].values()))


def _is_plain_schema(schema: Json) -> bool:
    """Return whether `schema` describes only scalars and arrays, with keywords that every strict mode supports."""
    if not schema.keys() <= _STRICT_KEYWORDS:
        return False
    return (
        _is_plain_schema(schema.get("items", {}))
        if schema.get("type") == "array"
        else schema.get("type") in _SCALAR_TYPES
    )


def _make_nullable(schema: Json) -> Json:
    """Return `schema` for a strict mode in which every parameter is required, so null selects the default."""
    result = dict(schema)
    result["type"] = [result["type"], "null"]
    if "enum" in result:
        result["enum"] = [*result["enum"], None]
    if default := result.pop("default", None):
        result["description"] = f"{result.get('description', '')} Default: {json.dumps(default)}.".lstrip()
    return result
