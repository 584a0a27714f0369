"""Commands that give the agent work or configure its tools."""

import asyncio

from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.session import internal_turns
from workbench.tui.screens.tools import ToolToggleDialog
from workbench.tui.session_view import SessionView
from workbench.tui.view_stack import get_view_stack
lazy from workbench.session.extensions.mcp_servers import McpExtension
lazy from workbench.session.reports.mcp import build_mcp_health_report
lazy from workbench.tui.commands.reports import show_report
lazy from workbench.tui.concurrent_command import run_concurrent_command
lazy from workbench.tui.screens.mcp import McpScreen
lazy from workbench.tui.tabs.compare.tab import CompareTab

_INIT_PROMPT = """\
Write an AGENTS.md for this project. A coding agent will read it at the start of every conversation.

First look at the README, the build and CI files, the layout, and a few typical source files and tests. If there are \
instructions already (AGENTS.md, CLAUDE.md, .cursor/rules, .github/copilot-instructions.md), keep what is still true \
in them, and improve an existing AGENTS.md in place.

In under 60 lines, give only what an expert who is new here would get wrong or be slow to find:
- the exact commands to set up, build, lint and test, and to run a single test
- how the main parts fit together, and where new code goes
- conventions that no formatter enforces
- traps, such as generated files or services that must be running

Every command and path must be one that you saw. Leave out general advice, lists of files, and secrets."""


async def handle_compact(view: SessionView, focus: str) -> None:
    """Start a turn that summarises the conversation, with emphasis on `focus`."""
    view.controller.run_internal_turn(f"/compact {focus}".strip(), internal_turns.compact_conversation, focus)


async def handle_run(view: SessionView, command: str) -> None:
    """Run the shell `command` as a turn. During another turn, run it beside that turn."""
    if not command:
        view.work_tab.prompt.restore_text("!")
    elif view.controller.is_running:
        await run_concurrent_command(view, command)
    else:
        view.controller.run_internal_turn(f"!{command}", internal_turns.run_user_command, command)


async def handle_agent(view: SessionView, argument: str) -> None:
    """Turn the model's tools on or off according to `argument`, and report the resulting state."""
    session = await view.controller.wait_for_session()
    if argument.lower() not in ("", "on", "off", "status"):
        raise ConfigError("Choose one of: on, off, status.")
    session.is_agent = {"on": True, "off": False}.get(argument.lower(), session.is_agent)
    on_message, off_message = (
        "The agent is on: the model has its tools.",
        "This is a plain chat, with no tools. /agent on restores them.",
    )
    view.event_queue.put(Notice(on_message if session.is_agent else off_message))


async def handle_tools(view: SessionView, _: str) -> None:
    await view.app.push_screen(ToolToggleDialog(await view.controller.wait_for_session()))


async def handle_mcp(view: SessionView, argument: str) -> None:
    """Open the MCP server screen, after a reload if `argument` is "reload", or show the health report."""
    extension = (await view.controller.wait_for_session()).get_extension(McpExtension)
    match argument.strip().lower():
        case "health":
            await show_report(view, "MCP health", lambda: build_mcp_health_report(extension.servers.values()))
            return
        case "reload":
            for other in get_view_stack(view).views:  # they share the servers of their directory
                if other is not view and other.options.root == view.options.root and other.controller.is_busy:
                    raise ConfigError(
                        f"Conversation #{other.number} is using the MCP servers. Wait for its run to end."
                    )
            view.controller.require_idle()
            await asyncio.to_thread(extension.reload_servers)
        case "" | "status":
            pass
        case _:
            raise ConfigError("Use /mcp, /mcp status, /mcp health or /mcp reload.")
    await view.app.push_screen(McpScreen(extension))


async def handle_compare(view: SessionView, prompt: str) -> None:
    """Open the Compare tab with `prompt` in its draft, unsent, so that the user can check the candidates first."""
    await view.show_tab("compare")
    if prompt:
        compare_tab = view.query_one(CompareTab)
        await compare_tab.reset_comparison()
        compare_tab.prompt.restore_text(prompt)
        compare_tab.sync_view()


async def handle_benchmark(view: SessionView, _: str) -> None:
    """Open the Benchmark page of the Compare tab."""
    await view.show_tab("benchmark")


async def handle_init(view: SessionView, argument: str) -> None:
    """Ask the model to write an AGENTS.md, with `argument` as additional instructions."""
    view.controller.send_prompt(f"{_INIT_PROMPT}\n\n{argument}".strip())
