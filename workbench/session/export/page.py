"""The frame of a self-contained HTML page, which runs no script and makes no network request."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

_PAGE_TEMPLATE = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><h1>{title}</h1><p class="note">{metadata}</p></header>
<main>
{sections}
</main>
</body>
</html>
"""


def render_page(title: str, metadata: str, sections: Iterable[str], extra_style: str = "") -> str:
    """Return a page with the plain text `title` and `metadata`, followed by the HTML `sections`."""
    style = files(__package__).joinpath("page.css").read_text() + extra_style
    return _PAGE_TEMPLATE.format(
        title=escape(title), metadata=escape(metadata), style=style, sections="\n".join(sections)
    )
