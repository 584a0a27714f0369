"""Converts an argument of the wrong JSON type to the type in its schema, where only one value can be meant."""

import json
from typing import Any

from workbench.core.messages import Json
from workbench.core.text import BOOLEAN_BY_WORD

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def coerce_value(value: Any, schema: Any) -> Any:
    """Return `value` with a type that `schema` allows, or unchanged if there is no such conversion."""
    options = _list_options(schema)
    if value is None or not options:
        return value
    candidates = (value, *_list_conversions(value)) if _get_option(value, options) is None else (value,)
    for candidate in candidates:
        if (option := _get_option(candidate, options)) is not None:
            return _coerce_members(candidate, option)
    return value


def _list_options(schema: Any) -> dict[str, Json]:
    """Return the alternatives of `schema` by type, or {} if one of them has no explicit type."""
    options: dict[str, Json] = {}
    for option in schema.get("anyOf", [schema]) if isinstance(schema, dict) else ():
        if not isinstance(option, dict) or not (types := option.get("type")):
            return {}
        for type_name in types if isinstance(types, list) else [types]:
            options[type_name] = {} if type_name in options else option
    return options


def _get_option(value: Any, options: dict[str, Json]) -> Json | None:
    type_name = _JSON_TYPES.get(type(value), "")
    return options.get(type_name, options.get("number") if type_name == "integer" else None)


def _list_conversions(value: Any) -> list[Any]:
    match value:
        case str():
            try:
                return [json.loads(value, parse_constant=str), BOOLEAN_BY_WORD.get(value.lower()), [value]]
            except ValueError, RecursionError:
                return [BOOLEAN_BY_WORD.get(value.lower()), [value]]
        case float() if value.is_integer():
            return [int(value), json.dumps(value)]
        case int() | float():
            return [json.dumps(value)]
        case dict():
            return [[value]]
    return value if len(value) == 1 else []


def _coerce_members(value: Any, schema: Json) -> Any:
    if isinstance(value, list):
        return [coerce_value(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        properties, other_schema = schema.get("properties", {}), schema.get("additionalProperties")
        return {name: coerce_value(item, properties.get(name, other_schema)) for name, item in value.items()}
    return value
