from tests.support.app_harness import run_app
from tests.support.plugins import write_plugin
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.plugin import get_plugins_directory
from workbench.skills.subagents.registry import SubagentRegistry


async def test_subagents_and_plugins_are_browsed_and_toggled_beside_the_skills(project, server):
    write_plugin(get_plugins_directory() / "kit")
    async with run_app(project, server, size=(160, 48)) as harness:
        await harness.press("f4")
        await harness.wait_for_text("1 subagent · 1 plugin")
        await harness.press("s")
        await harness.wait_for_text("AUDITOR-PROMPT")
        await harness.press("space")
        await harness.wait_for_text("○ kit:auditor")
        assert SubagentRegistry(project).list_enabled() == []
        await harness.press("s")
        await harness.wait_for_text('hook SessionStart: touch "${CLAUDE_PLUGIN_ROOT}/ran"')
        await harness.press("space")
        await harness.wait_until(lambda: "kit:greet" not in harness.get_screen_text())
        assert list_enabled_plugins(project) == []
