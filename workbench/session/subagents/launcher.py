"""Builds and runs the loop of one subagent from its definition."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Protocol

from msgspec.structs import replace

from workbench.agent.loop import AgentLoop
from workbench.agent.observer import TurnObserver
from workbench.agent.subagent_context import SubagentSkillLoader
from workbench.agent.subagents import SubagentOutcome, SubagentRequest
from workbench.agent.system_prompt import build_subagent_prompt
from workbench.agent.turn import AgentTurn
from workbench.config.consent import Consent
from workbench.config.loader import Settings
from workbench.core.approval import PermissionMode
from workbench.core.errors import ToolError
from workbench.core.events import Notice
from workbench.core.tool import Tool
from workbench.providers.client import Client
from workbench.providers.model import Model
from workbench.session.budget import BudgetEnforcer
from workbench.session.conversation import Conversation
from workbench.session.extensions.extension import SessionExtension
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.extensions.memory import MemoryExtension
from workbench.session.hooks.sources import iter_subagent_hooks
from workbench.session.session_options import SessionOptions
from workbench.session.subagents.models import names_other_provider, resolve_subagent_model
from workbench.session.subagents.permissions import SubagentPermissions
from workbench.session.tool_environment import ToolEnvironment
from workbench.skills.subagents.definition import SubagentDefinition
from workbench.skills.subagents.tool_names import matches_tool
lazy from workbench.session.subagents.hooks import create_subagent_hooks
lazy from workbench.session.subagents.memory import SubagentMemory
lazy from workbench.session.subagents.worktree import open_subagent_worktree

DEFAULT_MAX_TURNS = 50

_MCP_DISCOVERY_TOOLS = ("find_mcp_tools", "call_mcp_tool")


class SubagentHost(Protocol):
    """The parts of a `Session` that its subagents use."""

    options: SessionOptions
    settings: Settings
    tool_environment: ToolEnvironment
    conversation: Conversation
    extensions: list[SessionExtension]

    def get_client(self) -> Client: ...

    def create_budget(self, client: Client) -> BudgetEnforcer: ...

    def get_extension[ExtensionT: SessionExtension](self, extension_type: type[ExtensionT]) -> ExtensionT: ...

    def list_extension_tools(self) -> list[Tool]: ...

    def select_tools(self, tools: list[Tool], client: Client, names: list[str] | None) -> list[Tool]: ...

    def open_child_session(self, options: SessionOptions) -> SubagentHost: ...

    def close(self) -> None: ...


def launch_subagent(parent: SubagentHost, request: SubagentRequest, turn: AgentTurn) -> SubagentOutcome:
    """Run `turn` as a subagent of `parent`. It has no `delegate` tool, so subagents do not nest."""
    definition, notes = request.definition, list[str]()
    consent = Consent(parent.options.root)
    with ExitStack() as stack:
        client = parent.get_client()
        if (model := _select_model(parent, request, consent, turn)) != client.model:
            fallbacks = [fallback for fallback in client.fallbacks if fallback.spec != model.spec]
            client = stack.enter_context(closing(Client(model, fallbacks, max_attempts=client.max_attempts)))
        host = _enter_worktree(parent, turn, notes, stack) if _needs_worktree(parent, request) else parent
        environment = host.tool_environment
        mode = _select_mode(parent, definition, consent, turn)
        permissions = SubagentPermissions(parent.tool_environment.permissions, environment, mode)
        skill_loader = SubagentSkillLoader(environment.project.skills, definition)
        observers = [*host.extensions, *_open_definition_observers(parent, host, definition, consent, turn, stack)]
        finished = AgentLoop(
            client,
            [*_select_tools(host, client, request, turn), *request.extra_tools],
            permissions.evaluate_action,
            build_subagent_prompt(definition.prompt, host.options.root, host.options.extra_directories),
            definition.max_turns or DEFAULT_MAX_TURNS,
            cache_key=parent.conversation.id,
            observers=[environment, parent.create_budget(client), permissions, skill_loader, *observers],
        ).run(turn)
    return SubagentOutcome(finished, notes)


def _open_definition_observers(
    parent: SubagentHost,
    host: SubagentHost,
    definition: SubagentDefinition,
    consent: Consent,
    turn: AgentTurn,
    stack: ExitStack,
) -> Iterator[TurnObserver]:
    """Yield the observers for the `memory` and `hooks` of `definition`, which `stack` closes."""
    environment = host.tool_environment
    if definition.memory and host.get_extension(MemoryExtension).is_enabled():
        yield SubagentMemory(definition, environment)
    entries = list(iter_subagent_hooks(parent.tool_environment.checkout_root, [definition]))
    if any(consent.get_state(entry.item) == "waiting" for entry in entries):
        _warn_untrusted(turn, definition, "runs without its hooks")
    if hooks := [entry.hook for entry in entries if entry.hook and consent.allows(entry.item)]:
        hooks = [replace(hook, directory=environment.checkout_root) for hook in hooks]
        extension = create_subagent_hooks(hooks, environment, lambda: host.settings, lambda: host.conversation)
        yield stack.enter_context(closing(extension))


def _select_model(parent: SubagentHost, request: SubagentRequest, consent: Consent, turn: AgentTurn) -> Model:
    """Return the model for `request`. Only the user chooses where code is sent, so a call cannot name a provider."""
    current, definition = parent.get_client().model, request.definition
    if parent.options.is_model_fixed:
        if request.model not in ("", "inherit", current.name, current.spec):
            raise ToolError(f"A subagent cannot use the model {request.model!r} here. Omit `model`.")
        return current
    if request.model:
        model = resolve_subagent_model(parent.settings, current, request.model, may_switch_provider=False)
    elif names_other_provider(parent.settings, current, definition.model) and not consent.allows(
        definition.provider_item
    ):
        _warn_untrusted(turn, definition, f"uses {current.spec} instead of {definition.model}")
        model = current
    else:
        model = resolve_subagent_model(parent.settings, current, definition.model, may_switch_provider=True)
    return dataclasses.replace(model, effort=definition.effort) if definition.effort else model


def _select_mode(
    parent: SubagentHost, definition: SubagentDefinition, consent: Consent, turn: AgentTurn
) -> PermissionMode | None:
    """Return the mode of `definition`. Without consent, it is at most as permissive as the current mode."""
    if not definition.mode or consent.allows(definition.mode_item):
        return definition.mode
    modes, current_mode = list(PermissionMode), parent.tool_environment.policy.mode
    if modes.index(definition.mode) > modes.index(current_mode):
        _warn_untrusted(turn, definition, f"runs in {current_mode} mode instead of {definition.mode} mode")
    return None


def _warn_untrusted(turn: AgentTurn, definition: SubagentDefinition, consequence: str) -> None:
    turn.emit(Notice(f"The subagent {definition.name} {consequence} until you run `omd-tui trust`.", "warning"))


def _select_tools(host: SubagentHost, client: Client, request: SubagentRequest, turn: AgentTurn) -> Sequence[Tool]:
    """Return the enabled tools that both the definition and the call allow."""
    definition, environment = request.definition, host.tool_environment
    tools = [
        tool
        for tool in (*environment.build_tools(turn.history, is_subagent=True), *_list_extension_tools(host, definition))
        if definition.tools is None or matches_tool(tool.name, definition.tools)
        if not matches_tool(tool.name, definition.disallowed_tools)
    ]
    names = request.tool_names
    if names is None and _names_mcp_tools(definition):
        tools = _defer_mcp_tools(host, definition, tools)
    # A named tool is offered to any model, which needs edit_file if apply_patch is gone.
    if names is None and (definition.tools not in (None, ("*",)) or "apply_patch" in definition.disallowed_tools):
        names = [tool.name for tool in environment.filter_enabled_tools(tools)]
    return host.select_tools(tools, client, names)


def _list_extension_tools(host: SubagentHost, definition: SubagentDefinition) -> list[Tool]:
    """Return the extensions' tools. If `definition` names MCP tools, they replace the tool that calls any of them."""
    tools = host.list_extension_tools()
    if not _names_mcp_tools(definition):
        return tools
    direct_tools = (other for tool in tools if tool.builtin for other in tool.builtin.unlisted_tools)
    return list({tool.name: tool for tool in (*tools, *direct_tools) if tool.name not in _MCP_DISCOVERY_TOOLS}.values())


