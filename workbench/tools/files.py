"""The tools that read and edit one file."""

import os
from dataclasses import replace
from typing import Literal

from workbench.core.actions import (
    ActionResult,
    CallContext,
    DeleteLines,
    EditAction,
    EditCell,
    EditGroup,
    InsertLines,
    ReadAction,
    ReplaceText,
    ResolvedPath,
    RewriteFile,
)
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import Json
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.core.tool import Tool
from workbench.policy.secret_sources import register_file_secrets
from workbench.system.file_io import compute_digest, open_regular_file, read_file, translate_os_errors
from workbench.system.text_file import split_lines
from workbench.tools.patch import create_patch_tool
from workbench.workspace.edit.coverage import LineCoverage, record_observation
from workbench.workspace.excerpt import read_excerpt
from workbench.workspace.images import read_image
from workbench.workspace.search.file_list import find_similar_paths, list_files
from workbench.workspace.workspace import Workspace, resolve_path
lazy from workbench.workspace.documents import read_notebook, read_pdf
lazy from workbench.workspace.notebook import parse_notebook

MAX_DIRECTORY_ENTRIES = 500
_PDF_SIGNATURE = b"%PDF-"


def create_file_tools(workspace: Workspace, default_limit: int | None = None) -> list[Tool]:
    """Return the tools that read and edit files. A read without a `limit` returns `default_limit` lines."""
    views = workspace.read_digests

    def read_fragment(path: str, offset: int = 1, limit: int | None = default_limit, pages: str = "") -> ReadAction:
        """Read a file as LINE|content, or a directory, image, PDF or notebook. `offset` and `limit` are lines."""
        return build_read_action(workspace, path, offset, limit, pages)

    def read_lines(path: str, start: int, end: int) -> ReadAction:
        """Read lines `start` to `end`, 1-indexed and inclusive."""
        return build_read_action(workspace, path, start, end - max(start, 1) + 1)

    def insert_lines(path: str, line: int, content: str) -> EditAction:
        """Insert whole lines before `line` (last line + 1 appends). Numbers mean the file as it was before this
        reply's edits: do not adjust them for your other calls."""
        return EditAction(workspace.resolve_location(path), InsertLines(line, content), views)

    def delete_lines(path: str, start: int, end: int) -> EditAction:
        """Delete lines `start` to `end`, 1-indexed and inclusive, numbered as before this reply's edits.
        Read them first."""
        return EditAction(workspace.resolve_location(path), DeleteLines(start, end), views)

    def edit_file(
        path: str, old_text: str, new_text: str, replace_all: bool = False, expected_count: int | None = None
    ) -> EditAction:
        """Replace `old_text`, quoted exactly and without LINE| prefixes. It must occur once, unless `replace_all`."""
        location = workspace.resolve_location(path)
        if not old_text and not os.path.lexists(location.path):  # other agents create a file in this way
            return write_file(path, new_text)
        return EditAction(location, ReplaceText(old_text, new_text, replace_all, expected_count), views)

    def write_file(path: str, content: str) -> EditAction:
        """Create a file and its directories, or replace one read in full."""
        return EditAction(workspace.resolve_file(path), RewriteFile(content), views)

    def edit_notebook(
        path: str,
        cell_id: str = "",
        source: str | None = None,
        cell_type: Literal["", "code", "markdown", "raw"] = "",
        mode: Literal["replace", "insert", "delete"] = "replace",
    ) -> EditAction:
        """Replace or delete the notebook cell `cell_id`, or insert a cell after it."""
        if source is None and mode != "delete":
            raise ToolError(f"source is required to {mode} a cell.")
        return EditAction(workspace.resolve_location(path), EditCell(cell_id, source or "", cell_type, mode), views)

    return [
        Tool.from_callable(read_fragment).replace_traits(hidden_parameters=("pages",)),
        Tool.from_callable(read_lines),
        Tool.from_callable(insert_lines),
        Tool.from_callable(delete_lines),
        _accept_edit_list(Tool.from_callable(edit_file)),
        Tool.from_callable(write_file),
        Tool.from_callable(edit_notebook),
        create_patch_tool(workspace),
    ]


