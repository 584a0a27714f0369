"""A harness that runs the real app in this process, against a mock model server.

async with run_app(project, server) as harness:
    await harness.send("fix it")
    await harness.wait_for_text("Apply this change?")
    await harness.answer("y")
    await harness.wait_until_idle()
"""

import asyncio
from contextlib import asynccontextmanager

from textual.geometry import Region

from tests.support.waiting import TIMEOUT_S, wait_until_async
from workbench.config.loader import load_settings
from workbench.session.session_options import SessionOptions
from workbench.tui.app import WorkbenchApp
from workbench.tui.screens.approval import ApprovalDialog


def make_unsandboxed_call(command):
    """Return a call that needs approval before it runs, whether or not the machine has a sandbox."""
    return "run_command", {"command": command, "access": "outside"}


def make_session_options(project, server=None, flags=None, **options):
    model = {"provider": "openai", "base_url": server.url, "model": "mock"} if server else {}
    return SessionOptions(project, load_settings(project, model | (flags or {})), **options)


@asynccontextmanager
async def run_app(project, server=None, size=(120, 32), flags=None, **options):
    app = WorkbenchApp(make_session_options(project, server, flags, **options))
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            await asyncio.wait_for(app.active_view.controller.wait_for_session(), TIMEOUT_S)
            yield AppHarness(pilot)
    finally:
        app.close()


class AppHarness:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.press = pilot.press

    @property
    def view(self):
        return self.app.active_view

    @property
    def draft(self):
        return self.view.work_tab.prompt.text

    def get_screen_text(self):
        """Return the rendered text of the topmost screen."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def get_widget_text(self, widget):
        return "\n".join(strip.text.rstrip() for strip in widget.render_lines(Region(0, 0, *widget.size))).rstrip()

    async def wait_until(self, condition):
        await wait_until_async(condition, describe_state=self.get_screen_text)

    async def wait_for_text(self, text):
        await self.wait_until(lambda: text in self.get_screen_text())

    async def send(self, text):
        """Insert `text` into the prompt input and press Enter."""
        self.view.work_tab.prompt.insert(text)
        await self.press("enter")

    async def wait_until_idle(self):
        await self.wait_until(lambda: not self.view.controller.is_busy)
        await self.pilot.pause()

    async def wait_for_approval(self):
        await self.wait_until(
            lambda: isinstance(self.app.screen, ApprovalDialog) and self.app.screen.view.rendered_rows
        )
        return self.app.screen

    async def answer(self, *keys):
        """Wait for the approval dialog, press `keys`, and wait until the dialog has closed."""
        dialog = await self.wait_for_approval()
        await self.press(*keys)
        await self.wait_until(lambda: dialog not in self.app.screen_stack)

    async def click(self, text):
        """Wait until `text` is on the screen, and click its first occurrence."""
        await self.wait_for_text(text)
        y, line = next((y, line) for y, line in enumerate(self.get_screen_text().split("\n")) if text in line)
        await self.pilot.click(offset=(line.index(text), y))
