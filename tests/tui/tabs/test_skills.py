from contextlib import asynccontextmanager

import pytest
from textual.app import App

from tests.skills.support import write_skill
from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say
from tests.support.usage import query_total_cost
from workbench.config.project_state import load_skill_choices
from workbench.skills.registry import BUILTIN_DIRECTORY, SkillRegistry
from workbench.tui.tabs.skills import tab as tab_module
from workbench.tui.tabs.skills.list_model import SkillListModel
from workbench.tui.themes import load_palette
from workbench.tui.widgets.cursor_view import CursorView


@pytest.fixture
def server():
    with ModelServer() as running:
        running.default = Say("Done.")
        yield running


@pytest.fixture
def skills_directory(project):
    write_skill(project / ".omd/skills", "zebra", "Draws zebras.", body="Paint the **stripes**.")
    return project / ".omd/skills"


@pytest.fixture
def editor(monkeypatch):
    """Replace the external editor with a function that appends a line, since a test has no terminal."""

    def append_text(app, file):
        file.write_text(file.read_text() + "\nEdited here.\n")

    monkeypatch.setattr(tab_module, "edit_file", append_text)


@asynccontextmanager
async def open_skills_tab(project, server, **options):
    async with run_app(project, server, **options) as harness:
        await harness.press("f4")
        await harness.wait_for_text("Available")
        yield harness


async def test_space_changes_and_saves_the_state_of_a_search_result(project, server, skills_directory):
    async with open_skills_tab(project, server) as harness:
        await harness.press("slash", *"zbra", "enter")
        await harness.wait_for_text("Paint the stripes.")
        assert "debugger" not in harness.get_screen_text()
        await harness.press("space")
        await harness.wait_for_text("○ zebra")
        assert load_skill_choices(project) == {"zebra": "off"}
        await harness.click("Auto/off/pinned")
        await harness.wait_for_text("◆ zebra")
        await harness.press("escape")
        await harness.wait_for_text("debugger")
        await harness.pilot.resize_terminal(1, 1)


async def test_the_tab_lists_loaded_skills_with_the_reason(project, server, skills_directory):
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.send("/zebra now")
        await harness.wait_for_text("Done.")
        await harness.press("f4")
        await harness.wait_for_text("In this conversation")
        row = next(line for line in harness.get_screen_text().split("\n") if "● zebra" in line)
        assert row.strip("│▐ ").split() == ["●", "zebra", "typed", "auto", "project", "6", "1"]


async def test_reload_shows_failures_and_duplicates(project, server, skills_directory):
    async with open_skills_tab(project, server, size=(160, 48)) as harness:
        write_skill(skills_directory, "debugger")
        (write_skill(skills_directory, "broken") / "SKILL.md").write_text("---\nname: broken\n")
        await harness.press("r")
        await harness.wait_for_text("1 duplicate · ✗ 1 failed")
        await harness.press("end")
        await harness.wait_for_text(next(iter(harness.view.controller.session.skills.problems)).reason)
        await harness.press("up")
        await harness.wait_for_text(".omd/skills wins over the built-in")


async def test_a_new_skill_is_opened_and_listed(project, server, editor):
    async with open_skills_tab(project, server) as harness:
        await harness.press("n")
        await harness.wait_for_text("New skill")
        await harness.press(*"notes", "enter")
        await harness.wait_for_text("Edited here.")
        assert harness.view.controller.session.skills["notes"].path == project / ".omd/skills/notes/SKILL.md"


async def test_editing_a_built_in_skill_creates_a_user_copy(project, server, home, editor):
    async with open_skills_tab(project, server) as harness:
        await harness.press("e")
        await harness.wait_for_text("1 duplicate")
    assert "Edited here." in (home / "omd/skills/code-reviewer/SKILL.md").read_text()
    assert "Edited here." not in (BUILTIN_DIRECTORY / "code-reviewer/SKILL.md").read_text()


async def test_typing_ranks_skills_locally_and_enter_calls_the_router(project, server, skills_directory, home):
    (home / "omd").mkdir(exist_ok=True)
    (home / "omd/config.yaml").write_text("prices:\n  openai/mock: {input: 1, output: 1}\nskills: {router_model: mock}")
    server.script(Say('{"skills": ["zebra"], "reason": "stripes"}'))
    async with open_skills_tab(project, server) as harness:
        await harness.press("t", *"zebra")
        await harness.wait_for_text("Shortlist")
        assert not server.requests
        await harness.press("enter")
        await harness.wait_for_text("The router picks zebra: stripes")
        session = harness.view.controller.session
        assert query_total_cost(session.database, session.conversation.id, 0) > 0
        assert session.conversation.history.messages == []


def test_skill_list_snapshot(snap_compare, project):
    for directory, name in [("a", "pdf"), ("a", "release-notes"), ("a", "sql"), ("b", "pdf"), ("b", "broken")]:
        write_skill(project / directory, name)
    (project / "b/broken/SKILL.md").write_text("")
    registry = SkillRegistry([project / "a", project / "b"], include_builtin=False)
    registry.set_states({"pdf": "pinned", "sql": "off"})

    class SkillListApp(App):
        def compose(self):
            self.register_theme(load_palette("dark").to_textual_theme("dark"))
            self.theme = "dark"
            view = CursorView(SkillListModel(registry, {"pdf": 12}, {"pdf": "pinned"}).build_search_blocks(""))
            view.styles.height = "100%"
            yield view

    assert snap_compare(SkillListApp(), terminal_size=(64, 13))