def _accept_edit_list(tool: Tool) -> Tool:
    """Return `tool` with the hidden parameter `edits`, a list of its other arguments that is applied all or nothing."""

    def prepare_action(arguments: Json) -> EditAction | EditGroup:
        shared_arguments = {name: value for name, value in arguments.items() if name != "edits"}
        if not arguments.get("edits"):
            action: EditAction = tool.prepare(shared_arguments)
            return action
        if shared_arguments.keys() & {"old_text", "new_text"}:
            raise ToolError("Not run: pass either edits, or old_text and new_text.")
        return EditGroup(tuple(tool.prepare(shared_arguments | edit) for edit in arguments["edits"]))

    properties = tool.parameters["properties"] | {"edits": {"type": "array", "items": tool.parameters}}
    list_tool = replace(tool, parameters=tool.parameters | {"properties": properties}, prepare=prepare_action)
    return list_tool.replace_traits(hidden_parameters=("expected_count", "edits"))


def require_existing_path(workspace: Workspace, location: ResolvedPath, cancel: CancelToken) -> None:
    """Raise `ToolError` if `location` does not exist, or resolves differently than when it was approved.

    The error for a missing path suggests similar paths.
    """
    if resolve_path(location.path) != location.path:
        raise ToolError(f"Cannot read {location.label}: a symlink changed its target after the permission check.")
    with translate_os_errors("read", location.label):
        if location.path.exists():
            return
    files = list_files(workspace.root, workspace.root, cancel).files if location.is_in_workspace else []
    directories = {file.rpartition("/")[0] for file in files}
    candidates = find_similar_paths(location.label, [*files, *directories], limit=3)
    suggestions = ", ".join(workspace.omit_denied(workspace.resolve_location("."), candidates))
    raise ToolError(
        f"{location.label} does not exist."
        + (f" Did you mean {replace_lone_surrogates(suggestions)}?" if suggestions else "")
    )


def build_read_action(
    workspace: Workspace, path: str, first_line: int, line_count: int | None, pages: str = ""
) -> ReadAction:
    """Return an action that reads `path` from `first_line`, up to `line_count` lines or the output limit."""
    if first_line < 0 or (line_count is not None and line_count < 1):
        raise ToolError("The range has no line." + mark_hint(" Ask for at least one line. Lines are numbered from 1."))
    location, first_line = workspace.resolve_location(path), max(first_line, 1)

    def read_path(context: CallContext) -> str | ActionResult:
        require_existing_path(workspace, location, context.cancel)
        if location.path.is_dir():
            entry_count = min(line_count or MAX_DIRECTORY_ENTRIES, MAX_DIRECTORY_ENTRIES)
            return _format_directory_listing(workspace, location, first_line, entry_count)
        with translate_os_errors("read", location.label), open_regular_file(location.path) as file:
            if file.read(len(_PDF_SIGNATURE)) == _PDF_SIGNATURE:
                return read_pdf(location, pages, first_line, line_count, context)
        if pages:
            raise ToolError(f"pages applies only to a PDF, which {location.label} is not.")
        if image_with_description := read_image(location):
            image, description = image_with_description
            return ActionResult(description, images=(image,))
        register_file_secrets(location.path)
        if location.is_notebook and (text := _read_cells(workspace, location, first_line, line_count, context)):
            return text
        return read_excerpt(location, first_line, line_count, workspace.read_digests, context)

    line_range = f":{first_line}-{first_line + line_count - 1 if line_count else ''}"
    return ReadAction(location.label + (line_range if line_count or first_line > 1 else ""), read_path, location)


def _read_cells(
    workspace: Workspace, location: ResolvedPath, first_line: int, line_count: int | None, context: CallContext
) -> str:
    """Return the cells of the notebook at `location`, or "" if it is invalid. Only a complete read allows a rewrite."""
    with translate_os_errors("read", location.label):
        data = read_file(location.path) or b""
    if not (notebook := parse_notebook(data)):
        return ""
    text, is_complete = read_notebook(notebook, first_line, line_count, context.max_output_chars)
    coverage = LineCoverage(bytes([is_complete]) * len(split_lines(notebook.json_text)), frozenset([context.call_id]))
    record_observation(workspace.read_digests, location.path, compute_digest(data), coverage.to_observation())
    return text


def _format_directory_listing(workspace: Workspace, directory: ResolvedPath, first_index: int, entry_count: int) -> str:
    with translate_os_errors("list", directory.label), os.scandir(directory.path) as entries:
        names = sorted(entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "") for entry in entries)
    names = workspace.omit_denied(directory, names)
    page_names = names[first_index - 1 :][:entry_count]
    footer = [f"[{len(page_names)} shown, from entry {first_index}.]"] if len(page_names) < len(names) else []
    return replace_lone_surrogates(
        "\n".join([f"{directory.label} is a directory of {format_count(len(names), 'item')}:", *page_names, *footer])
    )
