"""Finds the user's Python tools in the configuration directory, a trusted project and installed packages."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from pathlib import Path

from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.config.project_files import get_user_tools_directory, read_project_files, read_tool_sources
from workbench.config.trust import is_trusted
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.core.events import EventEmitter, Notice
from workbench.core.text import replace_lone_surrogates, sanitize_text, truncate_line
from workbench.core.tool import Tool
from workbench.core.tool_sets import REPLACEABLE_TOOL_NAMES
from workbench.session.extensions.extension import SessionExtension
from workbench.system.process_environment import build_command_environment
from workbench.system.threads import run_in_daemon_thread
from workbench.tools.user_tools import UserToolRunner, UserToolSource, list_installed_sources

_MCP_NAME_PREFIXES = ("mcp__", "find_mcp_tools", "call_mcp_tool")
_LOAD_TIMEOUT_S = 1  # in an interactive session; tools that load more slowly are added to a later turn


class UserToolsExtension(SessionExtension):
    """Loads the user's Python tools in the background, and adds them to the session."""

    def __init__(
        self,
        root: Path,
        get_settings: Callable[[], Settings],
        list_all_tools: Callable[[], list[Tool]],
        emit: EventEmitter,
        is_interactive: bool,
    ) -> None:
        self._root = root
        self._get_settings = get_settings
        self._list_all_tools = list_all_tools
        self._emit = emit
        self._is_interactive = is_interactive
        self._tools: list[Tool] = []
        self._cancel = CancelToken()
        self._deadline = time.monotonic() + _LOAD_TIMEOUT_S
        self._load_futures = (
            [run_in_daemon_thread(self._load_tools, sources)] if (sources := self._discover_sources()) else []
        )

    def get_tools(self) -> Sequence[Tool]:
        has_timeout = self._is_interactive and self._get_settings().tools is None
        if wait(self._load_futures, max(0, self._deadline - time.monotonic()) if has_timeout else None).done:
            self._register_loaded_tools()
        return self._tools

    def before_turn(self, turn: AgentTurn) -> None:
        if self._load_futures and not turn.is_subagent:
            turn.emit(Notice("This turn runs without your Python tools, which are still loading.", "warning"))

    def close(self) -> None:
        self._cancel.cancel()
        wait(self._load_futures)

    def _discover_sources(self) -> list[UserToolSource]:
        root, warnings = self._root, list[str]()
        files, project = read_tool_sources(get_user_tools_directory(), warnings), read_project_files(root)
        if project.tools and is_trusted(root, files=project):
            files |= project.tools
        elif project.tools:
            warnings.append("This project's Python tools are ignored until you run `omd-tui trust`.")
        for warning in warnings:
            self._emit_warning(warning)
        installed = list_installed_sources()
        return [*(UserToolSource(replace_lone_surrogates(str(file)), text) for file, text in files.items()), *installed]

    def _load_tools(self, sources: Sequence[UserToolSource]) -> list[Tool]:
        runner = UserToolRunner(self._root, lambda: build_command_environment(self._get_settings().key_variables))
        tools = []
        try:
            for source, discovery in runner.discover_tools(sources, self._cancel):
                tools += [runner.create_tool(source, spec) for spec in discovery.tools]
                if discovery.problem:
                    self._emit_warning(f"Tools not loaded from {discovery.problem}")
        except ToolError as error:
            self._emit_warning(str(error))
        except Cancelled:
            pass
        return tools

    def _register_loaded_tools(self) -> None:
        """Add the loaded tools, except any whose name is in use, which would inherit the other tool's rules."""
        futures, self._load_futures = self._load_futures, []
        used_names = {tool.name.casefold() for tool in self._list_all_tools()}  # ours are not yet included
        used_names -= REPLACEABLE_TOOL_NAMES
        for tool in (tool for future in futures for tool in future.result()):
            if (name := tool.name.casefold()) in used_names or name.startswith(_MCP_NAME_PREFIXES):
                self._emit_warning(f"The Python tool {tool.name} is left out, since that name is taken.")
            else:
                used_names.add(name)
                self._tools.append(tool)

    def _emit_warning(self, text: str) -> None:
        self._emit(Notice(truncate_line(sanitize_text(text), 500), "warning"))
