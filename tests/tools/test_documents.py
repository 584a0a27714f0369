"""Notebooks, PDFs, large images, and file names in another normalization form."""

import base64
import io
import json
import random

import pytest
from mcp_types import ImageContent
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from tests.support.loop_harness import make_edit_call, make_read_call, make_write_call
from tests.support.session_harness import SessionHarness, write_files
from workbench.core.actions import CallContext
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.session.extensions.pasted_images import find_pasted_images, store_pasted_image
from workbench.tools.files import build_read_action
from workbench.tools.mcp.results import convert_content
from workbench.workspace.images import MAX_IMAGE_BYTES
from workbench.workspace.workspace import Workspace

PLOT = {"output_type": "display_data", "data": {"image/png": "iVBORw0K" * 500, "text/plain": ["<Figure>"]}}


def make_cell(cell_id, source, outputs=(), execution_count=1):
    fields = {"cell_type": "code", "execution_count": execution_count, "id": cell_id, "metadata": {}}
    return fields | {"outputs": list(outputs), "source": source.splitlines(keepends=True)}


def encode_notebook(*cells):
    document = {"cells": cells, "metadata": {"name": "é"}, "nbformat": 4, "nbformat_minor": 5}
    return (json.dumps(document, indent=1, ensure_ascii=False) + "\n").replace("\n", "\r\n").encode()


def read_path(project, path, first_line=1, pages=""):
    return build_read_action(Workspace(project), path, first_line, None, pages).run(CallContext(CancelToken(), print))


def test_notebook_is_read_edited_and_reviewed_by_cell(project, server):
    plot_cell, path = make_cell("b", "\n" * 8 + "plot(x)", [PLOT]), project / "n.ipynb"
    path.write_bytes(original := encode_notebook(make_cell("a", 'x = "1"\nx', [PLOT]), plot_cell))
    approvals = []
    with SessionHarness(project, server, mode="ask") as harness:
        harness.answer = lambda approval: (
            approvals.append(approval) or Decision(True, choices={"n.ipynb": (True, False)})
        )
        text, *_ = harness.run_tool_calls(
            [make_read_call("n.ipynb")],
            [make_edit_call("n.ipynb", 'x = "1"\n', 'x = "2"\n'), make_edit_call("n.ipynb", "plot", "draw")],
        )
        assert text.startswith('1|<cell id="a" type="code">\n2|x = "1"\n3|x\n  output: <Figure>\n  output: [image/png')
        assert "iVBOR" not in text
        assert approvals[0].diffs[0].hunks[0].lines[1:3] == ('-x = "1"\n', '+x = "2"\n')
        assert path.read_bytes() == encode_notebook(make_cell("a", 'x = "2"\nx', execution_count=None), plot_cell)
        harness.undo()
        assert path.read_bytes() == original

        harness.answer = lambda approval: approvals.append(approval) or Decision(approved=True)
        cell = {"notebook_path": "n.ipynb", "cell_id": "cell-0"}
        harness.run_tool_calls(
            [make_read_call("n.ipynb")],
            [("NotebookEdit", cell | {"edit_mode": "insert", "cell_type": "markdown", "new_source": "# Title"})],
            [("NotebookEdit", cell | {"edit_mode": "delete"})],
            [make_edit_call("n.ipynb", '"name": "é"', '"name": "e"')],
            [make_write_call("new.ipynb", '<cell type="code">\n1\n')],
        )
    markdown_cell, last_cell = json.loads(path.read_bytes())["cells"]
    assert (markdown_cell.keys(), markdown_cell["source"]) == ({"cell_type", "id", "metadata", "source"}, ["# Title"])
    assert last_cell == plot_cell
    assert '+  "name": "e"\r\n' in approvals[-2].diffs[0].hunks[0].lines
    assert json.loads((project / "new.ipynb").read_bytes())["cells"][0]["source"] == ["1"]


def test_pdf_is_read_as_text(project):
    def make_dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, font = PdfWriter(), make_dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in (b"first", b"second"):
        page, stream = writer.add_blank_page(200, 200), StreamObject()
        stream.set_data(b"BT /F 12 Tf 10 10 Td (%s) Tj ET" % text)
        page.update(make_dictionary(Resources=make_dictionary(Font=make_dictionary(F=font))))
        page.replace_contents(stream)
    writer.write(project / "a.pdf")
    assert read_path(project, "a.pdf") == "1|[Page 1 of 2]\n2|first\n3|[Page 2 of 2]\n4|second"
    assert read_path(project, "a.pdf", pages="2") == "1|[Page 2 of 2]\n2|second"
    writer.encrypt("password")
    writer.write(project / "locked.pdf")
    write_files(project, {"damaged.pdf": "%PDF-1.7\nnothing"})
    for path, pages, message in [
        ("a.pdf", "3", "2 pages"),
        ("locked.pdf", "", "password"),
        ("damaged.pdf", "", "Cannot"),
    ]:
        with pytest.raises(ToolError, match=message):
            read_path(project, path, pages=pages)


def test_images_are_scaled_to_the_limits_of_the_providers(project):
    Image.frombytes("RGB", (1200, 1200), random.randbytes(1200 * 1200 * 3)).save(
        project / "noise.png", compress_level=0
    )
    Image.new("P", (9000, 90)).save(project / "wide.png")
    for path, expected_format, expected_size in [("noise.png", "JPEG", (1200, 1200)), ("wide.png", "PNG", (2000, 20))]:
        [attachment] = read_path(project, path).images
        image = Image.open(io.BytesIO(attachment.data))
        assert (image.format, image.size, image.get_format_mimetype()) == (
            expected_format,
            expected_size,
            attachment.media_type,
        )
        assert len(attachment.data) <= MAX_IMAGE_BYTES


def test_images_from_mcp_and_the_clipboard_are_scaled():
    Image.new("P", (9000, 90)).save(output := io.BytesIO(), "PNG")
    content = ImageContent(data=base64.b64encode(output.getvalue()).decode(), mime_type="image/png")
    [(_, pasted_image)] = find_pasted_images(store_pasted_image(output.getvalue()))
    images = [*convert_content([content]).images, pasted_image]
    assert [Image.open(io.BytesIO(image.data)).size for image in images] == [(2000, 20)] * 2


def test_names_are_found_in_any_normalization_form(project):
    write_files(project, {"cafe\u0301/re\u0301sume\u0301": "a", "9.41\u202fAM": "b", "é": "c", "e\u0301": "d"})
    paths = ("café/résumé", "9.41 AM", "é", "e\u0301")
    assert [read_path(project, path) for path in paths] == ["1|a", "1|b", "1|c", "1|d"]
    assert Workspace(project).resolve_location("café/new").path == project / "cafe\u0301/new"
