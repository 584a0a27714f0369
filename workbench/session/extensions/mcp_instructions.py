"""Sends the model each MCP server's instructions once: at the start if they are short, and otherwise at first use."""

from collections.abc import Collection, Sequence

from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, InvokeAction
from workbench.core.events import CallFinished, ContextAdded
from workbench.core.messages import ToolCall
from workbench.core.redaction import mask_credentials, redact_secrets
from workbench.tools.mcp.server import McpServerHandle
from workbench.tools.mcp.tools import count_definition_bytes, has_too_many_tools

_MAX_INITIAL_BYTES = 3_600  # of tool definitions and instructions together
_DISCOVERY_TOOL_BYTES = 1_800  # the most that `find_mcp_tools` and `call_mcp_tool` take


def add_server_instructions(
    turn: AgentTurn, servers: Sequence[McpServerHandle], used_names: Collection[str], offers_all_tools: bool
) -> None:
    """Add the instructions that `turn` lacks, for the `servers` in `used_names` and those that fit the limit."""
    if not (instructed_servers := [server for server in servers if server.capabilities.instructions.strip()]):
        return
    tool_bytes = _DISCOVERY_TOOL_BYTES if has_too_many_tools(servers) else count_definition_bytes(servers)
    available_bytes = _MAX_INITIAL_BYTES - tool_bytes if offers_all_tools else 0
    for server in instructed_servers:
        label = f"MCP server {server.name}"
        text = f"The {label} gives these instructions for its own tools:\n{server.capabilities.instructions}"
        if fits_limit := len(text.encode()) <= available_bytes:
            available_bytes -= len(text.encode())
        text = redact_secrets(mask_credentials(text))
        if (fits_limit or server.name in used_names) and turn.history.persistent_context.get(label) != text:
            turn.emit(ContextAdded(label, text, lasting=True))


def list_used_servers(
    servers: Sequence[McpServerHandle], call: ToolCall, action: Action, finished: CallFinished
) -> list[str]:
    """Return the names of the `servers` with a tool that `call` ran, or whose schema it returned."""
    if isinstance(action, InvokeAction):
        tool_names = {action.tool_name}
    elif call.name == "find_mcp_tools":
        tool_names = {entry.partition(":")[0] for entry in finished.result.split("\n\n")}
    else:
        return []
    return [
        server.name for server in servers if any(tool.name in tool_names for tool in server.capabilities.tools.values())
    ]
