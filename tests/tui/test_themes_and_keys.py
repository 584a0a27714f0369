import re

import pytest
from rich.color import Color

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Say, Stall
from tests.support.terminal_harness import TerminalHarness
from workbench.config.loader import load_settings
from workbench.core.errors import ConfigError
from workbench.tui.commands.registry import COMMANDS
from workbench.tui.key_bindings import resolve_command_keys
from workbench.tui.themes import THEMES_DIRECTORY, load_palette, resolve_style


@pytest.fixture
def settings_file(home):
    (home / "omd").mkdir(exist_ok=True)
    return home / "omd" / "config.yaml"


def test_every_command_has_a_handler_and_no_name_or_key_is_used_twice():
    names = [name for command in COMMANDS for name in (command.name, *command.aliases, command.key) if name]
    assert len(names) == len(set(names))
    assert all(callable(command.load_handler()) for command in COMMANDS)


def compute_contrast_ratio(first_colour, second_colour):
    def compute_luminance(colour):
        linear = [
            c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in Color.parse(colour).triplet.normalized
        ]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted([compute_luminance(first_colour), compute_luminance(second_colour)])
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("name", sorted(path.stem for path in THEMES_DIRECTORY.glob("*.yaml")))
def test_each_theme_defines_every_colour_with_enough_contrast(name):
    colours = load_palette(name).colours
    backgrounds = {"background", "surface", "selection", "added", "added_word", "removed", "removed_word"}
    assert colours.keys() == load_palette("dark").colours.keys()
    for foreground in colours.keys() - backgrounds - {"faint"}:
        assert compute_contrast_ratio(colours[foreground], colours["background"]) >= 4.5, foreground
    for background in backgrounds:
        assert compute_contrast_ratio(colours["text"], colours[background]) >= 4.5, background


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_user_theme_inherits_the_colours_that_it_omits(settings_file, encoding):
    (settings_file.parent / "themes").mkdir()
    (settings_file.parent / "themes" / f"Mine-{encoding}.YML").write_text(
        'Dark: False\r\ncolours: {Accent: "#AA0000"}', encoding
    )
    assert load_palette(f"mine-{encoding}").colours == load_palette("light").colours | {"accent": "#AA0000"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("colours:\n  accent: #aa0000", "in quotes"), ("colours: {acent: x}", "acent"), ("[", "not a theme")],
)
def test_an_invalid_theme_raises_a_config_error(settings_file, text, cause):
    (settings_file.parent / "themes").mkdir()
    (settings_file.parent / "themes" / "broken.yaml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        load_palette("broken")


def test_without_colour_a_cursor_and_changed_words_still_show():
    assert resolve_style("on_selection", "dark", is_monochrome=True).reverse
    assert resolve_style("on_added_word", "dark", is_monochrome=True).underline


async def test_a_theme_is_previewed_and_escape_reverts_it(project):
    async with run_app(project) as harness:
        await harness.send("/theme")
        await harness.wait_for_text("high-contrast")
        await harness.press(*"ember")
        await harness.wait_until(lambda: harness.app.theme == "ember")
        await harness.press("escape")
        await harness.wait_until(lambda: harness.app.theme == "dark")


async def test_keys_can_be_rebound(project, settings_file):
    settings_file.write_text("keys: {palette: Ctrl-K, theme: ctrl+p}")
    async with run_app(project) as harness:
        await harness.wait_for_text("ctrl+k Palette")
        await harness.press("ctrl+p")
        await harness.wait_for_text("high-contrast")
        await harness.press("escape", "ctrl+k")
        await harness.wait_for_text("Commands")


@pytest.mark.parametrize("keys", ["{palete: f8}", "{palette: k}", "{palette: ctrl+c}"])
def test_an_invalid_key_binding_reports_its_line_number(project, settings_file, keys):
    settings_file.write_text(f"\nkeys: {keys}")
    with pytest.raises(ConfigError, match=r"config.yaml:2"):
        resolve_command_keys(load_settings(project))


async def test_find_iterates_matches_newest_first(project, server):
    filler = "\n\nfiller" * 80
    server.script(Say(f"first Needle{filler}\n\nsecond needle{filler}"))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.send("/find needle")
        await harness.wait_for_text("second needle")
        assert "2 of 2" in harness.get_screen_text()
        await harness.click("Earlier")
        await harness.wait_for_text("first Needle")
        await harness.press("escape", "x")
        assert harness.draft == "x"


async def test_a_code_block_is_copied_as_its_source(project, server):
    server.script(Say("```sh\nls\n```\n\n- then\n  ```py\n  if a:\n  \tb\n  ```"))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.send("/copy code")
        await harness.click("if a: b")
        await harness.wait_until(lambda: harness.app.clipboard == "if a:\n\tb")


async def test_panes_are_resized_hidden_and_zoomed_and_the_layout_is_saved(project, settings_file):
    async with run_app(project, size=(160, 48)) as harness:
        inspector = harness.view.work_tab.inspector
        await harness.pilot.mouse_down(offset=(inspector.region.x, 9))
        await harness.pilot.hover(offset=(80, 9))
        await harness.pilot.mouse_up(offset=(80, 9))
        await harness.wait_until(lambda: load_settings(project).layout.side == 50)
        inspector.preview.focus()
        await harness.press("f9")
        await harness.wait_until(
            lambda: inspector.preview_frame.region.width == 160 and "Timeline" not in harness.get_screen_text()
        )
        await harness.press("f9")
        await harness.wait_until(lambda: inspector.region.width == 80)
        await harness.press("ctrl+b")
        await harness.wait_until(lambda: load_settings(project).layout.side == 0)
    async with run_app(project) as harness:
        assert "Conversation" in harness.get_screen_text()
        assert "Timeline" not in harness.get_screen_text()


async def test_the_task_list_is_shown_while_tasks_remain(project, server):
    tasks = {"done": ["look"], "doing": ["fix"], "todo": ["check"]}
    server.script(Say(calls=[("set_tasks", tasks)]), Stall(Say(calls=[("set_tasks", {"done": ["all"]})])), Say("Done."))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_text("○ check")
        assert "● fix" in harness.get_screen_text()
        server.release()
        await harness.wait_until(lambda: "○ check" not in harness.get_screen_text())


async def test_a_stale_task_list_collapses_to_one_row(project, server):
    server.script(Say(calls=[("set_tasks", {"doing": ["write"], "todo": ["check"]})]), Say("Paused."), Say("Hello."))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_text("○ check")
        await harness.wait_until_idle()
        await harness.send("something else")
        await harness.wait_until(lambda: "○ check" not in harness.get_screen_text())
        assert "● write" in harness.get_screen_text()


@pytest.mark.parametrize(
    ("keys", "expected_answer"),
    [
        (["enter", "down", "down", "enter"], "blue"),
        ([*"teal", "enter"], "teal"),
        (["2", "enter"], "blue"),
        (["escape"], "no answer"),
    ],
)
async def test_the_model_can_ask_a_question(project, server, keys, expected_answer):
    server.script(Say(calls=[("ask_user", {"question": "Which colour?", "options": ["red", "blue"]})]), Say("Thanks."))
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.wait_for_text("2 blue")
        await harness.press(*keys)
        await harness.wait_for_text("Thanks.")
        assert expected_answer in harness.get_widget_text(harness.view.work_tab.conversation)
    assert expected_answer in server.requests[1]["messages"][-1]["content"]


async def test_a_subagents_steps_are_nested_under_its_call(project, server):
    server.script(
        Say(calls=[("delegate", {"task": "write it"})]),
        Say(calls=[make_write_call("a", "b")]),
        Say("Inner."),
        Say("Outer."),
    )
    async with run_app(project, server) as harness:
        await harness.send("go")
        await harness.answer("y")
        await harness.wait_until_idle()
        rows = harness.get_widget_text(harness.view.work_tab.inspector.timeline).split("\n")
        assert [row[:9].rstrip() for row in rows[1:]] == [
            "✓ model",
            "✓ agent",
            "  ✓ model",
            "  ✓ write",
            "  ✓ model",
            "✓ model",
        ]
        assert "Inner." not in harness.get_widget_text(harness.view.work_tab.conversation)


async def test_a_user_shell_command_runs_without_approval_and_its_output_is_sent(project, server):
    server.script(Say("Seen."))
    async with run_app(project, server) as harness:
        await harness.send("!touch made; echo out''put")
        await harness.wait_for_text("│ output")
        await harness.wait_until_idle()
        await harness.send("and?")
        await harness.wait_for_text("Seen.")
    assert (project / "made").exists()
    assert [message["role"] for message in server.requests[0]["messages"]] == ["system", "user"]
    assert "output" in server.requests[0]["messages"][1]["content"]


async def test_tools_can_be_disabled_individually_or_all_at_once(project, server):
    server.script(Say(calls=[make_read_call("a")]), Say("One."), Say("Two."))
    async with run_app(project, server) as harness:
        await harness.send("/tools")
        await harness.click("[x] run_command")
        await harness.wait_for_text("[ ] run_command")
        await harness.press("escape")
        await harness.send("go")
        await harness.wait_until_idle()
        await harness.send("/agent off")
        await harness.wait_for_text("plain chat")
        await harness.send("talk")
        await harness.wait_for_text("Two.")
    assert "run_command" not in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert not server.requests[2].get("tools")


def test_an_approval_sets_the_title_and_notifies_an_unfocused_terminal(project, server):
    server.script(Stall(Say("Hm", [make_write_call("a", "b")])))
    with TerminalHarness("--base-url", server.url, "--model", "mock", cwd=project) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r\x1b[O")
        terminal.wait_for_text("Hm")
        server.release()
        terminal.wait_until(lambda: b"\x1b]9;omd-tui needs your answer" in terminal.output)
        assert b"\x1b]2;omd needs you" in terminal.output


def test_no_color_disables_color_and_ctrl_d_quits(project):
    with TerminalHarness(cwd=project, env={"NO_COLOR": "1", "COLORTERM": "truecolor"}) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("\x04")
        assert terminal.wait_for_exit() == 0
    colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.output)
    assert all(red == green == blue for red, green, blue in colours)
