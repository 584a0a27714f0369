import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.loop_harness import make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Metered, Stall, Status
from workbench import (
    Agent,
    CallProposed,
    Cancelled,
    CancelToken,
    Client,
    ConfigError,
    Decision,
    RunError,
    Say,
    SkillRegistry,
    SkillRouter,
    TextDelta,
    ToolError,
    make_file_tools,
    messages_from,
    scripted_client,
    tools,
)


def add(a: int, b: int) -> int:
    return a + b


ADD_REPLY = Say(calls=[("add", {"a": 1, "b": 2})])


def list_tool_results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize("provider", ["openai", "claude"])
def test_returned_messages_are_valid_input_for_the_next_run(server, provider):
    server.script(Say(calls=ADD_REPLY.calls, reasoning="Sum."), Say("Three."), Say("Yes."))
    agent = Agent(Client(server.model(provider)), [add], system_prompt=["One.", "Two."])
    input_messages = [{"role": "system", "content": "Mine."}, {"role": "user", "content": "1+2"}]
    new = agent.run(messages=input_messages)
    assert ([message["role"] for message in new], list_tool_results(new), len(input_messages)) == (
        ["assistant", "tool", "assistant"],
        ["3"],
        2,
    )
    assert [
        message["content"] for message in agent.run([*input_messages, *new, {"role": "user", "content": "Sure?"}])
    ] == ["Yes."]
    assert r"One.\n\nTwo.\n\nMine." in str(server.requests[0])
    assert not server.rejections


def test_forced_tool_choice_applies_first_and_the_last_request_allows_no_tools(server):
    server.script(ADD_REPLY, ADD_REPLY, Say("Enough."))
    new = Agent(Client(server.model()), [add], tool_choice="required").run("go", attempts_limit=3)
    assert [request.get("tool_choice", "auto") for request in server.requests] == ["required", "auto", "none"]
    assert new[-1]["content"] == "Enough."


def test_run_error_includes_its_cause_and_partial_messages(server):
    server.script(ADD_REPLY, Status(401, {"error": {"message": "no"}}), Metered(Say("Cut"), hit_limit=True))
    agent = Agent(Client(server.model()), [add])
    with pytest.raises(RunError, match="refused the credentials") as caught:
        agent.run("go")
    assert (caught.value.__cause__.kind, list_tool_results(caught.value.messages)) == ("auth", ["3"])
    with pytest.raises(RunError, match="output limit"):
        agent.run("go")


