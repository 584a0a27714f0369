"""Creates a session's extensions, and gives each the parts of the session that it needs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from workbench.config.loader import Settings
from workbench.core.events import EventEmitter
from workbench.core.tool import Tool
from workbench.session.conversation import Conversation
from workbench.session.extensions.diagnostics import DiagnosticsExtension
from workbench.session.extensions.extension import MentionSpec, SessionExtension
from workbench.session.extensions.hooks import HooksExtension
from workbench.session.extensions.instructions import InstructionsExtension
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.extensions.memory import MemoryExtension
from workbench.session.extensions.mentions import MentionsExtension
from workbench.session.extensions.packs import PacksExtension
from workbench.session.extensions.project_state import ProjectStateExtension
from workbench.session.extensions.secrets import SecretsExtension
from workbench.session.extensions.shell import ShellExtension
from workbench.session.extensions.slash_commands import CommandSources, expand_command
from workbench.session.extensions.user_tools import UserToolsExtension
from workbench.session.session_options import SessionOptions
from workbench.session.tool_environment import ToolEnvironment


class ExtensionHost(CommandSources, Protocol):
    """The members of `Session` that extensions depend on."""

    root: Path
    options: SessionOptions
    settings: Settings
    listener: EventEmitter
    tool_environment: ToolEnvironment
    conversation: Conversation

    def get_extension[ExtensionT: SessionExtension](self, extension_type: type[ExtensionT]) -> ExtensionT: ...

    def list_all_tools(self) -> list[Tool]: ...


def create_builtin_extensions(host: ExtensionHost) -> Iterator[SessionExtension]:
    """Yield the extensions that `host` owns, in the order in which they observe a turn."""
    environment, is_interactive = host.tool_environment, host.options.is_interactive

    def get_settings() -> Settings:
        return host.settings

    yield SecretsExtension(environment.shell.secret_files, lambda: host.conversation, is_interactive)
    yield ShellExtension(environment.shell, environment.policy, host.listener, environment.is_isolated)
    yield ProjectStateExtension(environment, is_interactive)
    yield (instructions := InstructionsExtension(environment))
    yield MemoryExtension(environment, get_settings, is_interactive)
    yield MentionsExtension(
        environment, partial(_list_mentions, host), partial(expand_command, host), instructions, is_interactive
    )
    yield DiagnosticsExtension(environment, get_settings)
    yield HooksExtension(
        environment, get_settings, lambda: host.conversation, partial(_list_tool_names, host), is_interactive
    )
    if not environment.is_isolated:  # these extensions' tools act on the project's own files
        yield PacksExtension(environment, get_settings)
        yield UserToolsExtension(host.root, get_settings, host.list_all_tools, host.listener, is_interactive)


def _list_mentions(host: ExtensionHost) -> list[MentionSpec]:
    return [mention for extension in host.extensions for mention in extension.get_mentions()]


def _list_tool_names(host: ExtensionHost) -> list[str]:
    return [*(tool.name for tool in host.list_all_tools()), *host.get_extension(McpExtension).tool_names]
