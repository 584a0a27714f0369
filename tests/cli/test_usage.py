import csv
import json
import time
from contextlib import closing

import pytest

from tests.support.usage import record_usage
from workbench.core.errors import ConfigError
from workbench.core.usage import TokenUsage
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

pytest_plugins = ["tests.support.subcommands"]


@pytest.fixture
def database():
    database = ConversationDatabase()
    record_usage(database, usage=TokenUsage(1000, 800, output_tokens=20), cost_usd=0.00056)
    record_usage(database, provider="ollama", model="smol", cost_usd=0.0, conversation="other")
    record_usage(database, model="new", at=time.time() - 10 * 86_400)
    return database


def test_empty_usage_prints_no_requests(subcommand):
    assert subcommand("usage") == (0, "All time\n\nNo requests.\n")
    assert subcommand("usage", "--csv", "--by", "day")[1] == '"day","requests","cost_usd","unpriced"\n'


def test_table_distinguishes_priced_free_and_unknown_costs(subcommand, database):
    _, output = subcommand("usage")
    costs = {row[0]: row[6] for line in output.splitlines() if len(row := line.split()) > 6 and "/" in row[0]}
    assert costs == {"claude/sonnet": "$0.0006", "ollama/smol": "free", "claude/new": "unknown"}
    assert "Total: 3 requests, $0.0006 + unknown" in output


def test_json_has_every_grouping(subcommand, database):
    data = json.loads(subcommand("usage", "--json")[1])
    assert {row["model"]: row["cost_usd"] for row in data["models"]} == {"sonnet": 0.00056, "smol": 0, "new": None}
    assert (data["total"]["cache_hit_rate"], len(data["days"]), data["projects"][0]["project"]) == (0.8, 2, "/shop")


@pytest.mark.parametrize(("words", "requests"), [(["--period", "7d"], 2), (["--conversation", "other"], 1)])
def test_usage_is_filtered_by_period_or_conversation(subcommand, database, words, requests):
    assert json.loads(subcommand("usage", "--json", *words)[1])["total"]["requests"] == requests


@pytest.mark.parametrize("text", ["=1+1", " +1", "-1", "@SUM(A1)", "\t=1", 'a",=1\r\n=2'])
def test_csv_escapes_spreadsheet_formulas(subcommand, text):
    record_usage(ConversationDatabase(), model=text, error=text)
    [row] = csv.DictReader(subcommand("usage", "--csv")[1].splitlines())
    assert row["model"] == row["last_error"]
    assert not row["model"].lstrip().startswith(("=", "+", "-", "@"))


@pytest.mark.parametrize("format_flags", [[], ["--json"], ["--csv"]])
def test_control_characters_are_not_printed(subcommand, format_flags):
    record_usage(ConversationDatabase(), model="a\x1b[2J\x9b", error="\x1b]0;title\x07")
    assert subcommand("usage", *format_flags)[1].replace("\n", "").isprintable()


def test_conversation_is_found_by_name_and_unknown_name_raises(subcommand, database, project):
    store = ConversationStore(database)
    with closing(store.create_log(project)) as log:
        log.save()
    store.rename_conversation(log.id, "cart bug")
    record_usage(database, model="named", cost_usd=1.5, conversation=log.id)
    assert "Total: 1 request, $1.50" in subcommand("usage", "--conversation", "Cart Bug")[1]
    with pytest.raises(ConfigError, match="no conversation"):
        subcommand("usage", "--conversation", "cart bog")