@pytest.mark.parametrize(
    ("options", "prompt", "expected_error"),
    [
        ({}, " ", "nothing to answer"),
        ({}, [{"role": "bot"}], "Message 0"),
        ({"tools": [add, add]}, "go", "Two tools"),
        ({"tool_choice": "absent"}, "go", "tool_choice"),
    ],
)
def test_invalid_arguments_raise_a_descriptive_error(options, prompt, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        Agent(scripted_client([]), **options).run(prompt)


def test_stream_yields_the_same_messages_and_raises_on_failure():
    events = list(Agent(scripted_client([ADD_REPLY]), [add]).stream("go"))
    assert (list_tool_results(messages_from(events)), events[-1].reason) == (["3"], "error")


def test_closing_a_stream_disconnects_and_runs_no_further_call(server, project):
    server.script(Stall(Say("So far")), Say(calls=[make_write_call("a", "1")]))
    agent = Agent(Client(server.model()), make_file_tools(project))
    for kind in (TextDelta, CallProposed):
        for event in agent.stream("go"):
            if isinstance(event, kind):
                break
    assert server.hung_up.wait(60)
    assert not list(project.iterdir())


def test_cancel_token_cancels_an_async_tool_and_an_unstarted_run():
    token = CancelToken()

    async def block_forever():
        token.cancel()
        await asyncio.Future()

    agent = Agent(scripted_client([Say(calls=[("block_forever", {})])]), [block_forever])
    with pytest.raises(Cancelled):
        agent.run("go", cancel=token)
    assert list(agent.stream("go", cancel=token))[-1].reason == "cancelled"


async def test_async_tools_work_inside_a_running_event_loop():
    async def add(a: int, b: int):
        return await asyncio.sleep(0, a + b)

    assert list_tool_results(Agent(scripted_client([ADD_REPLY, Say("Ok.")]), [add]).run("go")) == ["3"]


def test_nested_agents_run_concurrently(project):
    barrier = threading.Barrier(20, timeout=60)

    def make_client(*calls):
        return scripted_client(lambda request: Say("Done.") if request.messages[1:] else Say(calls=calls))

    def run_inner_agent() -> str:
        barrier.wait()
        return messages_from(inner.stream("go"))[-1]["content"]

    inner = Agent(make_client(*[make_read_call(".")] * 4), make_file_tools(project))
    outer = Agent(make_client(("run_inner_agent", {})), [run_inner_agent])
    with ThreadPoolExecutor(20) as pool:
        assert list(map(list_tool_results, pool.map(outer.run, ["go"] * 20))) == [["Done."]] * 20


@pytest.mark.parametrize("approve", [None, lambda approval: True])
def test_approval_cannot_override_root_and_secret_restrictions(project, approve):
    (project.parent / "outside").write_text("private words")
    (project / ".env").write_text("private words")
    (project / "link").symlink_to(project.parent / "outside")
    calls = [
        make_read_call("../outside"),
        make_read_call("link"),
        make_read_call(".env"),
        make_write_call("../new", "x"),
        make_edit_call(".env", "private", "x"),
    ]
    calls += [
        make_write_call(".git/hooks/pre-commit", "x"),
        ("search_text", {"pattern": "private w"}),
        make_write_call("fine", "x"),
    ]
    new = Agent(scripted_client([Say(calls=calls), Say("Ok.")]), make_file_tools(project), approve=approve).run("go")
    assert sum(result.startswith("Refused") for result in list_tool_results(new)) == 6
    assert "private words" not in str(list_tool_results(new))
    assert (project / "fine").exists() and not (project.parent / "new").exists()


def test_approval_callback_receives_each_change_and_can_deny_it(project):
    approvals = []

    def deny_approval(approval):
        approvals.append(approval)
        return Decision(False, "Not today.")

    client = scripted_client(
        [Say(calls=[*ADD_REPLY.calls, make_write_call("a", "1"), make_read_call(".")]), Say("Ok.")]
    )
    new = Agent(client, [add, *make_file_tools(project)], approve=deny_approval).run("go")
    assert [approval.kind for approval in approvals] == ["invoke", "edit"]
    assert str(new).count("Not today.") == 2 and not list(project.iterdir())


@pytest.mark.parametrize(("approve", "error"), [(lambda _: "no", RunError), (lambda _: 1 / 0, ZeroDivisionError)])
def test_faulty_approval_callback_denies_the_action(project, approve, error):
    with pytest.raises(error):
        Agent(scripted_client([Say(calls=[make_write_call("a", "1")])]), make_file_tools(project), approve=approve).run(
            "go"
        )
    assert not list(project.iterdir())


def test_a_routed_skill_is_loaded_once_in_a_conversation(project):
    (project / "tea").mkdir()
    (project / "tea" / "SKILL.md").write_text("---\nname: tea\ndescription: Brew green tea.\n---\nSteep briefly.")
    client = scripted_client(lambda request: Say('["tea"]' if request.purpose == "router" else "Ok."))
    options = {
        "skills": SkillRegistry([project], include_builtin=False),
        "skill_router": SkillRouter(client, timeout_s=60),
    }
    messages = [{"role": "user", "content": "Brew green tea"}]
    assert "Steep" not in str(Agent(client, auto_skill_routing=False, **options).run(messages))
    messages += [*Agent(client, **options).run(messages), *messages]
    messages += Agent(client, **options).run(messages)
    assert str(messages).count("Steep briefly.") == 1


def test_log_is_truncated_and_contains_no_key(server, caplog):
    server.script(Say("test-key-123 " + "long " * 1000))
    with caplog.at_level(logging.DEBUG, "workbench"):
        Agent(Client(server.model())).run("x" * 295 + "test-key-123")
    assert "long long" in caplog.text and "test" + "-" not in caplog.text
    assert max(map(len, caplog.messages)) < 1000


def test_line_functions_preserve_line_endings_and_reject_secrets(project):
    (file := project / "a.txt").write_bytes(b"one\r\ntwo\r\n")
    tools.insert_lines(file, 2, "new")
    tools.delete_lines(str(file), 1, 1)
    assert file.read_bytes() == b"new\r\ntwo\r\n"
    with pytest.raises(ToolError, match="secrets"):
        tools.read_fragment(project / ".env")
