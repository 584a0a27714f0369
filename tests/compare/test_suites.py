import json
import threading

import pytest

from tests.support.comparison_harness import make_write_reply
from tests.support.model_server import Disconnect, Say, Status
from tests.support.session_harness import write_files
from workbench.compare.check import CheckSpec
from workbench.compare.suites.job import SuiteJob
from workbench.compare.tasks import SuiteTask

TASKS = """\
repeats: 2
tasks:
  - {name: good, prompt: Write good, check: grep -q good f.txt}
  - {name: any|thing, prompt: Write, check: test -f f.txt}
"""


@pytest.fixture
def tasks(harness, tmp_path):
    write_files(tmp_path, {"tasks.yaml": TASKS})
    harness.script(a=[make_write_reply("f.txt", "bad")], b=[make_write_reply("f.txt", "good")])
    return tmp_path / "tasks.yaml"


def test_a_suite_reports_rates_and_costs(harness, project, tasks):
    status, report = harness.compare("--tasks", tasks)

    summary = [(c["spec"], c["passed"], c["runs"], c["cost_per_pass_usd"]) for c in report["contestants"]]
    assert (status, summary) == (0, [("lab/b", 4, 4, 0.04), ("lab/a", 2, 4, 0.04)])
    assert (list(project.iterdir()), list(harness.copies.iterdir())) == ([], [])


def test_markdown_report_escapes_names(harness, tasks):
    _, output = harness.run_cli(
        "compare", "--tasks", tasks, "--with", "lab/a", "--repeats", 1, "--output-format=markdown"
    )

    assert "| lab/a | 1/2 | 50% | 9% to 91% |" in output.out
    assert "| any\\|thing | 1/1 |" in output.out
    assert "[2/2]" in output.err


def test_an_interrupted_suite_resumes(harness, tasks):
    status, stopped = harness.compare("--tasks", tasks, "--jobs", 1, "--max-cost", "0.06")
    assert (status, stopped["complete"], len(stopped["runs"])) == (1, False, 2)

    _, report = harness.compare("--tasks", tasks)

    assert (report["complete"], len(report["runs"]), len(harness.server.requests)) == (True, 8, 16)


def test_a_job_has_the_key_under_which_earlier_releases_saved_its_run():
    job = SuiteJob(SuiteTask("n", "Go", CheckSpec("true")), "lab/a", "lab/a", 1)

    assert job.key == "3d73bdbac14c17670c33b205335857041c8e79b6ec199f16cf008262528f25b7"


def test_jobs_sets_the_number_of_concurrent_runs(harness, tasks):
    barrier, active_runs, concurrency_samples = threading.Barrier(2), [], []

    def wait_for_other_run(_):
        active_runs.append(1)
        concurrency_samples.append(len(active_runs))
        barrier.wait(30)
        active_runs.pop()
        return Say("Nothing to do.")

    harness.script(a=[wait_for_other_run])
    harness.compare("--tasks", tasks, "--jobs", 2)

    assert (max(concurrency_samples), len(concurrency_samples)) == (2, 4)


def test_a_utf16_task_file_with_crlf_is_read(harness, tasks):
    tasks.write_text("- Prompt: 42\n  Check: true\n  name:\n", encoding="utf-16", newline="\r\n")

    assert harness.compare("--tasks", tasks)[0] == 0
    assert "42" in json.dumps(harness.server.requests[0]["messages"])


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "`tasks`"),
        ("tasks: [", "tasks.yaml:1"),
        ("tasks: []", "length >= 1"),
        ("- {promt: a, check: b}", "promt"),
        ("- prompt: a", "Task 1 has no check"),
        ("- prompt: a\n  check: b\n  prompt: c", "tasks.yaml:3: prompt is set twice"),
        ("check: b\ntasks: [{name: x, prompt: a}, {name: x, prompt: b}]", "Two tasks"),
        ("check: b\nrepeats: many\ntasks: [{prompt: a}]", "repeats"),
    ],
)
def test_a_malformed_task_file_is_reported_before_any_request(harness, tasks, text, expected_error):
    tasks.write_text(text)

    status, report = harness.compare("--tasks", tasks)

    assert (status, harness.server.requests) == (2, [])
    assert expected_error in report["error"]


@pytest.fixture
def one_task(harness, tasks, monkeypatch):
    monkeypatch.setattr("workbench.compare.suites.runner.OUTAGE_DELAYS_S", (0, 0))
    monkeypatch.setattr("workbench.providers.retry_policy.INITIAL_RETRY_DELAY_S", 0)
    tasks.write_text("- {name: good, prompt: Write good, check: grep -q good f.txt}")
    return tasks


def test_an_outage_is_retried_and_not_scored_but_its_cost_counts(harness, one_task):
    write_reply = make_write_reply("f.txt", "good")
    harness.script(a=[write_reply, Status(503, headers={"Retry-After": "0"})])

    status, report = harness.compare("--tasks", one_task)

    [run] = report["runs"]
    assert (status, run["is_scored"], run["check_passed"], run["cost_usd"]) == (1, False, None, 0.03)
    assert report["contestants"][0]["runs"] == 0

    replies = iter([Disconnect()] * 3)
    harness.script(a=[lambda _: next(replies, write_reply)])
    status, report = harness.compare("--tasks", one_task)

    [run] = report["runs"]
    assert (status, run["passed"], run["cost_usd"], report["complete"]) == (0, True, 0.05, True)


def test_a_rejected_key_stops_the_suite(harness, tasks):
    harness.script(a=[Status(401)])

    status, output = harness.run_cli("compare", "--tasks", tasks, "--with", "lab/a", "--jobs", 1)

    assert (status, len(harness.server.requests)) == (1, 1)
    assert "lab refused the credentials" in output.err


def test_the_estimate_uses_prices_and_then_earlier_runs(harness, one_task):
    arguments = ["compare", "--tasks", one_task, "--with", "lab/a"]

    first_lines = harness.run_cli(*arguments, "--with", "lab/z", "--with", "noop")[1].err.splitlines()
    second_lines = harness.run_cli(*arguments, "--repeats", 3, "--max-cost", "0.01")[1].err.splitlines()

    assert first_lines[-7:-3] == [
        "Estimated cost of 3 runs: $40.00 plus 1 unpriced run",
        "  lab/a: $40.00, assuming 400,000 input tokens a run, 85% of them cached, and 8,000 output tokens",
        "  lab/z: unpriced, since no price or earlier cost is known",
        "  noop: free, since it sends no request",
    ]
    assert second_lines[-4:-1] == [
        "Estimated cost of 3 runs: $0.060",
        "  lab/a: $0.060, from 1 earlier run in this project",
        "The budget has $0.010 left. The suite will probably stop early.",
    ]
    assert len(harness.get_requests("a")) == 3


def test_parallel_runs_share_one_budget(harness, tasks):
    status, report = harness.compare("--tasks", tasks, "--jobs", 8, "--max-cost", "0.05")

    spent_usd = 0.01 * len(harness.get_requests("a")) + 0.02 * len(harness.get_requests("b"))
    assert (status, report["complete"]) == (1, False)
    assert 0.05 <= round(spent_usd, 2) < 0.05 + 0.02
