"""Checks the private Textual APIs that the app depends on. test_terminal.py runs the real driver."""

import gc
import inspect
import re
import weakref

from textual.drivers._writer_thread import WriterThread
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen

from tests.support.app_harness import run_app
from tests.support.model_server import Say
from workbench.core.redaction import format_placeholder, register_credential
from workbench.tui.internals.app import RedactingApp


def test_a_crash_report_shows_neither_local_variables_nor_keys(capsys):
    class CrashingApp(RedactingApp):
        def on_ready(self):
            local_value = "private-" + "draft"
            raise RuntimeError(f"refused {key}" if local_value else "")

    key = "fake-456" + "-key"
    register_credential(key)
    app = CrashingApp()
    app.run(headless=True)
    report = "".join(capsys.readouterr())
    assert app.return_code == 1
    assert f"RuntimeError: refused {format_placeholder(key)}" in report
    assert "private-draft" not in report


def test_textual_reads_input_through_the_overridden_method():
    assert "self.run_input_thread()" in inspect.getsource(LinuxDriver)


def test_textual_writes_through_the_wrapped_stream():
    assert "WriterThread(self._file)" in inspect.getsource(LinuxDriver)
    assert set(re.findall(r"self\._file\.(\w+)", inspect.getsource(WriterThread.run))) == {"write", "flush"}


async def test_closed_dialog_is_garbage_collected(project, server, monkeypatch):
    monkeypatch.setattr(gc, "freeze", lambda: None)  # on a busy machine, start-up ends after the dialog has opened
    async with run_app(project, server) as harness:
        await harness.send("/status")
        await harness.wait_until(lambda: harness.view.has_open_dialog and harness.app.screen.view.rendered_rows)
        view = weakref.ref(harness.app.screen.view)
        await harness.press("escape")
        await harness.wait_until(lambda: not harness.view.has_open_dialog)
        await harness.wait_until(lambda: gc.collect() >= 0 and view() is None)


async def test_a_closed_view_is_garbage_collected_with_all_its_tabs(project, server, monkeypatch):
    monkeypatch.setattr(gc, "freeze", lambda: None)
    async with run_app(project, server) as harness:
        server.default = Say("Hello.")
        views = []
        for _ in range(3):
            await harness.send("go")
            await harness.wait_until_idle()
            await harness.press("f3", "f4", "f5", "f6", "f2")
            views.append(weakref.ref(harness.view))
            await harness.send("/clear")
            await harness.wait_for_text("This is a new conversation")
        # The shared MCP extension refers to the first view, and a Textual cache to the latest closed one.
        await harness.wait_until(lambda: gc.collect() >= 0 and views[1]() is None)


def test_textual_requests_frames_through_the_replaced_timer():
    assert set(re.findall(r"self\._update_timer\.(\w+)", inspect.getsource(Screen))) == {"pause", "resume"}


async def test_a_focus_change_restyles_the_panes(project, server):
    async with run_app(project, server) as harness:
        screen, work_tab = harness.app.screen, harness.view.work_tab
        assert "self._update_focus_styles(focused, blurred)" in inspect.getsource(Screen.set_focus)
        focused_border = work_tab.prompt.parent.styles.border_top
        screen.set_focus(work_tab.conversation)
        assert work_tab.conversation.parent.styles.border_top == focused_border
        assert work_tab.prompt.parent.styles.border_top != focused_border
