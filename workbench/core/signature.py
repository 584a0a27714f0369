"""Builds a JSON schema from a function's parameters and validates arguments against it.

Simple types, which all built-in tools use, are handled without importing Pydantic. It is imported for any other type,
and to convert or report arguments that do not match exactly.
"""

import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec
lazy import docstring_parser

from workbench.core.errors import ConfigError
from workbench.core.messages import Json
lazy from workbench.core.arguments_model import ArgumentsModel

_SCALAR_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_PARAM_DOC_PATTERN = re.compile(r"^:param (\w+): (.+)$(?!\n[^:])", re.MULTILINE)
_SECTION_PATTERN = re.compile(r"^ *(:|@|---|\w[\w ]*: *$)", re.MULTILINE)


class FunctionSignature:
    """The parameters of a tool function. Arguments bound by `partial` are excluded, as they may be secrets."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        bound_names: set[str] = set()
        source = function
        while isinstance(source, partial):
            bound_names.update(source.keywords)
            source = source.func
        self.name: str = getattr(source, "__name__", type(source).__name__)
        routine = source if inspect.isroutine(source) or inspect.isclass(source) else source.__call__  # type: ignore[operator]
        self.description, self._parameter_docs = _parse_docstring(
            inspect.cleandoc(routine.__doc__ or source.__doc__ or "")
        )
        self._namespace = vars(sys.modules.get(routine.__module__, sys)) | getattr(
            inspect.unwrap(routine), "__globals__", {}
        )
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        self._return_annotation = signature.return_annotation
        self._parameters = [
            self._resolve_annotation(parameter)
            for parameter in signature.parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            and parameter.name not in bound_names
        ]

    @property
    def schema(self) -> Json:
        """The JSON schema of the parameters."""
        if self._simple_properties is None:
            return self.build_pydantic_schema()
        required = [parameter.name for parameter in self._parameters if parameter.default is parameter.empty]
        return {"properties": self._simple_properties, **({"required": required} if required else {}), "type": "object"}

    def build_pydantic_schema(self) -> Json:
        return self._arguments_model.build_schema(self.name)

    @property
    def return_type(self) -> Any:
        try:
            return self._evaluate_hint(self._return_annotation)
        except NameError:  # such as a name that is imported only for type checkers
            return Any

    def bind_arguments(self, arguments: Json, tool_name: str) -> Callable[[], Any]:
        """Validate and convert `arguments`, and return the function with them bound. Raise `ToolError` if invalid.

        A null for an optional parameter, which models often send, selects its default.
        """
        values = self._match_exactly(arguments)
        if values is None:
            values = self._arguments_model.convert_arguments(arguments, tool_name)
        positional = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *positional, **values)

    def _match_exactly(self, arguments: Json) -> Json | None:
        """Return each parameter's value if all types are simple and `arguments` need no conversion, else None."""
        if self._simple_properties is None or not arguments.keys() <= self._simple_properties.keys():
            return None
        values = {}
        for parameter in self._parameters:
            value = arguments.get(parameter.name)
            if value is None:
                if parameter.default is parameter.empty:
                    return None
                values[parameter.name] = copy(parameter.default)
                continue
            try:
                values[parameter.name] = msgspec.convert(value, parameter.annotation)
            except msgspec.ValidationError, TypeError:  # TypeError: a union that msgspec does not support
                return None
        return values

    @cached_property
    def _simple_properties(self) -> Json | None:
        """The schema of each parameter, or None if a type or a default needs Pydantic."""
        properties = {parameter.name: self._build_simple_property(parameter) for parameter in self._parameters}
        return properties if all(properties.values()) else None

    @cached_property
    def _arguments_model(self) -> ArgumentsModel:
        return ArgumentsModel(self._parameters, self._build_description_field)

    def _build_description_field(self, parameter: inspect.Parameter) -> Json:
        return (
            {"description": " ".join(description.split())}
            if (description := self._parameter_docs.get(parameter.name))
            else {}
        )

    def _build_simple_property(self, parameter: inspect.Parameter) -> Json | None:
        if not (schema := _build_simple_schema(parameter.annotation)):
            return None
        if parameter.default is parameter.empty:
            return schema | self._build_description_field(parameter)
        is_plain = type(parameter.default) in _SCALAR_TYPES or parameter.default == []
        return schema | {"default": parameter.default} | self._build_description_field(parameter) if is_plain else None

    def _resolve_annotation(self, parameter: inspect.Parameter) -> inspect.Parameter:
        try:
            return parameter.replace(annotation=self._evaluate_hint(parameter.annotation))
        except NameError as error:
            raise ConfigError(
                f"The type of {self.name}'s parameter {parameter.name} is unknown at run time: {error}. "
                "Import or define it at the top of its module."
            ) from None

    def _evaluate_hint(self, hint: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"hint": Any if hint is inspect.Parameter.empty else hint})
        return get_type_hints(holder, self._namespace, include_extras=True)["hint"]


def _build_simple_schema(hint: Any) -> Json | None:
    if type(hint) is type and hint in _SCALAR_TYPES:
        return {"type": _SCALAR_TYPES[hint]}
    origin, type_arguments = get_origin(hint), get_args(hint)
    if origin is Literal and len(type_arguments) > 1 and all(type(option) is str for option in type_arguments):
        return {"enum": list(type_arguments), "type": "string"}
    if (
        origin not in (UnionType, list, dict)
        or not type_arguments
        or not all(argument_schemas := [_build_simple_schema(part) for part in type_arguments])
    ):
        return None
    if origin is dict:
        return {"additionalProperties": argument_schemas[1], "type": "object"} if type_arguments[0] is str else None
    return {"items": argument_schemas[0], "type": "array"} if origin is list else {"anyOf": argument_schemas}


def _parse_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    """Return the description and the per-parameter descriptions in the docstring `text`.

    Prose with one-line `:param` fields, as in the built-in tools, is parsed without importing `docstring_parser`.
    """
    if not _SECTION_PATTERN.search(prose := _PARAM_DOC_PATTERN.sub("", text)):
        return prose.strip(), dict(_PARAM_DOC_PATTERN.findall(text))
    docstring = docstring_parser.parse(text)
    return (docstring.description or "").strip(), {param.arg_name: param.description for param in docstring.params}
