import pytest
from textual import events

from tests.support.app_harness import make_unsandboxed_call, run_app
from tests.support.loop_harness import make_edit_call, make_write_call
from tests.support.model_server import Say, Stall
from workbench.config.project_state import list_rules
from workbench.tui import approval_queue
from workbench.tui.screens import key_guard
from workbench.tui.screens.approval import ApprovalDialog

NUMBERED_LINES = "".join(f"line {number}\n" for number in range(1, 41))
THREE_HUNKS = Say(calls=[make_edit_call("f.txt", f"line {number}\n", f"LINE {number}\n") for number in (5, 20, 35)])


@pytest.fixture(autouse=True)
def numbered_file(project, server):
    (project / "f.txt").write_text(NUMBERED_LINES)
    server.default = Say("Turn over.")


@pytest.fixture
def long_delays(monkeypatch):
    """Set every key guard delay to 1,000 s, so that none expires between keys on a slow machine."""
    for module, name in [
        (key_guard, "KEY_BUFFER_DELAY_S"),
        (key_guard, "REACTION_DELAY_S"),
        (key_guard, "TYPING_PAUSE_S"),
    ]:
        monkeypatch.setattr(module, name, 1000)
    monkeypatch.setattr(approval_queue, "TYPING_PAUSE_S", 1000)


def read_changed_lines(project):
    return [line for line in (project / "f.txt").read_text().splitlines() if not line.startswith("line")]


async def test_a_hunk_can_be_dropped_and_another_amended(project, server):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        await harness.press("j", "space", "j", "e")
        await harness.wait_for_text("Edit this hunk of f.txt")
        await harness.press("end", *" mine", "ctrl+s")
        await harness.wait_for_text("+ LINE 35 mine")
        assert "Apply 2 of 3" in harness.get_screen_text()
        await harness.answer("y")
        await harness.wait_until_idle()
    assert read_changed_lines(project) == ["LINE 5", "LINE 35 mine"]


@pytest.mark.parametrize(("keys", "expected_icons"), [(["space"], "⊘✓"), (["j", "j", "space"], "✓⊘")])
async def test_an_edit_whose_hunk_was_deselected_shows_as_denied(project, server, keys, expected_icons):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.answer(*keys, "y")
        await harness.wait_until_idle()
        rows = harness.get_widget_text(harness.view.work_tab.conversation).split("\n")
        assert "".join(row[0] for row in rows if "edit f.txt" in row) == expected_icons


async def test_a_review_works_by_mouse(project, server):
    server.script(Say(calls=[*THREE_HUNKS.calls, make_write_call("g.txt", "g"), make_write_call("empty.txt", "")]))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.click("[x] hunk 1 of 3")
        await harness.click("[x] g.txt")
        await harness.click("Apply 3 of 5")
        await harness.wait_for_text("Turn over.")
    assert read_changed_lines(project) == ["LINE 20", "LINE 35"]
    assert sorted(path.name for path in project.iterdir()) == ["empty.txt", "f.txt"]


async def test_every_hunk_of_a_large_review_is_reachable(project, server):
    server.script(Say(calls=[make_write_call(f"file{number}.py", f"x = {number}\n" * 30) for number in range(200)]))
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.send("go")
        await harness.wait_for_text("200 files")
        await harness.press("end")
        await harness.wait_for_text("[x] file199.py")
        await harness.press("x", "K", "x")
        await harness.answer("y")
        await harness.wait_until_idle()
    assert {path.name for path in project.glob("*.py")} == {f"file{number}.py" for number in range(198)}


@pytest.mark.parametrize(
    ("keys", "expected_result"), [(["n"], "Denied"), (["escape"], "Denied"), (["f"], "The user says: not so")]
)
async def test_the_turn_continues_after_a_denial(project, server, keys, expected_result):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        await harness.press(*keys)
        if keys == ["f"]:
            await harness.wait_for_text("do instead")
            await harness.press(*"not so", "enter")
        await harness.wait_for_text("Turn over.")
        assert "denied" in harness.get_screen_text()
    assert expected_result in server.requests[1]["messages"][-1]["content"]
    assert not read_changed_lines(project)


@pytest.mark.parametrize(("key", "saved"), [("enter", []), ("ctrl+s", ["run_command(touch *)"])])
async def test_always_allow_shows_an_editable_rule(project, server, key, saved):
    server.script(*(Say(calls=[make_unsandboxed_call(f"touch {name}")]) for name in "ab"))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        await harness.press("a")
        await harness.wait_for_text("run_command(touch")
        await harness.press("end", "ctrl+u", *"run_command(touch *", key)
        await harness.wait_for_text("closing bracket")
        await harness.press(")", key)
        await harness.wait_for_text("Turn over.")
    assert (project / "b").exists()
    assert list_rules(project) == saved


async def test_approval_dialog_is_deferred_while_typing(project, server, long_delays):
    server.script(Stall(THREE_HUNKS))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.press("y")
        server.release()
        await harness.wait_for_text("approval waiting")
        await harness.press(*"es a 1")
        assert harness.draft == "yes a 1"
        assert not isinstance(harness.app.screen, ApprovalDialog)


@pytest.mark.parametrize("typed", ["yes a 1", "and no", "just fine", "hey"])
async def test_keys_typed_into_a_newly_opened_dialog_are_forwarded_to_the_draft(project, server, long_delays, typed):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        dialog = await harness.wait_for_approval()
        await harness.press(*typed)
        assert harness.draft == typed
        await harness.press("enter")
        await harness.wait_until(lambda: harness.view.work_tab.prompt_queue.prompts == [typed])
        assert harness.app.screen is dialog
    assert not read_changed_lines(project)


async def test_enter_and_a_paste_do_not_answer_an_approval(project, server):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        dialog = await harness.wait_for_approval()
        await harness.press("enter")
        harness.app.post_message(events.Paste("y\ry"))
        await harness.wait_until(lambda: harness.draft == "y\ny")
        assert harness.app.screen is dialog


async def test_a_repeating_key_answers_only_one_approval(project, server, monkeypatch):
    server.script(Say(calls=[make_unsandboxed_call("touch a"), make_unsandboxed_call("touch b")]))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        monkeypatch.setattr(key_guard, "REACTION_DELAY_S", 1000)
        await harness.answer("y")
        second = await harness.wait_for_approval()
        for _ in range(5):
            harness.app.post_message(events.Key("y", "y"))
        await harness.wait_until(lambda: second._guard._buffered_keys)
        await harness.wait_until(lambda: not second._guard._buffered_keys)
        assert (harness.app.screen, harness.draft) == (second, "")
        await harness.answer("escape")
        await harness.wait_until_idle()
    assert (project / "a").exists()
    assert not (project / "b").exists()


async def test_long_command_is_fully_displayed_including_control_characters(project, server):
    command = "".join(f"touch f{number}\n" for number in range(200)) + "echo '\r\x1b[8m\u202e' last"
    server.script(Say(calls=[make_unsandboxed_call(command)]))
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        await harness.press("end")
        await harness.wait_for_text("echo '␍␛[8m‹U+202E›' last")
        assert "y Run  n Deny" in harness.get_screen_text()


async def test_ctrl_c_closes_the_dialog_and_cancels_the_run(project, server):
    server.script(THREE_HUNKS)
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_approval()
        await harness.press("ctrl+c")
        await harness.wait_for_text("Cancelled.")
        assert len(harness.app.screen_stack) == 1
    assert not read_changed_lines(project)
