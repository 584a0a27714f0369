import pytest

from tests.support.model_server import Say, Status
from tests.support.session_harness import SessionHarness


@pytest.mark.parametrize(("settings", "attempt_count"), [({}, 16), ({"max_attempts": 2}, 2)])
def test_interactive_session_retries_an_outage_up_to_max_attempts(project, server, settings, attempt_count):
    server.default = Status(503, headers={"Retry-After": "0"})
    with SessionHarness(project, server, **settings) as harness:
        assert (harness.send().reason, len(server.requests)) == ("error", attempt_count)


def test_request_over_the_token_rate_is_compacted(project, server):
    message = "Request too large for model `mock` on tokens per minute (TPM): Limit 6000, Requested 9000"
    (project / "a.txt").write_text("some words on a line\n" * 1000)
    server.script(
        Say(calls=[("read_fragment", {"path": "a.txt"})]),
        Status(413, {"error": {"message": message, "code": "rate_limit_exceeded"}}),
    )
    server.default = Say("Done.")
    with SessionHarness(project, server) as harness:
        assert harness.send().reason == "end_turn"
    assert len(str(server.requests[-1])) < len(str(server.requests[1]))
