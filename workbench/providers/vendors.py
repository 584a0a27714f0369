"""Vendor definitions: each provider's URL, protocol and deviations from that protocol."""

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Literal
lazy from difflib import get_close_matches

import msgspec
from msgspec import Struct

from workbench.core.errors import ConfigError
from workbench.providers.vendor_table import VENDOR_TABLE

WireName = Literal["chat", "responses", "messages", "ollama", "converse"]
ToolMode = Literal["native", "text", "functions"]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class _StrictStruct(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class VendorQuirks(_StrictStruct, frozen=True):
    rejects: tuple[str, ...] = ()  # standard request fields, and effort levels, that the server rejects
    chat_elsewhere: bool = False  # at a non-official URL, assume a Chat Completions server
    max_completion_tokens: bool = False  # Chat Completions takes the output limit under this name
    default_max_output_tokens: int | None = None  # sent if none is set, because the server's own default is low
    short_call_ids: bool = False  # exactly nine letters and digits
    no_user_after_tool: bool = False
    no_system_role: bool = False
    thought_signatures: bool = False  # a call in the history must carry one
    reasoning_on_every_reply: bool = False  # a reply in the history must carry `reasoning_content`, even if empty
    explicit_claude_cache: bool = False  # Claude models cache only up to a marked block
    nested_effort: bool = False  # `reasoning.effort` instead of `reasoning_effort`
    cache_key: bool = False  # takes `prompt_cache_key`
    session_header: bool = False  # takes the cache key as `x-session-id`
    developer_message: bool = False  # Responses caches the system prompt as a message, and not as `instructions`
    ask_for_encrypted_reasoning: bool = False
    model_in_path: bool = False  # Messages names the model in the URL and not in the body
    old_version_for_old_claude: bool = False  # today's Messages version is served only from Claude 4.7 on
    web_search_tools: dict[WireName, str] = {}  # the type of its own search tool
    no_model_list: bool = False
    model_list_path: str = ""  # where the list is not at /models
    key_check_path: str = ""  # set if the model list is public and so cannot verify a key


class ModelRoute(_StrictStruct, frozen=True):
    """The protocol and path for a family of a vendor's models. The first matching route applies."""

    models: str = ""  # a regular expression
    wire: WireName | None = None
    path: str = ""
    name_prefix: str = ""


class UrlPlaceholder(_StrictStruct, frozen=True):
    variables: tuple[str, ...]
    default: str = ""


class VendorSpec(_StrictStruct, frozen=True):
    name: str
    title: str
    aliases: tuple[str, ...] = ()
    wire: WireName = "chat"
    base_url: str = ""  # may hold {placeholders}; empty where each customer has their own
    placeholders: dict[str, UrlPlaceholder] = {}
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    host_variable: str = ""  # a local server's own variable for its address, used if no URL is set
    header_variables: dict[str, str] = {}  # by header name
    custom_headers_variable: str = ""  # holds one `Name: value` per line
    credential_chain: Literal["aws", "google"] | None = None  # tried when there is no key
    default_model: str = ""  # empty if it depends on the deployment
    local: bool = False  # free, and needs no key
    price_list: str = ""  # its id in genai-prices
    priced_models: str = ""  # a regular expression: other names are not in that list, which is slow to load
    price_aliases: dict[str, str] = {}  # moving names that the list resolves to an older model
    routes: tuple[ModelRoute, ...] = ()
    quirks: VendorQuirks = VendorQuirks()

    @property
    def all_key_variables(self) -> tuple[str, ...]:
        return format_override_variable(self.name, "API_KEY"), *self.key_variables

    def find_route(self, model_name: str) -> ModelRoute:
        return next((route for route in self.routes if re.search(route.models, model_name)), ModelRoute())


COMPATIBLE_VENDOR = VendorSpec("compatible", "Any compatible server")


@cache
def load_builtin_vendors() -> dict[str, VendorSpec]:
    return {name: msgspec.convert({"name": name, **entry}, VendorSpec) for name, entry in VENDOR_TABLE.items()}


@cache
def get_vendors_by_alias() -> dict[str, VendorSpec]:
    return {name: vendor for vendor in load_builtin_vendors().values() for name in (vendor.name, *vendor.aliases)}


def find_vendor(name: str) -> VendorSpec:
    normalized_name = name.strip().lower()
    if vendor := get_vendors_by_alias().get(normalized_name):
        return vendor
    nearest = get_close_matches(normalized_name, get_vendors_by_alias(), n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The built-in ones are {', '.join(load_builtin_vendors())}."
    raise ConfigError(f"There is no provider named {name!r}. {hint}")


def format_override_variable(provider: str, setting: Literal["API_KEY", "BASE_URL", "MODEL"]) -> str:
    return f"OMD_{re.sub(r'[^A-Z0-9]', '_', provider.upper())}_{setting}"


def read_first_variable(variables: Iterable[str]) -> str:
    return next((value for name in variables if (value := os.environ.get(name, "").strip())), "")
