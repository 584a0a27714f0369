import json

import pytest

from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Metered, Say, Status
from tests.support.session_harness import SessionHarness, write_files
from tests.support.usage import query_total_cost
from workbench.agent.system_prompt import SUMMARY_PROMPT
from workbench.core.approval import Decision
from workbench.core.events import CallFinished, Compacted, ConversationRewound, RequestFinished, TurnStarted
from workbench.session.internal_turns import compact_conversation
from workbench.skills.messages import find_loaded_skills

WINDOW = 10_000
PRICES = {"openai/mock": {"input": 1, "output": 1}}
TOO_LONG = Status(400, {"error": {"message": "prompt is too long"}})
PROSE = "I have weighed this with care. " * 20


class SmallModel:
    """A mock model that counts more tokens than the estimate does, and rejects requests larger than `window`."""

    def __init__(self, server, replies=(), window=WINDOW):
        self.replies, self.window = iter(replies), window
        self.refused, self.summaries = 0, []
        server.default = self

    def __call__(self, request):
        text = json.dumps(request)
        if (tokens := int(len(text) / 3.5)) > self.window:
            self.refused += 1
            return TOO_LONG
        if SUMMARY_PROMPT[:40] in text:
            self.summaries.append(text)
            return Metered(Say(f"NOTES-{len(self.summaries)}."), tokens)
        return Metered(next(self.replies, Say("Done.")), tokens)


def open_session(project, server, window=WINDOW, **flags):
    write_files(project, {"big.txt": "a line of no great interest\n" * 2000})
    return SessionHarness(project, server, providers={"openai": {"context_window": window}}, **flags)


def make_verbose_replies(reply_count):
    return [
        Say(PROSE, [("read_lines", {"path": "big.txt", "start": n + 1, "end": n + 20})]) for n in range(reply_count)
    ]


def list_summaries(harness):
    return [event for event in harness.filter_events(Compacted) if event.summary]


def make_skill_files(name):
    return {
        f".omd/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: x\n---\n{PROSE}{name.upper()}-RULE {PROSE}"
    }


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_three_hundred_calls_fit_a_small_window(project, server, wire):
    write_files(project, {"AGENTS.md": "HOUSE-RULE"})
    first = Say(calls=[("set_tasks", {"todo": ["THE-LAST-STEP"]}), make_write_call("first.txt", "x")])
    read_calls = [("read_lines", {"path": "big.txt", "start": n, "end": n + 15}) for n in range(1, 5)]
    steps = (Say(PROSE, [*read_calls, make_write_call(f"f{n}.txt", "x")], "hmm") for n in range(60))
    model = SmallModel(server, [first, *steps])
    with open_session(project, server, wire=wire) as harness:
        assert harness.send("THE-TASK").reason == "end_turn"
    assert (server.rejections, model.refused) == ([], 0)
    assert [event.is_error for event in harness.filter_events(CallFinished)] == [False] * 302
    assert 3 <= len(model.summaries) <= 20
    assert all(f"NOTES-{n}." in text for n, text in enumerate(model.summaries[1:], 1))
    for expected_text in ("THE-TASK", "THE-LAST-STEP", "HOUSE-RULE", "first.txt", *(f"f{n}.txt" for n in range(60))):
        assert expected_text in harness.last_request


def test_old_output_is_truncated_before_a_summary_is_requested(project, server):
    model = SmallModel(server, [Say(calls=[make_read_call("big.txt")])] * 6)
    with open_session(project, server) as harness:
        harness.send()
    assert harness.filter_events(Compacted)
    assert not model.summaries


@pytest.mark.parametrize("window", [WINDOW, None])
@pytest.mark.parametrize(
    "call", [("read_lines", {"path": "big.txt", "start": 1, "end": 2000}), make_write_call("a", PROSE * 200)]
)
def test_one_huge_exchange_does_not_end_the_conversation(project, server, window, call):
    SmallModel(server, [Say(calls=[call])])
    with open_session(project, server, window=window or 10**6) as harness:
        assert harness.send("THE-TASK").reason == "end_turn"
    assert "THE-TASK" in harness.last_request
    assert not server.rejections


def test_turn_continues_if_every_summary_request_overflows(project, server):
    model = SmallModel(server, make_verbose_replies(60), window=10**6)
    with open_session(project, server, 10**6) as harness:
        harness.send("THE-TASK")
        model.window = 5000
        server.default = lambda request: TOO_LONG if SUMMARY_PROMPT[:40] in str(request) else model(request)
        assert harness.send("THE-LATEST").reason == "end_turn"
    assert "THE-TASK" in harness.last_request
    assert "THE-LATEST" in harness.last_request
    assert not server.rejections
    with open_session(project, server, resume="latest") as resumed:
        assert resumed.filter_events(CallFinished) == harness.filter_events(CallFinished)


