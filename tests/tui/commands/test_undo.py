import subprocess

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say, Stall
from tests.support.undo_harness import require_observation
from workbench.tui.screens.confirm import ConfirmDialog

TEXT = "".join(f"line {number}\n" for number in range(1, 31))
FLAGS = {"mode": "edits", "permissions.allow": ["run_command"], "skills.router": False}


@pytest.fixture
def server(project):
    require_observation()
    (project / "a.txt").write_text(TEXT)
    with ModelServer() as server:
        yield server


def make_line_edit_call(old, new, path="a.txt"):
    return "edit_file", {"path": path, "old_text": f"{old}\n", "new_text": f"{new}\n"}


def make_shell_call(command):
    return "run_command", {"command": command}


async def run_turn(app_harness, server, prompt, *calls):
    server.script(*[Say(calls=calls)] * bool(calls), Say("Done."))
    app_harness.view.controller.send_prompt(prompt)
    await app_harness.wait_until_idle()


async def confirm_dialog(app_harness, key="y"):
    await app_harness.wait_until(
        lambda: isinstance(app_harness.app.screen, ConfirmDialog) and app_harness.app.screen.view.rendered_rows
    )
    dialog = app_harness.app.screen
    await app_harness.press(key)
    await app_harness.wait_until(lambda: dialog not in app_harness.app.screen_stack)


async def collect_user_messages(app_harness, server):
    """Run one more turn and return the paragraphs of the user messages sent before its prompt."""
    await run_turn(app_harness, server, "next")
    contents = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"]
    return "\n\n".join(contents).split("\n\n")[:-1]  # consecutive messages are sent as one


def edit_as_user(project, old, new):
    (project / "a.txt").write_text((project / "a.txt").read_text().replace(old, new))


@pytest.mark.parametrize("use_git", [False, True])
async def test_undo_reverts_edits_and_commands_and_keeps_later_edits(project, server, use_git):
    (project / "old.txt").write_text("old\n")
    if use_git:
        subprocess.run("git init -q && git add .", shell=True, cwd=project, check=True)
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(
            app_harness,
            server,
            "work",
            make_line_edit_call("line 2", "two"),
            make_shell_call("rm old.txt; echo new > new.txt"),
        )
        edit_as_user(project, "line 25", "mine")
        await app_harness.send("/undo")
        await app_harness.wait_for_text("3 files will change")
        assert (project / "new.txt").exists()
        await confirm_dialog(app_harness)
        await app_harness.wait_for_text("Restored 3 files: a.txt, new.txt, old.txt")
        assert (project / "a.txt").read_text() == TEXT.replace("line 25", "mine")
        assert sorted(path.name for path in project.glob("*.txt")) == ["a.txt", "old.txt"]
        assert '"a.txt"\n"new.txt"\n"old.txt"' in (await collect_user_messages(app_harness, server))[-1]

        await app_harness.send("/redo")
        await app_harness.click("y Redo")
        await app_harness.wait_for_text("Put back “work”")
        assert (project / "new.txt").read_text() == "new\n"
        assert "put back" in (await collect_user_messages(app_harness, server))[-1]


async def test_a_conflict_shows_both_sides_and_is_overwritten_only_on_request(project, server):
    (project / ".gitignore").write_text("*.log\n")
    (project / "run.log").write_text("log\n")
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(
            app_harness,
            server,
            "work",
            make_line_edit_call("line 2", "two"),
            make_shell_call("echo more >> run.log; touch new"),
        )
        edit_as_user(project, "two", "my two")
        await app_harness.send("/undo")
        for text in ("1 conflict", "− my two", "+ line 2", "Will change", "run.log"):
            await app_harness.wait_for_text(text)
        await confirm_dialog(app_harness)
        await app_harness.wait_for_text("Did not restore 1 file: a.txt (conflict")
        assert (project / "run.log").read_text() == "log\n"
        assert "my two" in (project / "a.txt").read_text()
        assert not (project / "new").exists()

        await app_harness.send("/rewind 1")
        await confirm_dialog(app_harness, "o")
        assert (project / "a.txt").read_text() == TEXT


async def test_changes_of_uncertain_authorship_are_listed_separately_and_reverted_on_request(
    project, server, monkeypatch
):
    monkeypatch.setattr("workbench.workspace.checkpoints.recorder.get_recorder", lambda: None)
    (project / ".gitignore").write_text("*.log\n")
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_turn(
            harness, server, "work", make_line_edit_call("line 2", "two"), make_shell_call("touch new run.log")
        )
        await harness.send("/undo")
        for text in ("1 of uncertain authorship", "Possibly yours", "Will not be restored", "uncertain changes too"):
            await harness.wait_for_text(text)
        await confirm_dialog(harness)
        assert ((project / "a.txt").read_text(), (project / "new").exists()) == (TEXT, True)
        await harness.send("/rewind 1")
        await confirm_dialog(harness, "o")
        assert not (project / "new").exists()


