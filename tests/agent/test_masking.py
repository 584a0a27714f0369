"""Masking old tool output, recalling it, cache lifetimes and price tiers."""

import json
import time

import pytest
from msgspec.structs import replace

from tests.support.loop_harness import LoopHarness, make_read_call, make_write_call
from tests.support.model_server import Metered, Say
from tests.support.session_harness import SessionHarness, write_files
from workbench.agent.history import MessageHistory
from workbench.agent.masking import RECENT_REPLY_COUNT
from workbench.core.events import CallFinished, Compacted, OutputMasked, RequestFinished
from workbench.core.messages import ReasoningPart
from workbench.providers.client import Client

CLAUDE, GPT = "claude-sonnet-5-6", "gpt-6.2-sol"


def script_reads(project, server, numbers):
    files = {f"file_{n}.txt": "".join(f"text {n}.{line} {'x' * 60}\n" for line in range(100)) for n in numbers}
    write_files(project, files)
    server.script(*(Say(calls=[make_read_call(name)], reasoning=f"about {name}") for name in files), Say("Done."))


def open_harness(project, server, provider="claude", name=CLAUDE, **fields):
    harness = LoopHarness(project, server, system_prompt="Be brief.", flags={"mode": "edits"})
    harness.client.close()
    harness.client = harness.loop.client = Client(server.model(provider, name, **fields))
    return harness


def simulate_pause(harness, minutes):
    """Rebuild the history from its events, moved `minutes` into the past."""
    events, harness.history = harness.history.events, MessageHistory()
    for event in events:
        harness.history.apply_event(replace(event, at=event.at - 60 * minutes))


def list_ttls(request):
    blocks = [*request["system"], *(block for turn in request["messages"] for block in turn["content"])]
    return [block["cache_control"].get("ttl", "5m") for block in blocks if "cache_control" in block]


def test_warm_cache_is_masked_in_one_batch_and_output_is_recalled(project, server):
    with open_harness(project, server) as harness:
        script_reads(project, server, range(45))
        assert harness.send().reason == "end_turn"
        [masking] = harness.filter_events(OutputMasked)
        assert len(masking.call_ids) > RECENT_REPLY_COUNT
        assert "recall_output" not in json.dumps(server.requests[0])
        last_request = json.dumps(server.requests[-1])
        assert "text 0.50" not in last_request
        assert "text 44.50" in last_request
        assert list_ttls(server.requests[-1]) == ["5m"] * 4
        assert server.requests[-1]["tools"] == server.requests[0]["tools"]
        assert [text in last_request for text in ("about file_0.", "about file_1.", "about file_44")] == [1, 0, 1]

        first_result = harness.filter_events(CallFinished)[0]
        rewrite = Say(calls=[make_write_call("file_0.txt", "new\n")])
        recalls = [("recall_output", {"id": call_id}) for call_id in ("unknown", first_result.call_id)]
        server.script(rewrite, Say(calls=recalls), rewrite, Say("Done."))
        harness.send()
        assert harness.states[-4:] == ["failed", "failed", "done", "applied"]
        assert harness.results[-2].result == first_result.result


@pytest.mark.parametrize(("pause_min", "masked_count"), [(2, 0), (6, 5)])
def test_expired_cache_is_masked_at_once(project, server, pause_min, masked_count):
    with open_harness(project, server) as harness:
        script_reads(project, server, range(14))
        harness.send()
        simulate_pause(harness, pause_min)
        server.script(Say("Done."))
        harness.send()
        assert len(harness.history.masked_results) == masked_count


def test_gpt_keeps_its_reasoning_and_marks_the_boundary(project, server):
    with open_harness(project, server, "openai", GPT, wire="responses") as harness:
        script_reads(project, server, range(14))
        server.steps[-1] = Metered(Say("Done."), input_tokens=30_000)
        harness.send()
        simulate_pause(harness, 40)
        server.script(Say("Done."))
        harness.send()
        replies = [message for message in harness.history.messages if getattr(message, "calls", None)]
        assert all(any(isinstance(part, ReasoningPart) for part in reply.parts) for reply in replies)
        [boundary] = [item for item in server.requests[-1]["input"] if "prompt_cache_breakpoint" in str(item)]
        assert boundary["call_id"] == replies[4].calls[0].id
        assert server.requests[-1]["prompt_cache_options"] == {"ttl": "12h"}


def test_model_without_a_price_is_never_masked(project, server):
    with open_harness(project, server, "openai", "mock") as harness:
        script_reads(project, server, range(14))
        harness.send()
        assert not harness.history.masked_results


def test_masking_keeps_instructions_and_survives_a_resume(project, server):
    write_files(project, {"sub/AGENTS.md": "Use tabs here.", "sub/a.txt": "nested line\n" * 100})
    flags = {"model": "mock", "prices": {"openai/mock": {"input": 1, "output": 1}}}
    with SessionHarness(project, server, **flags) as harness:
        tasks = ("set_tasks", {"todo": ["Paint the fence"]})
        server.script(Say(calls=[("Skill", {"skill": "debugger"}), tasks, make_read_call("sub/a.txt")]))
        script_reads(project, server, range(14))
        harness.send()
        assert "nested line" not in harness.last_request
        for text in ("Use tabs here.", "Paint the fence", '<skill name=\\"debugger\\">'):
            assert text in harness.last_request
        conversation_id, messages = harness.session.conversation.id, harness.session.conversation.history.messages
    with SessionHarness(project, server, resume=conversation_id, **flags) as harness:
        history = harness.session.conversation.history
        assert history.messages == messages
        call_id = harness.filter_events(OutputMasked)[0].call_ids[-1]
        assert "nested line" in harness.run_tool_calls([("recall_output", {"id": call_id})])[0]


@pytest.mark.parametrize(
    ("pause_min", "written_tokens", "expected_ttls"),
    [(2, 1000, ["5m"] * 3), (90, 1000, ["5m"] * 3), (9, 1000, ["1h"] * 3), (9, 90_000, ["1h", "5m", "5m"])],
)
def test_long_lifetime_is_used_only_where_observed_pauses_pay_for_it(
    project, server, pause_min, written_tokens, expected_ttls
):
    with open_harness(project, server) as harness:
        server.script(Metered(Say("Done."), input_tokens=20_000), Say("Done."))
        harness.send()
        events = harness.history.events
        [index] = [index for index, event in enumerate(events) if isinstance(event, RequestFinished)]
        usage = replace(events[index].meter.usage, cache_write_tokens=written_tokens)
        events[index] = replace(events[index], meter=replace(events[index].meter, usage=usage), at=time.time())
        simulate_pause(harness, pause_min)
        harness.send()
        assert list_ttls(server.requests[-1]) == expected_ttls


@pytest.mark.parametrize(("name", "is_compacted"), [(GPT, True), (CLAUDE, False)])
def test_history_is_compacted_before_a_higher_price_tier(project, server, name, is_compacted):
    provider = "claude" if name == CLAUDE else "openai"
    with open_harness(project, server, provider, name, wire="messages" if name == CLAUDE else "responses") as harness:
        script_reads(project, server, range(6))
        server.steps[-1] = Metered(Say("Done."), input_tokens=260_000)
        server.default = Say("Done.")
        harness.send()
        harness.send()
        assert bool(harness.filter_events(Compacted)) == is_compacted
