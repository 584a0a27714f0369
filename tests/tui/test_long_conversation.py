"""Layout counts per key, text delta and timer tick after 2,000 messages and 1,000 tool calls."""

import pytest

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_write_call
from tests.support.model_server import Say, Stall
from workbench.core import events
from workbench.core.messages import AssistantMessage, TextPart, ToolCall
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.tui.render.viewport import BlockViewport
from workbench.tui.state.transcript import TranscriptState


def generate_turn_events():
    metrics = RequestMetrics("p", "m", TokenUsage(100, output_tokens=10), 0.01)
    for number in range(1000):
        id = f"earlier{number}"
        reply = AssistantMessage((TextPart(f"Reply **{number}**."), ToolCall(id, "read_fragment", "{}")))
        yield from (events.TurnStarted(id, f"Prompt {number}"), events.RequestStarted(id, "p", "m"))
        yield from (
            events.RequestFinished(id, "end_turn", metrics, reply),
            events.CallProposed(id, "read_fragment", "a"),
        )
        yield from (events.CallFinished(id, "done", "1|a"), events.TurnFinished("end_turn"))


async def load_long_conversation(harness):
    for event in generate_turn_events():
        harness.view.event_queue.put(event)
    await harness.wait_for_text("Reply 999")
    await harness.pilot.pause()


@pytest.fixture
def layout_log(monkeypatch):
    """Return a list that records each block that a viewport lays out, including repeated layouts."""
    blocks, get_block_rows = [], BlockViewport.get_block_rows

    def record_layout(viewport, index):
        block = viewport.blocks[index]
        cached = viewport._cache.get(block)
        result = get_block_rows(viewport, index)
        blocks.extend([block] * (viewport._cache[block] is not cached))
        return result

    monkeypatch.setattr(BlockViewport, "get_block_rows", record_layout)
    return blocks


async def test_keypress_cost_is_bounded_while_a_long_reply_streams(project, layout_log, monkeypatch):
    applied, apply = [], TranscriptState.apply_event
    async with run_app(project) as harness:
        app, widget_count = harness.app, len(harness.app.screen.query("*"))
        await load_long_conversation(harness)
        assert len(layout_log) < 100
        app.active_view.event_queue.put(events.TurnStarted("t", "go"))
        app.active_view.event_queue.put(events.RequestStarted("r", "p", "m"))
        await harness.wait_for_text("❯ go")
        finished = set(app.active_view.transcript.blocks)
        monkeypatch.setattr(TranscriptState, "apply_event", lambda *arguments: applied.append(apply(*arguments)))
        typed = "typed while it comes"
        for key_index, key in enumerate(typed):
            layout_log.clear()
            for number in range(key_index * 500, key_index * 500 + 500):
                app.active_view.event_queue.put(events.TextDelta(f"w{number}" + ("\n\n" if number % 50 == 0 else " ")))
            await harness.press(key)
            await harness.wait_for_text(f"w{number}")
            streamed = set(app.active_view.transcript.blocks) - finished
            assert not finished.intersection(layout_log)
            assert 0 < sum(block in streamed for block in layout_log) <= 12  # the paragraphs that came with this key
        assert len(applied) == len(typed)
        assert (harness.draft, len(app.screen.query("*"))) == (typed, widget_count)


async def test_ticks_cause_no_layout_and_no_timer_runs_while_waiting_or_idle(project, server, layout_log):
    def get_active_timers():
        nodes = [
            harness.app,
            *harness.app.screen_stack,
            *(node for s in harness.app.screen_stack for node in s.query("*")),
        ]
        return [t for node in nodes for t in node._timers if t._task and not t._task.done() and t._active.is_set()]

    server.script(Stall(Say("Hm", [make_write_call("a", "b")])), Say("Done."))
    async with run_app(project, server) as harness:
        await load_long_conversation(harness)
        await harness.send("go")
        await harness.wait_for_text("○ write")
        await harness.wait_until(lambda: harness.view.transcript.timeline.reply_calls[0].arguments.endswith("}"))
        await harness.wait_for_text("+ b")
        await harness.pilot.pause()
        layouts = []
        harness.app.screen.screen_layout_refresh_signal.subscribe(harness.app, layouts.append, immediate=True)
        layout_log.clear()
        await harness.wait_until(lambda: len(layout_log) >= 4)
        assert not layouts
        assert {block.step.state for block in layout_log} == {"running"}
        server.release()
        await harness.wait_for_approval()
        await harness.wait_until(lambda: not get_active_timers())
        await harness.answer("y")
        await harness.wait_until_idle()
        await harness.wait_until(lambda: not get_active_timers())
