import pytest

from tests.support.app_harness import run_app
from tests.support.conversations import make_edit_events, make_turn_events, save_conversation
from tests.support.model_server import Say
from tests.support.usage import query_total_cost
from workbench.session.session_options import RESUME_PICKER

FLAGS = {"mode": "edits", "skills.router": False}


async def run_turn(harness, server, prompt, *calls):
    server.script(*[Say(calls=calls)] * bool(calls), Say(f"Answered {prompt}."))
    await harness.send(prompt)
    await harness.wait_for_text(f"Answered {prompt}.")
    await harness.wait_until_idle()


def get_prompts(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"]


async def test_a_named_conversation_can_be_cleared_and_loaded_again(project, server):
    async with run_app(project, server, flags=FLAGS) as harness:
        await harness.send("/save My work")
        await harness.wait_for_text("is now “My work”")
        await run_turn(harness, server, "one")
        harness.app.action_command("clear")
        await harness.wait_until(
            lambda: harness.view.controller.is_busy or "Answered one" not in harness.get_screen_text()
        )
        await run_turn(harness, server, "two")
        assert (get_prompts(server), "Answered one" in harness.get_screen_text()) == (["two"], False)

        for _ in range(2):  # the second time it is already open, and must not become a copy
            await harness.send("/load my work")
            await harness.wait_for_text("Answered one")
        await run_turn(harness, server, "three")
        assert (get_prompts(server), len(harness.view.controller.session.conversations.list_records())) == (
            ["one", "three"],
            2,
        )


async def test_the_picker_searches_previews_and_opens(project, store, tmp_path):
    save_conversation(store, tmp_path, make_turn_events("cart work", "The coupon came after tax.", *make_edit_events()))
    save_conversation(store, project, make_turn_events("other work", "Nothing much."))
    async with run_app(project, resume=RESUME_PICKER) as harness:
        await harness.wait_for_text("Nothing much.")
        await harness.press(*"coup")
        await harness.wait_for_text("Nothing in this directory matches.")
        await harness.press("tab")
        await harness.wait_for_text("The coupon came after tax.")
        await harness.pilot.resize_terminal(1, 1)
        await harness.pilot.resize_terminal(160, 48)
        await harness.click("$0.500")
        await harness.wait_for_text("This conversation began in")
        await harness.wait_for_text("return 2")


async def test_picker_renames_and_deletes_conversations_including_the_current(project, store, database):
    save_conversation(store, project, make_turn_events("older"))
    id = save_conversation(store, project, make_turn_events("newer"))
    async with run_app(project, size=(80, 24), resume=id) as harness:
        await harness.send("/list")
        await harness.wait_for_text("● newer")
        await harness.press("down", "ctrl+e")
        await harness.wait_for_text("Name the conversation")
        await harness.press(*"kept", "enter")
        await harness.wait_for_text("  kept  ")
        await harness.press("up", "ctrl+x")
        await harness.wait_for_text("Delete “newer”?")
        await harness.press("y")
        await harness.wait_until(
            lambda: "kept" in harness.get_screen_text() and "newer" not in harness.get_screen_text()
        )
        assert harness.view.controller.session.conversation.id != id
    assert ([saved.title for saved in store.list_records()], query_total_cost(database)) == (["kept"], 0.5)


async def test_history_scrolls_to_the_chosen_turn(project, store):
    id = save_conversation(
        store, project, *(make_turn_events(f"prompt-{number}", f"answer-{number}.") for number in range(1, 41))
    )
    async with run_app(project, resume=id) as harness:
        await harness.wait_for_text("answer-40.")
        await harness.send("/history")
        await harness.wait_for_text("Go to which turn?")
        await harness.press(*"t-7", "enter")
        await harness.wait_for_text("answer-7.")
        assert harness.get_widget_text(harness.view.work_tab.conversation).split()[:2] == ["❯", "prompt-7"]


async def test_a_fork_continues_from_its_turn_and_preserves_the_original(project, server, store, database):
    id = save_conversation(store, project, make_turn_events("one"), make_turn_events("two"))
    before = store.load_events(id)
    async with run_app(project, server, flags=FLAGS, resume=id) as harness:
        await harness.wait_for_text("two")
        await harness.send("/fork 1")
        await harness.wait_for_text("This is a copy, up to turn 1.")
        await run_turn(harness, server, "other")
    assert (get_prompts(server), store.load_events(id), query_total_cost(database)) == (["one", "other"], before, 0.5)


@pytest.mark.parametrize(("key", "file_exists"), [("y", False), ("k", True)])
async def test_an_edited_prompt_runs_again(project, server, key, file_exists):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_turn(harness, server, "one", ("write_file", {"path": "a.txt", "content": "a"}))
        await run_turn(harness, server, "two")
        server.script(Say("Again."))
        await harness.send("/edit 1")
        await harness.wait_for_text("Change turn 1")
        await harness.press("s", "ctrl+s")
        await harness.wait_for_text("replaces 2 turns")
        await harness.press(key)
        await harness.wait_for_text("Again.")
    assert (get_prompts(server), (project / "a.txt").exists()) == (["ones"], file_exists)


async def test_a_cancelled_edit_keeps_the_turns_and_the_edited_prompt(project, store):
    async with run_app(project, resume=save_conversation(store, project, make_turn_events("one"))) as harness:
        await harness.wait_for_text("Done.")
        await harness.send("/edit 1")
        await harness.wait_for_text("Change turn 1")
        await harness.press("s", "ctrl+s")
        await harness.wait_for_text("replaces 1 turn")
        await harness.press("escape")
        await harness.wait_until(lambda: harness.draft == "ones")
        assert len(harness.view.transcript.timeline.turns) == 1


async def test_export_chooses_an_unused_file_name(project, store):
    (project / "fix-the-cart.html").write_text("mine")
    async with run_app(project, resume=save_conversation(store, project, make_turn_events("Fix the cart!"))) as harness:
        await harness.send("/export html")
        await harness.wait_for_text("Wrote")
    assert (project / "fix-the-cart.html").read_text() == "mine"
    assert "Fix the cart!" in (project / "fix-the-cart-2.html").read_text()


async def test_a_failed_command_shows_its_error_and_changes_nothing(project, server, store, database):
    corrupt_id = save_conversation(store, project, make_turn_events("broken"))
    database.fetch_rows("UPDATE events SET body = 'x'")
    async with run_app(project, server, flags=FLAGS) as harness:
        id = harness.view.controller.session.conversation.id
        for command, cause in [("/export", "no turn of"), ("/fork", "no turn yet"), (f"/load {corrupt_id}", "be read")]:
            await harness.send(command)
            await harness.wait_until(
                lambda cause=cause: (
                    cause in " ".join(harness.get_widget_text(harness.view.work_tab.conversation).split())
                )
            )
        assert harness.draft == ""
        assert harness.view.controller.session.conversation.id == id


async def test_a_full_disk_is_reported_and_events_are_saved_when_space_is_freed(project, server, store):
    async with run_app(project, server, flags=FLAGS) as harness:
        await run_turn(harness, server, "one")
        database = harness.view.controller.session.database
        database.fetch_rows("PRAGMA max_page_count = 1")  # SQLite then fails just as it does on ENOSPC
        server.script(Say(calls=[("write_file", {"path": "a.txt", "content": "long " * 20_000})]), Say("Written."))
        await harness.send("two")
        await harness.wait_for_text("Written.")
        await harness.wait_until_idle()
        assert "disk is full" in " ".join(harness.get_widget_text(harness.view.work_tab.conversation).split())
        database.fetch_rows("PRAGMA max_page_count = 100000")
        await run_turn(harness, server, "three")
    assert len(store.search_records("one two written three")) == 1
