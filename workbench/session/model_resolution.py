"""Builds models and clients from the settings. This may run a key command, so keep it off the UI thread."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import replace

from msgspec.structs import asdict

from workbench.config.environment import HEADER_VARIABLE_PATTERN
from workbench.config.keys import KeyringError, find_key, get_conventional_variable, validate_key
from workbench.config.loader import COMMAND_LINE_ORIGIN, Settings
from workbench.config.values import normalize_provider_name
from workbench.core.errors import ConfigError
from workbench.core.redaction import register_credential
from workbench.core.text import format_name_list
from workbench.providers.client import Client
from workbench.providers.endpoint import locate
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model, Price
from workbench.providers.vendors import (
    COMPATIBLE_VENDOR,
    VendorSpec,
    find_vendor,
    load_builtin_vendors,
    read_first_variable,
)
lazy from workbench.providers.catalog import list_models

SETUP_INSTRUCTIONS = """\
No model is set up yet. Any one of these gets you started:
  export ANTHROPIC_API_KEY=...        or OPENAI_API_KEY, or another's key
  omd-tui config set-provider NAME    keeps a key in the system keyring
  omd-tui --provider ollama           local; also llamacpp and lmstudio
  omd-tui --base-url URL --model ID   any OpenAI-compatible server
  omd-tui --demo                      a scripted tour, with no key"""
MAX_SUGGESTED_MODELS = 8


class ModelNotConfiguredError(ConfigError):
    """No setting names a provider, and no API key implies one."""


class MissingApiKeyError(ConfigError):
    """The provider requires an API key, and none was found."""


def make_client(settings: Settings, spec: str | None = None) -> Client:
    """Return a client for the model `spec`, or for the configured model, with the configured fallbacks."""
    model = resolve_model(settings, spec)
    fallbacks = (_resolve_fallback(settings, fallback) for fallback in settings.fallbacks)
    return Client(model, [other for other in fallbacks if other and other.spec != model.spec])


def resolve_model(settings: Settings, spec: str | None = None) -> Model:
    """Return the authenticated model for `spec`: "provider", "provider/model", or a model of the current provider."""
    provider, name = split_model_spec(settings, spec)
    model = build_authenticated_model(settings, provider)
    if not (name or model.name):
        model = _select_served_model(model)
    return _with_model_name(settings, model, name or model.name)


def iter_router_models(settings: Settings) -> Iterator[Model]:
    """Yield the skill router's model, if one is configured. It has no credentials, and serves for price lookup."""
    if settings.skills.router and settings.skills.router_model:
        with suppress(ConfigError):  # the model is then never called, and the router reports the error
            provider, name = split_model_spec(settings, settings.skills.router_model)
            model = build_provider_model(settings, provider)
            yield _with_model_name(settings, model, name or model.name or "MODEL")


def split_model_spec(settings: Settings, spec: str | None) -> tuple[str, str]:
    """Return the provider and the model name in `spec`. The name is empty if `spec` has none."""
    spec = (spec or "").strip()
    head, _, name = spec.partition("/")
    if (provider := normalize_provider_name(head)) in list_provider_names(settings):
        return provider, name
    if settings.provider is None:
        raise ModelNotConfiguredError(SETUP_INSTRUCTIONS)
    return settings.provider, spec


def parse_model_overrides(settings: Settings, spec: str) -> dict[str, str]:
    """Return the `provider` and `model` settings that `spec` specifies.

    The result is empty if `spec` could be a model id of the current provider.
    """
    head, _, name = spec.partition("/")
    provider, current_provider = normalize_provider_name(head), settings.provider
    if provider not in list_provider_names(settings) or settings.base_url:
        return {}
    if current_provider:
        default_model = get_vendor(settings, current_provider).default_model
        is_provider_fixed = not default_model or settings.find_origin("provider") == COMMAND_LINE_ORIGIN
        if "/" in default_model or (is_provider_fixed and provider != current_provider):
            return {}
    return {"provider": provider, "model": name}


def list_provider_names(settings: Settings) -> list[str]:
    return list(load_builtin_vendors() | settings.providers)


def build_provider_model(settings: Settings, provider: str) -> Model:
    """Return the default model of `provider` as `settings` configure it, without credentials."""
    provider_settings = settings.get_provider_settings(provider)
    model_fields = {
        name: value
        for name, value in asdict(provider_settings).items()
        if name in Model.__dataclass_fields__ and value is not None
    }
    if not (provider_settings.kind or provider_settings.base_url):
        _require_builtin_provider(settings, provider)
    return Model(
        provider=provider,
        name=get_default_model(settings, provider),
        url=provider_settings.base_url or "",
        **model_fields,
    )


