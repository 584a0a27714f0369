"""A table of plain text, which the command line prints and a slash command shows."""

from msgspec import Struct

from workbench.core.redaction import mask_credentials


class TableReport(Struct):
    """A titled table with notes. Credentials are masked and unprintable characters escaped on construction."""

    title: str
    columns: list[str] = []
    rows: list[list[str]] = []
    notes: list[str] = []
    is_ok: bool = True  # false when a check failed

    def __post_init__(self) -> None:
        self.title = escape_for_terminal(self.title)
        self.rows = [[escape_for_terminal(cell) for cell in row] for row in self.rows]
        self.notes = [escape_for_terminal(note) for note in self.notes]


def escape_for_terminal(text: str) -> str:
    """Mask credentials in `text` and escape unprintable characters.

    They are escaped rather than removed, because the user may be deciding whether to trust the text.
    """
    text = mask_credentials(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
