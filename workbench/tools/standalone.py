"""The file tools for library users, who call them without a session or its permission checks."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.core.actions import ActionResult, CallContext, EditAction, EditGroup, ReadAction, split_action
from workbench.core.approval import PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.messages import Json
from workbench.core.tool import Tool
from workbench.core.tool_sets import REPLACEABLE_TOOL_NAMES, select_offered_tools
from workbench.policy.policy import PermissionPolicy
from workbench.policy.secret_sources import SecretFileScanner
from workbench.policy.secrets import is_secret
from workbench.system.paths import list_private_directories
from workbench.tools.files import create_file_tools
from workbench.tools.search import create_search_tools
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.workspace import Workspace
lazy from workbench.core import pydantic_tool

_DEFAULT_READ_LINES = 200


def make_file_tools(workspace_root: str | os.PathLike[str] = ".") -> list[pydantic_tool.Tool]:
    """Return tools that read, edit and search files under `workspace_root`.

    They reject secret files and paths outside that directory, regardless of any approval.
    """
    workspace = Workspace(Path(workspace_root).expanduser())
    if not workspace.root.is_dir():
        raise ConfigError(f"There is no directory {workspace_root}.")
    policy = PermissionPolicy(workspace, PermissionMode.EDITS, private_directories=list_private_directories())
    prepare_guarded = partial(_prepare_if_allowed, policy, SecretFileScanner(workspace.root))
    tools = [
        replace(tool, prepare=partial(prepare_guarded, tool))
        for tool in (
            *create_file_tools(workspace, _DEFAULT_READ_LINES),
            *create_search_tools(workspace, policy.should_hide_path),
        )
    ]
    listed_names = {tool.name for tool in tools} - REPLACEABLE_TOOL_NAMES
    return [
        pydantic_tool.Tool(
            name=tool.name,
            description=tool.description,
            parameters=tool.parameters,
            prepare=tool.prepare,
            builtin=tool.builtin,
        )
        for tool in select_offered_tools(tools, tools, "", listed_names)
    ]


def _prepare_if_allowed(
    policy: PermissionPolicy, scanner: SecretFileScanner, tool: Tool, arguments: Json
) -> ReadAction | EditAction | EditGroup:
    action: ReadAction | EditAction | EditGroup = tool.prepare(arguments)
    for part in split_action(action):
        if (decision := policy.evaluate_action(tool.name, part)).ruling != "allow":
            raise ToolError(f"Refused, so nothing was done. {decision.reason}")
    scanner.scan_workspace()
    return action


def read_fragment(path: str | Path, offset: int = 1, limit: int = 200) -> str:
    """Read `limit` lines from line `offset`, as LINE|content."""
    return _run_file_tool("read_fragment", path, offset=offset, limit=limit)


def read_lines(path: str | Path, start: int, end: int) -> str:
    """Read lines `start` to `end`, 1-indexed and inclusive."""
    return _run_file_tool("read_lines", path, start=start, end=end)


def insert_lines(path: str | Path, line: int, content: str) -> str:
    """Insert whole lines before `line`. The last line's number plus one appends."""
    return _run_file_tool("insert_lines", path, line=line, content=content)


def delete_lines(path: str | Path, start: int, end: int) -> str:
    """Delete lines `start` to `end`, 1-indexed and inclusive."""
    return _run_file_tool("delete_lines", path, start=start, end=end)


def _run_file_tool(name: str, path: str | Path, **arguments: object) -> str:
    workspace = Workspace(Path.cwd())
    location = workspace.resolve_location(str(path))
    if is_secret(location.path) or is_secret(location.unresolved_path):
        raise ToolError(f"Refused, so nothing was done. {location.label} may hold secrets.")
    tool = next(tool for tool in create_file_tools(workspace) if tool.name == name)
    action: ReadAction | EditAction = tool.prepare({"path": str(path), **arguments})
    if isinstance(action, ReadAction):
        result = action.run(CallContext(CancelToken(), lambda _: None))
        return ActionResult.from_result(result).text
    staging_area = StagingArea()
    report = staging_area.stage_edit(action)
    for change in staging_area.list_pending_changes():
        staging_area.commit_change(change)
    return report
