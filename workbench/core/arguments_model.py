"""Describes and validates a function's parameters with Pydantic, which supports any type hint."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from workbench.core.errors import ConfigError, ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import Json

_MAX_REPORTED_ERRORS = 10


class _UntitledSchemaGenerator(GenerateJsonSchema):
    """A schema generator that omits titles, which repeat field names and cost tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ArgumentsModel:
    """A Pydantic model of `parameters`. `get_field_options` returns a parameter's further arguments for `Field`."""

    def __init__(self, parameters: Sequence[Parameter], get_field_options: Callable[[Parameter], Json]) -> None:
        self._parameters, self._get_field_options = parameters, get_field_options

    def build_schema(self, function_name: str) -> Json:
        try:
            schema = self._model.model_json_schema(schema_generator=_UntitledSchemaGenerator)
        except PydanticUserError as error:
            cause = error.message.split(". ")[0]
            raise ConfigError(f"{function_name} has a parameter that JSON cannot represent. {cause}.") from None
        del schema["title"], schema["additionalProperties"]
        return schema

    def convert_arguments(self, arguments: Json, tool_name: str) -> Json:
        """Return each parameter's value, keyed by name. Raise `ToolError` if `arguments` are invalid."""
        optional_names = {p.name for p in self._parameters if not _is_required(p)}
        provided_arguments = {
            name: value for name, value in arguments.items() if value is not None or name not in optional_names
        }
        try:
            validated = self._model.model_validate(provided_arguments)
        except ValidationError as error:
            raise ToolError(self._format_error(error, tool_name)) from None
        return {p.name: getattr(validated, f"p{index}") for index, p in enumerate(self._parameters)}

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Fields use aliases, because a parameter may have a name that pydantic reserves, such as `schema`.
        fields: dict[str, Any] = {}
        for index, parameter in enumerate(self._parameters):
            field = Field(alias=parameter.name, **self._get_field_options(parameter))
            hint = Annotated[parameter.annotation, field]  # type: ignore[name-defined]
            fields[f"p{index}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def _format_error(self, error: ValidationError, tool_name: str) -> str:
        items = error.errors()[:_MAX_REPORTED_ERRORS]
        details = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in items)
        usage = ", ".join(p.name if _is_required(p) else f"{p.name}={_get_default(p)!r}" for p in self._parameters)
        return f"Bad arguments for {tool_name}: {details}." + mark_hint(f" Call it as {tool_name}({usage}).")


def _is_required(parameter: Parameter) -> bool:
    default = parameter.default
    return default.is_required() if isinstance(default, FieldInfo) else default is parameter.empty


def _get_default(parameter: Parameter) -> Any:
    default = parameter.default
    return default.get_default(call_default_factory=True) if isinstance(default, FieldInfo) else default
