"""A form that an MCP server asks the user to fill in."""

from typing import Literal

from msgspec import Struct

from workbench.core.messages import Json

type FormValue = str | int | float | bool | list[str]


class FormField(Struct, frozen=True, omit_defaults=True):
    name: str
    title: str
    kind: Literal["text", "number", "choice", "choices"]
    description: str = ""
    is_required: bool = False
    options: tuple[tuple[str, FormValue], ...] = ()  # the label and value of each choice
    default: FormValue | None = None
    constraints: Json = {}  # a JSON schema for the value