async def test_a_turn_that_is_all_conflicts_can_be_skipped_to_reach_the_one_before(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "first", make_shell_call("touch new"))
        await run_turn(app_harness, server, "second", make_line_edit_call("line 2", "two"))
        edit_as_user(project, "two", "my two")
        await app_harness.send("/undo")
        await confirm_dialog(app_harness, "s")
        await app_harness.send("/undo")
        await app_harness.wait_for_text("Undo “first”?")
        await confirm_dialog(app_harness)
        assert not (project / "new").exists()
        assert "my two" in (project / "a.txt").read_text()
        await app_harness.press("f3")
        await app_harness.wait_for_text("a.txt")
        await app_harness.press("v")
        await app_harness.wait_for_text("skipped")


async def test_undo_works_after_a_restart_and_can_be_declined(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "work", make_line_edit_call("line 2", "two"))
    async with run_app(project, server, flags=FLAGS, resume="latest") as app_harness:
        await app_harness.send("/undo")
        await confirm_dialog(app_harness, "escape")
        assert "two" in (project / "a.txt").read_text()
        await app_harness.send("/undo")
        await confirm_dialog(app_harness)
        assert (project / "a.txt").read_text() == TEXT
        await app_harness.send("/undo")
        await app_harness.wait_for_text("There are no changes to files to undo.")


@pytest.mark.parametrize(
    ("key", "reverts_files", "prompts", "draft", "notifies"),
    [
        ("y", True, ["one"], "two", False),
        ("c", False, ["one"], "two", True),
        ("f", True, ["one", "two", "3"], "", True),
    ],
)
async def test_rewind_reverts_files_conversation_or_both(project, server, key, reverts_files, prompts, draft, notifies):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        for number, prompt in enumerate(["one", "two", "3"], 1):
            await run_turn(app_harness, server, prompt, make_line_edit_call(f"line {number}", f"edit {number}"))
        await app_harness.send("/rewind 2")
        await confirm_dialog(app_harness, key)
        await app_harness.wait_until(lambda: app_harness.draft == draft)
        assert (project / "a.txt").read_text().count("edit") == (1 if reverts_files else 3)
    async with run_app(project, server, flags=FLAGS, resume="latest") as app_harness:
        messages = await collect_user_messages(app_harness, server)
        assert messages[: len(prompts)] == prompts
        assert ['"a.txt"' in message for message in messages[len(prompts) :]] == [True] * notifies


async def test_the_undo_message_is_still_sent_after_a_rewind(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "one", make_line_edit_call("line 1", "edit"))
        await run_turn(app_harness, server, "just talk")
        await app_harness.send("/undo")
        await confirm_dialog(app_harness)
        await app_harness.send("/rewind")
        await app_harness.wait_for_text("Rewind to before which turn?")
        await app_harness.press("enter")
        await confirm_dialog(app_harness)
        first, undo_message = await collect_user_messages(app_harness, server)
        assert first == "one"
        assert '"a.txt"' in undo_message


async def test_the_timeline_rewinds_to_its_cursor_with_turns_that_were_rewound_before(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "just talk")
        await run_turn(app_harness, server, "work", make_line_edit_call("line 1", "edit"))
        await app_harness.send("/rewind 2")
        await confirm_dialog(app_harness, "c")
        await app_harness.wait_until(lambda: app_harness.draft == "work")
        await app_harness.click("❯ 1 just talk")
        await app_harness.press("down", "r")
        await app_harness.wait_for_text("Rewind to before turn 1?")
        await confirm_dialog(app_harness)
        assert (project / "a.txt").read_text() == TEXT
        assert await collect_user_messages(app_harness, server) == []


async def test_nothing_is_undone_during_a_turn_or_for_an_invalid_turn_number(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "work", make_line_edit_call("line 1", "edit"))
        await app_harness.send("/rewind 7")
        await app_harness.wait_for_text("from 1 to 1")
        server.script(Stall(Say("Thinking")))
        await app_harness.send("more")
        for count, command in enumerate(["/undo", "/redo", "/rewind 1"], 1):
            await app_harness.send(command)
            await app_harness.wait_until(
                lambda count=count: app_harness.get_screen_text().count("Wait for the run to end") == count
            )


async def test_redo_restores_a_conflict_that_was_overwritten(project, server):
    async with run_app(project, server, flags=FLAGS) as app_harness:
        await run_turn(app_harness, server, "work", make_line_edit_call("line 2", "two"))
        edit_as_user(project, "two", "my two")
        await app_harness.send("/undo")
        await confirm_dialog(app_harness, "o")
        assert (project / "a.txt").read_text() == TEXT
        await app_harness.send("/redo")
        await confirm_dialog(app_harness)
        assert "my two" in (project / "a.txt").read_text()
