"""Lists the available models, with their prices and context windows."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from workbench.config.loader import Settings
from workbench.config.values import normalize_provider_name
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import format_compact_number
from workbench.providers.catalog import ModelInfo, list_known_models, list_models
from workbench.session.model_resolution import build_authenticated_model, get_vendor, list_provider_names
from workbench.session.reports.providers import list_configured_providers, query_providers
from workbench.session.reports.report import TableReport


class ModelList(Struct, frozen=True):
    models: dict[str, ModelInfo]  # by "provider/model"
    notes: list[str]  # the errors of providers that could not be queried


def search_models(settings: Settings, query: str = "", all_providers: bool = False) -> ModelList:
    """Return the models that match `query`, which may start with a provider name.

    Configured providers are queried. The bundled price list is used for the others, and when a query fails.
    """
    queried_providers = list_configured_providers(settings)
    providers = list_provider_names(settings) if all_providers or not queried_providers else queried_providers
    head, _, rest = query.strip().partition("/")
    if (provider_name := normalize_provider_name(head)) in list_provider_names(settings):
        providers, query = [provider_name], rest
        queried_providers = (
            [provider_name] if provider_name in queried_providers or get_vendor(settings, provider_name).local else []
        )
    model_list = collect_models(settings, providers, queried_providers)
    words = query.lower().split()
    matches = {spec: info for spec, info in model_list.models.items() if all(word in spec.lower() for word in words)}
    return ModelList(matches, model_list.notes)


def collect_models(
    settings: Settings, providers: Sequence[str], queried_providers: Sequence[str] = (), may_load_sdk: bool = True
) -> ModelList:
    """Return the models of `providers`. Only `queried_providers` are contacted over the network."""
    responses = query_providers(
        queried_providers, lambda name: list_models(build_authenticated_model(settings, name), may_load_sdk)
    )
    models = {}
    for name in providers:
        response = responses.get(name)
        for info in response if isinstance(response, list) else list_known_models(get_vendor(settings, name)):
            spec = f"{name}/{info.id}"
            models[spec] = _apply_model_overrides(settings, spec, info)
    return ModelList(models, [str(response) for response in responses.values() if isinstance(response, WorkbenchError)])


def build_models_report(settings: Settings, query: str = "", all_providers: bool = False) -> TableReport:
    model_list = search_models(settings, query, all_providers)
    rows = [
        [
            spec,
            format_context_window(info.context_window),
            format_price(info.input_price),
            format_price(info.output_price),
        ]
        for spec, info in model_list.models.items()
    ]
    note = "Prices are US dollars per million tokens." if rows else "No model was found."
    return TableReport(
        "Models", ["Model", "Context", "Input", "Output"], rows, [*model_list.notes, note], is_ok=bool(rows)
    )


def _apply_model_overrides(settings: Settings, spec: str, info: ModelInfo) -> ModelInfo:
    price, window = settings.prices.get(spec), settings.get_provider_settings(spec.partition("/")[0]).context_window
    info = replace(info, context_window=window or info.context_window)
    return replace(info, input_price=price.input, output_price=price.output) if price else info


def format_context_window(tokens: int | None) -> str:
    return format_compact_number(tokens) if tokens else "unknown"


def format_price(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:g}" if usd else "free"
