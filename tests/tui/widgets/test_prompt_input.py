import sys
from contextlib import nullcontext

import pytest
from textual.events import Key

from tests.support.app_harness import run_app
from tests.support.model_server import Say, Stall
from workbench.core.cancellation import CancelToken
from workbench.core.redaction import register_credential
from workbench.storage.prompt_history import MAX_PROMPTS, load_prompts, save_prompt
from workbench.tui.completion.paths import PathIndex
from workbench.tui.prompt_history import PromptHistory

MENU_HINT = "esc Close"


def create_files(project, *names):
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("Say hello to $1.\n")


async def test_commands_and_their_arguments_complete(project, server):
    async with run_app(project, server) as harness:
        await harness.press(*"/mod")
        await harness.wait_for_text("Switch the permission mode")
        await harness.press("tab")
        await harness.wait_for_text("edits")
        await harness.press("down", "down", "enter")
        assert harness.draft == "/mode edits"
        await harness.press("enter")
        await harness.wait_until(lambda: harness.view.mode == "edits")
        await harness.press(*"/mode")
        await harness.wait_for_text("enter Send")
        await harness.press("enter")
        await harness.wait_until(lambda: harness.view.mode == "auto")


async def test_a_click_completes_a_custom_command(project, server):
    create_files(project, ".claude/commands/team/greet.md")
    server.script(Say("Hello."))
    async with run_app(project, server) as harness:
        await harness.press(*"/gree")
        await harness.click("/team:greet")
        await harness.wait_until(lambda: harness.draft == "/team:greet ")
        await harness.press("A", "enter")
        await harness.wait_for_text("Hello.")
    assert "Say hello to A." in str(server.requests[-1])


async def test_escape_closes_only_the_list_and_a_file_is_quoted(project, server):
    create_files(project, "docs/my notes.md")
    server.script(Stall(Say("Working")))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.press(*"@myn")
        await harness.wait_for_text("docs/my notes.md")
        await harness.press("escape")
        await harness.wait_until(lambda: MENU_HINT not in harness.get_screen_text())
        assert (harness.draft, harness.view.controller.is_busy) == ("@myn", True)
        await harness.press("o", "tab")
        await harness.wait_until(lambda: harness.draft == '@"docs/my notes.md" ')


async def test_completion_menu_handles_a_small_screen_and_ignores_forwarded_keys(project, server):
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.press(*"/mod")
        await harness.wait_for_text(MENU_HINT)
        await harness.pilot.resize_terminal(1, 1)
        await harness.press("backspace", "down", "ctrl+c")
        await harness.pilot.resize_terminal(80, 24)
        await harness.wait_until(lambda: MENU_HINT not in harness.get_screen_text())
        await harness.press("f1")
        await harness.wait_until(lambda: len(harness.app.screen_stack) == 2)
        harness.view.work_tab.prompt.process_key(Key("slash", "/"))
        assert harness.draft == "/"
        assert not harness.view.work_tab.query("CompletionMenu").first().active_query


async def test_prompt_history_persists_across_launches_and_preserves_the_draft(project, server):
    server.default = Say("Done.")
    save_prompt(project, "older\nlines")
    async with run_app(project, server) as harness:
        await harness.send("newer")
        await harness.wait_until(lambda: len(load_prompts(project)) == 2)
    async with run_app(project, server) as harness:
        await harness.press("x")
        for key, draft in zip(
            ["up", "up", "up", "down", "down", "down"],
            ["newer", "older\nlines", "older\nlines", "older\nlines", "newer", "x"],
            strict=True,
        ):
            await harness.press(key)
            await harness.wait_until(lambda draft=draft: harness.draft == draft)
        await harness.press("backspace", "ctrl+r")
        await harness.wait_for_text("Earlier prompts")
        await harness.press(*"LIN", "enter")
        await harness.wait_until(lambda: harness.draft == "older\nlines")


async def test_external_editor_receives_the_expanded_paste(project, server, monkeypatch, tmp_path):
    script = tmp_path / "editor.py"
    script.write_text("import sys, pathlib; f = pathlib.Path(sys.argv[1]); f.write_text(f'{len(f.read_text())}\\n')")
    monkeypatch.setenv("EDITOR", f"{sys.executable} {script}")
    async with run_app(project, server) as harness:
        monkeypatch.setattr(harness.app, "suspend", nullcontext)
        harness.view.work_tab.prompt.paste_text("x" * 5000)
        await harness.press("ctrl+g")
        await harness.wait_until(lambda: harness.draft == "5000")


@pytest.mark.parametrize(
    "prompt",
    [
        "/setup claude shortkey",
        "/config set-provider claude shortkey",
        "/setpu claude " + "Zz9" * 12,
        "use sk-ant-" + "a1" * 12,
        "!DB_PASSWORD=hunter2hunter2 make",
        "!curl https://me:hunter2@localhost/",
    ],
)
def test_a_prompt_with_a_credential_is_not_recorded(project, prompt):
    assert not PromptHistory(project).record_prompt(prompt)


def test_saved_prompts_are_private_bounded_and_purged_of_keys(project, home):
    save_prompt(project, "first")
    [file] = home.rglob("prompts.json")
    file.write_text(str([str(number) for number in range(MAX_PROMPTS)] + ["a-late-known-one"]).replace("'", '"'))
    register_credential("a-late-known-one")
    for prompt in ("7", "last"):
        save_prompt(project, prompt)
    saved = load_prompts(project)
    assert (len(saved), saved[-3:], file.stat().st_mode & 0o077) == (MAX_PROMPTS, ["499", "7", "last"], 0)


def test_paths_are_ranked_by_match_quality(project):
    ranked = ["deep/er/Main.py", "domain.py", "x/main.d/a.py", "my_chain.py", "m/a/i/n.py"]
    create_files(project, *ranked, "other.py", ".git/HEAD", "build/main.py", "odd]^\\.txt")
    (project / ".gitignore").write_text("build\n")
    index = PathIndex(project, CancelToken())
    assert index.search_paths("main", 10, CancelToken()) == ["x/main.d/", *ranked]
    assert index.search_paths("d]\\t", 10, CancelToken()) == ["odd]^\\.txt"]
