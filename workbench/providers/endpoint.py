"""Resolves a model's settings to a protocol, a base URL and vendor quirks."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct
lazy from botocore.exceptions import BotoCoreError
lazy from botocore.session import Session

from workbench.core.errors import ConfigError
from workbench.core.text import HTTP_TOKEN_PATTERN
from workbench.providers.model import Model
from workbench.providers.vendors import (
    COMPATIBLE_VENDOR,
    VendorQuirks,
    VendorSpec,
    WireName,
    format_override_variable,
    read_first_variable,
)

_ADDRESS_PATTERN = re.compile(r"(?P<scheme>\w+://)?(?P<host>\[.*\]|[^:/]*)(?P<port>:\d+)?(?P<path>/.*)?")
_WIRE_BY_PATH: dict[str, WireName] = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}


class ModelEndpoint(Struct, frozen=True):
    model: Model
    wire: WireName
    base_url: str  # the prefix of the protocol's paths
    query: str
    quirks: VendorQuirks
    is_official: bool  # the vendor's own URL, not a gateway or a compatible server

    def build_url(self, path: str) -> str:
        separator = "&" if "?" in path else "?"
        return f"{self.base_url}{path}{separator}{self.query}" if self.query else self.base_url + path

    @property
    def host(self) -> str:
        """The host and port, without any user name or password, so it is safe to display."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def search_tool_type(self) -> str:
        """The type of the provider's own web search tool, or "" if it has none or `web_search` is off."""
        return self.quirks.web_search_tools.get(self.wire, "") if self.model.web_search else ""

    @property
    def idle_timeout_s(self) -> float:
        return self.model.idle_timeout_s or (1800 if self.model.vendor.local else 300)


def locate(model: Model) -> ModelEndpoint:
    """Resolve `model` to its endpoint. Raise `ConfigError` if its URL or headers are invalid."""
    vendor, route = model.vendor, model.vendor.find_route(model.name)
    _validate_headers(model)
    url, _, query = _resolve_url(model).partition("?")
    url = url.rstrip("/")
    full_path = next((path for path in _WIRE_BY_PATH if url.endswith(path)), "")
    is_official = _is_official_url(vendor, url)
    is_compatible_server = vendor.quirks.chat_elsewhere and not is_official
    wire = model.wire or _WIRE_BY_PATH.get(full_path) or ("chat" if is_compatible_server else route.wire or vendor.wire)
    base_url = url.removesuffix(full_path) if full_path else _build_base_url(url, route.path, wire)
    quirks = COMPATIBLE_VENDOR.quirks if is_compatible_server and wire == "chat" else vendor.quirks
    return ModelEndpoint(model, wire, base_url, query, quirks, is_official)


def resolve_placeholder(model: Model, name: str) -> str:
    """Return the value of the placeholder `name` in the vendor's base URL for `model`."""
    placeholder = model.vendor.placeholders[name]
    return read_first_variable(placeholder.variables) or _get_aws_profile_region(model) or placeholder.default


def _get_aws_profile_region(model: Model) -> str | None:
    """Return the region of the AWS profile that signs requests for `model`, if any.

    Errors are ignored here, because signing reports them.
    """
    if model.vendor.credential_chain == "aws" and not model.api_token:
        with suppress(ImportError), suppress(BotoCoreError):  # the first covers the lazy import in the second
            return str(Session().get_config_variable("region") or "")
    return None


def _resolve_url(model: Model) -> str:
    vendor = model.vendor
    if not (url := model.url or _read_host_variable(vendor) or vendor.base_url):
        variable = next(iter(vendor.url_variables), format_override_variable(model.provider, "BASE_URL"))
        raise ConfigError(f"{model.provider} has no address. Set {variable}, or its base_url in the settings.")
    for name, placeholder in vendor.placeholders.items():
        value = resolve_placeholder(model, name)
        if not value and f"{{{name}}}" in url:
            raise ConfigError(f"{vendor.title} needs a {name}. Set {placeholder.variables[0]}.")
        url = url.replace(f"{{{name}}}", value)
    if re.match(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?(/|$)", url):
        url = f"http://{url}"
    if not _is_http_url(url):
        raise ConfigError(f"The address of {model.provider} is not a valid URL that starts with http:// or https://.")
    url = re.sub(r"//(us|eu)-aiplatform\.", r"//aiplatform.\1.rep.", url)  # Vertex prefixes only a region
    return url.replace("//global-aiplatform.", "//aiplatform.")


def _read_host_variable(vendor: VendorSpec) -> str:
    """Return the URL for the address in `vendor.host_variable`, whose scheme, host and port are all optional."""
    address = read_first_variable([vendor.host_variable]).strip("'\"")
    if not (address and (parts := _ADDRESS_PATTERN.fullmatch("[::1]" if address in ("::", "::1") else address))):
        return address
    host = "localhost" if parts["host"] in ("", "0.0.0.0", "[::]") else parts["host"]  # a server's listening address
    default_port = "" if parts["scheme"] else f":{urlsplit(vendor.base_url).port}"
    return f"{parts['scheme'] or 'http://'}{host}{parts['port'] or default_port}{parts['path'] or ''}"


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def _is_official_url(vendor: VendorSpec, url: str) -> bool:
    host = re.sub(r"\\{\w+\\}(\\-)?", r"[\\w-]*", re.escape(urlsplit(vendor.base_url).netloc))
    return bool(re.fullmatch(rf"(\w+\.)?{host}", urlsplit(url).netloc))


def _build_base_url(url: str, route_path: str, wire: WireName) -> str:
    if wire == "converse":
        return re.sub(
            r"bedrock-mantle\.([\w-]+)\.api\.aws", r"bedrock-runtime.\1.amazonaws.com", url.removesuffix("/v1")
        )
    if wire == "ollama":
        return re.sub(r"/(v1|api|api/chat)$", "", url)
    if route_path and route_path not in urlsplit(url).path:
        url = url.removesuffix("/v1").removesuffix("/openai") + route_path
    needs_version = not url.endswith(("/v1", "/models")) if wire == "messages" else not urlsplit(url).path
    return f"{url}/v1" if needs_version else url


def _validate_headers(model: Model) -> None:
    for name, value in {"key": model.api_token, **model.headers}.items():
        if not (HTTP_TOKEN_PATTERN.fullmatch(name) and value.isascii() and value.isprintable()):
            label = "key" if name == "key" else f"header {name!r}"
            raise ConfigError(
                f"The {label} of {model.provider} contains a character that cannot be sent. Enter it again."
            )
