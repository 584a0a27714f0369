"""Snapshots of the Work tab and its dialogs, rendered from fixed events."""

from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from workbench.config.loader import Settings
from workbench.core import events
from workbench.core.approval import Approval, PolicyDecision
from workbench.core.diffs import FileDiff
from workbench.core.messages import AssistantMessage, ReasoningPart, TextPart, ToolCall
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.session.session_options import SessionOptions
from workbench.storage.usage import UsageTotals
from workbench.tui.app import WorkbenchApp
from workbench.tui.session_controller import SessionController
from workbench.tui.session_view import SessionView
from workbench.tui.status_metrics import StatusMetrics
from workbench.workspace.diff import diff_file

BEFORE = b"RATE = 0.2\n\n\n" + b"# ...\n" * 8 + b"def total(cart):\n    return tax(cart.sum) - cart.coupon\n"
AFTER = BEFORE.replace(b"0.2", b"0.20").replace(b"tax(cart.sum) - cart.coupon", b"tax(cart.sum - cart.coupon)")
DIFFS = (diff_file("cart.py", BEFORE, AFTER), diff_file("docs/日本語.md", None, b"# Coupons\n"))
COMMAND = "git status && pytest -q"
ANSWER = "## Fixed\n\nThe coupon comes off **before** tax:\n\n```python\nreturn tax(cart.sum - cart.coupon)\n```"
APPROVALS = {
    "edit": Approval(
        "a", "edit", ("edit",), verdict=PolicyDecision("ask", "Edits need approval.", rules=("r",)), diffs=DIFFS
    ),
    "host": Approval(
        "c", "host", ("run",), "example.com:443", PolicyDecision("ask", "`pytest` connects to it.", rules=("r",))
    ),
    "trial": Approval(
        "d",
        "edit",
        ("run",),
        COMMAND,
        diffs=(
            diff_file("logo.png", b"\0\1", None),
            FileDiff("node_modules/", "added", note="installed dependencies, 2,400 files added"),
        ),
    ),
    "command": Approval(
        "b", "command", ("run",), COMMAND, PolicyDecision("ask", "`pytest` is not read-only.", ((14, 23),))
    ),
}
STATUS_METRICS = StatusMetrics(
    UsageTotals(4, 4, 0, 0.0524, input_tokens=96_000, output_tokens=1200), (), 24_300, 200_000, "main"
)
SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])


def make_reply_events(name, *parts):
    metrics = RequestMetrics(
        "claude", "sonnet", TokenUsage(24_000, 20_000, 0, 300), 0.0131, 0, False, 1.2, 0.4, 200_000
    )
    message = AssistantMessage(parts)
    return [events.RequestStarted(name, "claude", "sonnet"), events.RequestFinished(name, "end_turn", metrics, message)]


def make_approval_events(approvals):
    pairs = ((events.ApprovalRequested(approval), events.ApprovalDecided(approval.id, True)) for approval in approvals)
    return [event for pair in pairs for event in pair]


def make_call_events(id, name, summary, state, result, *, approval=None, running_approvals=(), diffs=()):
    approval_events = make_approval_events([approval] if approval else [])
    later_events = make_approval_events(running_approvals)
    finished = events.CallFinished(id, state, result, diffs)
    return [
        events.CallProposed(id, name, summary),
        *approval_events,
        events.CallStarted(id, sandboxed=True, trial=True),
        *later_events,
        finished,
    ]


EVENTS = [
    events.TurnStarted("turn", "The cart total is wrong with coupons"),
    *make_reply_events(
        "1", ReasoningPart("The order matters."), TextPart("I'll look."), ToolCall("read", "read_fragment", "{}")
    ),
    *make_call_events("read", "read_fragment", "cart.py:1-200", "done", "1|RATE = 0.2"),
    *make_reply_events("2", TextPart("The coupon is taken after tax."), ToolCall("edit", "edit_file", "{}")),
    *make_call_events(
        "edit", "edit_file", "cart.py", "applied", "Replaced.", approval=APPROVALS["edit"], diffs=DIFFS[:1]
    ),
    *make_reply_events("3", ToolCall("run", "run_command", "{}")),
    *make_call_events(
        "run",
        "run_command",
        COMMAND,
        "done",
        "...\n3 passed in 0.02s",
        approval=APPROVALS["command"],
        running_approvals=[APPROVALS["host"], APPROVALS["trial"]],
    ),
    *make_reply_events("4", TextPart(ANSWER)),
    events.TurnFinished("end_turn"),
]


@pytest.fixture
def compare_snapshot(snap_compare, monkeypatch):
    async def skip_session(_):
        """Open no session, so that snapshots contain no machine-specific data."""

    monkeypatch.setattr(SessionView, "open_session", skip_session)
    monkeypatch.setattr(SessionController, "wait_for_session", skip_session)

    def render_and_compare(size, until=None, row=None, theme="dark"):
        app = WorkbenchApp(SessionOptions(Path("/shop"), Settings(provider="claude", theme=theme)))

        async def replay_events(pilot):
            app.active_view.metrics_cache = SimpleNamespace(get_metrics=lambda: STATUS_METRICS)
            app.active_view.controller.is_busy = until is not None
            for at, event in zip(count(0, 0.6), EVENTS):
                app.active_view.event_queue.put(replace(event, at=at))
                if until and getattr(event, "approval", None) is until:
                    break
            app.active_view.event_queue.flush()
            if row is not None:
                await app.action_show_tab("timeline" if size[0] < 100 else "work")
                await pilot.pause()
                app.active_view.work_tab.inspector.timeline.move_cursor_to(row)
            await pilot.pause()

        return snap_compare(app, terminal_size=size, run_before=replay_events)

    return render_and_compare


@SIZES
@pytest.mark.parametrize("theme", ["dark", "light"])
def test_conversation(compare_snapshot, size, theme):
    assert compare_snapshot(size, theme=theme)


@SIZES
@pytest.mark.parametrize("row", [1, 4, 6], ids=["model", "diff", "output"])
def test_timeline_and_preview(compare_snapshot, size, row):
    assert compare_snapshot(size, row=row)


@SIZES
@pytest.mark.parametrize("kind", APPROVALS)
def test_approval(compare_snapshot, size, kind):
    assert compare_snapshot(size, until=APPROVALS[kind])
