"""Model-facing tools for MCP servers: one for each remote tool, or a search and a call tool if there are too many."""

import json
import math
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace

from workbench.core.actions import ActionResult, CallContext, InvokeAction, ReadAction
from workbench.core.errors import ToolError
from workbench.core.messages import Json
from workbench.core.text import format_count, truncate_line
from workbench.core.tool import Tool, build_invoke_action
from workbench.skills.tokenizer import extract_terms
from workbench.tools.mcp.capabilities import MCP_TOOL_PREFIX, RemoteTool
from workbench.tools.mcp.server import CALL_TIMEOUT_S, McpServerHandle

MAX_LISTED_BYTES = 3_000  # of tool definitions, which leaves the first request under 12 KB
_MAX_INDEX_CHARS = 1_200
_MAX_RESULTS_WITH_SCHEMA, _MAX_RESULTS_BY_NAME = 5, 25

type ToolNames = Container[str] | None  # the remote tools to include, or None for all


def count_definition_bytes(servers: Sequence[McpServerHandle], names: ToolNames = None) -> int:
    return sum(tool.byte_count for server in servers for tool in _filter_tools(server, names).values())


def has_too_many_tools(servers: Sequence[McpServerHandle], names: ToolNames = None) -> bool:
    return count_definition_bytes(servers, names) > MAX_LISTED_BYTES


def create_direct_tools(servers: Sequence[McpServerHandle], names: ToolNames = None) -> list[Tool]:
    """Return one tool for each remote tool of `servers`."""
    return [_wrap_remote_tool(server, tool) for server in servers for tool in _filter_tools(server, names).values()]


def create_discovery_tools(servers: Sequence[McpServerHandle], names: ToolNames = None) -> list[Tool]:
    """Return the `find_mcp_tools` and `call_mcp_tool` tools for `servers`.

    Schemas are returned as tool results, so the tool list does not change and the provider's prompt cache stays valid.
    """

    def index_tools() -> dict[str, tuple[McpServerHandle, RemoteTool]]:
        return {
            remote_tool.name: (server, remote_tool)
            for server in servers
            for remote_tool in _filter_tools(server, names).values()
        }

    def find_mcp_tools(query: str) -> ReadAction:
        return ReadAction(
            query, lambda _: _format_search_results(query, [remote_tool for _, remote_tool in index_tools().values()])
        )

    def call_mcp_tool(name: str, arguments: dict[str, Any] | None = None) -> InvokeAction:
        """Call a tool that find_mcp_tools gave, with arguments that fit its schema."""
        tools_by_name = index_tools()
        if name not in tools_by_name:
            suggestions = ", ".join(get_close_matches(name, tools_by_name))
            raise ToolError(f"There is no MCP tool {truncate_line(name, 80)!r}. Try {suggestions or 'find_mcp_tools'}.")
        return _build_call_action(*tools_by_name[name], arguments or {}, label=f"{name} ")

    description = f"Search by keywords or name for tools and their schemas. Servers: {_format_index(servers, names)}."
    return [
        Tool.from_callable(find_mcp_tools, description=description),
        Tool.from_callable(call_mcp_tool).replace_traits(unlisted_tools=tuple(create_direct_tools(servers, names))),
    ]


def _filter_tools(server: McpServerHandle, names: ToolNames) -> dict[str, RemoteTool]:
    return {key: tool for key, tool in server.capabilities.tools.items() if names is None or tool.name in names}


def _format_index(servers: Sequence[McpServerHandle], names: ToolNames) -> str:
    """Return each server's name and tool count, and as many tool names as fit in `_MAX_INDEX_CHARS`."""

    def format_server(server: McpServerHandle) -> str:
        tools = _filter_tools(server, names)
        heading = f"{server.name} ({len(tools)})"
        width = _MAX_INDEX_CHARS // len(servers) - len(heading) - 4
        return f"{heading}: {truncate_line(', '.join(tools), width)}" if width > 20 else heading

    return truncate_line("; ".join(map(format_server, servers)), _MAX_INDEX_CHARS)


def _wrap_remote_tool(server: McpServerHandle, remote_tool: RemoteTool) -> Tool:
    return Tool(
        name=remote_tool.name,
        description=remote_tool.description,
        parameters=remote_tool.parameters,
        prepare=lambda arguments: _build_call_action(server, remote_tool, arguments),
    )


def _build_call_action(
    server: McpServerHandle, remote_tool: RemoteTool, arguments: Json, label: str = ""
) -> InvokeAction:
    remote_arguments = {remote_tool.remote_argument_names.get(name, name): value for name, value in arguments.items()}

    def call_remote_tool(context: CallContext) -> ActionResult:
        return server.send_request(
            lambda connection: connection.call_tool(remote_tool.remote_name, remote_arguments, context.emit_output),
            context.cancel,
            server.settings.tool_timeout_s or CALL_TIMEOUT_S,
            context,
        )

    return replace(
        build_invoke_action(remote_arguments, call_remote_tool, label),
        read_only=remote_tool.read_only,
        tool_name=remote_tool.name,
    )


def _format_search_results(query: str, tools: Sequence[RemoteTool]) -> str:
    ranked = _rank_tools(query, tools)
    if not ranked:
        return f"None of the {format_count(len(tools), 'tool')} matches. Try other words, or a server's name."
    entries = [
        f"{tool.name}: {tool.description}\n{json.dumps(tool.parameters)}" for tool in ranked[:_MAX_RESULTS_WITH_SCHEMA]
    ]
    other_names = ", ".join(tool.name for tool in ranked[_MAX_RESULTS_WITH_SCHEMA:][:_MAX_RESULTS_BY_NAME])
    return "\n\n".join(
        [*entries, f"Others that match; search by name for a schema: {other_names}"] if other_names else entries
    )


def _rank_tools(query: str, tools: Sequence[RemoteTool]) -> list[RemoteTool]:
    """Return the `tools` that match `query`, best first. Rare terms and terms in a name have more weight."""
    query_terms, query_words = set(_split_identifier_terms(query)), query.replace(",", " ").split()
    term_weights = [_compute_term_weights(tool, query_terms) for tool in tools]
    term_frequency = Counter(term for weights in term_weights for term in weights)

    def score_tool(tool: RemoteTool, weights: Mapping[str, int]) -> float:
        exact_name_bonus = 1000 * (tool.name in query_words or tool.remote_name in query_words)
        return exact_name_bonus + sum(
            weight * math.log(1 + len(tools) / term_frequency[term]) for term, weight in weights.items()
        )

    scored = [
        (score, tool) for tool, weights in zip(tools, term_weights, strict=True) if (score := score_tool(tool, weights))
    ]
    return [tool for _, tool in sorted(scored, key=lambda pair: (-pair[0], len(pair[1].name)))]


def _compute_term_weights(tool: RemoteTool, query_terms: set[str]) -> dict[str, int]:
    description_terms = query_terms.intersection(
        _split_identifier_terms(f"{tool.description} {' '.join(tool.remote_argument_names)}")
    )
    return dict.fromkeys(description_terms, 1) | dict.fromkeys(
        query_terms.intersection(_split_identifier_terms(tool.name.removeprefix(MCP_TOOL_PREFIX))), 3
    )


def _split_identifier_terms(text: str) -> list[str]:
    return extract_terms(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", text))
