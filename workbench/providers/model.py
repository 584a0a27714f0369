"""The settings of one model at one provider."""

from dataclasses import dataclass, field
from typing import Any, Self

from workbench.core.errors import ConfigError
from workbench.core.redaction import register_credential
from workbench.providers.vendors import (
    COMPATIBLE_VENDOR,
    ReasoningEffort,
    ToolMode,
    VendorSpec,
    WireName,
    find_vendor,
    format_override_variable,
    get_vendors_by_alias,
    read_first_variable,
)


@dataclass(frozen=True, kw_only=True)
class Price:
    """Prices in US dollars per million tokens. An omitted cache price defaults to `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, kw_only=True)
class Model:
    """A model whose fields are already validated. `pydantic_model.Model` is the subclass that the library exports."""

    name: str
    url: str = ""  # empty selects the vendor's default URL
    api_token: str = field(default="", repr=False)
    provider: str = "openai"  # the name that is shown and billed
    kind: str | None = None  # the built-in vendor whose quirks apply, if it is not `provider`
    wire: WireName | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    effort: ReasoningEffort | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None
    price: Price | None = None
    tool_mode: ToolMode = "native"
    stream: bool = True
    web_search: bool = False
    idle_timeout_s: float | None = None  # by default 5 minutes, or 30 for a local server

    def __post_init__(self) -> None:
        register_credential(self.api_token)

    @classmethod
    def parse(cls, spec: str, **fields: Any) -> Self:
        """Create a model from `spec`, a built-in `provider` or `provider/model`.

        The URL and API key come from the environment unless `fields` overrides them.
        """
        provider, _, name = spec.strip().partition("/")
        vendor = find_vendor(provider)
        name = name or read_first_variable([format_override_variable(vendor.name, "MODEL")]) or vendor.default_model
        if not name:
            raise ConfigError(f"{vendor.title} has no default model. Name one, as in {vendor.name}/MODEL.")
        environment_fields: dict[str, Any] = {
            "url": read_first_variable([format_override_variable(vendor.name, "BASE_URL"), *vendor.url_variables]),
            "api_token": read_first_variable(vendor.all_key_variables),
        }
        return cls(name=name, provider=vendor.name, **environment_fields | fields)

    @classmethod
    def from_env(cls) -> Self:
        """Create a model from MODEL_URL, else OMD_DEFAULT_PROVIDER, else the first provider whose API key is set."""
        name, url, token = (read_first_variable([f"MODEL_{part}"]) for part in ("NAME", "URL", "API_TOKEN"))
        if name and (url or token):
            return cls(name=name, url=url, api_token=token)
        if url:
            raise ConfigError("MODEL_URL is set but MODEL_NAME is not. Set it to the id of a model on that server.")
        providers_with_keys = (
            vendor.name for vendor in get_vendors_by_alias().values() if read_first_variable(vendor.all_key_variables)
        )
        if provider := read_first_variable(["OMD_DEFAULT_PROVIDER"]) or next(providers_with_keys, ""):
            return cls.parse(f"{provider}/{name}")
        raise ConfigError(
            "The environment names no model. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, "
            "or MODEL_NAME, MODEL_URL and MODEL_API_TOKEN."
        )

    @property
    def spec(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def vendor(self) -> VendorSpec:
        return get_vendors_by_alias().get((self.kind or self.provider).lower(), COMPATIBLE_VENDOR)
