"""Checks the manual against the code. `python -m tests.test_docs` regenerates its table of commands."""

import re
from pathlib import Path

import pytest

from workbench.cli.arguments import SUBCOMMANDS, build_main_parser
from workbench.tui.commands.registry import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = ROOT / "docs" / "workbench.md"


def replace_command_table(page):
    def format_row(command):
        usage = f"/{command.name} {command.argument_hint}".strip().replace("|", r"\|")
        names = ", ".join(f"`{name}`" for name in (usage, *(f"/{alias}" for alias in command.aliases)))
        return f"| {names} | {command.key.title()} | {command.help} |\n"

    table = "| Command | Key | Use |\n|---|---|---|\n" + "".join(map(format_row, COMMANDS))
    return re.sub(r"(?<=<!-- commands -->\n).*(?=<!-- /commands -->)", lambda _: table, page, flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_table_of_commands_is_current():
    assert MANUAL.read_text() == replace_command_table(MANUAL.read_text())


def test_every_flag_and_subcommand_is_described():
    text = "".join(page.read_text() for page in PAGES)
    flags = [action.option_strings for action in build_main_parser()._actions if action.option_strings]
    assert [names for names in flags if not any(name in text for name in names)] == []
    assert [name for name in SUBCOMMANDS if f"omd-tui {name}" not in text] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


if __name__ == "__main__":
    MANUAL.write_text(replace_command_table(MANUAL.read_text()))
