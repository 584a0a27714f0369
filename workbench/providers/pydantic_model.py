"""The library's `Model` and `Price`, which add Pydantic validation to the classes in `providers.model`.

The command line takes its values from validated settings, so it never imports this module or Pydantic.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, field_validator

from workbench.providers import model
from workbench.providers.vendors import find_vendor

_StrippedString = Annotated[str, StringConstraints(strip_whitespace=True)]
_UsdAmount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_PositiveInt = Annotated[int, Field(gt=0)]


class Price(BaseModel, model.Price, frozen=True, extra="forbid", defer_build=True):
    """Prices in US dollars per million tokens. An omitted cache price defaults to `input`."""

    input: _UsdAmount
    output: _UsdAmount
    cache_read: _UsdAmount | None = None
    cache_write: _UsdAmount | None = None


class Model(BaseModel, model.Model, frozen=True, extra="forbid", hide_input_in_errors=True):
    """The settings of one model at one provider. Fields without a constraint are inherited."""

    name: _StrippedString
    url: _StrippedString = ""
    api_token: _StrippedString = Field(default="", repr=False, exclude=True)
    headers: dict[str, str] = Field(default={}, repr=False, exclude=True)
    max_output_tokens: _PositiveInt | None = None
    context_window: _PositiveInt | None = None
    price: Price | None = None
    idle_timeout_s: Annotated[float, Field(gt=0)] | None = None

    @field_validator("kind")
    @classmethod
    def _validate_kind(cls, kind: str | None) -> str | None:
        return find_vendor(kind).name if kind else None

    def model_post_init(self, context: Any) -> None:
        self.__post_init__()
