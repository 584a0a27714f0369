from itertools import cycle

import pytest

from tests.support.loop_harness import LoopHarness, make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say
from workbench.core.events import ContextAdded

LINE_ARGUMENTS = [("path", "a.txt"), ("start", 1), ("end", 1)]


@pytest.fixture
def harness(project, server):
    (project / "a.txt").write_text("alpha\n")
    (project / "b.txt").write_text("beta\n")
    with LoopHarness(project, server, max_turns=40) as harness:
        yield harness


def get_warnings(harness):
    events = harness.filter_events(ContextAdded)
    return [event.text for event in events if event.label == "Repeated call" and event.is_hint]


@pytest.mark.parametrize(
    ("replies", "expected_requests"),
    [
        ([[make_read_call("a.txt")]], 6),
        ([[make_read_call("a.txt"), make_read_call("b.txt")], [make_read_call("b.txt"), make_read_call("a.txt")]], 6),
        ([[("read_lines", dict(LINE_ARGUMENTS))], [("read_lines", dict(reversed(LINE_ARGUMENTS)))]], 6),
        ([[make_read_call("a.txt")], [make_read_call("b.txt")], [make_command_call("echo same")]], 18),
        ([[make_read_call("a.txt")], [make_read_call("missing.txt")]], 8),
        ([[make_edit_call("a.txt", "alpha", "gamma")], [make_edit_call("a.txt", "gamma", "alpha")]], 12),
        ([[make_command_call("seq 100000")]], 6),
        ([[make_command_call("date +%N; exit 1")]], 4),
    ],
    ids=["one call", "batch", "key order", "cycle", "with a failure", "revert", "job id", "varying failure"],
)
def test_repeated_calls_trigger_a_warning_and_then_stop_the_turn(harness, server, replies, expected_requests):
    calls = cycle(replies)
    server.default = lambda request: Say(calls=next(calls))
    assert (harness.send().reason, len(server.requests)) == ("stuck", expected_requests)
    assert get_warnings(harness)[0] in str(server.requests[-1]["messages"])
    assert not server.rejections


def test_a_model_that_changes_approach_after_the_warning_continues(harness, server):
    server.script(
        *[Say(calls=[make_read_call("a.txt")])] * 5,
        Say(calls=[make_read_call("b.txt")]),
        Say(calls=[make_read_call("a.txt")]),
        Say("Done."),
    )
    assert (harness.send().reason, len(get_warnings(harness))) == ("end_turn", 1)


def test_rerunning_tests_between_edits_is_not_a_loop(harness, server):
    for attempt in range(8):
        server.script(
            Say(calls=[make_write_call("c.txt", str(attempt))]), Say(calls=[make_command_call("echo passed")])
        )
    server.script(Say("Done."))
    assert (harness.send().reason, get_warnings(harness)) == ("end_turn", [])


@pytest.mark.parametrize(
    "call", [make_command_call("echo x >> log; wc -l log"), make_command_call("sleep 0.01; echo pending")]
)
def test_a_changing_result_or_a_poll_with_sleep_is_not_a_loop(harness, server, call):
    server.script(*[Say(calls=[call])] * 8, Say("Done."))
    assert (harness.send().reason, get_warnings(harness)) == ("end_turn", [])


@pytest.mark.parametrize("poll", [("read_output", {"job": 1}), ("list_jobs", {})])
def test_polling_is_a_loop_only_after_the_job_has_ended(harness, server, poll):
    start_job = "run_command", {"command": "sleep 600", "background": True}
    server.script(Say(calls=[start_job]), *[Say(calls=[poll])] * 15, Say(calls=[("stop_job", {"job": 1})]))
    server.default = Say(calls=[poll])
    assert (harness.send().reason, len(server.requests)) == ("stuck", 17 + 6)
