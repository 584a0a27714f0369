import subprocess
import sys

import pytest
from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from tests.support.model_server import Metered, Say, Status
from workbench.core.usage import TokenUsage
from workbench.providers.model import Model
from workbench.providers.pricing import prices
from workbench.providers.vendors import load_builtin_vendors

PRICE = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}


def make_chat_response(**usage):
    return Status(200, {"choices": [{"message": {"content": "hi"}}], "usage": {"prompt_tokens": 1000, **usage}})


@pytest.mark.parametrize("wire", ["chat", "messages", "responses", "converse"])
def test_cached_tokens_are_discounted_and_count_toward_the_context_window(server, connect, wire):
    server.script(Metered(Say("hi"), input_tokens=1000, cached_tokens=800, output_tokens=0))
    metrics = connect(wire=wire, price=PRICE).ask().meter

    assert (metrics.usage, metrics.estimated) == (TokenUsage(1000, cache_read_tokens=800), False)
    assert (metrics.cost_usd, metrics.cache_saved_usd) == pytest.approx((0.00056, 0.00144))


def test_cache_writes_have_their_own_price(server, connect):
    usage = {"input_tokens": 100, "cache_creation_input_tokens": 1000, "output_tokens": 50}
    server.script(Status(200, {"type": "message", "content": [], "usage": usage}))
    metrics = connect("claude", "claude-sonnet-5-6").ask().meter

    assert (metrics.cost_usd, metrics.context_window) == (pytest.approx(0.0002 + 0.0025 + 0.0005), 1_000_000)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.25}}, 0.25),
        ({"cost_in_usd_ticks": 10**9}, 0.1),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": -1}, 0.002),
    ],
)
def test_reported_cost_overrides_the_computed_cost(server, connect, usage, cost):
    server.script(make_chat_response(**usage))
    assert connect(price=PRICE).ask().meter.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(("provider", "cost"), [("openai", None), ("custom", None), ("groq", None), ("llamacpp", 0)])
def test_only_a_local_vendor_is_free(server, connect, provider, cost):
    server.script(Say("hi"))
    assert connect(provider).ask().meter.cost_usd == cost


def test_missing_counts_are_estimated(server, connect):
    server.script(Status(200, {"choices": [{"message": {"content": "word " * 80}}]}))
    metrics = connect().ask().meter
    assert (metrics.estimated, metrics.usage.output_tokens) == (True, 100)


@pytest.mark.parametrize("tokens", [1000, 272_000, 272_001])
def test_default_model_costs_match_the_price_library(tokens):
    for vendor in load_builtin_vendors().values():
        if vendor.default_model:
            rates = prices.get_price_record(Model.parse(vendor.name)).select_rates(tokens)
            name = vendor.default_model.removeprefix("google/")
            usage = PricedUsage(input_tokens=tokens, cache_read_tokens=400, output_tokens=70)
            expected = float(calc_price(usage, name, provider_id=vendor.price_list).total_price)
            assert rates.compute_cost(TokenUsage(tokens, 400, output_tokens=70)) == pytest.approx(expected), vendor.name


def test_corrupt_price_cache_is_rebuilt(home):
    expected = prices.get_price_record(Model.parse("claude"))
    (record,) = (home / "omd/cache/prices").iterdir()
    record.write_text("{")

    assert prices.get_price_record(Model.parse("claude")) == expected


def test_request_with_cached_prices_imports_no_slow_package(server):
    server.default = Say("hi")
    prices.get_price_record(server.model(name="gpt-6.2-sol"))
    program = f"""
import sys
from workbench.providers.client import Client, Model
for wire in ("chat", "messages", "responses", "ollama", "converse"):
    Client(Model(name="gpt-6.2-sol", url={server.url!r}, wire=wire)).call_model([{{"role": "user", "content": "hi"}}])
print(sorted({{"genai_prices", "openai", "anthropic", "httpx2", "click", "rich"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