@pytest.mark.parametrize("lines", [1000, 2000])
def test_silently_truncated_prompt_is_reported_and_compacted(project, server, lines):
    def truncate_silently(request):
        tokens = len(json.dumps(request)) // 4
        return Metered(Say("Nonsense." if tokens > 4096 else "Sound."), min(tokens, 4096))

    write_files(project, {"big.txt": "a line of no great interest\n" * 2000})
    server.script(Metered(Say(calls=[("read_lines", {"path": "big.txt", "start": 1, "end": lines})]), 2000))
    server.default = truncate_silently
    with SessionHarness(project, server) as harness:
        assert harness.send("THE-TASK").reason == "end_turn"
    assert any("read 4,096 of about" in event.error for event in harness.filter_events(RequestFinished))
    assert harness.filter_events(Compacted) and "THE-TASK" in harness.last_request
    assert harness.session.conversation.history.messages[-1].text == "Sound."


def test_constant_token_count_with_a_growing_history_is_truncation(project, server):
    server.default = lambda request: Metered(Say("Hm."), min(len(json.dumps(request)) // 4, 4096))
    with SessionHarness(project, server) as harness:
        for _ in range(16):
            harness.send("word " * 200)
    full = [event for event in harness.filter_events(RequestFinished) if event.meter.usage.input_tokens == 4096]
    assert [event.stop for event in full].count("end_turn") <= 1  # the first may be a coincidence


def test_oversized_prompt_is_withdrawn_and_history_is_unchanged(project, server):
    SmallModel(server, make_verbose_replies(4))
    with open_session(project, server) as harness:
        harness.send()
        before = list(harness.session.conversation.history.messages)
        assert harness.send(PROSE * 200).withdrawn
        assert harness.session.conversation.history.messages == before


def test_resume_and_rewind_work_after_compaction(project, server):
    SmallModel(server, [*make_verbose_replies(2), Say("First."), *make_verbose_replies(40)])
    with open_session(project, server) as harness:
        harness.send("one")
        before = list(harness.session.conversation.history.messages)
        harness.send("two")
    assert list_summaries(harness)
    with open_session(project, server, resume="latest") as resumed:
        conversation = resumed.session.conversation
        assert conversation.history.messages == harness.session.conversation.history.messages
        conversation.add_event(ConversationRewound(resumed.filter_events(TurnStarted)[1].id))
        assert conversation.history.messages == before
        assert resumed.send("three").reason == "end_turn"


def test_compaction_preserves_only_active_skills_and_instructions(project, server):
    write_files(
        project,
        {
            "AGENTS.md": "OLD-RULE",
            **make_skill_files("typed"),
            **make_skill_files("fetched"),
            **make_skill_files("dropped"),
        },
    )
    loads = [("load_skill", {"name": name}) for name in ("dropped", "fetched")]
    SmallModel(server, [Say(calls=loads), Say("Ready."), *make_verbose_replies(50)])
    with open_session(project, server) as harness:
        harness.send("/typed")
        harness.session.skills.get_disabled_names = lambda: {"dropped"}
        write_files(project, {"AGENTS.md": "NEW-RULE"})
        harness.send()
    assert len(list_summaries(harness)) > 1
    rules = ("TYPED", "FETCHED", "NEW", "OLD", "DROPPED")
    assert [harness.last_request.count(f"{rule}-RULE") for rule in rules] == [1, 1, 1, 0, 0]
    assert set(find_loaded_skills(harness.session.conversation.history.messages)) == {"typed", "fetched"}


def test_skill_larger_than_the_window_is_unloaded(project, server):
    write_files(project, {path: text + PROSE * 60 for path, text in make_skill_files("vast").items()})
    SmallModel(server, [Say(calls=[("load_skill", {"name": "vast"})])])
    with open_session(project, server) as harness:
        assert harness.send().reason == "end_turn"
    assert "VAST-RULE" in harness.filter_events(CallFinished)[0].result
    assert not find_loaded_skills(harness.session.conversation.history.messages)


def test_compact_summarises_on_request_and_is_billed(project, server):
    model = SmallModel(server, [Say("Hello."), *make_verbose_replies(10)], window=10**6)
    with open_session(project, server, 10**6, prices=PRICES) as harness:
        session = harness.session
        harness.send()
        session.start_internal_turn("/compact", compact_conversation, "").result(30)
        assert "too short" in harness.notices
        harness.send()
        session.start_internal_turn("/compact", compact_conversation, "THE-FOCUS").result(30)
        assert ["THE-FOCUS" in text for text in model.summaries] == [True]
        assert query_total_cost(session.database) == pytest.approx(
            sum(event.meter.cost_usd for event in harness.filter_events(RequestFinished))
        )
        assert harness.send().reason == "end_turn"
    assert "NOTES-1" in harness.last_request
    assert "/compact" not in harness.last_request


def test_no_request_is_sent_after_a_summary_exhausts_the_budget(project, server):
    model = SmallModel(server, make_verbose_replies(60))

    def make_summaries_expensive(request):
        answer = model(request)
        return Metered(answer.say, output_tokens=10**7) if model.summaries else answer

    server.default = make_summaries_expensive
    with open_session(project, server, prices=PRICES, budget={"run_usd": 5}) as harness:
        harness.answer = lambda approval: Decision(approved=False)
        assert harness.send().reason == "budget"
    assert harness.filter_events(RequestFinished)[-1].purpose == "summary"
    assert list_summaries(harness)
