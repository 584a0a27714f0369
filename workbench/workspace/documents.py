"""Reads the files that are shown to a model as extracted text: Jupyter notebooks and PDFs."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

lazy import pypdf

from workbench.core.actions import CallContext, ResolvedPath
from workbench.core.errors import ToolError
from workbench.core.hints import join_text, mark_hint
from workbench.core.redaction import redact_secrets
from workbench.core.text import format_count, replace_lone_surrogates, truncate_middle
from workbench.system.command_output import OutputSanitizer
from workbench.system.file_io import read_file, translate_os_errors
from workbench.workspace.notebook import Notebook

_MAX_CELL_OUTPUT_CHARS = 2000
_NOTEBOOK_NOTICE = mark_hint(
    "[A notebook. Edit the numbered lines as if they were the file's text. "
    'A new line <cell type="code"> or <cell type="markdown"> starts a new cell.]'
)


def read_notebook(notebook: Notebook, first_line: int, line_count: int | None, max_chars: int) -> tuple[str, bool]:
    """Return numbered lines of `notebook` with each cell's outputs, and whether those are all its lines."""
    rows, is_complete = _select_rows(_iter_notebook_rows(notebook), first_line, line_count, max_chars)
    return join_text([*rows, _NOTEBOOK_NOTICE], "\n"), is_complete and first_line == 1


def read_pdf(location: ResolvedPath, pages: str, first_line: int, line_count: int | None, context: CallContext) -> str:
    """Return numbered lines of the text of `pages`, such as "2-5", or of all pages if it is empty."""
    with translate_os_errors("read", location.label):
        data = read_file(location.path) or b""
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it would print each repair of a damaged file

    def iter_rows(reader: pypdf.PdfReader) -> Iterator[str]:
        line_number = 0
        for page_number in _parse_pages(pages, len(reader.pages)):
            context.cancel.raise_if_cancelled()
            text = redact_secrets(replace_lone_surrogates(reader.pages[page_number - 1].extract_text().strip()))
            lines = (text or "[No text. The page may be a scanned image.]").split("\n")
            for line in (f"[Page {page_number} of {len(reader.pages)}]", *lines):
                yield f"{(line_number := line_number + 1)}|{line}"

    try:
        rows = iter_rows(pypdf.PdfReader(io.BytesIO(data)))
        return "\n".join(_select_rows(rows, first_line, line_count, context.max_output_chars)[0])
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError(f"{location.label} is a PDF that needs a password.") from None
    except (pypdf.errors.PyPdfError, pypdf.errors.DependencyError, ValueError, LookupError, TypeError) as error:
        raise ToolError(f"Cannot read the PDF {location.label}: {error}.") from None


def _parse_pages(pages: str, page_count: int) -> list[int]:
    numbers: list[int] = []
    for item in (pages or "1-").split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(-)\s*(\d{0,9}))?\s*", item)
        if not match or not 1 <= (first_page := int(match[1])) <= page_count:
            raise ToolError(
                f'pages must be a range such as "2-5" within the PDF\'s {format_count(page_count, "page")}.'
            )
        last_page = int(match[3] or page_count) if match[2] else first_page
        numbers += range(first_page, min(last_page, page_count) + 1)
    return numbers


def _select_rows(
    rows: Iterator[str], first_line: int, line_count: int | None, max_chars: int
) -> tuple[list[str], bool]:
    """Return the `rows` from `first_line` on that fit the limits, and whether they reach the end."""
    selected_rows: list[str] = []
    remaining_chars = max_chars
    for row in islice(rows, first_line - 1, None):
        if selected_rows and (len(selected_rows) == line_count or len(row) > remaining_chars):
            next_line = first_line + len(selected_rows)
            return [*selected_rows, f"[Lines {first_line}-{next_line - 1}. Read on from line {next_line}.]"], False
        selected_rows.append(truncate_middle(row, max_chars))
        remaining_chars -= len(row) + 1
    if not selected_rows and first_line > 1:
        raise ToolError(f"The text ends before line {first_line}.")
    return selected_rows, True


def _iter_notebook_rows(notebook: Notebook) -> Iterator[str]:
    """Yield one row for each line of the text of `notebook`. The row of a cell's last line includes its outputs."""
    line_number = 0
    for cell, entry in zip(notebook.cells, notebook.document["cells"], strict=True):
        lines = cell.text.removesuffix("\n").split("\n")
        if output_text := "\n".join(filter(None, map(_format_output, entry.get("outputs") or ()))):
            output_text = truncate_middle(redact_secrets(output_text), _MAX_CELL_OUTPUT_CHARS)
            lines[-1] += "".join(f"\n  output: {line}" for line in output_text.split("\n"))
        for line in lines:
            yield f"{(line_number := line_number + 1)}|{line}"


def _format_output(output: Any) -> str:
    match output:
        case {"text": str() | list() as text}:
            parts = ["".join(map(str, text))]
        case {"ename": name, "evalue": value}:
            parts = [*map(str, output.get("traceback") or ()), f"{name}: {value}"]
        case {"data": dict(data)}:
            parts = ["".join(map(str, data.get("text/plain") or ""))]
            parts += [f"[{media_type} not shown]" for media_type in data if media_type != "text/plain"]
        case _:
            parts = []
    text = replace_lone_surrogates("\n".join(filter(None, parts)))
    return OutputSanitizer().sanitize_chunk(text.encode(), final=True).rstrip("\n")
