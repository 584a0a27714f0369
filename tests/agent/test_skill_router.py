import threading

import pytest

from tests.skills.support import write_skill
from tests.support.model_server import Say, Stall, Status
from workbench.agent.skill_router import RoutingResult, SkillRouter
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError
from workbench.core.events import RequestFinished, RequestStarted
from workbench.providers.client import Client
from workbench.providers.scripted import scripted_client
from workbench.skills.registry import SkillRegistry

REQUEST = "review this, debug the crash and commit"


@pytest.fixture
def client(server):
    with Client(server.model()) as opened:
        opened.preload_dependencies()
        yield opened


def route_request(client, text=REQUEST, skills=None, **options):
    events = []
    router = SkillRouter(client, **{"timeout_s": 60} | options)
    return router.route(text, skills or SkillRegistry(), events.append, CancelToken()), events


def test_no_request_is_sent_if_no_skill_matches(server, client):
    routing, events = route_request(client, "what does this function return?")
    assert (routing.names, routing.candidate_names, events, server.requests) == ((), (), [], [])


def test_routing_emits_one_billed_request(server, client):
    server.script(Say('{"skills": ["debugger"], "reason": "a crash"}', reasoning="Hmm."))
    routing, (started, finished) = route_request(client)
    assert (routing.names, routing.reason) == (("debugger",), "a crash")
    assert set(routing.candidate_names) == {"code-reviewer", "commit-writer", "debugger"}
    assert (started.id, started.purpose, finished.purpose) == (finished.id, "router", "router")
    assert finished.message.text == "debugger: a crash"
    assert finished.meter.usage.input_tokens > 0
    assert "tools" not in server.requests[0]


def test_request_size_is_bounded_for_many_skills_and_a_long_prompt(server, client, tmp_path):
    for number in range(500):
        write_skill(tmp_path, f"s{number}", "Kubernetes pods. " * 100)
    server.script(Say("[]"))
    route_request(client, "kubernetes " * 100_000, SkillRegistry([tmp_path]))
    assert len(str(server.requests[0]["messages"])) < 8000


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ('Sure {ok}:\n```json\n{"skills": ["Code_Reviewer"]}\n```', ("code-reviewer",)),
        ('["debugger", "debugger", "commit-writer", "code-reviewer"]', ("debugger", "commit-writer")),
        ('{"skills": ["../x", 3, null, "test-writer", "debugger"], "reason": "\\ud800"}', ("debugger",)),
        ('{"skills": "debugger"}', ("debugger",)),
        ("`debugger`, commit-writer", ("debugger", "commit-writer")),
        ('{"skills": [], "reason": "not [\\"debugger\\"]"}', ()),
        ("I do not think that debugger applies.", ()),
        ('{"a":' * 2000, ()),
        ("", ()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_candidate_names_are_parsed_from_the_reply(answer, names):
    routing, events = route_request(scripted_client([Say(answer)]), max_skills=2)
    assert routing.names == names
    assert events[-1].message.text.encode()


@pytest.mark.parametrize("code", [400, 429, 529])
def test_failed_request_is_not_retried_and_selects_no_skill(server, client, code):
    server.script(Status(code, headers={"Retry-After": "0"}), Say('["debugger"]'))
    routing, events = route_request(client)
    assert (routing.names, len(server.requests)) == ((), 1)
    assert routing.reason.startswith("The router failed")
    assert [type(event) for event in events] == [RequestStarted, RequestFinished]


def test_slow_request_is_cancelled_after_the_timeout(server, client):
    server.script(Stall(Say('["debugger"]'), pings=True))
    routing, events = route_request(client, timeout_s=1)
    assert (routing.names, routing.reason) == ((), "The router gave no answer in 1 s.")
    assert events[-1].stop == "cancelled"
    assert not server.stalled.is_set() or server.hung_up.wait(30)


def test_client_that_ignores_cancellation_is_abandoned():
    release = threading.Event()

    class UncancellableClient:
        def send_request(self, request, emit, cancel):
            emit(RequestStarted("1", "provider", "model", request.purpose))
            release.wait()

    routing, events = route_request(UncancellableClient(), timeout_s=0.5)
    release.set()
    assert routing.names == ()
    assert [(type(event), event.id) for event in events] == [(RequestStarted, "1"), (RequestFinished, "1")]


def test_client_creation_failure_does_not_raise():
    class UnconfiguredClient:
        def send_request(self, request, emit, cancel):
            raise ConfigError("No key.")

    routing, events = route_request(UnconfiguredClient(), "debug it")
    assert (routing, events) == (RoutingResult((), "The router failed: No key.", ("debugger",)), [])


def test_cancellation_finishes_the_request_and_raises(server, client):
    server.script(Stall())
    events, cancel = [], CancelToken()
    threading.Thread(target=lambda: server.stalled.wait(30) and cancel.cancel()).start()
    with pytest.raises(Cancelled):
        SkillRouter(client, timeout_s=60).route(REQUEST, SkillRegistry(), events.append, cancel)
    assert [type(event) for event in events] == [RequestStarted, RequestFinished]
    assert server.hung_up.wait(30)
