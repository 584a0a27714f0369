"""Partial frames add up to the full frame, and render only what has changed."""

import pyte
import pytest
from markdown_it import MarkdownIt
from textual._styles_cache import StylesCache
from textual._text_area_theme import TextAreaTheme

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from workbench.core import events
from workbench.tui.internals.rendering import set_border_title
from workbench.tui.render import syntax_highlighting, table
from workbench.tui.render.markdown_stream import MarkdownStream
from workbench.tui.state.steps import CallStep
from workbench.tui.tabs.work.step_details import build_step_details
from workbench.tui.themes import apply_theme

SIZE = (120, 32)


class EmulatedTerminal:
    def __init__(self, console):
        self.console = console
        self.screen = pyte.Screen(*SIZE)
        self.screen.set_mode(pyte.modes.LNM)
        self.screen.reset_mode(pyte.modes.DECAWM)

    def draw_frame(self, update):
        if update:
            pyte.Stream(self.screen).feed(update.render_segments(self.console))

    def get_cells(self):
        return [[self.screen.buffer[y][x] for x in range(SIZE[0])] for y in range(SIZE[1])]


def draw_full_frame(app):
    terminal = EmulatedTerminal(app.console)
    terminal.draw_frame(app.screen._compositor.render_full_update())
    return terminal


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the arguments of each call of the function `name` of `owner`."""
    calls, function = [], getattr(owner, name)

    def record_call(*arguments, **options):
        calls.append(arguments)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, record_call)
    return calls


async def test_partial_frames_add_up_to_the_full_frame(project, server, monkeypatch):
    (project / "a.py").write_text("value = 1\n")
    reply = "日本語の文 **bold** text.\n\n```py\nx = 1\n```\n\n" * 12 + "The end."
    server.script(Say("Reading.", [("read_fragment", {"path": "a.py"})]), Say(reply))
    async with run_app(project, server, size=SIZE) as harness:
        app = harness.app
        await harness.pilot.pause()
        terminal = draw_full_frame(app)
        monkeypatch.setattr(app, "_display", lambda screen, update: terminal.draw_frame(update))

        async def assert_terminal_is_current():
            await harness.pilot.pause()
            await harness.wait_until(lambda: terminal.get_cells() == draw_full_frame(app).get_cells())

        app.notify("A toast covers a part of the preview.", timeout=600)
        await harness.send("go")
        await harness.wait_for_text("The end.")
        await harness.wait_until_idle()
        await assert_terminal_is_current()
        await harness.press("/", "s", "pageup")
        await harness.wait_for_text("/status")
        await assert_terminal_is_current()


async def test_a_delta_a_title_and_a_key_render_no_unchanged_border(project, monkeypatch):
    async with run_app(project, size=SIZE) as harness:
        view, work_tab = harness.view, harness.view.work_tab
        for event in (events.TurnStarted("t", "go"), events.RequestStarted("r", "p", "m")):
            view.event_queue.put(event)
        await harness.wait_for_text("❯ go")
        await harness.press("a")
        renders = record_calls(monkeypatch, StylesCache, "render_widget")
        theme_resolutions = record_calls(monkeypatch, TextAreaTheme, "apply_css")

        view.event_queue.put(events.TextDelta("streamed"))
        view.event_queue.flush()
        set_border_title(work_tab.inspector.preview_frame, "A title")
        await harness.press("b")
        await harness.pilot.pause()

        assert {(widget, crop.height) for _, widget, crop in renders} == {
            (work_tab.prompt, 1),
            (work_tab.inspector.preview_frame, 1),
        }
        assert not theme_resolutions
        apply_theme(harness.app, "light")
        await harness.wait_until(lambda: theme_resolutions)


@pytest.mark.parametrize(
    ("head", "line_format", "owner", "function_name"),
    [
        ("", "- listed **{}**\n", MarkdownIt, "parseInline"),
        ("| heading |\n|-|\n", "| {} |\n", table, "wrap_spans"),
        ("```python\n", "streamed = {}\n", syntax_highlighting, "highlight_lines"),
    ],
)
def test_a_streamed_line_is_processed_once(head, line_format, owner, function_name, monkeypatch):
    calls = record_calls(monkeypatch, owner, function_name)
    stream = MarkdownStream()
    stream.append_text(head)
    for number in range(50):
        stream.append_text(line_format.format(number))
        stream.blocks[-1].render_rows(80)
    assert 50 <= len(calls) <= 52


def test_a_line_of_a_streamed_argument_is_lexed_once(monkeypatch):
    calls = record_calls(monkeypatch, syntax_highlighting, "highlight_lines")
    step = CallStep(name="write_file", arguments='{"path": "a.py", "content": "')
    for number in range(60):
        step.add_arguments(rf"argument = {number}\n")
        build_step_details(step)[-1].render_rows(80)
    assert sum(len(lines) for lines, _ in calls) == 60
