"""Converts a Jupyter notebook to and from the text in which a model reads and edits it, and a user reviews it.

In that text, a line such as `<cell id="a1" type="code">` starts each cell, and the cell's source follows.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from workbench.core.actions import EditCell
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import Json
from workbench.system.text_file import decode_text_file, split_lines

_MARKER_PATTERN = re.compile(r'^<cell(?: id="([^"\n]*)")? type="(code|markdown|raw)">$\n?', re.MULTILINE)


class NotebookCell(Struct, frozen=True):
    id: str  # "" for a new cell
    type: str
    source: str

    @property
    def text(self) -> str:
        id_attribute = f' id="{self.id}"' if self.id else ""
        return f'<cell{id_attribute} type="{self.type}">\n{self.source}\n'


class Notebook(Struct, frozen=True):
    document: Json
    json_text: str
    cells: list[NotebookCell]

    @property
    def text(self) -> str:
        return "".join(cell.text for cell in self.cells)

    def apply_text(self, text: str) -> str:
        """Return the JSON of this notebook with the cells in `text`. A changed code cell loses its outputs."""
        if (cells := _parse_cells(text)) == self.cells:
            return self.json_text
        originals = {cell.id: (cell, entry) for cell, entry in zip(self.cells, self.document["cells"], strict=True)}
        entries: list[Json] = []
        used_ids = {cell.id for cell in (*self.cells, *cells)}
        for cell in cells:
            original_cell, entry = originals.pop(cell.id, (None, None))
            if entry is None:
                entry = {"metadata": {}} | self._create_id_field(cell, used_ids)
            entries.append(entry if cell == original_cell else _update_entry(entry, cell))
        return self._serialize_document(self.document | {"cells": entries})

    def edit_cell(self, edit: EditCell) -> str:
        """Return the text of this notebook after `edit`, or raise `ToolError`."""
        cells = list(self.cells)
        indexes = {f"cell-{index}": index for index in range(len(cells))} | {c.id: i for i, c in enumerate(cells)}
        index = indexes.get(edit.cell_id, -1)
        if index < 0 and (edit.cell_id or edit.mode != "insert"):
            raise ToolError(
                f"The notebook has no cell with the id {edit.cell_id!r}." + mark_hint(" Read it for the ids.")
            )
        if edit.mode == "insert":
            cells.insert(index + 1, NotebookCell("", edit.cell_type or "code", edit.source))
        elif edit.mode == "delete":
            del cells[index]
        else:
            cells[index] = NotebookCell(cells[index].id, edit.cell_type or cells[index].type, edit.source)
        return "".join(cell.text for cell in cells)

    def _create_id_field(self, cell: NotebookCell, used_ids: set[str]) -> Json:
        """Return the `id` field of a new `cell`. It is deterministic, so that a review shows the id that is written."""
        if (self.document.get("nbformat", 4), self.document.get("nbformat_minor", 0)) < (4, 5):
            return {}
        cell_id = cell.id if re.fullmatch(r"[\w-]{1,64}", cell.id, re.ASCII) else ""
        if not cell_id or any(cell_id == other.id for other in self.cells):
            cell_id = f"{zlib.crc32(cell.source.encode(errors='replace')):08x}"
            while cell_id in used_ids:
                cell_id = f"{zlib.crc32(cell_id.encode()):08x}"
        used_ids.add(cell_id)
        return {"id": cell_id}

    def _serialize_document(self, document: Json) -> str:
        indent = re.match(r"\{\r?\n([ \t]*)", self.json_text)
        escapes_unicode = self.json_text.isascii() and not json.dumps(self.document, ensure_ascii=False).isascii()
        text = json.dumps(document, indent=indent[1] if indent else None, ensure_ascii=escapes_unicode)
        return text + "\n" * self.json_text.endswith("\n")


def is_cell_text(text: str) -> bool:
    return bool(_MARKER_PATTERN.match(text))


def parse_notebook(data: bytes | None) -> Notebook | None:
    """Return the notebook in `data`, or None if it is invalid or its text form would be ambiguous."""
    file = decode_text_file(data or b"")
    try:
        document = json.loads(json_text := "".join(file.lines if file else ()))
        cells = [
            NotebookCell(entry.get("id") or f"cell-{index}", entry["cell_type"], "".join(entry["source"]))
            for index, entry in enumerate(document["cells"])
        ]
        notebook = Notebook(document, json_text, cells)
        is_unambiguous = _parse_cells(notebook.text) == cells and len({cell.id for cell in cells}) == len(cells)
    except ValueError, LookupError, TypeError, AttributeError, RecursionError, ToolError:
        return None
    return notebook if is_unambiguous else None


def _parse_cells(text: str) -> list[NotebookCell]:
    preamble, *fields = _MARKER_PATTERN.split(text)
    if preamble.strip():
        raise ToolError('Each cell of a notebook starts with a line such as <cell type="code">.')
    return list(_iter_cells(fields))


def _iter_cells(fields: list[Any]) -> Iterator[NotebookCell]:
    for cell_id, cell_type, source in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        yield NotebookCell(cell_id or "", cell_type, source.removesuffix("\n"))


def _update_entry(entry: Json, cell: NotebookCell) -> Json:
    source = cell.source if isinstance(entry.get("source"), str) else split_lines(cell.source)
    updated = entry | {"cell_type": cell.type, "source": source, "execution_count": None, "outputs": []}
    invalid_keys = ("attachments",) if cell.type == "code" else ("execution_count", "outputs")
    keys = updated if entry.get("cell_type") == cell.type else sorted(updated)  # Jupyter sorts the keys
    return {key: updated[key] for key in keys if key not in invalid_keys}
