"""Converts a server's elicitation request into an approval with a form."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from workbench.core.actions import CallContext
from workbench.core.approval import Approval, Decision
from workbench.core.cancellation import CancelToken
from workbench.core.form import FormField, FormValue
from workbench.core.messages import Json
from workbench.core.text import generate_id, sanitize_text, truncate_middle

MAX_FIELDS = 50
MAX_OPTIONS = 200
_MAX_TEXT_CHARS = 2_000
_CONSTRAINT_KEYS = ("type", "minimum", "maximum", "minLength", "maxLength", "format", "minItems", "maxItems")


def request_form(context: CallContext, server_name: str, message: str, schema: Json, cancel: CancelToken) -> Decision:
    """Ask the user of the call with `context` to fill in `schema`. Raise `ValueError` if it is unsupported."""
    properties, required_names = schema.get("properties") or {}, schema.get("required") or ()
    if not isinstance(properties, dict) or len(properties) > MAX_FIELDS:
        raise ValueError(f"properties must be an object with at most {MAX_FIELDS} fields")
    fields = tuple(_convert_property(name, value, name in required_names) for name, value in properties.items())
    msgspec.convert(msgspec.to_builtins(fields), list[FormField])  # a value of another type could not be loaded again
    subject = f"{server_name}\n{_clean_text(message)}"
    approval = Approval(generate_id(), "form", (context.call_id,), subject, fields=fields)
    return context.request_approval(approval, cancel) if context.request_approval else Decision(approved=False)


def _convert_property(name: str, schema: Any, is_required: bool) -> FormField:
    if not isinstance(schema, dict):
        raise ValueError(f"the field {name} has no schema")
    # Pydantic describes an optional field as a union with null.
    schema = next((each for each in schema.get("anyOf", ()) if each.get("type") not in (None, "null")), {}) | schema
    kind: Literal["text", "number", "choice", "choices"]
    options: list[tuple[str, FormValue]]
    match schema.get("type"):
        case "boolean":
            kind, options = "choice", [("Yes", True), ("No", False)]
        case "array" if options := list(_iter_options(schema.get("items") or {})):
            kind = "choices"
        case _ if options := list(_iter_options(schema)):
            kind = "choice"
        case "number" | "integer":
            kind = "number"
        case "string":
            kind = "text"
        case other:
            raise ValueError(f"the field {name} has the unsupported type {other}")
    if len(options) > MAX_OPTIONS:
        raise ValueError(f"the field {name} has over {MAX_OPTIONS} choices")
    return FormField(
        name,
        _clean_text(schema.get("title") or name),
        kind,
        _clean_text(schema.get("description") or ""),
        is_required,
        tuple(options),
        schema.get("default"),
        {key: schema[key] for key in _CONSTRAINT_KEYS if key in schema},
    )


def _iter_options(schema: Json) -> Iterator[tuple[str, FormValue]]:
    values = schema.get("enum") or ()
    yield from zip(map(_clean_text, schema.get("enumNames") or values), values, strict=True)
    for option in schema.get("oneOf") or schema.get("anyOf") or ():
        if "const" in option:
            yield _clean_text(option.get("title") or option["const"]), option["const"]


def _clean_text(value: object) -> str:
    return truncate_middle(sanitize_text(str(value)), _MAX_TEXT_CHARS)