def _names_mcp_tools(definition: SubagentDefinition) -> bool:
    return any(pattern.startswith("mcp__") for pattern in (*(definition.tools or ()), *definition.disallowed_tools))


def _defer_mcp_tools(host: SubagentHost, definition: SubagentDefinition, tools: list[Tool]) -> list[Tool]:
    """Replace the MCP tools among `tools` with discovery tools that reach only those, if they are too many to list."""
    mcp, filter_enabled_tools = host.get_extension(McpExtension), host.tool_environment.filter_enabled_tools
    mcp_names = {tool.name for tool in filter_enabled_tools(tools)}.intersection(mcp.tool_names)
    discovery_tools = [
        tool
        for tool in filter_enabled_tools(mcp.get_discovery_tools(mcp_names))
        if not matches_tool(tool.name, definition.disallowed_tools)
    ]
    if len(discovery_tools) < len(_MCP_DISCOVERY_TOOLS):
        return tools
    return [*(tool for tool in tools if tool.name not in mcp_names), *discovery_tools]


def _needs_worktree(parent: SubagentHost, request: SubagentRequest) -> bool:
    """Return whether `request` gets a worktree. A candidate's copy and plan mode already protect the project."""
    environment = parent.tool_environment
    return request.uses_worktree and not (environment.is_isolated or environment.policy.mode == PermissionMode.PLAN)


def _enter_worktree(parent: SubagentHost, turn: AgentTurn, notes: list[str], stack: ExitStack) -> SubagentHost:
    """Return a session in a new worktree, which `stack` closes, and record the changes of `turn` in its journal."""
    options, store = replace(parent.options, settings=parent.settings), parent.tool_environment.project.conversations
    options = stack.enter_context(open_subagent_worktree(options, store, turn, notes))
    child = stack.enter_context(closing(parent.open_child_session(options)))
    child.tool_environment.enabled_overrides.update(parent.tool_environment.enabled_overrides)
    child.tool_environment.shell.hook_variables = parent.tool_environment.shell.hook_variables
    child.tool_environment.attach_recorder(turn, turn.id)
    if turn.recorder:
        stack.callback(turn.recorder.finish_turn)
    return child
