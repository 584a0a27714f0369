"""A leak test of the UI: `python -m tests.benchmarks.soak_screen [MINUTES]`. Linux only."""

import asyncio
import sys
import time

from tests.benchmarks.soak import REPORT_COUNT, compute_sleep_s, measure_resources, open_environment
from tests.support.app_harness import run_app
from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call
from tests.support.model_server import Say
from workbench.tui.tabs.compare.tab import CompareTab

ANSWER = "## Done\n\nIt is `x = 1` now.\n\n```python\nx = 1\n```\n\n" * 20
DIALOG_COMMANDS = (
    "help",
    "status",
    "tools",
    "permissions",
    "jobs",
    "mcp",
    "load",
    "theme",
    "palette",
    "history",
    "config",
)


class SoakWorkloads:
    """The UI workloads. Each public method is one workload."""

    def __init__(self, harness, server):
        self._harness, self._server = harness, server
        server.default = Say(ANSWER)

    async def review_edit(self):
        self._server.script(
            Say(calls=[make_read_call("long.txt"), make_edit_call("a.py", "x = 0", "x = 1")]),
            Say(calls=[make_command_call("date >t")]),
        )
        await self._harness.send("fix @a.py please")
        await self._harness.answer("y")
        await self._harness.answer("y")
        await self._harness.wait_until_idle()

    async def switch_tabs(self):
        for key in ("f3", "f4", "f5", "f2"):
            await self._harness.press(key, "down")

    async def open_dialogs(self):
        for name in DIALOG_COMMANDS:
            await self._open_and_close_dialog(name, "escape")

    async def complete_and_resize(self):
        await self._harness.press(*"@lo")
        await self._harness.wait_for_text("Accept")
        await self._harness.press("escape", "ctrl+c")
        for size in ((80, 24), (160, 48)):
            await self._harness.pilot.resize_terminal(*size)

    async def undo_turn(self):
        await self._open_and_close_dialog("undo", "y")

    async def run_comparison(self):
        harness = self._harness
        await harness.press("f6")
        await harness.wait_for_text("Start from")
        tab = harness.view.query_one(CompareTab)
        tab.form.specs = ["openai/one", "openai/two"]
        tab.prompt.focus()
        await harness.press(*"go", "enter")
        await harness.wait_until(
            lambda: (
                tab.comparison_view
                and tab.comparison_view.results_table.has_focus
                and not tab.comparison_view.comparison.is_active
            )
        )
        await harness.press("n")
        await harness.wait_for_text("Discard this comparison?")
        await harness.press("y")
        await harness.wait_for_text("Start from")
        await harness.press("f2")

    async def start_conversation(self):
        self._harness.app.action_command("clear")
        await self._harness.wait_for_text("This is a new conversation")
        self._server.requests.clear()

    async def _open_and_close_dialog(self, command, key):
        app = self._harness.app
        app.action_command(command)
        await self._harness.wait_until(lambda: app.active_view.has_open_dialog)
        await self._harness.pilot.pause()
        await self._harness.press(key)
        await self._harness.wait_until(lambda: not app.active_view.has_open_dialog)


async def run_soak_test(project, server, seconds):
    async with run_app(project, server) as harness:
        workloads = SoakWorkloads(harness, server)
        steps = [getattr(workloads, name) for name in vars(SoakWorkloads) if not name.startswith("_")]
        start, round_count, report_count = time.monotonic(), 0, 0
        while report_count <= REPORT_COUNT:
            for step in steps:
                await step()
                await asyncio.sleep(compute_sleep_s(start))
            round_count += 1
            if (elapsed := time.monotonic() - start) >= report_count * seconds / REPORT_COUNT:
                report_count += 1
                print(f"{elapsed:5.0f} s, {round_count:4} rounds: {measure_resources()}", flush=True)


def main(minutes=10):
    with open_environment() as (project, server):
        asyncio.run(run_soak_test(project, server, float(minutes) * 60))


if __name__ == "__main__":
    main(*sys.argv[1:])
