"""Budgets and JSON output while the database is unwritable or unreadable."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.support.model_server import Metered, Say
from tests.support.session_harness import SessionHarness
from tests.support.settings import write_settings
from tests.support.usage import record_usage
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested
from workbench.storage.database import StorageError

PRICES = {"openai/mock": {"input": 1, "output": 0}}


def create_ten_cent_model(on_request):
    request_numbers = count(1)

    def make_reply(request):
        on_request(number := next(request_numbers))
        say = Say(calls=[("find_files", {"pattern": f"*.{number}"})]) if number < 20 else Say("Done.")
        return Metered(say, input_tokens=100_000)

    return make_reply


def fill_disk(data_directory):
    with pytest.raises(OSError, match="No space left"), (data_directory / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.fixture
def small_disk(home):
    """Mount a 2 MB tmpfs at the data directory in a private namespace. Yield a command prefix and its path."""
    (data_directory := home / "omd" / "data").mkdir(parents=True)
    if not shutil.which("unshare") or not shutil.which("nsenter"):
        pytest.skip("unshare and nsenter are required")
    script = 'mount -t tmpfs -o size=2m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "-Urm", "sh", "-c", script, data_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("tmpfs cannot be mounted here")
        prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield prefix, Path(f"/proc/{holder.pid}/root{data_directory}")


@pytest.fixture
def run_cli(project, server, small_disk):
    def run_process(*arguments, budget="{}"):
        write_settings(f"""
            provider: openai
            skills: {{router: false}}
            providers: {{openai: {{base_url: "{server.url}", model: mock}}}}
            prices: {json.dumps(PRICES)}
            budget: {budget}
        """)
        command = [*small_disk[0], sys.executable, "-m", "workbench", "-C", project, *arguments, "--output-format=json"]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
        assert "Traceback" not in process.stderr
        return process.returncode, json.loads(process.stdout)  # raises unless stdout is exactly one object

    return run_process


def test_run_budget_is_enforced_when_the_disk_is_full(server, small_disk, run_cli):
    server.default = create_ten_cent_model(lambda number: number == 2 and fill_disk(small_disk[1]))
    status, result = run_cli("-p", "go", "--max-cost", "0.25")
    assert (status, result["stop_reason"], result["total_cost_usd"], len(server.requests)) == (1, "budget", 0.3, 3)


@pytest.mark.parametrize("setting", ["conversation_usd", "day_usd"])
def test_repeated_runs_cannot_spend_a_shared_budget_again(server, small_disk, run_cli, setting):
    server.default = create_ten_cent_model(lambda number: fill_disk(small_disk[1]))
    status, result = run_cli("-p", "go", budget=f"{{{setting}: 0.25}}")
    assert (status, result["stop_reason"]) == (1, "budget")
    assert f"budget.{setting} cannot be enforced" in result["error"]
    assert run_cli("-p", "-c", "go", budget=f"{{{setting}: 0.25}}")[0] == 1
    assert len(server.requests) == 1


def test_an_answer_is_reported_once_when_it_cannot_be_saved(server, small_disk, run_cli):
    server.default = lambda request: fill_disk(small_disk[1]) or Say("Done.")
    status, result = run_cli("-p", "go")
    assert (status, result["result"]) == (0, "Done.")


def test_comparison_budget_is_enforced_when_the_disk_is_full(server, small_disk, run_cli):
    server.default = create_ten_cent_model(lambda number: fill_disk(small_disk[1]))
    status, result = run_cli("compare", "go", "--with", "openai", "--with", "openai", "--max-cost", "0.25")
    assert (status, [run["stop_reason"] for run in result["runs"]]) == (1, ["budget", "budget"])
    assert sum(run["total_cost_usd"] for run in result["runs"]) == pytest.approx(0.3)


@pytest.mark.parametrize("arguments", [("-p", "go"), ("compare", "go", "--with", "openai", "--with", "openai")])
@pytest.mark.parametrize("free_bytes", [0, 40_000])
def test_a_full_disk_at_startup_prints_one_json_object(server, small_disk, run_cli, arguments, free_bytes):
    server.script(Say("Hello."))
    assert run_cli("-p", "create the database")[0] == 0
    fill_disk(small_disk[1])
    os.truncate(filler := small_disk[1] / "filler", filler.stat().st_size - free_bytes)
    server.default = create_ten_cent_model(lambda number: None)
    assert run_cli(*arguments, "--max-cost", "0.25")[0] == 1
    assert len(server.requests) <= 1 + 3


@pytest.mark.parametrize("failure_sql", ["PRAGMA query_only = ON", "ALTER TABLE requests RENAME TO unreadable"])
@pytest.mark.parametrize(("setting", "question_count"), [("run_usd", 1), ("conversation_usd", 2), ("day_usd", 2)])
def test_the_session_tracks_cost_in_memory_when_the_database_fails(
    project, server, failure_sql, setting, question_count
):
    with (
        pytest.raises(StorageError, match="Cannot save"),
        SessionHarness(project, server, prices=PRICES, budget={setting: 0.35}) as harness,
    ):
        database = harness.session.database
        server.default = create_ten_cent_model(lambda number: number == 2 and database.fetch_rows(failure_sql))
        harness.answer = lambda approval: Decision(approved="without the database" in approval.subject)
        finished = harness.send()
    assert (finished.reason, len(server.requests)) == ("budget", 4)
    assert len(harness.filter_events(ApprovalRequested)) == question_count


def test_charges_count_once_after_the_database_recovers(project, server):
    def change_database(number):
        database.fetch_rows(f"PRAGMA query_only = {number < 3}")
        if number == 3:
            record_usage(database, conversation="another window", cost_usd=0.2)

    with SessionHarness(project, server, prices=PRICES, budget={"day_usd": 0.65}) as harness:
        database = harness.session.database
        server.default = create_ten_cent_model(change_database)
        harness.answer = lambda approval: Decision(approved="without the database" in approval.subject)
        assert "Today has cost $0.700" in harness.send().error
    assert len(server.requests) == 5
