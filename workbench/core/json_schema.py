"""Validates values against an external JSON schema, without fetching remote references."""

from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from workbench.core.errors import ConfigError
from workbench.core.messages import Json
from workbench.core.text import truncate_line, truncate_middle

_MAX_REPORTED_ERRORS = 10


class SchemaValidator:
    def __init__(self, definition: Json, label: str) -> None:
        self.definition = definition
        if not isinstance(definition, dict) or not isinstance(definition.get("$schema", ""), str):
            raise ConfigError(f'{label} is not a JSON schema, which is an object such as {{"type": "object"}}.')
        dialect = validator_for(definition, default=Draft202012Validator)
        try:
            dialect.check_schema(definition)
            resource = Resource.from_contents(definition, DRAFT202012)
            _resolve_references(resource, Registry().resolver_with_root(resource))
        except SchemaError as error:
            raise ConfigError(
                f"{label} is not valid at {error.json_path}: {truncate_line(error.message, 200)}."
            ) from None
        except Unresolvable as error:
            raise ConfigError(f"{label} refers to {error.ref}, which is not in it. Put that part in $defs.") from None
        except RecursionError:
            raise ConfigError(f"{label} is nested too deeply.") from None
        self._validator = dialect(definition, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)

    def describe_errors(self, value: Any) -> str:
        """Return the validation errors of `value` as one string, or "" if it is valid."""
        try:
            errors = [best_match([error]) for error in islice(self._validator.iter_errors(value), _MAX_REPORTED_ERRORS)]
        except RecursionError:
            return "it is nested too deeply to check"
        # A message starts with the value, which may be long, and ends with the error.
        return "; ".join(f"{error.json_path}: {truncate_middle(error.message, 300, '…')}" for error in errors)


def _resolve_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        resolver.lookup(reference)
    for part in resource.subresources():
        _resolve_references(part, resolver.in_subresource(part))
