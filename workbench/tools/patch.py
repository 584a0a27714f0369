"""The `apply_patch` tool, which takes the patch format that GPT models are trained on."""

import os
import re
from collections.abc import Iterator

from workbench.core.actions import DeleteFile, EditAction, EditGroup, MoveFile, PatchLines, RewriteFile
from workbench.core.errors import ToolError
from workbench.core.text import truncate_line
from workbench.core.tool import Tool
from workbench.workspace.workspace import Workspace

# In Lark syntax, for providers that constrain a tool's input with a grammar.
_GRAMMAR = r"""start: "*** Begin Patch\n" file+ "*** End Patch" "\n"?
file: "*** Add File: " PATH ADDED* | "*** Delete File: " PATH | "*** Update File: " PATH ("*** Move to: " PATH)? hunks
hunks: (ANCHOR | ADDED | OLD)* "*** End of File\n"?
PATH: /.+\n/
ANCHOR: /@@.*\n/
ADDED: /\+.*\n/
OLD: /[ -].*\n/"""
_ENVELOPE = re.compile(r"\s*(?:<<\S+\n)?\*\*\* Begin Patch[ \t]*\n(.*)^\*\*\* End Patch\s*(?:\nEOF\s*)?", re.S | re.M)
_FILE_HEADER = re.compile(r"^\*\*\* (Add|Delete|Update) File: *(.*?)[ \t]*\n", re.MULTILINE)
_MOVE_HEADER = re.compile(r"\*\*\* Move to: *(.*?)[ \t]*\n")


def create_patch_tool(workspace: Workspace) -> Tool:
    def apply_patch(input: str, directory: str = "") -> EditGroup:
        """Edit files with a patch, all or nothing: `*** Begin Patch`, sections, `*** End Patch`. A section is
        `*** Add File: PATH` and `+` lines, `*** Delete File: PATH`, or `*** Update File: PATH`, an optional
        `*** Move to: PATH` and `@@` hunks with 3 lines of context."""
        if not (envelope := _ENVELOPE.fullmatch(input.replace("\r\n", "\n"))):
            raise ToolError("Not run: a patch starts with the line *** Begin Patch and ends with *** End Patch.")
        preamble, *fields = _FILE_HEADER.split(envelope[1])
        if preamble.strip() or not fields:
            raise ToolError(
                "Not run: expected *** Add File:, *** Delete File: or *** Update File: after *** Begin Patch."
            )
        sections = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        return EditGroup(tuple(edit for section in sections for edit in _build_edits(workspace, directory, *section)))

    return Tool.from_callable(apply_patch).replace_traits(hidden_parameters=("directory",), grammar=_GRAMMAR)


def _build_edits(workspace: Workspace, directory: str, kind: str, path: str, body: str) -> Iterator[EditAction]:
    """Yield the edits for the section of `kind` whose header names `path`, relative to `directory`."""
    location, views = workspace.resolve_file(os.path.join(directory, path)), workspace.read_digests  # noqa: PTH118
    if kind == "Add":
        yield EditAction(location, RewriteFile(_parse_added_lines(path, body)), views)
    elif kind == "Delete":
        yield EditAction(location, DeleteFile(), views)
    else:
        move = _MOVE_HEADER.match(body)
        hunks = body[move.end() :] if move else body
        if hunks.strip() or not move:
            yield EditAction(location, PatchLines(hunks), views)
        target = workspace.resolve_file(os.path.join(directory, move[1])) if move else location  # noqa: PTH118
        if target.path != location.path:
            yield EditAction(target, MoveFile(location), views)
            yield EditAction(location, DeleteFile(), views)


def _parse_added_lines(path: str, body: str) -> str:
    lines = body.rstrip("\n").split("\n") if body.strip("\n") else []
    if invalid_line := next((line for line in lines if line and not line.startswith("+")), None):
        raise ToolError(
            f"Not run: each line of the new file {path} must start with +: {truncate_line(invalid_line, 80)}"
        )
    return "".join(f"{line[1:]}\n" for line in lines)
