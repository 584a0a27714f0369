"""The text that is printed after the screen has closed."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from workbench.core.text import truncate_line
from workbench.session.manager import ClosedConversation
from workbench.tui.render.styled_text import escape_unprintable
from workbench.tui.status_metrics import StatusMetrics

_MAX_TITLE_CHARS = 50


def format_exit_summary(conversations: Sequence[ClosedConversation], root: Path) -> str:
    """Return the title, the cost and the resume command of each of `conversations`, in the project `root`."""
    directory_option = [] if root == Path.cwd() else ["-C", str(root)]
    lines = []
    for record, totals in conversations:
        cost = StatusMetrics(totals).cost_text
        details = [truncate_line(record.title, _MAX_TITLE_CHARS), cost]
        lines += [
            " · ".join(filter(None, details)),
            f"  omd-tui {shlex.join([*directory_option, '--resume', record.id])}",
        ]
    return "\n".join(map(escape_unprintable, lines))
