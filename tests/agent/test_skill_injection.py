"""Tests skills in complete turns, against a mock model server."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from tests.skills.support import write_skill
from tests.support.app_harness import make_session_options
from tests.support.model_server import ModelServer, Say, Stall, Status
from workbench.config.project_state import load_skill_use_counts
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished, ContextAdded, Notice, RequestFinished, RequestStarted
from workbench.session.session import Session
from workbench.session.skills import create_skill_registry, require_skills, set_skill_state
from workbench.skills.skill import SkillState

BODY = "Paint the stripes"
ROUTER_REPLY = Say('{"skills": ["zebra"], "reason": "stripes"}')
ROUTER_FLAGS = {"skills.router_model": "mock"}
FIND_FILES_REPLY = Say(calls=[("find_files", {"pattern": "*"})])


@pytest.fixture
def server():
    with ModelServer() as running:
        running.default = Say("Done.")
        yield running


@pytest.fixture(autouse=True)
def zebra(home):
    return write_skill(home / "omd/skills", "zebra", "Draws zebras.", body=f"{BODY} $ARGUMENTS.")


@pytest.fixture
def run_turns(project, server, monkeypatch):
    """Return a function that runs prompts in a new session and returns its events, with a fixed router timeout."""

    def run_prompts(
        *prompts,
        flags=None,
        router_timeout_s=60,
        after_call=lambda session: None,
        on_event=lambda event: None,
        **options,
    ):
        def handle_event(event):
            events.append(event)
            on_event(event)
            if isinstance(event, CallFinished):
                after_call(session)

        events = []
        monkeypatch.setattr("workbench.session.session.ROUTER_TIMEOUT_S", router_timeout_s)
        with closing(
            Session(make_session_options(project, server, flags, is_interactive=False, **options), handle_event)
        ) as session:
            for prompt in prompts:
                assert session.start_turn(prompt).result(30).reason == "end_turn", events[-1]
        return events

    return run_prompts


def filter_events(kind, events):
    return [event for event in events if isinstance(event, kind)]


def count_skill_bodies(request):
    return json.dumps(request["messages"]).count(BODY)


def run_headless(project, server, *arguments):
    command = [sys.executable, "-m", "workbench", "--provider", "openai", "--base-url", server.url, "--model", "mock"]
    return subprocess.run([*command, "-p", *arguments], cwd=project, input="", capture_output=True, text=True)


def test_default_router_sends_no_request_and_acts_before_the_first_one(server, run_turns):
    run_turns("a zebra please", "this test is flaky", "the other test is flaky too")
    assert [count_skill_bodies(request) for request in server.requests] == [1, 1, 1]
    assert [str(request["messages"]).count("- debugger: ") for request in server.requests] == [0, 1, 1]


def test_no_skill_is_suggested_without_the_tool_that_loads_it(server, run_turns):
    run_turns("this test is flaky", flags={"tools": ["read_fragment"]})
    assert "debugger" not in str(server.requests)


def test_routed_skill_is_loaded_once_and_counted(project, server, run_turns):
    server.script(ROUTER_REPLY)
    events = run_turns("a zebra please", "another zebra", flags=ROUTER_FLAGS)
    assert [count_skill_bodies(request) for request in server.requests] == [0, 1, 1]
    assert filter_events(RequestFinished, events)[0].message.text == "zebra: stripes"
    assert load_skill_use_counts(project) == {"zebra": 1}


def test_invoking_a_pinned_skill_passes_its_arguments(project, server, run_turns):
    set_skill_state(create_skill_registry(project), project, "zebra", SkillState.PINNED)
    run_turns("/zebra in blue")
    run_turns("hello")
    assert [count_skill_bodies(request) for request in server.requests] == [1, 1]
    assert f"{BODY} in blue." in str(server.requests[0])


def test_repeated_loads_in_one_reply_add_the_skill_once(project, server, run_turns):
    server.script(Say(calls=[("load_skill", {"name": name}) for name in ("zebra", "Zebra", "ZEBRA")]))
    run_turns("hello")
    assert (count_skill_bodies(server.requests[-1]), load_skill_use_counts(project)) == (1, {"zebra": 1})


def test_disabling_a_skill_applies_to_the_next_request_of_the_turn(project, server, run_turns):
    def disable_skill(session):
        set_skill_state(session.skills, project, "zebra", SkillState.OFF)

    server.script(FIND_FILES_REPLY, FIND_FILES_REPLY)
    events = run_turns("hello", "again", skills=("zebra",), after_call=disable_skill)
    reasons = [event.reason for event in filter_events(ContextAdded, events) if event.label == "Skill zebra"]
    assert reasons == ["requested", "turned off"]
    assert "Stop following" in server.requests[1]["messages"][-1]["content"]


def test_an_edited_skill_replaces_the_one_in_the_conversation(zebra, server, run_turns):
    run_turns("/zebra")
    write_skill(zebra.parent, "zebra", body="Spots now.")
    run_turns("hello", "again", resume="latest")
    sent = json.dumps(server.requests[-1]["messages"])
    assert sent.index(BODY) < sent.index("The user edited zebra") < sent.index("Spots now.")
    assert sent.count("Spots now.") == 1


def test_unresponsive_router_request_finishes_before_the_first_agent_request(server, run_turns):
    server.default = lambda request: Say("Done.") if "tools" in request else Stall()
    events = run_turns("a zebra please", flags=ROUTER_FLAGS, router_timeout_s=0.2)
    purposes = [event.purpose for event in filter_events((RequestStarted, RequestFinished), events)]
    assert purposes in (["router", "router", "agent", "agent"], ["agent", "agent"])  # it may time out before it starts
    assert count_skill_bodies(server.requests[-1]) == 0


def test_router_uses_its_own_model_and_drops_a_rejected_effort(server, run_turns):
    server.script(Status(400, {"error": {"message": "Unsupported: reasoning_effort"}}), ROUTER_REPLY)
    events = run_turns("a zebra please", flags={"skills.router_model": "gpt-5-mini"})
    first, second, main = server.requests
    assert (first["model"], first["reasoning_effort"], first["max_completion_tokens"]) == ("gpt-5-mini", "low", 1000)
    assert "reasoning_effort" not in second
    assert (main["model"], count_skill_bodies(main), filter_events(Notice, events)) == ("mock", 1, [])


def test_invalid_router_model_emits_one_notice(server, run_turns):
    events = run_turns("a zebra please", "a zebra!", flags={"skills.router_model": "claude/small"})
    [notice] = filter_events(Notice, events)
    assert "skills.router_model" in notice.text
    assert [request["model"] for request in server.requests] == ["mock", "mock"]


def test_bundled_files_need_no_approval_but_secrets_do_and_scripts_are_confined(zebra, home, server, run_turns):
    for file in (zebra / "notes.md", zebra / ".env", home / "private.txt"):
        file.write_text("text")
    (zebra / "link.md").symlink_to(home / "private.txt")
    (zebra / "go.sh").write_text(f"touch {zebra}/ran")
    reads = [("read_fragment", {"path": str(zebra / name)}) for name in ("notes.md", ".env", "link.md")]
    server.script(Say(calls=[*reads, ("run_command", {"command": f"sh {zebra}/go.sh"})]))
    *read_results, script_result = filter_events(CallFinished, run_turns("/zebra"))
    assert sorted(event.state for event in read_results) == ["denied", "denied", "done"]
    assert script_result.is_error
    assert not (zebra / "ran").exists()
    assert "1|text" in next(one for one in server.requests[-1]["messages"] if one["role"] == "tool")["content"]


def test_requested_skill_must_exist_and_overrides_the_off_state(project):
    registry = create_skill_registry(project)
    registry.set_states({"zebra": "off"})
    require_skills(registry, ["Zebra"])
    assert registry.get_state("zebra") is SkillState.AUTO
    with pytest.raises(ConfigError, match="Nearest: zebra"):
        require_skills(registry, ["zebr"])


def test_headless_skill_flags_apply_to_a_continued_conversation(project, server):
    for flags in (["--no-skill-router"], ["-c", "--skill", "zebra"], ["-c", "--skill", "zebra"]):
        assert run_headless(project, server, "a zebra please", *flags).stdout.strip() == "Done."
    assert [count_skill_bodies(request) for request in server.requests] == [0, 1, 1]


@pytest.mark.parametrize("answer", ["I would rather not say.", '{"skills": ["../unheard-of"]}'])
def test_turn_continues_if_the_router_selects_no_existing_skill(server, run_turns, answer):
    server.script(Say(answer))
    events = run_turns("a zebra please", flags=ROUTER_FLAGS)
    assert [count_skill_bodies(request) for request in server.requests] == [0, 0]
    assert (filter_events(RequestFinished, events)[-1].message.text, events[-1].reason) == ("Done.", "end_turn")
