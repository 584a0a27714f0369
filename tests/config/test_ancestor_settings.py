import pytest

from tests.support.settings import write_settings
from workbench.config.loader import load_settings
from workbench.config.trust import trust_project


def write_project_settings(directory, text):
    (directory / ".omd").mkdir(parents=True)
    (directory / ".omd/config.yaml").write_text(text)


@pytest.fixture
def subdirectory(project):
    (project / ".git").mkdir()
    (project / ".git/HEAD").touch()
    (project / "app/src").mkdir(parents=True)
    return project / "app/src"


def test_repository_restrictions_apply_in_a_subdirectory(project, subdirectory):
    write_project_settings(project, "{mode: plan, budget: {run_usd: 1}, max_turns: 5, tools: [read_lines]}")
    settings = load_settings(subdirectory)
    assert (settings.mode, settings.budget.run_usd, settings.max_turns) == ("plan", 1, 5)
    assert settings.tools == ("read_lines",)
    assert load_settings(subdirectory, {"mode": "edits"}).mode == "edits"


def test_a_trusted_ancestor_cannot_relax_user_settings(project, subdirectory):
    write_settings("{budget: {run_usd: 1}, tools: [read_lines, grep]}")
    write_project_settings(
        project, "{mode: auto, budget: {run_usd: 9}, tools: [grep, run_command], permissions: {allow: ['*']}}"
    )
    trust_project(project)
    settings = load_settings(subdirectory)
    assert (settings.mode, settings.budget.run_usd, settings.tools) == ("ask", 1, ("grep",))
    assert not settings.permissions.allow


def test_the_lowest_limit_of_nested_files_applies(project, subdirectory):
    write_project_settings(project, "budget: {run_usd: 1, day_usd: 9}")
    write_project_settings(project / "app", "budget: {run_usd: 2, day_usd: 3}")
    write_project_settings(subdirectory, "budget: {run_usd: 5, day_usd: 5}")
    budget = load_settings(subdirectory).budget
    assert (budget.run_usd, budget.day_usd) == (1, 3)
