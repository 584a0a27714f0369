"""Lists a provider's models with their context windows and prices."""

import math
from contextlib import suppress
from copy import replace

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json, UserMessage
from workbench.core.request import ModelRequest
from workbench.providers import server_models
from workbench.providers.client import Client
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model
from workbench.providers.pricing import prices
from workbench.providers.vendors import VendorSpec


class ModelInfo(Struct, frozen=True):
    """A model's ID, context window and prices in US dollars per million tokens. None means unknown."""

    id: str
    context_window: int | None = None
    input_price: float | None = None
    output_price: float | None = None


def list_known_models(vendor: VendorSpec) -> list[ModelInfo]:
    """Return the text models of `vendor` in the bundled price list."""
    price_records = prices.load_published_prices(vendor.price_list) if vendor.price_list else {}
    return [_build_model_info(name, record) for name, record in price_records.items() if record.tiers]


def list_models(model: Model, may_load_sdk: bool = True) -> list[ModelInfo]:
    """Return the models that the server of `model` lists, with missing details taken from the price list."""
    if model.vendor.quirks.no_model_list:
        return list_known_models(model.vendor)
    entries = server_models.fetch_model_entries(model, may_load_sdk)
    return [_parse_model_entry(entry, model.vendor) for entry in entries]


def check_connection(model: Model) -> None:
    """Verify the URL and API key of `model`, or raise `ProviderError`.

    Use the model list, which is free. If the server has none, send a request of a few tokens.
    """
    quirks = model.vendor.quirks
    try:
        if not quirks.no_model_list:
            server_models.fetch_model_entries(model)
            if quirks.key_check_path:
                with server_models.open_transport(model) as transport:
                    transport.fetch_json(quirks.key_check_path, None, CancelToken())
            return
    except ProviderError as error:
        if error.kind != "unknown_model":  # a 404
            raise
    with Client(replace(model, max_output_tokens=16, idle_timeout_s=server_models.REQUEST_TIMEOUT_S)) as client:
        client.send_request(ModelRequest("", [UserMessage("Say OK.")], purpose="check"), lambda _: None, CancelToken())


def _build_model_info(name: str, price_record: prices.PriceRecord) -> ModelInfo:
    rates = price_record.select_rates()
    return ModelInfo(name, price_record.context_window, rates.input if rates else None, rates.output if rates else None)


def _parse_model_entry(entry: Json, vendor: VendorSpec) -> ModelInfo:
    name = server_models.get_model_id(entry)
    published_info = _build_model_info(name, prices.find_price_record(vendor, name))
    window = server_models.get_context_window(entry) or published_info.context_window
    with suppress(LookupError, TypeError, ValueError):
        prompt, completion = (float(entry["pricing"][unit]) for unit in ("prompt", "completion"))  # per token
        if all(0 <= price < math.inf for price in (prompt, completion)):  # -1 means that it varies
            return ModelInfo(published_info.id, window, round(prompt * 1e6, 9), round(completion * 1e6, 9))
    return ModelInfo(published_info.id, window, published_info.input_price, published_info.output_price)
