"""Applies edits and a reviewer's choices to the cells of a notebook instead of its JSON."""

from collections.abc import Sequence

from msgspec.structs import replace

from workbench.core.actions import EditCell, PatchLines, ReplaceText, RewriteFile, TextOperation
from workbench.core.diffs import FileDiff, HunkChoice
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.system.text_file import TextEncoding, decode_text_file, split_lines
from workbench.workspace.diff import apply_choices, diff_file
from workbench.workspace.edit.edit_buffer import EditBuffer
from workbench.workspace.notebook import Notebook, is_cell_text, parse_notebook

_EMPTY_NOTEBOOK = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_REVIEW_NOTE = "notebook cells; a changed cell loses its outputs"


def edit_notebook(buffer: EditBuffer, operation: TextOperation | EditCell) -> tuple[EditBuffer, str] | None:
    """Return the JSON in `buffer` after `operation` on its cells, and a summary. Return None if it is for the JSON."""
    if not (notebook := parse_notebook(buffer.data if buffer.lines else _EMPTY_NOTEBOOK)):
        return None
    if isinstance(operation, EditCell):
        text, summary = notebook.edit_cell(operation), f"Updated {buffer.label}."
    elif _is_json_operation(notebook, operation):
        return None
    else:
        lines = split_lines(notebook.text)
        cell_buffer, summary = EditBuffer(buffer.label, TextEncoding(), lines, len(lines)).apply_operation(operation)
        text = "".join(cell_buffer.lines)
    return buffer.rewrite_content(notebook.apply_text(text)), summary


def diff_cells(label: str, before: bytes | None, after: bytes | None) -> FileDiff | None:
    """Return the diff of the cells, or None if it would not show the whole change from `before` to `after`."""
    old, new = parse_notebook(before or _EMPTY_NOTEBOOK), parse_notebook(after)
    if not (old and new) or old.cells == new.cells or _apply_cell_text(before, new.text) != after:
        return None
    diff = diff_file(label, None if before is None else _encode_cells(old), _encode_cells(new))
    return replace(diff, note=_REVIEW_NOTE)


def apply_cell_choices(before: bytes | None, after: bytes | None, choices: Sequence[HunkChoice]) -> bytes | None:
    """Return the notebook that results from `choices`, one for each hunk of `diff_cells`."""
    old, new = parse_notebook(before or _EMPTY_NOTEBOOK), parse_notebook(after)
    assert old and new
    text = apply_choices(_encode_cells(old), _encode_cells(new), choices) or b""
    return _apply_cell_text(before, text.decode(errors="surrogatepass"))


def _is_json_operation(notebook: Notebook, operation: TextOperation) -> bool:
    match operation:
        case RewriteFile():
            return not is_cell_text(operation.content)
        case ReplaceText(old_text=text):
            return '"' in text and text not in notebook.text and text in notebook.json_text.replace("\r\n", "\n")
        case PatchLines():
            return False
    raise ToolError("A notebook cannot be edited by line number." + mark_hint(" Quote the text to replace."))


def _apply_cell_text(data: bytes | None, text: str) -> bytes:
    notebook, file = parse_notebook(data or _EMPTY_NOTEBOOK), decode_text_file(data or b"")
    assert notebook and file
    return EditBuffer("", file.encoding, file.lines, 0).rewrite_content(notebook.apply_text(text)).data


def _encode_cells(notebook: Notebook) -> bytes:
    return notebook.text.encode(errors="surrogatepass")
