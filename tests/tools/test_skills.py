import json

import msgspec
import pytest

from tests.skills.support import write_skill
from workbench.core.actions import CallContext, ReadAction
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from workbench.skills.messages import find_loaded_skills, render_skill, render_unload_message
from workbench.skills.registry import SkillRegistry
from workbench.tools.skills import MAX_LISTED_SKILLS, create_skill_tools


@pytest.fixture
def registry(project):
    return SkillRegistry([project], include_builtin=False)


def call_tool(registry, tool, loaded=(), **arguments):
    tools = {tool.name: tool for tool in create_skill_tools(registry, loaded.__contains__)}
    action = tools[tool].prepare(arguments)
    assert isinstance(action, ReadAction)
    return action.run(CallContext(CancelToken(), print))


def make_call_messages(tool, result):
    return [AssistantMessage((ToolCall("1", tool, "{}"),)), ToolResult("1", result)]


def is_never_loaded(_):
    return False


def test_tool_definition_size_is_bounded(registry):
    specs = [tool.spec for tool in create_skill_tools(registry, is_never_loaded)]
    assert len(json.dumps(msgspec.to_builtins(specs))) <= 500


def test_a_loaded_skill_includes_its_directory_files_and_dependencies(project, registry):
    directory = write_skill(project, "top", front="dependencies: [base, gone]", body="Run {baseDir}/scripts/go.py")
    (directory / "scripts").mkdir()
    (directory / "scripts/go.py").touch()
    write_skill(project, "base")
    text = call_tool(registry, "load_skill", name="top")
    assert text.index("Instructions for base.") < text.index(f"Run {directory}/scripts/go.py")
    assert "Bundled files: scripts/go.py\nNeeded but missing: skill gone\n" in text
    loaded = find_loaded_skills(make_call_messages("load_skill", text))
    assert {name: skill.reason for name, skill in loaded.items()} == {"base": "top needs it", "top": "the model asked"}


def test_a_skill_body_is_loaded_only_once(project, registry):
    write_skill(project, "top", front="dependencies: [base]")
    write_skill(project, "base")
    assert "Instructions for base" not in call_tool(registry, "load_skill", {"base"}, name="top")
    second_result = call_tool(registry, "load_skill", {"base", "top"}, name="TOP")
    assert second_result == "The skill top is already in this conversation. Follow it."


def test_quoted_marker_does_not_mark_a_skill_as_loaded(project, registry):
    write_skill(project, "real")
    text = render_skill(registry, "real", is_never_loaded)
    write_skill(project, "quoting", body=text)
    registry.reload()
    assert find_loaded_skills([UserMessage(text)]).keys() == {"real"}
    assert find_loaded_skills(make_call_messages("run_command", text)) == {}
    assert find_loaded_skills([UserMessage(f"What is this?\n{text}"), UserMessage(text[:-20])]) == {}
    assert find_loaded_skills([UserMessage(render_skill(registry, "quoting", is_never_loaded))]).keys() == {"quoting"}


def test_an_unloaded_skill_is_inactive_until_it_is_loaded_again(project, registry):
    write_skill(project, "a")
    load_message, unload_message = (
        UserMessage(render_skill(registry, "a", is_never_loaded)),
        UserMessage(render_unload_message(["a"])),
    )
    assert find_loaded_skills([load_message, unload_message]) == {}
    assert find_loaded_skills([load_message, unload_message, load_message]).keys() == {"a"}


def test_arguments_replace_placeholders_or_are_appended(project, registry):
    write_skill(project, "fix", body="All: $ARGUMENTS. Second: $ARGUMENTS[1]. Third: $ARGUMENTS[2]. awk $1")
    write_skill(project, "plain")
    text = render_skill(registry, "fix", is_never_loaded, r'\1 "{baseDir} b"')
    assert r'All: \1 "{baseDir} b". Second: {baseDir} b. Third: . awk $1' in text
    assert "Arguments: 12\n" in render_skill(registry, "plain", is_never_loaded, "12")
    assert render_skill(registry, "fix", lambda _: True, "13").endswith("its arguments are: 13")


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [("../outside", "No skill is named"), ("off", "turned off"), ("manual", "only by the user"), ("loop", "cycle")],
)
def test_the_model_can_load_only_visible_skills(project, registry, name, expected_error):
    write_skill(project.parent, "outside")
    write_skill(project, "off")
    write_skill(project, "manual", front="disable-model-invocation: true")
    write_skill(project, "loop", front="dependencies: loop")
    registry.set_states({"off": "off"})
    with pytest.raises(ToolError, match=expected_error):
        call_tool(registry, "load_skill", name=name)
    assert call_tool(registry, "list_skills") == "There are no skills."


def test_the_skill_list_is_bounded_and_counts_omitted_skills(project, registry):
    for number in range(500):
        write_skill(project, f"skill-{number}", "Long. " * 200)
    write_skill(project, "zebra", "Paints stripes.")
    text = call_tool(registry, "list_skills")
    assert len(text) < 10_000
    assert f"{501 - MAX_LISTED_SKILLS} more skills not shown" in text
    assert call_tool(registry, "list_skills", query="how do I get stripes?") == "zebra: Paints stripes."


def test_builtin_skill_path_is_not_sent_to_the_model():
    assert "builtin" not in render_skill(SkillRegistry(), "debugger", lambda _: False)
