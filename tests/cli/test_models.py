import pytest

from tests.support.model_server import ModelServer, Status
from tests.support.settings import write_settings

pytest_plugins = ["tests.support.subcommands"]


@pytest.fixture
def server():
    with ModelServer() as server:
        server.pages["/models"] = {"data": [{"id": "Big-Coder", "context_length": 32000}, {"id": "tiny\x1b[2J"}]}
        write_settings(f"""
            providers:
              lab: {{base_url: "{server.url}"}}
            prices:
              lab/Big-Coder: {{input: 0.5, output: 2}}
        """)
        yield server


def parse_rows(output):
    return [line.split() for line in output.splitlines() if "/" in line.partition(" ")[0]]


def test_server_models_are_listed_with_configured_prices(subcommand, server):
    assert parse_rows(subcommand("models")[1]) == [
        ["lab/Big-Coder", "32k", "$0.5", "$2"],
        [r"lab/tiny\x1b[2J", "unknown", "unknown", "unknown"],
    ]


def test_configured_context_window_is_shown(subcommand, server):
    write_settings(f'providers: {{lab: {{base_url: "{server.url}", context_window: 8000}}}}')
    assert [row[1] for row in parse_rows(subcommand("models")[1])] == ["8k", "8k"]


@pytest.mark.parametrize("words", [["coder", "BIG"], ["lab/big"]])
def test_filter_lists_only_matching_models(subcommand, server, words):
    assert [row[0] for row in parse_rows(subcommand("models", *words)[1])] == ["lab/Big-Coder"]


def test_a_provider_without_a_key_is_listed_from_the_price_list(subcommand, server):
    status, output = subcommand("models", "anthropic")
    assert (status, {row[0].partition("/")[0] for row in parse_rows(output)}) == (0, {"claude"})


def test_authentication_error_includes_the_provider_name(subcommand, server):
    server.pages["/models"] = Status(401)
    status, output = subcommand("models")
    assert (status, "lab refused the credentials" in output) == (1, True)
