"""Normalization of an MCP tool's input schema to the JSON Schema subset that every provider accepts."""

import re
from functools import reduce
from itertools import count
from typing import Any

from workbench.core.errors import ToolError
from workbench.core.messages import Json

MAX_SCHEMA_NODES = 20_000  # Counted after references are inlined.
MAX_SCHEMA_DEPTH = 100
_COMBINATOR_KEYWORDS = ("allOf", "anyOf", "oneOf")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties")
_LITERAL_KEYWORDS = ("default", "const", "enum", "examples")
_DROPPED_KEYWORDS = ("$ref", "$defs", "definitions", "$schema", "$id")
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_LEGACY_KEYWORD_TYPES = {"items": list, "required": bool, "exclusiveMinimum": bool, "exclusiveMaximum": bool}


def normalize_schema(schema: Any) -> tuple[Json, dict[str, str]]:
    """Return `schema` as one object without references, and a map from its property names to the server's.

    Raise `ToolError` if `schema` does not describe an object or exceeds the size limits.
    """
    merged_schema = _merge_branches(_inline_references({} if schema is None else schema))
    remote_names: dict[str, str] = {}
    for remote_name in merged_schema["properties"]:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", remote_name)[:64] or "_"
        alternative_names = (f"{name[:58]}_{number}" for number in count(2))
        while name != remote_name and (name in remote_names or name in merged_schema["properties"]):
            name = next(alternative_names)
        remote_names[name] = remote_name
    properties = {name: merged_schema["properties"][remote_name] for name, remote_name in remote_names.items()}
    required = [name for name, remote_name in remote_names.items() if remote_name in merged_schema["required"]]
    other_keywords: Json = {
        key: merged_schema[key] for key in ("description", "additionalProperties") if key in merged_schema
    }
    return {"type": "object", "properties": properties, **other_keywords} | (
        {"required": required} if required else {}
    ), remote_names


def _merge_branches(schema: Any) -> Json:
    """Merge the top-level `allOf`, `anyOf` and `oneOf` branches of `schema`, which providers reject.

    The result accepts more than the original, but the server still validates each call.
    """
    if not _is_object_schema(schema):
        raise ToolError("Its arguments are not a JSON object.")
    properties, required = (
        _copy_keyword_value(schema, "properties", dict),
        _copy_keyword_value(schema, "required", list),
    )
    for keyword in _COMBINATOR_KEYWORDS:
        if choices := _copy_keyword_value(schema, keyword, list):
            branches = [_merge_branches(branch) for branch in list(filter(_is_object_schema, choices)) or choices]
            quantifier = all if keyword != "allOf" else any
            for branch in branches:
                required += [
                    name for name in branch["required"] if quantifier(name in other["required"] for other in branches)
                ]
                for name, value in branch["properties"].items():
                    existing_schema = properties.get(name, value)
                    properties[name] = value if existing_schema == value else {"anyOf": [existing_schema, value]}
    return {
        **schema,
        "properties": {name: value if isinstance(value, dict) else {} for name, value in properties.items()},
        "required": required,
    }


def _is_object_schema(schema: Any) -> bool:
    return isinstance(schema, dict) and "object" in str(schema.get("type", "object"))


def _copy_keyword_value(schema: Json, keyword: str, expected_type: Any) -> Any:
    return expected_type(schema[keyword]) if isinstance(schema.get(keyword), expected_type) else expected_type()


def _inline_references(root: Any) -> Any:
    node_counter = count()

    def inline_node(node: Any, active_references: tuple[str, ...], depth: int) -> Any:
        if next(node_counter) > MAX_SCHEMA_NODES or depth > MAX_SCHEMA_DEPTH:
            raise ToolError(f"Its schema has over {MAX_SCHEMA_NODES:,} nodes or {MAX_SCHEMA_DEPTH} levels.")
        if isinstance(node, list):
            return [inline_node(item, active_references, depth + 1) for item in node]
        if not isinstance(node, dict):
            return node
        inlined = {
            key: inline_keyword(key, value, active_references, depth + 1)
            for key, value in node.items()
            if _is_supported_keyword(key, value)
        }
        if not isinstance(reference := node.get("$ref"), str):
            return _ensure_array_items(inlined)
        target = _resolve_pointer(root, reference)
        if reference in active_references:  # Stop inlining at a recursive reference.
            return _ensure_array_items({"type": target.get("type", "object"), **inlined})
        return inline_node(target, (*active_references, reference), depth + 1) | inlined

    def inline_keyword(key: str, value: Any, active_references: tuple[str, ...], depth: int) -> Any:
        if key in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            return {name: inline_node(item, active_references, depth) for name, item in value.items()}
        return value if key in _LITERAL_KEYWORDS else inline_node(value, active_references, depth)

    return inline_node(root, ("#",), 0)


def _is_supported_keyword(keyword: str, value: Any) -> bool:
    """Return whether to keep `keyword`. Claude rejects a request if a `value` uses an older draft's syntax."""
    if keyword == "type":
        return all(name in _JSON_TYPES for name in (value if isinstance(value, list) else [value]))
    return keyword not in _DROPPED_KEYWORDS and not isinstance(value, _LEGACY_KEYWORD_TYPES.get(keyword, ()))


def _ensure_array_items(schema: Json) -> Json:
    """Add `items` to an array `schema` that lacks it. OpenAI rejects the whole request otherwise."""
    return schema | {"items": schema.get("items", {})} if "array" in str(schema.get("type")) else schema


def _resolve_pointer(root: Any, reference: str) -> Json:
    """Return the schema at `reference` in `root`, or {} if it is missing or external. Nothing is fetched."""
    document, *segments = (segment.replace("~1", "/").replace("~0", "~") for segment in reference.split("/"))
    try:
        target = reduce(lambda node, segment: node[int(segment) if isinstance(node, list) else segment], segments, root)
    except LookupError, TypeError, ValueError:
        return {}
    return target if document == "#" and isinstance(target, dict) else {}
