"""Regenerates screenshots/ by running the demo in the real app: `python -m tests.screenshots`."""

import asyncio
from pathlib import Path

from tests.support.app_harness import run_app
from workbench.demo.sample_project import DEMO_PROMPT, create_sample_project
from workbench.tui.themes import apply_theme

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "screenshots"


async def run_demo(root):
    async with run_app(root, size=(140, 40), is_demo=True) as harness:

        async def save_screenshot(name):
            await harness.pilot.pause(0.3)
            harness.app.save_screenshot(f"{name}.svg", str(OUTPUT_DIRECTORY))

        async def capture_tab(tab, expected_text):
            await harness.app.action_show_tab(tab)
            await harness.wait_for_text(expected_text)
            await save_screenshot(tab)

        await harness.send(DEMO_PROMPT)
        await harness.wait_for_approval()
        await save_screenshot("review")
        await harness.answer("y")
        await harness.answer("y")
        await harness.wait_until_idle()
        harness.view.work_tab.inspector.timeline.move_cursor_to(6)
        await save_screenshot("work")
        apply_theme(harness.app, "light")
        await save_screenshot("work-light")
        apply_theme(harness.app, "dark")
        await capture_tab("changes", "cart.py")
        await capture_tab("skills", "Reviewing code")
        await harness.app.action_show_tab("compare")
        await harness.wait_for_text("A scripted comparison")
        await harness.press("enter")
        while "n New" not in harness.get_screen_text():
            await harness.wait_until(lambda: harness.view.has_open_dialog or "n New" in harness.get_screen_text())
            if harness.view.has_open_dialog:  # without a sandbox, each check requests approval
                await harness.answer("y")
        await save_screenshot("compare")
        await capture_tab("dashboard", "Comparisons")
        await harness.app.action_show_tab("benchmark")
        for expected_text, key in [("Mine tasks", "m"), ("Continue", "enter"), ("24 runs", "r"), ("Estimated", "y")]:
            await harness.wait_for_text(expected_text)
            await harness.press(key)
        await harness.wait_for_text("Winner:")
        await save_screenshot("benchmark")
        await harness.app.view_stack.open_view(harness.view)
        await harness.press("enter")
        await harness.wait_for_text("I changed nothing")
        await harness.wait_until_idle()
        await harness.press("ctrl+s")
        await harness.wait_for_text("Open conversations")
        await save_screenshot("conversations")


if __name__ == "__main__":
    with create_sample_project() as root:
        asyncio.run(run_demo(root))