def get_vendor(settings: Settings, provider: str) -> VendorSpec:
    return load_builtin_vendors().get(settings.get_provider_settings(provider).kind or provider, COMPATIBLE_VENDOR)


def get_default_model(settings: Settings, provider: str) -> str:
    """Return the default model name of `provider`, or "" if its server must be queried.

    An OpenAI-compatible server is queried, because it is unlikely to serve OpenAI's default model.
    """
    provider_settings, vendor = settings.get_provider_settings(provider), get_vendor(settings, provider)
    is_custom_server = (
        vendor.quirks.chat_elsewhere
        and provider_settings.base_url
        and not vendor.base_url.startswith(provider_settings.base_url.rstrip("/"))
    )
    return provider_settings.model or ("" if is_custom_server else vendor.default_model)


def build_authenticated_model(settings: Settings, provider: str, key: str = "") -> Model:
    """Return the model of `provider` with its API key and headers. Pass `key` to use an unsaved key."""
    model = build_provider_model(settings, provider)
    key = validate_key(key) if key else settings.unsaved_keys.get(provider) or _find_api_key(settings, model)
    if not key and is_api_key_required(model):
        variable = get_conventional_variable(provider, settings.get_provider_settings(provider))
        hint = f"set {variable}, or run `omd-tui config set-provider {provider}`"
        raise MissingApiKeyError(f"There is no API key for {provider}: {hint}.")
    headers = {name: _expand_header(value, provider) for name, value in model.headers.items()}
    return replace(model, api_token=key, headers=headers)


def is_api_key_required(model: Model) -> bool:
    vendor = model.vendor
    if vendor.local or vendor.credential_chain or model.headers:
        return False
    return vendor.name == "azure" or locate(model).is_official


def get_configured_price(settings: Settings, spec: str) -> Price | None:
    """Return the token price that `settings` give for the model `spec`, or None if there is none."""
    if (price := settings.prices.get(spec)) is None:
        return None
    if price.input is price.output is None and (price.per_request, price.per_second) != (None, None):
        return None  # a media price
    if price.input is None or price.output is None:
        raise ConfigError(f"{settings.find_origin('prices', spec)}: prices.{spec} needs both input and output.")
    return Price(input=price.input, output=price.output, cache_read=price.cache_read, cache_write=price.cache_write)


def iter_settings_errors(settings: Settings) -> Iterator[str]:
    """Yield the provider and price errors in `settings` that can be found without a key or a request."""
    providers = dict.fromkeys(filter(None, [settings.provider, *settings.providers]))
    checks = [(build_provider_model, name) for name in providers] + [
        (get_configured_price, spec) for spec in settings.prices
    ]
    for check, subject in checks:
        try:
            check(settings, subject)
        except ConfigError as error:
            yield str(error)


def _with_model_name(settings: Settings, model: Model, name: str) -> Model:
    return replace(model, name=name, price=get_configured_price(settings, f"{model.provider}/{name}"))


def _require_builtin_provider(settings: Settings, provider: str) -> None:
    try:
        find_vendor(provider)
    except ConfigError as error:
        key = ("provider",) if provider == settings.provider else ("providers", provider)
        raise ConfigError(f"{settings.find_origin(*key)}: {error} A custom provider needs a base_url.") from None


def _find_api_key(settings: Settings, model: Model) -> str:
    try:
        stored_key = find_key(model.provider, settings.get_provider_settings(model.provider))
    except KeyringError:
        if is_api_key_required(model):
            raise
        return ""
    return stored_key.value if stored_key else ""


def _select_served_model(model: Model) -> Model:
    """Return `model` with the name and context window of the server's only model, or raise `ConfigError`."""
    served_models = list_models(model, may_load_sdk=False)
    if len(served_models) == 1:
        context_window = model.context_window or served_models[0].context_window
        return replace(model, name=served_models[0].id, context_window=context_window)
    model_names = format_name_list([repr(info.id) for info in served_models], MAX_SUGGESTED_MODELS)
    raise ConfigError(
        f"No model is named for {model.provider}, which lists {model_names or 'none'}. Choose with --model ID."
    )


def _resolve_fallback(settings: Settings, spec: str) -> Model | None:
    try:
        return resolve_model(settings, spec)
    except ConfigError as error:
        raise ConfigError(
            f"{settings.find_origin('fallbacks')}: The fallback {spec!r} cannot be used. {error}"
        ) from None
    except ProviderError:
        return None  # an unreachable fallback must not block the primary model


def _expand_header(header: str, provider: str) -> str:
    def substitute_variable(match: re.Match[str]) -> str:
        if not (value := read_first_variable([match[1]])):
            raise ConfigError(f"providers.{provider}.headers uses {match[1]}, which is not set.")
        register_credential(value)
        return value

    return HEADER_VARIABLE_PATTERN.sub(substitute_variable, header)
