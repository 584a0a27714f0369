"""Random keys, clicks, pastes and resizes while an unreliable model streams.

Set OMD_TEST_WALK="SEEDS STEPS" for a longer run.
"""

import asyncio
import os
import random

import pytest
from textual import events

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Disconnect, Say, Stall, Status
from workbench.providers import retry_policy
from workbench.tui import approval_queue
from workbench.tui.commands.registry import COMMANDS
from workbench.tui.screens import key_guard
from workbench.tui.tabs.compare.tab import CompareTab
from workbench.tui.widgets.prompt_input import PromptInput

SEEDS, STEPS = map(int, os.environ.get("OMD_TEST_WALK", "2 250").split())
COMPARISON_INTERVAL, NEW_CONVERSATION_INTERVAL = 125, 50  # steps
NAMED_KEYS = "enter enter enter escape escape tab shift+tab up down left right pageup pagedown home end space backspace"
KEYS = [
    *NAMED_KEYS.split(),
    *"yyyynjkefaxrcuodvtsb/@123",
    *(f"f{number}" for number in range(1, 10)),
    "ctrl+c",
    "ctrl+s",
    "ctrl+n",
    "ctrl+n",
]
# These commands would contact a real provider or quit the app.
EXCLUDED_COMMANDS = {"quit", "setup", "health"}
COMMAND_NAMES = [command.name for command in COMMANDS if command.name not in EXCLUDED_COMMANDS]
WORDS = ["", "", "1", "go", "a.py", "@a.py", "[/x]", "\x1b[2J", "日本語", "status", "x" * 300]
SIZES = [(160, 48), (160, 48), (80, 24), (80, 24), (100, 30), (40, 12), (7, 3), (1, 1)]
TEXT = "# Title\n\n[/x] \x1b[2J 日本語\n\n```python\nx = 1\n```\n\n|a|b|\n|-|-|\n|1|2|\n\n- one\n  - two"


def make_unreliable_model(rng):
    def select_reply(request):
        calls = [
            make_read_call("a.py"),
            make_write_call(rng.choice(["a.py", "b/c.txt"]), "".join(f"x = {rng.randrange(3)}\n" for _ in range(30))),
            make_edit_call("a.py", "x = 1\nx = 2", "y = 3"),
            make_command_call(rng.choice(["ls", "echo hi > made.txt", "false"])),
            ("set_tasks", {"doing": ["one"], "todo": ["two"]}),
            ("ask_user", {"question": "Which?", "options": ["this", "that"]}),
            ("delegate", {"task": "look"}),
            ("nonsense", "{"),
        ]
        tool_reply = Say(TEXT, rng.sample(calls, rng.randint(1, 3)), reasoning="Hm.")
        steps = (
            [tool_reply] * 5
            + [Say(TEXT)] * 4
            + [Disconnect(tool_reply), Status(500), Status(401), Say(), Stall(tool_reply)]
        )
        return rng.choice(steps)

    return select_reply


async def send_random_input(harness, rng):
    app, random_value = harness.app, rng.random()
    if random_value < 0.55:
        key = rng.choice(KEYS)
        app.post_message(events.Key(key, key if len(key) == 1 else " " if key == "space" else None))
    elif random_value < 0.75:
        x, y = rng.randrange(app.size.width), rng.randrange(app.size.height)
        end = (x, y) if rng.random() < 0.7 else (rng.randrange(app.size.width), rng.randrange(app.size.height))
        gesture = [(events.MouseDown, x, y), (events.MouseMove, *end), (events.MouseUp, *end)]
        for kind, *position in rng.choice([gesture, gesture, [(events.MouseScrollUp, x, y)]]):
            app.post_message(kind(None, *position, 0, 0, 1, False, False, False))
    elif random_value < 0.94:
        text = f"/{rng.choice(COMMAND_NAMES)} {rng.choice(WORDS)}" if random_value < 0.85 else f"go {rng.choice(WORDS)}"
        if len(app.screen_stack) == 1:
            prompt = (
                app.active_view.query_one("CompareTab PromptInput")
                if app.active_view.active_tab == "compare"
                else app.active_view.work_tab.prompt
            )
            prompt.load_text(text)
            prompt.process_key(events.Key("enter", None))
    elif random_value < 0.97:
        app.post_message(events.Paste(rng.choice([*WORDS, TEXT * 30])))
    else:
        await harness.pilot.resize_terminal(*rng.choice(SIZES))
    await asyncio.sleep(0.015)


async def start_comparison(harness):
    """Fill in the comparison's form and submit it, which random input would rarely do."""
    view = harness.view
    if view.has_open_dialog:
        return
    await view.show_tab("compare")
    tab = view.query_one(CompareTab)
    form = tab.form
    await harness.wait_until(lambda: form.current_block or not form.size.area)
    form.specs, form.check_command, form.from_conversation = ["openai/mock", "openai/other"], "test -f made.txt", False
    tab.prompt.post_message(PromptInput.Submitted(tab.prompt, "go"))


def cancel_all_runs(app):
    """Cancel every turn and comparison of `app`, and return whether none was running."""
    for view in app.views:
        view.controller.cancel_turn()
        if view.is_comparing:
            view.comparison.cancel()
    return not any(view.controller.is_running or view.is_comparing for view in app.views)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_random_input_causes_no_crash_or_hang(project, server, monkeypatch, caplog, seed):
    for module, name in [
        (key_guard, "KEY_BUFFER_DELAY_S"),
        (key_guard, "TYPING_PAUSE_S"),
        (approval_queue, "TYPING_PAUSE_S"),
    ]:
        monkeypatch.setattr(module, name, 0.01)
    monkeypatch.setattr(retry_policy, "INITIAL_RETRY_DELAY_S", 0.01)
    monkeypatch.setenv("EDITOR", "true")
    caplog.set_level("DEBUG", "workbench")
    monkeypatch.chdir(project)
    (project / "a.py").write_text("x = 1\nx = 2\n")
    rng, server.default = random.Random(seed), make_unreliable_model(random.Random(seed))
    async with run_app(project, server) as harness:
        await harness.app.action_show_tab("compare")
        form, displayed_numbers = harness.app.query_one(CompareTab).form, set()
        await harness.wait_until(lambda: form.current_block)
        for step in range(STEPS):
            if step % COMPARISON_INTERVAL == 0:
                await start_comparison(harness)
            elif step % NEW_CONVERSATION_INTERVAL == 0 and not harness.view.has_open_dialog:
                harness.app.action_command("new")
            elif step == STEPS // 4:
                await harness.app.view_stack.open_view(harness.view)  # even under a dialog
            displayed_numbers.add(harness.view.number)
            await send_random_input(harness, rng)
            assert harness.app.return_code is None
        server.default = Say("Calm.")
        await harness.wait_until(lambda: cancel_all_runs(harness.app))
    assert len(displayed_numbers) > 1
    assert "Internal error" not in caplog.text, caplog.text
    assert not server.rejections
    assert any(request["model"] == "other" for request in server.requests)
