"""The tools, resources and prompts of an MCP server."""

import hashlib
import re

import msgspec
from msgspec import Struct

from workbench.core.errors import ToolError
from workbench.core.messages import Json
from workbench.core.text import replace_lone_surrogates
from workbench.providers.pricing.token_estimate import estimate_tokens
from workbench.tools.mcp.schemas import normalize_schema

MCP_TOOL_PREFIX = "mcp__"
MAX_DESCRIPTION_CHARS = 4_000
MAX_INSTRUCTION_CHARS = 4_000


class RemoteTool(Struct, frozen=True):
    """A server's tool. The server calls it `remote_name`, and the model calls it `name`."""

    remote_name: str
    name: str
    description: str
    parameters: Json
    remote_argument_names: dict[str, str]  # Maps each name that the model sees to the server's name.
    read_only: bool
    byte_count: int  # of its definition in a request

    @property
    def token_count(self) -> int:
        return estimate_tokens(self.byte_count)


class McpResource(Struct, frozen=True):
    uri: str
    description: str


class McpPrompt(Struct, frozen=True):
    name: str
    description: str
    arguments: dict[str, bool]  # Maps each argument name to whether it is required.


class ServerCapabilities(Struct):
    tools: dict[str, RemoteTool] = {}  # Keyed by `remote_name`.
    skipped_tools: dict[str, str] = {}  # Maps each remote name to the reason for skipping it.
    resources: list[McpResource] = []
    prompts: list[McpPrompt] = []
    instructions: str = ""  # for the model, on how to use the server

    @property
    def token_count(self) -> int:
        return sum(tool.token_count for tool in self.tools.values())

    def add_tool(self, server: str, definition: Json) -> RemoteTool | None:
        """Add and return the tool in `definition`. If its schema is unusable, record why and return None."""
        remote_name, annotations = replace_lone_surrogates(str(definition.get("name"))), definition.get("annotations")
        try:
            parameters, argument_names = normalize_schema(definition.get("inputSchema"))
        except ToolError as error:
            self.skipped_tools[remote_name] = str(error)
            return None
        name = format_tool_name(server, remote_name)
        description = replace_lone_surrogates(str(definition.get("description") or ""))[:MAX_DESCRIPTION_CHARS]
        read_only = isinstance(annotations, dict) and annotations.get("readOnlyHint") is True
        byte_count = len(msgspec.json.encode({"name": name, "description": description, "parameters": parameters}))
        self.tools[remote_name] = RemoteTool(
            remote_name, name, description, parameters, argument_names, read_only, byte_count
        )
        return self.tools[remote_name]


def format_tool_name(server: str, tool: str) -> str:
    """Return the model-facing name of `tool` on `server`, with a hash if it is invalid or ambiguous.

    The name depends only on the two arguments, so a saved permission rule always matches the same tool.
    """
    name = f"{MCP_TOOL_PREFIX}{server}__{tool}"
    sanitized_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if sanitized_name == name and len(name) <= 64 and "__" not in f"{server}_":
        return name
    return f"{sanitized_name[:55]}_{hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"
